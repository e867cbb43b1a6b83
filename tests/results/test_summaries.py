import click
import pytest
from scipy.stats import binomtest

from evalsite.core.terminal import summary_text
from runs.results import trials
from runs.results.cases import case_results
from runs.results.summaries import summary_of
from runs.results.tally import summarise
from tests.results.stored import ERROR, METRIC_ERROR, PENDING, finish, metric, stored_run

TWO_METRICS = [metric("first"), metric("second")]
FIRST, SECOND = "first::exact_match", "second::exact_match"


def target_of(run):
    return run.summary["targets"][0]


def test_summary_has_the_score_its_interval_and_the_counts(project):
    run = stored_run(project, [1] * 86 + [0] * 14, score={"threshold": 0.8})

    summary, target = run.summary, target_of(run)
    assert (summary["suite"], summary["status"], summary["verdict"]) == (
        "quiz",
        "completed",
        "pass",
    )
    assert (run.score, run.verdict, run.cost) == (0.86, "pass", 0.1)
    assert summary["cases"] == {"selected": 100, "invalid": 0, "filtered": 0}
    assert summary["trials"] == {
        "total": 100,
        "scored": 100,
        "target_errors": 0,
        "metric_errors": 0,
        "harness_errors": 0,
        "pending": 0,
        "skipped": 0,
    }
    assert target["interval"] == pytest.approx(list(binomtest(86, 100).proportion_ci()))
    assert target["outputs"]["correct::exact_match"]["distribution"] == [14, *[0] * 8, 86]
    assert target["latency_ms"] == {"mean": 149.5, "p50": 149, "p90": 189, "p95": 194, "p99": 198}
    assert target["tokens"] == {"input": 1000, "output": 500}
    assert summarise(run).as_json() == summary


@pytest.mark.parametrize(
    ("results", "settings", "score", "verdict", "code"),
    [
        ([1, 0], {}, 0.5, None, 0),
        ([1, 0], {"threshold": 0.6}, 0.5, "fail", 1),
        ([0.1] * 8 + [0.7, 0.5], {"threshold": 0.2}, 0.2, "pass", 0),
        ([1, ERROR], {}, 1, "incomplete", 3),
        ([1, METRIC_ERROR], {"threshold": 0.5}, 1, "incomplete", 3),
        ([1, 1, 1, 1, 1, 1, 1, ERROR, ERROR, ERROR], {"max_error_rate": 0.3}, 1, None, 0),
        ([1, ERROR], {"threshold": 0.6, "on_error": "zero"}, 0.5, "fail", 1),
        ([1, METRIC_ERROR], {"on_error": "zero"}, 1, "incomplete", 3),
        ([1, PENDING], {"threshold": 0.5}, 1, "incomplete", 3),
        ([None, None], {"threshold": 0.5}, None, "incomplete", 3),
        ([None, None], {}, None, "incomplete", 3),
    ],
)
def test_verdict_and_exit_code(project, results, settings, score, verdict, code):
    run = stored_run(project, results, score=settings)

    assert (target_of(run)["score"], run.summary["verdict"]) == (score, verdict)
    assert run.summary["exit_code"] == code


def test_a_runs_verdict_is_its_worst_targets(project):
    run = stored_run(project, [1, 1], [1, 0], targets=("a", "b"), score={"threshold": 0.9})

    assert [target["verdict"] for target in run.summary["targets"]] == ["pass", "fail"]
    assert (run.verdict, run.score) == ("fail", 0.5)


def test_a_skipped_metric_is_never_a_zero(project):
    run = stored_run(project, [(1, 0), (1, None), (0, None), (1, None)], metrics=TWO_METRICS)

    outputs = target_of(run)["outputs"]
    assert [(each["mean"], each["cases"]) for each in outputs.values()] == [(0.75, 4), (0, 1)]
    assert run.score == 0.625
    assert [case.score for case in case_results(run)] == [0.5, 1, 0, 1]


def test_a_metric_error_keeps_the_trials_other_outputs(project):
    run = stored_run(project, [(0, METRIC_ERROR), (1, 1), ERROR], metrics=TWO_METRICS)

    target = target_of(run)
    assert (target["outputs"][FIRST]["mean"], target["outputs"][SECOND]["mean"]) == (0.5, 1)
    assert {(each["kind"], each["cause"], each["count"]) for each in target["errors"]} == {
        ("metric", "second", 1),
        ("target", "timeout", 1),
    }


def test_weights_choose_and_weigh_outputs(project):
    weighed = stored_run(
        project, [(1, 0)], metrics=TWO_METRICS, score={"weights": {FIRST: 3, SECOND: 1}}
    )
    chosen = stored_run(project, [(1, 0)], metrics=TWO_METRICS, score={"weights": {SECOND: 1}})

    assert (weighed.score, chosen.score) == (0.75, 0)


def test_a_lower_is_better_output_is_turned_over_only_in_the_score(project):
    outputs = {"second": {"lower_is_better": True}}
    run = stored_run(
        project, [(1, 0.2), ERROR], metrics=TWO_METRICS, outputs=outputs, score={"on_error": "zero"}
    )

    second = target_of(run)["outputs"][SECOND]
    assert (second["mean"], run.score) == (0.6, 0.45)
    assert second["interval"][0] < 0.6 < second["interval"][1]


def test_an_unbounded_output_stays_out_of_the_score(project):
    outputs = {"second": {"bounded": False}}
    run = stored_run(project, [(1, 300), (0, 500)], metrics=TWO_METRICS, outputs=outputs)

    assert (target_of(run)["outputs"][SECOND]["mean"], run.score) == (400, 0.5)


def test_every_case_weighs_the_same_and_repeats_are_not_samples(project):
    uneven = stored_run(project, [[1, 1, 1], [0, ERROR, ERROR]])
    repeated = stored_run(project, [[1] * 5] * 8 + [[0] * 5] * 2)
    once = stored_run(project, [1] * 8 + [0] * 2)

    assert uneven.score == 0.5
    assert target_of(repeated)["interval"] == target_of(once)["interval"]


def test_repeats_give_pass_rates_and_flaky_cases(project):
    target = target_of(stored_run(project, [[1, 1], [1, 0], [0, 0], [1, 1]]))

    assert target["pass_rates"][-1] == {"k": 2, "pass_at_k": 0.75, "pass_all_k": 0.5, "cases": 4}
    assert target["cases"] == {"all": 4, "failing": 2, "flaky": 1, "errored": 0}


def test_an_unknown_cost_is_null(project):
    assert stored_run(project, [1, ERROR], cost=None).summary["cost"] is None


def test_a_run_whose_target_never_answered_cost_nothing(project):
    run = stored_run(project, [PENDING])
    assert run.summary["cost"] is None

    run.status = "failed"

    assert summarise(run).cost == 0


def test_an_early_stop_counts_the_rest_as_skipped(project):
    run = stored_run(project, [1, 1, PENDING])
    run.early_stop = {"baseline": "", "decided_after": 2, "targets": {}}

    counts = finish(run).summary["trials"]

    assert (counts["pending"], counts["skipped"], run.summary["verdict"]) == (0, 1, None)


def test_stretches_of_any_length_give_the_same_results(project, monkeypatch):
    results = [[n % 3 / 2, ERROR if n % 7 == 0 else 1] for n in range(40)]
    run = stored_run(project, results, results[::-1], targets=("a", "b"))
    whole, failing = run.summary["targets"], list(case_results(run, 1, "failing"))
    monkeypatch.setattr(trials, "TRIALS_IN_A_STRETCH", 13)

    finish(run)

    assert run.summary["targets"] == whole
    assert list(case_results(run, 1, "failing", skip=9)) == failing[9:] != []


def test_terminal_summary_shows_what_went_wrong_and_no_control_characters(project, capsys):
    cases = [{"name": name, "q": name, "a": "x"} for name in ("fine", "bad\x1b[2J", "lost")]
    run = stored_run(project, [1, 0, ERROR], cases=cases, score={"threshold": 0.9})

    click.echo(summary_text(summary_of(run)))

    text = capsys.readouterr().out
    assert "score 0.500 (95% interval 0.013 to 0.987)" in text
    assert "2 of 3 scored, 1 target error" in text
    assert "1 × timeout: No reply in 120 s." in text
    assert "0.000  bad [2J  The answer is unknown." in text
