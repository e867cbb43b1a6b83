"""A run that was scored by the first edition of the rules, held against a run of today."""

import json

import pytest

from evalsite.errors import InvalidInput
from runs.models import Run, Score, Step, Trial
from runs.results.baselines import Baseline, compare_with
from runs.results.exported_runs import ExportedRun
from runs.results.exports import export_run
from runs.results.summaries import store_summary, summary_of
from runs.services import rescore_run
from suites.services import load_suite_file
from tests.fixtures.runs import EXACT

CASES = 12
THINKING = "<think>Hmm.</think>"
JUDGED = {"name": "good", "type": "llm_judge", "config": {"prompt": "Is it good?"}}


def as_first_edition(run, *, thinks, value=0.0):
    """As that version stored it: with any reasoning in the answer, and scored on that."""
    for step in Step.objects.filter(trial__run=run):
        step.columns = {"answer": THINKING * thinks + step.columns["answer"], "tool_calls": []}
        step.save()
    for model, rows in ((Trial, {"run": run}), (Score, {"trial__run": run})):
        for row in model.objects.filter(**rows):
            row.outputs = dict.fromkeys(row.outputs, value)
            row.save()
    store_summary(run)
    del run.snapshot["edition"], run.summary["edition"]
    run.save()
    return Run.objects.get(pk=run.pk)


def as_file(run, tmp_path):
    lines = [json.loads(line) for line in b"".join(export_run(run, "jsonl")).splitlines()]
    for line in lines:
        del line["edition"]
    (path := tmp_path / "old.jsonl").write_text("\n".join(map(json.dumps, lines)))
    return Baseline(file=ExportedRun.read(path))


@pytest.fixture
def thinker(model_server):
    model_server.respond = lambda request: THINKING + request.prompt


@pytest.fixture
def judged(make_echo_suite, judge_server):
    judge_server.respond = lambda request: '{"reason": "Yes.", "passed": true}'
    return make_echo_suite(CASES, metrics=[EXACT, JUDGED], judge=judge_server.target())


def test_a_corrected_rule_is_no_change_in_the_model(thinker, make_echo_suite, play, tmp_path):
    old = as_first_edition(play(make_echo_suite(CASES)), thinks=True)

    new = play(old.suite, baseline=old, until_decided=True)

    assert (summary_of(old).score, new.score, new.early_stop) == (0, 1, None)
    comparisons = [
        summary_of(new).targets[0].comparison,
        *compare_with(Baseline(new), old),
        *compare_with(as_file(old, tmp_path), new),
    ]
    for each in comparisons:
        assert (each.difference, each.cases.paired, each.base.score) == (0, CASES, 1)


def test_a_case_that_got_its_spelling_back_is_the_same_case(
    project, make_echo_suite, play, model_server, tmp_path
):
    model_server.respond = lambda request: "True"

    def run_with(reference):
        rows = "".join(f"q{number},{reference}\n" for number in range(CASES))
        (tmp_path / "cases.csv").write_text(f"q,expected\n{rows}")
        suite = {"name": "a", "target": model_server.target(), "dataset": "cases.csv"}
        suite |= {"prompt": "${{q}}", "metrics": [{"type": "exact_match"}]}
        (tmp_path / "a.json").write_text(json.dumps(suite))
        return play(load_suite_file(project, tmp_path / "a.json", actor="tests")[0])

    old = as_first_edition(run_with("true"), thinks=False)

    (found,) = compare_with(Baseline(old), run_with("True"))

    assert (found.difference, found.cases.paired, found.base.score) == (0, CASES, 1)


def test_a_corrected_rule_hides_no_regression(thinker, make_echo_suite, play, model_server):
    old = as_first_edition(play(make_echo_suite(CASES)), thinks=True)
    model_server.respond = lambda request: "wrong"

    assert summary_of(play(old.suite, baseline=old)).exit_code == 1


def test_two_old_runs_are_compared_as_they_were_scored(make_echo_suite, play):
    suite = make_echo_suite(CASES)
    before, after = (as_first_edition(play(suite), thinks=False, value=x) for x in (1.0, 0.0))
    assert compare_with(Baseline(before), after)[0].difference == -1

    store_summary(after)  # as a retry does, which scores some of its trials by today's rules
    assert compare_with(Baseline(before), after)[0].difference == 0


def test_a_judges_verdict_stands_if_it_would_be_given_the_same(
    judged, play, judge_server, tmp_path
):
    old = as_first_edition(play(judged), thinks=False, value=1.0)
    new = play(judged)
    judge_server.requests.clear()

    for base in (Baseline(old), as_file(old, tmp_path)):
        (comparison,) = compare_with(base, new)
        assert (comparison.difference, len(comparison.outputs)) == (0, 2)
    assert not judge_server.requests


def test_a_judge_that_read_the_reasoning_needs_a_rescore(thinker, judged, play, tmp_path, web):
    old = as_first_edition(play(judged), thinks=True)

    new = play(judged, baseline=old)

    comparison = summary_of(new).targets[0].comparison
    assert (comparison.difference, comparison.exit_code) == (None, 3)
    assert f"until run {old.short_id} is rescored" in comparison.sentence
    assert "is rescored" in web.get(f"/p/default/runs/{new.pk}/compare/").text
    with pytest.raises(InvalidInput, match="Rescore its run"):
        compare_with(as_file(old, tmp_path), new)
    rescored = play(rescore_run(old, actor="tests", local=True))
    assert compare_with(Baseline(rescored), new)[0].difference == 0
