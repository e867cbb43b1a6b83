"""Where text is needed, a value is the text that the user wrote. And prompts may be in files."""

import json
from io import BytesIO
from urllib.parse import quote

import pytest

from evalsite.errors import InvalidInput
from suites.services import freeze, load_suite_file
from suites.services.saving import state_of
from suites.services.transfer import suite_file, upload_suite
from suites.services.trying import case_to_try, prepare_try_out

VALUES = {
    "3.10": 3.1, "19.90": 19.9, "True": True, "FALSE": False, "1e3": 1000.0, "+47": 47, ".5": 0.5,
    "0x1F": 31, "-0": 0, "0.00": 0.0, "3.14159265358979323846": 3.141592653589793,
    "007": "007", "no": "no", "2026-01-02": "2026-01-02", "12:30": "12:30",
}  # fmt: skip
SUITE = """
name: spelling
target: {url: "URL", model: scripted}
cases:
  - {name: VALUE, own: &v VALUE, alias: *v, <<: {merged: VALUE}}
requests:
  - prompt: "${{own}} ${{alias}} ${{merged}} ${{fixed}} ${{none:VALUE}}"
    bindings: {fixed: {constant: VALUE}}
  - query: {q: "${{own}}", literal: VALUE}
    bindings: {fixed: {constant: VALUE}}
    body:
      messages:
        - {role: user, content: "${{own}}"}
        - {role: user, content: "${{fixed}}"}
        - {role: user, content: "${{none:VALUE}}"}
        - {role: user, content: VALUE}
      values: ["${{own}}", "${{fixed}}", VALUE, "${{own|string}}"]
  - jsonata: |
      {"values": [$data.own, ${{own}}], "messages": [{"role": "user", "content": "${{own}}"}]}
metrics:
  - {name: field, type: exact_match, inputs: {ground_truth: {data: own}}}
  - name: constant
    type: exact_match
    condition: request.last and data.own = JSON
    inputs: {ground_truth: {constant: VALUE}}
"""


@pytest.fixture
def load(project, tmp_path, model_server):
    def load(text, name="suite.yaml"):
        (tmp_path / name).write_text(text.replace("URL", model_server.url))
        return load_suite_file(project, tmp_path / name, actor="tests")[0]

    return load


def tried(suite):
    return prepare_try_out(suite, case_to_try(suite, None))()


def upload(project, text, name="suite.yaml", **options):
    file = BytesIO(text.encode())
    file.name = name
    return upload_suite(project, file, actor="tests", **options)[0]


@pytest.mark.parametrize(("text", "value"), VALUES.items())
def test_a_value_is_its_text_or_its_number_as_needed(load, project, model_server, text, value):
    model_server.respond = lambda request: text
    stored = load(SUITE.replace("VALUE", text).replace("JSON", json.dumps(value)))
    as_yaml = upload(project, suite_file(stored).replace("name: spelling", "name: b"))
    as_json = upload(project, suite_file(as_yaml, as_json=True).replace('"b"', '"c"'), "a.json")

    result = tried(as_json)

    first, second, third = (step.sent["body"] for step in result.steps)
    assert result.case == text
    assert first["messages"][0]["content"] == " ".join([text] * 5)
    assert [each["content"] for each in second["messages"] + third["messages"]] == [text] * 5
    assert second["values"] + third["values"] == [value, value, value, text, value, value]
    assert result.steps[1].sent["url"].endswith(f"?q={quote(text)}&literal={quote(text)}")
    assert [each.outcome.values for each in result.scores] == [{"exact_match": 1}] * 2
    assert state_of(load(suite_file(stored))) == state_of(stored)


def test_items_of_a_list_and_turns_keep_their_spelling(load, model_server):
    model_server.respond = lambda request: "3.10 is True"
    suite = load("""
      name: a
      target: {url: "URL"}
      cases: [{all: [3.10, True], turns: [{v: 1.10}, {v: 1.20}]}]
      prompt: "${{v}} of ${{all}}"
      metrics:
        - {name: a, type: contains, inputs: {ground_truth: {data: all}}}
        - {name: b, type: contains, inputs: {ground_truth: {constant: [3.10, True]}}}
        - {name: c, type: contains, inputs: {ground_truth: {constant: [3.100]}}}
    """)

    result = tried(suite)

    asked = [step.sent["body"]["messages"][-1]["content"] for step in result.steps]
    assert asked == ["1.10 of [3.10, True]", "1.20 of [3.10, True]"]
    assert [each.outcome.values["contains"] for each in result.scores[:3]] == [1, 1, 0]


@pytest.mark.parametrize(
    ("table", "metric", "reply"),
    [
        ("q,expected\nTrue,True\nFalse,False\n", "exact_match", "True"),
        ("q;expected\n4,50;4,50\n", "exact_match", "4,50"),
        ("q;expected\n4,50;4,50\n", "numeric_match", "4.5"),
        ("q,expected\na,\"['b, c', 3.10]\"\n", "contains", "b, c and 3.10"),
    ],
)
def test_a_tables_cells_are_used_as_written(load, model_server, tmp_path, table, metric, reply):
    (tmp_path / "cases.csv").write_text(table)
    model_server.respond = lambda request: reply
    parts = f'dataset: cases.csv, prompt: "${{{{q}}}}", metrics: [{{type: {metric}}}]'

    result = tried(load(f'{{name: a, target: {{url: "URL"}}, {parts}}}'))

    assert table.splitlines()[1].startswith(result.steps[0].sent["body"]["messages"][0]["content"])
    assert result.scores[0].outcome.values[metric] == 1


@pytest.mark.parametrize("name", ["cases.jsonl", "cases.json"])
@pytest.mark.parametrize("text", ["3.10", "1e3", "2.5E-3", "0.00001", "3.14159265358979323846"])
def test_a_json_files_numbers_are_used_as_written(load, tmp_path, name, text):
    (tmp_path / name).write_text(f'{{"q": {text}}}')

    suite = load(f'{{name: a, target: {{url: "URL"}}, dataset: {name}, prompt: "${{{{q}}}}"}}')

    assert tried(suite).steps[0].sent["body"]["messages"][0]["content"] == text


def test_a_suite_names_the_columns_of_a_table_with_no_header(load, tmp_path):
    (tmp_path / "cases.csv").write_text("What is 2+3?,5\nWhat is 2+2?,4\n")
    text = 'name: a\ntarget: {url: "URL"}\ndataset: cases.csv\nprompt: "${{q}}"\n'
    with pytest.raises(InvalidInput, match="`header` in a suite file"):
        load(text)

    suite = load(f"{text}header: [q, expected]")

    assert suite.dataset.case_count == 2
    assert tried(suite).steps[0].sent["body"]["messages"][0]["content"] == "What is 2+3?"


@pytest.mark.parametrize(("text", "reply"), [("1.200", "1,2"), ("0x1F", "31"), ("1e3", "1000")])
def test_a_spelled_number_is_the_same_number_in_any_locale(load, model_server, text, reply):
    model_server.respond = lambda request: reply
    metric = '{type: numeric_match, config: {decimal_separator: ","}}'
    parts = f"cases: [{{expected: {text}}}], prompt: a, metrics: [{metric}]"

    result = tried(load(f'{{name: a, target: {{url: "URL"}}, {parts}}}'))

    assert result.scores[0].outcome.values["numeric_match"] == 1


def test_a_download_spells_values_in_their_place(load):
    text = suite_file(load(SUITE.replace("VALUE", "3.10").replace("JSON", "3.1")))

    assert "own: 3.10\n" in text
    assert "constant: 3.10\n" in text
    assert "written" not in text
    assert "$spellings" not in text


def test_a_filter_on_text_and_a_declared_text_field(load):
    suite = load("""
      name: a
      target: {url: "URL"}
      fields: [{name: v}, {name: n, type: number}]
      cases: [{v: 3.10, n: 1.50}]
      filter: [{field: v, op: in, value: [3.10]}, {any: [{field: n, value: 1.50}]}]
      prompt: "${{v}}"
    """)

    text, number = suite.spec.filter

    assert (text.value, number.any[0].value) == (["3.10"], 1.5)
    assert suite.dataset.cases_at().valid().get().data == {"v": "3.10", "n": 1.5}


def test_the_api_keeps_spellings_and_drops_a_stale_one(api, model_server):
    request = {"prompt": "${{v}} ${{c}}", "bindings": {"c": {"constant": "PRICE"}}}
    document = {"name": "a", "target": model_server.target(), "cases": [{"v": "PRICE"}]}
    body = json.dumps(document | {"requests": [request]}).replace('"PRICE"', "19.90")
    shown = api.post("/api/v1/suites", body, content_type="application/json").json()

    def sent():
        (step,) = api.post(f"/api/v1/suites/{shown['id']}/try-out", {}).json()["steps"]
        return step["sent"]["body"]["messages"][0]["content"]

    api.put(f"/api/v1/suites/{shown['id']}", shown)
    assert sent() == "19.90 19.90"
    shown["requests"][0]["bindings"]["c"]["constant"] = 5
    api.put(f"/api/v1/suites/{shown['id']}", shown)
    assert sent() == "19.90 5"


def test_a_body_from_the_case_may_not_name_another_targets_model(make_suite, play_suite):
    targets = [{"url": "http://127.0.0.1:9/v1", "model": model} for model in ("large", "small")]
    cases = [{"body": {"model": "small", "messages": []}}]
    suite = make_suite(targets=targets, cases=cases, requests=[{"body": "${{body}}"}], metrics=[])

    ((step,),) = play_suite(suite)

    assert "names the model 'small', but the target's is 'large'" in step.error.message


WITH_FILES = """
name: files
target: {url: "URL"}
judge: {url: "URL"}
cases: [{q: a}]
system: {file: prompts/system.txt}
prompt: {file: ask.txt}
metrics: [{type: llm_judge, config: {prompt: {file: ask.txt}}}]
"""


@pytest.fixture
def prompts(tmp_path):
    (tmp_path / "prompts").mkdir()
    (tmp_path / "prompts" / "system.txt").write_bytes("\ufeffBe brief.\r\nVær snill.\r\n".encode())
    (tmp_path / "ask.txt").write_text('Say "${{q}}": #1\n')
    (tmp_path / "wide.txt").write_text("Hello", encoding="utf-16")
    (tmp_path / "empty.txt").write_text("\n")


def test_prompts_are_read_beside_the_suite_at_each_run(load, prompts, tmp_path):
    snapshot = freeze(load(WITH_FILES))
    (tmp_path / "ask.txt").write_text("New")

    assert snapshot.requests[0].system == "Be brief.\nVær snill."
    assert snapshot.requests[0].prompt == snapshot.metrics[0].config["prompt"] == 'Say "${{q}}": #1'
    assert load(WITH_FILES).spec.requests[0].prompt == "New"


@pytest.mark.parametrize(
    ("old", "new", "line", "cause"),
    [
        ("{file: ask.txt}\n", "file://ask.txt\n", 7, "write `prompt: {file: ask.txt}`"),
        ("{file: prompts/system.txt}", "' FILE://my role.md '", 6, "`system: {file: my role.md}`"),
        ("{file: ask.txt}}", "'file://judge.txt'}", 8, "write `prompt: {file: judge.txt}`"),
        ("{file: ask.txt}\n", "{file: aks.txt}\n", 7, "Did you mean 'ask.txt'?"),
        ("{file: ask.txt}\n", "{file: prompts}\n", 7, "There is no file"),
        ("{file: ask.txt}\n", "{file: wide.txt}\n", 7, "not UTF-8"),
        ("{file: ask.txt}\n", "{file: empty.txt}\n", 7, "The prompt is empty."),
        ("{file: ask.txt}}", "{path: ask.txt}}", 8, "Expected text, or {file: NAME}."),
    ],
)
def test_a_mistake_about_a_prompt_file_has_its_line(load, prompts, old, new, line, cause):
    with pytest.raises(InvalidInput) as refusal:
        load(WITH_FILES.replace(old, new))

    (problem,) = refusal.value.problems
    assert problem.line == line
    assert cause in problem.message


def test_a_server_reads_no_prompt_from_its_disk(
    project, make_suite, prompts, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    text = WITH_FILES.replace("URL", "http://127.0.0.1:9/v1")
    sent = {"ask.txt": "Sent", "prompts/system.txt": "Along"}

    with pytest.raises(InvalidInput, match="Only the command line reads a prompt"):
        upload(project, text)
    with pytest.raises(InvalidInput, match="Only the command line reads a prompt"):
        make_suite(prompt={"file": str(tmp_path / "ask.txt")})
    assert upload(project, text, prompts=sent).spec.requests[0].prompt == "Sent"
