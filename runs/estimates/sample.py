"""Rates from a few cases, played and judged now. They are paid for, and not stored."""

from datasets.services import read_file
from evalsite.core.cases.values import CaseValue
from evalsite.core.runner.runner import Tried, try_cases
from evalsite.core.snapshot import Snapshot
from evalsite.core.transcript import PlayedStep
from evalsite.errors import InvalidInput, Problem
from evalsite.targets.services import open_endpoint
from runs.engine.database import Database
from runs.engine.heartbeat import shared_pacers
from runs.estimates.calls import spread_cases
from runs.estimates.rates import Rate, Rates, known_mean
from runs.services.creating import RunOptions, freeze_for, select_for
from suites.models import Suite
from suites.services.grading import open_grader

USUAL_SAMPLE = 3
LARGEST_SAMPLE = 20


def take_sample(suite: Suite, options: RunOptions, size: int) -> Rates:
    """Plays `size` cases on each target, and judges them."""
    if not 0 <= size <= LARGEST_SAMPLE:
        raise InvalidInput(Problem(f"A sample has up to {LARGEST_SAMPLE} cases.", ("sample",)))
    rates = Rates()
    if size:
        snapshot = freeze_for(suite, options)
        _measure(rates, snapshot, spread_cases(select_for(suite, snapshot).ids, size))
    return rates


def _measure(rates: Rates, snapshot: Snapshot, cases: list[CaseValue]) -> None:
    endpoints = [open_endpoint(target) for target in snapshot.targets]
    with Database() as database:
        pacers = shared_pacers(database)
        grader = open_grader(snapshot, pacers)
        by_target = try_cases(snapshot, endpoints, read_file, grader, cases, pacers)
    for target, trials in zip(snapshot.targets, by_target, strict=True):
        _add_target(rates, target.name, [step for trial in trials for step in trial.steps])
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
