"""Answers that were made elsewhere, read from files as people save them."""

import io
import json

import pytest

from datasets.reading import open_rows
from evalsite.errors import Conflict, InvalidInput
from runs.models import Run, Step
from runs.results.exports import export_run
from runs.results.summaries import summary_of
from runs.services import rescore_run
from runs.uploads.answers.importing import AnswerOptions, import_answers
from tests.fixtures.runs import EXACT, echo_cases

CLEAN = "case,answer\nc0,q0\nc1,wrong\nc2,q2\n"
CONVERSATION = {"name": "talk", "turns": [{"q": "one", "a": "1"}, {"q": "two", "a": "2"}]}


@pytest.fixture
def score(tmp_path, play):
    def score(suite, content, file="answers.csv", **options):
        path = tmp_path / file
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        with open_rows(path, name=file) as source:
            run, notes = import_answers(suite, source, AnswerOptions(**options), actor="tests")
        run = play(run)
        run.notes = notes
        return run

    return score


def outcomes(run):
    """Each trial's case, and its score or the cause of its error."""
    return [
        (trial.case_name, trial.error_cause or trial.outputs["correct::exact_match"])
        for trial in run.trials.order_by("number")
    ]


def json_lines(*rows):
    return "".join(f"{json.dumps(row)}\n" for row in rows)


def test_every_spelling_of_a_file_gives_the_same_run(make_echo_suite, score, model_server):
    suite = make_echo_suite(3)
    files = [
        ("clean.csv", CLEAN),
        (
            "excel.csv",
            "\ufeffMy answers\r\n\r\nCase;Answer\r\n c2 ;q2\r\n\r\nc0;q0\r\nc1;wrong\r\n",
        ),
        ("typed.csv", CLEAN.replace(",", ", ")),
        ("asked.tsv", "Q\tOutput\nq0\tq0\nq1\twrong\nq2\tq2\n"),
        ("beside.csv", "testCaseName,q,a,completion\nc0,q0,q0,q0\nc1,q1,q1,wrong\nc2,q2,q2,q2\n"),
        ("rows.jsonl", json_lines(*({"name": f"c{n}", "answer": f"q{n & 2}"} for n in range(3)))),
    ]
    for name, content in files:
        run = score(suite, content, name)
        assert outcomes(run) == [("c0", 1), ("c1", 0), ("c2", 1)], name
    assert (run.origin, run.status, run.cost) == ("imported", "completed", None)
    assert [(each.name, each.spec.url) for each in run.frozen.targets] == [("imported", "")]
    assert run.notes == ["Read 3 answers from 'answer', matched to cases by 'name'."]
    assert not model_server.requests
    assert "begins with a space" in score(suite, "case,answer\nc0, q0\n").notes[2]


def test_a_missing_answer_is_an_error_unless_it_is_left_out(make_echo_suite, score):
    suite = make_echo_suite(4, score={"threshold": 0.1})
    content = "case,answer,error\nc0,q0,\nc1,,timed out\nc2,,FALSE\n"
    run = score(suite, content)
    assert outcomes(run) == [("c0", 1), ("c1", "imported_error"), ("c2", 0), ("c3", "no_answer")]
    assert run.verdict == "incomplete"
    assert run.notes[1:] == [
        "Counted as errors: 1 case with no answer.",
        "Scored as empty text: 1 empty answer.",
    ]
    partial = score(suite, "case,answer\nc3,q3\n", only_answered=True)
    assert (partial.verdict, partial.cases_selected, partial.cases_filtered) == ("pass", 1, 3)


def test_targets_repeats_and_figures(make_echo_suite, score):
    rows = [
        f"c0,{target},{repeat},{'q0' if (target, repeat) != ('b', 2) else 'no'},120,3,4,0.25"
        for target in "ab"
        for repeat in (1, 2)
    ]
    header = "case,target,repeat,answer,Latency ms,input_tokens,output_tokens,cost"
    summary = summary_of(score(make_echo_suite(1), "\n".join([header, *rows]))).as_json()
    assert [(each["name"], each["score"]) for each in summary["targets"]] == [("a", 1), ("b", 0.5)]
    assert (summary["repeats"], summary["cost"]) == (2, 1)
    assert summary["targets"][0]["tokens"] == {"input": 6, "output": 8}
    assert summary["targets"][0]["latency_ms"]["p50"] == 120


@pytest.mark.parametrize("protocol", ["chat", "responses", "messages"])
def test_a_conversation_keeps_its_history(make_echo_suite, score, model_server, protocol):
    suite = make_echo_suite([CONVERSATION], target=model_server.target(protocol=protocol))
    for content in ("case,answer\ntalk,1\ntalk,no\n", "case,turn,answer\ntalk,1,no\ntalk,0,1\n"):
        run = score(suite, content)
        assert outcomes(run) == [("talk", 0.5)]
    body = Step.objects.get(trial__run=run, turn=1).sent["body"]
    said = body.get("messages") or body["input"]
    assert [each["role"] for each in said] == ["user", "assistant", "user"]
    assert outcomes(score(suite, "case,answer\ntalk,1\n")) == [("talk", "no_answer")]
    again = rescore_run(run, actor="tests", local=True)
    assert [s.columns["answer"] for s in Step.objects.filter(trial__run=again)] == ["1", "no"]


@pytest.mark.parametrize("protocol", ["chat", "responses", "messages"])
def test_imported_reasoning_is_not_the_answer(make_echo_suite, score, model_server, protocol):
    suite = make_echo_suite([CONVERSATION], target=model_server.target(protocol=protocol))

    run = score(suite, "case,answer,reasoning\ntalk,<think>3?</think>1,\ntalk,2,Easy\n")

    assert outcomes(run) == [("talk", 1.0)]
    steps = Step.objects.filter(trial__run=run).order_by("turn")
    assert [step.columns["reasoning"] for step in steps] == ["3?", "Easy"]


def test_response_columns_are_given_or_read_and_survive_a_rescore(make_echo_suite, score):
    columns = {"text": "choices[0].message.content", "chunks": "context"}
    suite = make_echo_suite(1, columns=columns)
    run = score(suite, 'case,answer,chunks\nc0,q0,"[""x"", ""y""]"\n')
    for each in (run, rescore_run(run, actor="tests", local=True)):
        step = Step.objects.get(trial__run=each)
        assert step.columns == {
            "answer": "q0",
            "tool_calls": [],
            "text": "q0",
            "chunks": ["x", "y"],
        }
        assert step.warnings == []


def test_a_runs_own_exports_are_read_back(make_echo_suite, score, play):
    suite = make_echo_suite([*echo_cases(2, wrong=[1]), CONVERSATION], run={"repeats": 2})
    played = play(suite)
    for kind in ("jsonl", "csv", "xlsx"):
        run = score(suite, b"".join(export_run(played, kind)), f"a.{kind}", baseline=str(played.id))
        assert outcomes(run) == outcomes(played), kind
        assert summary_of(run).targets[0].comparison.cases.paired == 3


def test_an_expected_answer_is_never_taken_for_the_given_one(make_echo_suite, score):
    inputs = EXACT["inputs"] | {"ground_truth": {"data": "answer"}}
    cases = [{"name": "c0", "q": "q0", "answer": "yes", "target": "tag"}]
    suite = make_echo_suite(cases, metrics=[EXACT | {"inputs": inputs}], target=None)
    assert score(suite, "q,answer,target,output\nq0,yes,tag,no\n").score == 0
    assert score(suite, "q,answer\nq0,no\n").score == 0
    with pytest.raises(InvalidInput, match=r"may hold the expected answer.*--answer-column"):
        score(suite, "q,answer,said\nq0,yes,no\n")
    run = score(suite, "q,answer,said\nq0,yes,no\n", answer_column="Said", target="v2")
    assert (run.score, run.frozen.targets[0].name) == (0, "v2")


def test_rows_of_filtered_cases_are_passed_over_and_twins_share_answers(make_echo_suite, score):
    cases = [{"name": name, "q": q, "a": q} for name, q in zip("xyz", "aab", strict=True)]
    suite = make_echo_suite(cases, filter=[{"field": "q", "value": "a"}])
    run = score(suite, "q,answer\na,a\nb,b\na,no\n")
    assert outcomes(run) == [("x", 1), ("y", 0)]
    assert "Passed over: 1 row for invalid or filtered cases." in run.notes


def test_a_file_that_cannot_be_placed_is_refused_whole(make_echo_suite, score):
    suite = make_echo_suite(3)
    refusals = {
        "case,answer\nc0,a\nc11,b\n": "line 3: There is no case 'c11'. Did you mean 'c1'?",
        "case,answer\n,a\n": "line 2: 'case' is empty",
        "q,answer\nwhat,a\n": "line 2: No case has q 'what'.",
        "id,answer\n1,a\n": "Add a column 'case' with the cases' names, or what was asked: q.",
        "case,reply text\nc0,a\n": "No column is called 'answer'. There are: case, reply text.",
        "case,output,response\nc0,a,b\n": "Both 'output' and 'response' may be the answer.",
        CLEAN + "c1,again\n": "line 5: 'c1' is answered 2 times, and 'c0' less often.",
        "case,repeat,answer\nc0,1,a\nc0,1,b\n": "line 3: Line 2 has answered 'c0' already.",
        "case,turn,answer\nc0,1,a\n": "line 2: 'c0' has 1 turn(s), and turns count from 0.",
        "case,answer\n": "The file holds no answers.",
    }
    for content, message in refusals.items():
        with pytest.raises(InvalidInput) as refusal:
            score(suite, content)
        assert message in str(refusal.value)
    chain = make_echo_suite(1, existing=suite, prompt=None, requests=[{"prompt": "${{q}}"}] * 2)
    with pytest.raises(Conflict, match="chain of 2 requests"):
        score(chain, CLEAN)
    assert not Run.objects.exists()


def test_figures_are_read_as_regions_and_tools_write_them(make_echo_suite, score):
    rows = ["0,25;1.200;830 ms", "$0.25;1 200;830,0", "2,5E-01;1200;830", "NA;-;#N/A"]
    file = "case;answer;cost;input_tokens;latency_ms\n"
    file += "".join(f"c{n};q{n};{row}\n" for n, row in enumerate(rows))
    run = score(make_echo_suite(4), file)
    steps = Step.objects.filter(trial__run=run).order_by("trial__number")
    figures = list(steps.values_list("cost", "input_tokens", "latency_ms"))
    assert figures == [(0.25, 1200, 830)] * 3 + [(None, None, None)]


@pytest.mark.parametrize(
    ("cell", "latency"),
    [("1\xa0200", 1200), ("８３０", 830), ("1.200", None), ("#DIV/0!", None), ("-1", None)],
)
def test_a_figure_that_cannot_be_read_is_unknown(make_echo_suite, api, play_started, cell, latency):
    file = io.BytesIO(f"case;answer;latency_ms\nc0;q0;{cell}\n".encode())
    file.name = "answers.csv"
    address = f"/api/v1/suites/{make_echo_suite(1).pk}/answers/import"

    notes = api.post(address, {"file": file}, format="multipart").json()["notes"]

    (run,) = play_started()
    assert (run.score, Step.objects.get().latency_ms) == (1, latency)
    assert notes[0].startswith("Left unknown: 1 figure. Line 2: In 'latency_ms'") == (not latency)


def test_an_answer_keeps_its_spelling(make_echo_suite, score):
    suite = make_echo_suite([{"name": "c0", "q": "version?", "a": "3.10"}])
    assert outcomes(score(suite, '{"case": "c0", "answer": 3.10}', "a.jsonl")) == [("c0", 1)]


def test_the_api_takes_a_list_or_a_file(make_echo_suite, api, play_started):
    address = f"/api/v1/suites/{make_echo_suite(3).pk}/answers"
    rows = [{"case": "c0", "answer": "q0"}, {"case": "c1", "answer": "é\x00"}]
    listed = api.post(address, {"answers": rows, "only_answered": True, "name": "listed"})
    assert listed.status_code == 201, listed.json()
    file = io.BytesIO(CLEAN.replace("wrong", "faux é").encode("cp1252"))
    file.name = "answers.csv"
    refused = api.post(f"{address}/import", {"file": file}, format="multipart")
    assert refused.json()["error"]["problems"][0]["code"] == "ENCODING"
    file.seek(0)
    sent = api.post(f"{address}/import", {"file": file, "encoding": "cp1252"}, format="multipart")
    assert sent.json()["notes"] == ["Read 3 answers from 'answer', matched to cases by 'case'."]
    first, second = play_started()
    assert (str(first.id), first.name, first.score) == (listed.json()["id"], "listed", 0.5)
    assert second.trials.get(case_name="c1").preview == "faux é"


def test_the_file_to_fill_in_is_read_back(make_echo_suite, web, score):
    suite = make_echo_suite([CONVERSATION])
    blank = b"".join(web.get(f"/p/default/suites/{suite.pk}/answers/blank/").streaming_content)
    header, one, two = blank.decode("utf-8-sig").splitlines()
    assert (header, one) == ("testCaseName,turnIndex,data::q,response::answer", "talk,0,one,")
    assert score(suite, f"{header}\n{one}1\n{two}2\n").score == 1
