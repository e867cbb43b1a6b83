"""No gate passes when it should not, and every view of a run says the same."""

from xml.etree import ElementTree

import pytest
from django.utils import timezone

from evalsite.core.wording import verdict_reason
from runs.models import Run
from runs.results.baselines import Baseline, compare_with
from runs.results.cases import case_results
from runs.results.exports import junit
from runs.results.exports.markdown import markdown_summary
from runs.results.summaries import summary_of
from tests.results.stored import ERROR, METRIC_ERROR, PENDING, fill, finish, metric, stored_run


def three_metrics():
    return [metric("a"), metric("b"), metric("c")]


def reason(run):
    summary = summary_of(run)
    return verdict_reason(summary.targets[0], summary.threshold)


def report(run):
    return ElementTree.fromstring("".join(junit.stream(run)))


def compared(base, candidate, **options):
    (comparison,) = compare_with(Baseline(base), candidate, **options)
    return comparison


def test_the_runs_score_is_the_mean_of_its_cases(project):
    results = [(0, None, None)] * 18 + [(None, 1, None), (None, None, 1)]
    run = stored_run(project, results, metrics=three_metrics(), score={"threshold": 0.6})

    assert (run.score, run.verdict, summary_of(run).exit_code) == (0.1, "fail", 1)
    assert summary_of(run).targets[0].interval == pytest.approx([0.0123, 0.3170], abs=1e-4)


def test_a_comparison_weighs_every_case_alike(project):
    base = stored_run(project, [(1, None, None)] * 18 + [(None, 0, 0)] * 2, metrics=three_metrics())
    after = stored_run(
        project, [(0, None, None)] * 18 + [(None, 1, 1)] * 2, metrics=three_metrics()
    )

    comparison = compared(base, after)

    assert (comparison.difference, comparison.verdict) == (-0.8, "worse")


@pytest.mark.parametrize(
    "score",
    [{"threshold": 0.9}, {"threshold": 0.1}, {}, {"weights": {"correct::exact_match": 1}}],
)
def test_a_metrics_own_threshold_fails_the_run_and_the_cases_that_miss_it(project, score):
    metrics = [metric(), metric("safe", threshold=0.95)]
    run = stored_run(project, [(1, 0)] * 6 + [(1, 1)] * 34, metrics=metrics, score=score)

    assert (run.verdict, summary_of(run).exit_code) == ("fail", 1)
    assert reason(run).startswith("safe::exact_match is 0.850, which misses its threshold of 0.95.")
    assert len(list(case_results(run, 0, "failing"))) == 6
    failures = [each.get("message") for each in report(run).iter("failure")]
    assert failures == ["safe::exact_match is 0.000, which misses its threshold of 0.95."] * 6


@pytest.mark.parametrize(
    ("value", "lower_is_better", "verdict"),
    [(0.3, False, "pass"), (0.29, False, "fail"), (0.7, True, "pass"), (0.71, True, "fail")],
)
def test_a_threshold_of_its_own_is_all_that_a_metric_is_held_to(
    project, value, lower_is_better, verdict
):
    outputs = {"correct": {"binary": False, "lower_is_better": lower_is_better}}
    run = stored_run(project, [value] * 3, metrics=[metric(threshold=0.3)], outputs=outputs)

    assert run.verdict == verdict
    assert {case.passed for case in case_results(run)} == {verdict == "pass"}


@pytest.mark.parametrize(
    ("second", "score", "results", "verdict"),
    [
        ({}, {"threshold": 0.9}, [], "incomplete"),
        ({}, {}, [], "incomplete"),
        ({}, {"on_error": "zero"}, [ERROR], "incomplete"),
        ({"threshold": 1}, {"weights": {"correct::exact_match": 1}}, [], "incomplete"),
        ({}, {"threshold": 0.9, "weights": {"correct::exact_match": 1}}, [], "pass"),
    ],
)
def test_a_metric_that_counts_must_apply_to_some_case(project, second, score, results, verdict):
    metrics = [metric(), metric("never", **second)]
    run = stored_run(project, [(1, None)] * 5 + results, metrics=metrics, score=score)

    assert run.verdict == verdict
    if verdict == "incomplete":
        assert "The metric 'never' applied to no case." in reason(run)
        assert "never" in markdown_summary(summary_of(run))
        assert "'never' applied to no case" in report(run).find(".//error").get("message")


def test_a_metric_that_fell_silent_is_not_an_improvement(project):
    metrics = [metric(), metric("hard")]
    base = stored_run(project, [(1, 0)] * 30, metrics=metrics)
    comparison = compared(base, stored_run(project, [(1, None)] * 30, metrics=metrics))

    assert (comparison.difference, comparison.exit_code) == (0, 3)


@pytest.mark.parametrize(
    ("before", "after", "score", "code"),
    [
        ([1] * 100, [1] * 10 + [ERROR] * 90, {}, 3),
        ([1] * 100, [1] * 10 + [METRIC_ERROR] * 90, {}, 3),
        ([1] * 100, [1] * 99 + [PENDING], {}, 3),
        ([1] * 100, [1] * 99 + [ERROR], {}, 3),
        ([1] * 100, [1] * 99 + [ERROR], {"max_error_rate": 0.01}, 0),
        ([1] * 10 + [ERROR] * 90, [1] * 100, {}, 3),
        ([0] * 10 + [PENDING] * 90, [1] * 100, {}, 3),
        ([1] * 99 + [ERROR], [1] * 100, {}, 0),
        ([1] * 100, [0] * 10 + [ERROR] * 90, {}, 1),
        ([0] * 100, [1] * 99 + [ERROR], {}, 0),
    ],
)
def test_a_comparison_with_missing_results_cannot_tell(project, before, after, score, code):
    base, candidate = (stored_run(project, each, score=score) for each in (before, after))

    assert compared(base, candidate).exit_code == code


def test_a_summary_follows_its_baseline_when_that_is_retried(project):
    base = stored_run(project, [1] * 20 + [ERROR] * 20)
    run = stored_run(project, [1] * 20 + [0] * 20, options={"baseline": base})
    assert summary_of(run).targets[0].comparison.difference == 0

    base.trials.filter(position__gte=20).delete()
    fill(base, lambda position, *_: 1 if position >= 20 else PENDING)
    finish(base)

    summary = summary_of(Run.objects.get(pk=run.pk))
    comparison = summary.targets[0].comparison
    assert (comparison.verdict, summary.exit_code) == ("worse", 1)
    assert comparison.sentence == compared(base, run).sentence
    assert Run.objects.get(pk=run.pk).summary["exit_code"] == 1


def test_a_run_that_was_stopped_has_an_error_in_its_junit_report(project):
    run = stored_run(project, [PENDING] * 3)
    run.status, run.stop_message = Run.Status.FAILED, "Target 'model': HTTP 401."
    run.finished_at = timezone.now()

    suites = report(run)

    assert [each.get("message") for each in suites.iter("error")] == ["Target 'model': HTTP 401."]
    assert (suites.get("errors"), suites.get("skipped"), suites.get("tests")) == ("1", "3", "4")


def test_an_open_margin_is_an_error_in_the_junit_report(project):
    base = stored_run(project, [1] * 10)
    run = stored_run(project, [1] * 10, options={"baseline": base, "margin": 0.02})

    assert "not shown to be inside your margin" in report(run).find(".//error").get("message")


def test_broke_and_fixed_mean_crossing_the_pass_mark(project):
    settings = {"score": {"threshold": 0.7}, "outputs": {"correct": {"binary": False}}}
    base = stored_run(project, [1, 1, 0.7, 0.2, 0.2, 0.5, 0.8], **settings)
    comparison = compared(
        base, stored_run(project, [0.9, 0.7, 0.6, 0.7, 0.3, 0.1, 0.8], **settings)
    )

    moves = ("broken", "fixed", "lower", "higher")
    names = [[case.name for case in comparison.moved(move)] for move in moves]
    assert names == [["c2"], ["c3"], ["c5", "c1", "c0"], ["c4"]]
    assert "1 case broke, 1 was fixed, 3 scored lower, 1 scored higher" in comparison.sentence


def test_a_case_breaks_by_a_metrics_threshold_although_its_score_stays(project):
    settings = {"metrics": [metric(), metric("safe", threshold=1)], "score": {"threshold": 0.5}}
    base = stored_run(project, [(0, 1)], **settings)

    assert compared(base, stored_run(project, [(1, 0)], **settings)).cases.broken == 1
