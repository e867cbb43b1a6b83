"""Rates for an estimate: from past runs, or from a few cases that are played now."""

import json
import math

from django.db.models import Avg, Count, F, Q
from django.db.models.functions import Coalesce

from datasets.services import read_file
from evalsite.core.cases.values import CaseValue
from evalsite.core.metrics.spec import FrozenMetric
from evalsite.core.runner.runner import Tried, try_cases
from evalsite.core.snapshot import Snapshot
from evalsite.core.targets.spec import FrozenTarget
from evalsite.core.transcript import PlayedStep
from evalsite.errors import InvalidInput, Problem
from evalsite.targets.services import open_endpoint
from runs.engine.database import Database
from runs.engine.heartbeat import shared_pacers
from runs.estimates.rates import Rate, Rates, known_mean, mean_cost, spread_cases, with_activity
from runs.models import Run, Score, Step, Trial
from runs.records import totals_of
from runs.services.creating import RunOptions, freeze_for, link_pairwise, select_for
from suites.models import Suite
from suites.services.grading import open_grader

RUNS_SEARCHED = 30
TRIALS_READ = 200
USUAL_SAMPLE = 3
LARGEST_SAMPLE = 20


def past_rates(suite: Suite, snapshot: Snapshot) -> Rates:
    runs = list(suite.runs.filter(trials_played__gt=0).defer("summary")[:RUNS_SEARCHED])
    rates = Rates()
    for target in snapshot.targets:
        for run in runs:
            if rate := _target_rate(run, target):
                rates.targets[target.name] = rate
                if run.frozen.requests_of(target) != snapshot.requests_of(target):
                    rates.notes.append(f"The requests have changed since {target.name} last ran.")
                break
    judged = [metric for metric in snapshot.metrics if metric.judged]
    for metric in judged:
        if rate := next(filter(None, (_metric_rate(run, metric) for run in runs)), None):
            rates.metrics[metric.name] = rate
    judged_alike = (run for run in runs if all(_twin(run, metric) for metric in judged))
    if judged and (timed := next(filter(_ran_unbroken, judged_alike), None)):
        rates.judging_seconds = _judging_seconds(timed)
    return rates


def cost_to_go_on(run: Run, *, retrying: bool = False) -> float | None:
    """What a resume or a retry would add, by the run's own means. None if one is unknown.

    Replies and scores are counted apart, since a stopped run may have many more of the first.
    """
    unanswered = Q(status__in=Trial.UNANSWERED)
    unscored = Q(status=Trial.Status.METRIC_ERROR if retrying else Trial.Status.PLAYED)
    figures = {
        "stored": Count("id"),
        "unanswered": Count("id", filter=unanswered),
        "unscored": Count("id", filter=unscored),
        "reply": Avg(F("cost") + Coalesce("user_cost", 0.0), filter=~unanswered),
        "scoring": Avg("judge_cost", filter=Q(status=Trial.Status.SCORED)),
    }
    targets, is_judged = len(run.frozen.targets), any(each.judged for each in run.frozen.metrics)
    overall, total = run.trials.aggregate(**figures), 0.0
    for target in range(targets):
        own = run.trials.filter(target=target).aggregate(**figures) if targets > 1 else overall
        to_play = own["unanswered"] if retrying else run.trials_total // targets - own["stored"]
        if run.origin != Run.Origin.PLAYED:
            to_play = 0
        to_score = to_play + own["unscored"] if is_judged else 0
        for count, part in ((to_play, "reply"), (to_score, "scoring")):
            mean = overall[part] if own[part] is None else own[part]
            if count and mean is None:
                return None
            total += count * (mean or 0)
    return total


def _same_model(one: FrozenTarget | None, other: FrozenTarget | None) -> bool:
    if one is None or other is None:
        return one is other
    return (one.name, one.spec.url, one.spec.model) == (
        other.name,
        other.spec.url,
        other.spec.model,
    )


def _some_trials(run: Run, **narrowing: object) -> list[int]:
    trials = run.trials.filter(**narrowing).order_by("number")
    return list(trials.values_list("id", flat=True)[:TRIALS_READ])


def _target_rate(run: Run, target: FrozenTarget) -> Rate | None:
    for index, then in enumerate(run.frozen.targets):
        if run.origin == Run.Origin.PLAYED and _same_model(then, target):
            # A reply from the cache says nothing of what a call takes.
            made = Step.objects.filter(trial__in=_some_trials(run, target=index), attempts__gt=0)
            steps = list(made.filter(error_cause="").defer("sent", "body", "columns"))
            if (latency := known_mean(step.latency_ms for step in steps)) is not None:
                cost = mean_cost(steps, target, then)
                trials = run.trials.filter(id__in={step.trial_id for step in steps})
                rate = Rate(basis="past runs", cost=cost, seconds=latency / 1000)
                return with_activity(rate, list(trials.values_list("activity", "user_cost")))
    return None


def _twin(run: Run, metric: FrozenMetric) -> FrozenMetric | None:
    for then in run.frozen.metrics:
        alike = (then.name, then.type, then.condition) == (
            metric.name,
            metric.type,
            metric.condition,
        )
        if alike and _same_model(then.judge, metric.judge):
            return then
    return None


def _metric_rate(run: Run, metric: FrozenMetric) -> Rate | None:
    if (then := _twin(run, metric)) is None:
        return None
    trials = _some_trials(run, status=Trial.Status.SCORED)
    scores = list(Score.objects.filter(trial__in=trials, metric=metric.name).defer("details"))
    if not scores:
        return None
    return Rate(
        basis="past runs",
        cost=mean_cost(scores, metric.judge, then.judge),
        evaluations_a_step=len(scores) / Step.objects.filter(trial__in=trials).count(),
    )


def _ran_unbroken(run: Run) -> bool:
    began_once = run.started_at is not None and run.going_since == run.started_at
    return run.status == Run.Status.COMPLETED and began_once


def _judging_seconds(run: Run) -> float:
    """A judge's latency is not stored, so it is what the run's duration leaves unexplained."""
    assert run.duration is not None
    latencies = run.trials.order_by("number").values_list("latency_ms", flat=True)[:TRIALS_READ]
    was_played = run.origin == Run.Origin.PLAYED and not run.use_cache
    playing = (known_mean(latencies) or 0) / 1000 if was_played else 0
    waves = math.ceil(run.trials_played / run.frozen.run.concurrency)
    duration = run.duration.total_seconds()
    # The stages overlap: the slower takes all its waves, and the faster adds one.
    if_slower = (duration - playing) / waves
    return if_slower if if_slower >= playing else max(0, duration - waves * playing)


def take_sample(suite: Suite, options: RunOptions, size: int) -> Rates:
    """Plays `size` cases on each target, and judges them."""
    if not 0 <= size <= LARGEST_SAMPLE:
        raise InvalidInput(Problem(f"A sample has up to {LARGEST_SAMPLE} cases.", ("sample",)))
    rates = Rates()
    if size:
        snapshot = freeze_for(suite, options)
        link_pairwise(snapshot, suite)
        _measure(rates, snapshot, spread_cases(select_for(suite, snapshot, options).ids, size))
    return rates


def _measure(rates: Rates, snapshot: Snapshot, cases: list[CaseValue]) -> None:
    endpoints = [open_endpoint(target) for target in snapshot.called]
    with Database() as database:
        pacers = shared_pacers(database)
        grader = open_grader(snapshot, pacers)
        by_target = try_cases(snapshot, endpoints, read_file, grader, cases, pacers)
    for target, trials in zip(snapshot.targets, by_target, strict=True):
        _add_target(rates, target.name, [step for trial in trials for step in trial.steps])
        totals = [totals_of(each.steps) for each in trials if not each.steps[-1].error]
        if rate := rates.targets.get(target.name):
            seen = [(json.loads(each.activity or "null"), each.user_cost) for each in totals]
            rates.targets[target.name] = with_activity(rate, seen)
    if answered := [trial for trials in by_target for trial in trials if not trial.steps[-1].error]:
        rates.judging_seconds = known_mean(trial.judging_seconds for trial in answered)
        for metric in snapshot.metrics:
            if metric.judged:
                _add_metric(rates, metric.name, answered)


def _add_target(rates: Rates, name: str, steps: list[PlayedStep]) -> None:
    if error := next((step.error for step in steps if step.error), None):
        rates.notes.append(f"A sample call to {name} failed. {error.message}")
    answered = [step for step in steps if not step.error]
    if (latency := known_mean(step.latency_ms for step in answered)) is not None:
        cost = known_mean(step.cost for step in answered)
        rates.targets[name] = Rate(basis="sample", cost=cost, seconds=latency / 1000)


def _add_metric(rates: Rates, name: str, trials: list[Tried]) -> None:
    outcomes = [each.outcome for trial in trials for each in trial.scores if each.metric == name]
    if error := next((each.error for each in outcomes if each.error), None):
        rates.notes.append(f"A sample evaluation by {name} failed. {error}")
    if scored := [each for each in outcomes if not each.error]:
        rates.metrics[name] = Rate(
            basis="sample",
            cost=known_mean(each.cost for each in scored),
            evaluations_a_step=len(outcomes) / sum(len(trial.steps) for trial in trials),
        )
