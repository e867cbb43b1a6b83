import json
from textwrap import dedent

import pytest

from datasets.models import Dataset
from evalsite.accounts.models import AuditEntry
from evalsite.core.documents.source import parse_source
from evalsite.errors import Conflict, InvalidInput
from evalsite.targets.models import Target, VariableGrant
from suites.models import Suite
from suites.services import freeze, load_suite_file, suite_document, update_suite

GOOD = """\
name: capitals
target:
  url: http://127.0.0.1:9/v1
  model: smol
  api_key_env: MODEL_API_KEY
dataset: capitals.csv
prompt: "Capital of ${{country}}?"
metrics:
  - name: correct
    type: exact_match
    inputs:
      actual: {response: answer}
      ground_truth: {data: capital}
score:
  threshold: 0.8
"""


@pytest.fixture
def load(project, tmp_path):
    (tmp_path / "capitals.csv").write_text("country,capital\nFrance,Paris\nPeru,Lima\n")

    def load(content=GOOD, name="suite.yaml", **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_suite_file(project, path, actor="tests", **options)

    return load


@pytest.fixture
def mistakes(load):
    def mistakes(*arguments, **options):
        with pytest.raises(InvalidInput) as refusal:
            load(*arguments, **options)
        assert not any(m.objects.exists() for m in (Suite, Target, Dataset, VariableGrant))
        return refusal.value.problems

    return mistakes


def test_a_file_becomes_a_suite_that_can_be_frozen(load):
    suite, warnings = load()

    snapshot = freeze(suite)

    assert warnings == []
    assert [target.name for target in snapshot.targets] == ["smol"]
    assert (snapshot.fields_read, snapshot.request_fields) == (["country", "capital"], ["country"])
    assert snapshot.score.threshold == 0.8
    assert (snapshot.run.repeats, snapshot.run.concurrency, snapshot.run.retries) == (1, 8, 3)


@pytest.mark.parametrize(
    ("old", "new", "line", "cause"),
    [
        ("prompt:", "promt:", 7, "Unknown key 'promt'. Did you mean 'prompt'?"),
        ("name: capitals", "nmae: capitals", 1, "Did you mean 'name'?"),
        ("name: capitals", "description: x", 1, "The key 'name' is required."),
        ("name: capitals", "name: ' '", 1, "one line of 1 to 200 characters"),
        ("  model:", "  modle:", 4, "Did you mean 'model'?"),
        ("api_key_env: MODEL_API_KEY", "api_key: abc", 5, "name its variable with `api_key_env`"),
        ("url: http://127.0.0.1:9/v1", "url: localhost", 3, "http"),
        ("model: smol", "protocol: chats", 4, "Did you mean 'chat'?"),
        ("capitals.csv", "capital.csv", 6, "Did you mean 'capitals.csv'?"),
        ("capitals.csv", "stored", 6, "There is no dataset 'stored'."),
        ("${{country}}", "${{contry}}", 7, "Did you mean 'country'?"),
        ("${{country}}", "${{country}", 7, "is not closed"),
        ("${{country}}", "${{country|strng}}", 7, "Did you mean 'string'?"),
        ("type: exact_match", "type: exact", 10, "exact_match"),
        ("{response: answer}", "{response: anser}", 12, "Did you mean 'answer'?"),
        ("{data: capital}", "{data: Capital}", 13, "Did you mean 'capital'?"),
        ("{data: capital}", "capital", 13, "Expected a mapping"),
        ("threshold: 0.8", "threshold: 80", 15, "Expected at most 1, but found 80."),
        ("threshold: 0.8", "threshold: high", 15, "Expected a number, but found 'high'."),
        ("threshold: 0.8", "weights: {correct: 1}", 15, "correct::exact_match"),
        ("threshold: 0.8", "threshold: 0.8\n  threshold: 1", 16, "already set on line 15"),
        ("  threshold", "\tthreshold", 15, "Indent with spaces"),
        ('"Capital of ${{country}}?"', "Q: ${{country}}", 7, "in quotes"),
        ('"Capital of ${{country}}?"', "{{country}}", 7, "A key must be text"),
        ("score:", "cases: [{a: 1}]\nscore:", 14, "`dataset` or `cases`, not both"),
        ("score:", "filter: {field: nope, value: 1}\nscore:", 14, "no field 'nope'"),
        ("score:", "columns: {n: 'choices[0'}\nscore:", 14, "JSONata error at character 9"),
        ("name: capitals", "name:\xa0capitals", 1, "no-break spaces"),
        ("  model:", "\xa0\xa0model:", 4, "no-break spaces"),
        ("name: capitals", "```yaml\nname: capitals", 1, "Remove the ``` lines"),
        ("score:", "---\nscore:", 14, "a file holds one suite"),
        ("dataset: capitals.csv", "cases:\n  - {country: a, capital: b}\n  - 7", 8, "mapping"),
    ],
)
def test_a_mistake_names_its_file_line_and_cause(mistakes, old, new, line, cause):
    (problem,) = mistakes(GOOD.replace(old, new))

    assert problem.file.endswith("suite.yaml")
    assert problem.line == line
    assert cause in problem.message


def test_mistakes_of_every_kind_are_reported_at_once(mistakes):
    text = GOOD.replace("  model:", "  modle:").replace("{{country}}", "{{contry}}")
    text = text.replace("data: capital", "data: city").replace("0.8", "8\nrun: {repeat: 2}")

    assert [problem.line for problem in mistakes(text)] == [4, 7, 13, 15, 16]


def test_a_mistake_in_the_dataset_names_that_file(mistakes, tmp_path):
    (tmp_path / "capitals.csv").write_text("country,capital\nFrance,Paris\nPeru,Lima,extra\n")

    (problem,) = mistakes(GOOD)

    assert (problem.file, problem.line) == (str(tmp_path / "capitals.csv"), 3)


def test_a_json_file_may_name_its_schema_for_an_editor():
    content = b'{"$schema": "suite.schema.json", "name": "quiz"}'

    assert parse_source(content, "suite.json").document == {"name": "quiz"}


def test_a_json_file_has_lines_too(mistakes):
    document = {"name": "😀", "target": {"url": "http://127.0.0.1:9"}, "cases": [{"input": "a"}]}
    text = json.dumps(document | {"run": {"repeats": 0}}, indent="\t")

    (problem,) = mistakes(text, name="suite.json")
    (broken,) = mistakes(text.replace('"run"', "run"), name="suite.json")

    assert (problem.line, problem.dotted_path) == (12, "run.repeats")
    assert (broken.line, broken.message[:22]) == (11, "This is not valid JSON")


@pytest.mark.parametrize(
    ("text", "cause"),
    [("", "is empty"), ('{"name": "a",}', "Remove the comma"), ("// a\n{}", "no comments")],
)
def test_broken_json_names_its_cause(mistakes, text, cause):
    assert cause in mistakes(text, name="suite.json")[0].message


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "This is empty."),
        (b"- a\n", "A suite is a mapping"),
        (GOOD.replace("Capital", "Capítal").encode("cp1252"), "Save the file as UTF-8"),
        (b"a: " + b"[" * 100 + b"]" * 100, "nested more than 64"),
        (b"name: a\x00b", "control characters"),
        (b"name: !!python/object/apply:os.getcwd []", "tag"),
        (
            b"a0: &a0 [x]\n"
            + b"".join(b"a%d: &a%d [%s]\n" % (n, n, b"*a%d," % (n - 1) * 9) for n in range(1, 30)),
            "Aliases repeat",
        ),
    ],
    ids=["empty", "list", "encoding", "deep", "nul", "tag", "aliases"],
)
def test_a_file_that_is_no_suite_is_refused(mistakes, content, cause):
    assert cause in mistakes(content)[0].message


@pytest.mark.parametrize(
    "content",
    [
        b"\xef\xbb\xbf" + GOOD.encode(),
        GOOD.replace("\n", "\r\n"),
        f"%YAML 1.2\n---\n# A comment\n{GOOD}run:\n...\n",
        GOOD.replace("  model:", "  protocol: Chat\n  model:"),
        GOOD.replace("0.8", '"0.8"'),
    ],
    ids=["bom", "crlf", "markers", "letter-case", "quoted-number"],
)
def test_the_way_a_file_was_saved_changes_nothing(load, content):
    clean = suite_document(load()[0])

    assert suite_document(load(content)[0]) == clean


def test_scalars_follow_yaml_1_2_and_text_keeps_its_spelling(load):
    suite, _ = load(
        dedent("""\
        name: 2026
        targets:
          - &base {url: "http://127.0.0.1:9/v1", model: 3.10}
          - {<<: *base, model: 4}
        cases:
          - {input: no, at: 12:30, day: 2026-01-02, zip: 007, n: 1e3, ok: TRUE}
        """)
    )

    assert (suite.name, [target.model for target in suite.targets]) == ("2026", ["3.10", "4"])
    assert suite.dataset.cases_at().get().data == {
        "input": "no",
        "at": "12:30",
        "day": "2026-01-02",
        "zip": "007",
        "n": 1000.0,
        "ok": True,
    }


def test_two_targets_may_not_share_a_name(mistakes):
    target = "  - {url: 'http://127.0.0.1:9', model: m}\n"

    (problem,) = mistakes(f"name: a\ncases: [{{input: a}}]\ntargets:\n{target}{target}")

    assert (problem.line, problem.message[:26]) == (5, "Two targets are named 'm'.")


def test_running_a_file_again_changes_nothing(load):
    first, _ = load()
    entries = AuditEntry.objects.count()

    again, _ = load()

    assert (again.pk, again.updated_at) == (first.pk, first.updated_at)
    assert (again.dataset.version, AuditEntry.objects.count()) == (first.dataset.version, entries)


def test_the_suite_follows_its_file_and_leaves_nothing_behind(load, tmp_path):
    first, _ = load()
    (tmp_path / "capitals.csv").write_text("country,capital\nChile,Santiago\n")

    again, _ = load(GOOD.replace("smol", "large"))

    assert (again.pk, again.dataset.case_count) == (first.pk, 1)
    assert [target.name for target in Target.objects.all()] == ["large"]


def test_a_suite_that_was_edited_since_is_replaced_only_on_request(load):
    suite, _ = load()
    update_suite(suite, actor="ann", description="Edited in the pages")

    with pytest.raises(Conflict, match="--overwrite"):
        load()

    assert Suite.objects.get().description == "Edited in the pages"
    assert load(overwrite=True)[0].description == ""
    assert load(GOOD.replace("0.8", "0.9"))[0].spec.score.threshold == 0.9


def test_another_tools_placeholder_gets_a_warning(load):
    _, warnings = load(GOOD.replace("${{country}}", "{{ country }}"))

    assert warnings == ["{{ country }} is sent as it stands. For its value, write ${{country}}."]


def test_names_may_hold_joiners_and_wide_spaces_but_no_line_break(load, mistakes):
    def named(name):
        spelled = f"name: {json.dumps(name, ensure_ascii=False)}"
        text = GOOD.replace("name: capitals", spelled).replace("name: correct", spelled)
        return text.replace("  model:", f"  {spelled}\n  model:")

    assert len(mistakes(named("two\nlines"))) == 3
    name = "کتاب\u200cها\u3000👨\u200d🔧"
    suite, _ = load(named(name))
    assert {suite.name, suite.targets[0].name, suite.spec.metrics[0].name} == {name}
