import csv
import io
import json
from xml.etree import ElementTree

import pytest
from python_calamine import CalamineWorkbook

from evalsite.errors import InvalidInput
from runs.models import Step
from runs.results.baselines import compare_with, resolve_baseline
from runs.results.exports import export_run
from tests.results.stored import ERROR, METRIC_ERROR, PENDING, stored_run

AWKWARD = '<script>alert(1)</script> | [x](http://a.test) @all "\x1b'


def exported(run, format_name, *columns):
    return b"".join(export_run(run, format_name, columns))


def table(run, format_name, *columns):
    content = exported(run, format_name, *columns)
    if format_name == "csv":
        return list(csv.reader(io.StringIO(content.decode("utf-8-sig"))))
    return CalamineWorkbook.from_filelike(io.BytesIO(content)).get_sheet_by_index(0).to_python()


def test_a_json_line_is_one_step(project):
    run = stored_run(project, [1, ERROR, METRIC_ERROR])

    scored, failed, unjudged = map(json.loads, exported(run, "jsonl").splitlines())

    assert dict(list(scored.items())[:10]) == {
        "case": "c0",
        "target": "model",
        "repeat": 0,
        "request": 0,
        "turn": 0,
        "status": "scored",
        "error": None,
        "data": {"q": "q0", "a": "a0"},
        "columns": {"answer": "The answer is a0."},
        "scores": {"correct::exact_match": 1.0},
    }
    assert (failed["status"], failed["error"]) == ("target_error", "No reply in 120 s.")
    assert (unjudged["status"], unjudged["scores"]) == ("metric_error", {})


@pytest.mark.parametrize("format_name", ["csv", "xlsx"])
def test_a_sheet_has_the_chosen_columns_and_payloads_only_when_named(project, format_name):
    run = stored_run(project, [1, 0])

    head = table(run, format_name)[0]
    chosen = table(run, format_name, "responseBody", "testCaseName")

    assert {"data::q", "response::answer", "metric::correct::exact_match"} <= set(head)
    assert "responseBody" not in head
    assert (json.loads(chosen[2][0]), chosen[2][1]) == ({"text": "The answer is unknown."}, "c1")


def test_an_answer_never_becomes_a_formula(project):
    run = stored_run(project, [1])
    Step.objects.update(columns={"answer": "=1+1"})

    assert table(run, "csv", "response::answer")[1] == ["'=1+1"]
    assert table(run, "xlsx", "response::answer")[1] == ["=1+1"]
    assert json.loads(exported(run, "jsonl"))["columns"]["answer"] == "=1+1"


def test_junit_has_a_test_case_for_each_case_and_target(project):
    run = stored_run(project, [1, 0, ERROR, PENDING], [1, 1, 1, 1], targets=("a", "b"))

    root = ElementTree.fromstring(exported(run, "junit"))

    outcomes = [
        (case.get("classname"), case.get("name"), *(each.tag for each in case))
        for case in root.iter("testcase")
    ]
    assert outcomes[:5] == [
        ("quiz.a", "c0"),
        ("quiz.a", "c1", "failure"),
        ("quiz.a", "c2", "error"),
        ("quiz.a", "c3", "skipped"),
        ("quiz.b", "c0"),
    ]
    assert [root.get(key) for key in ("tests", "failures", "errors", "skipped")] == list("8111")


@pytest.mark.parametrize(("dropped", "failures"), [(1, 0), (15, 15)])
def test_junit_fails_the_cases_that_failed_the_gate(project, dropped, failures):
    score = {"threshold": 0.5}
    base = stored_run(project, [1] * 20, score=score)
    results = [0.6] * dropped + [1] * (20 - dropped)
    run = stored_run(project, results, score=score, options={"baseline": base})

    root = ElementTree.fromstring(exported(run, "junit"))

    messages = [each.get("message") for each in root.iter("failure")]
    assert messages == ["Score 0.600 is below the baseline's 1.000."] * failures
    assert root.get("failures") == str(failures)


def test_junit_holds_each_target_to_its_own_comparison(project):
    suite = {"targets": ("a", "b"), "score": {"threshold": 0.5}}
    base = stored_run(project, [1] * 20, [1] * 20, **suite)
    run = stored_run(project, [0.6] + [1] * 19, [0.6] * 20, options={"baseline": base}, **suite)

    root = ElementTree.fromstring(exported(run, "junit"))

    assert [each.get("failures") for each in root] == ["0", "20"]


def test_users_text_stays_text_in_every_report(project):
    run = stored_run(project, [0], cases=[{"name": AWKWARD[:-1], "q": AWKWARD, "a": "a"}])
    run.trials.update(preview=AWKWARD)

    markdown, html = (exported(run, name).decode() for name in ("markdown", "html"))
    (case,) = ElementTree.fromstring(exported(run, "junit")).iter("testcase")

    assert case.get("name") == AWKWARD[:-1]
    assert not any(markup in markdown for markup in ("<script", "[x]", "@all", "http://"))
    assert "<script" not in html
    assert "&lt;script&gt;" in html


def test_the_html_report_is_one_file_with_the_verdict_and_every_trial(project):
    base = stored_run(project, [1] * 10)
    run = stored_run(project, [0] * 8 + [1, 1], options={"baseline": base})

    html = exported(run, "html").decode()

    assert "80.0 points lower" in html
    assert html.count('<details class="trial') == 10
    assert not any(link in html for link in ("src=", "href=", "hx-get", "@import"))


def test_the_markdown_summary_leads_with_the_outcome(project):
    base = stored_run(project, [1] * 10)
    run = stored_run(project, [0] * 8 + [1, 1], options={"baseline": base})

    markdown = exported(run, "markdown").decode()

    assert markdown.startswith("### quiz: ❌ failed")
    assert "**Worse.** 80.0 points lower" in markdown


def test_a_baseline_file_with_a_score_out_of_range_is_refused(project, tmp_path):
    run, file = stored_run(project, [1]), tmp_path / "base.jsonl"
    line = json.loads(exported(run, "jsonl")) | {"scores": {"correct::exact_match": 85}}
    file.write_text(json.dumps(line))

    with pytest.raises(InvalidInput, match="Case 'c0' has correct::exact_match = 85"):
        compare_with(resolve_baseline(project, str(file), allow_files=True), run)
