"""Turns played steps and their grades into rows, and stored rows back into steps."""

import hashlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from itertools import groupby
from math import fsum
from operator import attrgetter
from typing import Any, NamedTuple, TypeVar

import msgspec
from django.db.models import F

from evalsite.core.cases.values import CaseValue
from evalsite.core.grading import Graded
from evalsite.core.metrics.spec import Outcome
from evalsite.core.protocols import protocol_for
from evalsite.core.recording import restore, unsent_part
from evalsite.core.snapshot import Snapshot
from evalsite.core.transcript import PlayedStep, StepError
from evalsite.jsontext import as_text, storable, to_json
from runs.models import Run, Score, Step, Trial

PREVIEW_LENGTH = 200
ERROR_LENGTH = 1000

Number = TypeVar("Number", int, float)

_encode_sorted = msgspec.json.Encoder(order="sorted").encode


class Place(NamedTuple):
    """Which trial of a run this is. The fields are columns of `Trial`, as are `Standing`'s."""

    number: int
    position: int
    target: int
    repeat: int
    case_id: int
    case_name: str
    fingerprint: str


class Standing(NamedTuple):
    """The part of a trial that scoring changes."""

    status: str
    outputs: str = "{}"
    error_cause: str = ""
    error: str = ""
    judge_cost: float | None = 0.0


class Totals(NamedTuple):
    preview: str
    refused: bool
    cut_off: bool
    latency_ms: float | None
    input_tokens: int | None
    output_tokens: int | None
    cost: float | None


class PlayedTrial(NamedTuple):
    place: Place
    standing: Standing
    totals: Totals
    steps: list[tuple[Any, ...]]
    scores: list[tuple[Any, ...]]
    size: int


class ScoredTrial(NamedTuple):
    trial_id: int
    standing: Standing
    scores: list[tuple[Any, ...]]
    new_cost: float | None


TRIAL_COLUMNS = (*Place._fields, *Standing._fields, *Totals._fields)
STEP_COLUMNS = (
    *("sent", "body", "columns", "warnings", "index", "request", "turn", "status"),
    *("refused", "cut_off", "error_cause", "error", "latency_ms", "first_token_ms", "attempts"),
    *("input_tokens", "output_tokens", "cost", "protocol", "unsent"),
)
_SHARED_COLUMNS = {*STEP_COLUMNS} - {"index", "error", "error_cause", "unsent"}
SCORE_COLUMNS = (
    *("step", "metric", "outputs", "error", "details"),
    *("input_tokens", "output_tokens", "cost"),
)


def fingerprint(case: CaseValue, fields: Sequence[str]) -> str:
    """Equal for two cases exactly when these fields are, whatever the order of keys."""
    turns = case.as_written().turn_data()
    read = [{name: turn[name] for name in fields if name in turn} for turn in turns]
    return hashlib.blake2b(_encode_sorted(read), digest_size=16).hexdigest()


def played_trial(place: Place, steps: list[PlayedStep], grades: list[Graded] | None) -> PlayedTrial:
    """`grades` is None for a trial that will be scored later."""
    if error := steps[-1].error:
        standing = Standing(Trial.Status.TARGET_ERROR, "{}", error.cause, _short(error.message))
    else:
        standing = Standing(Trial.Status.PLAYED) if grades is None else standing_of(grades)
    rows = [_step_row(steps, index) for index in range(len(steps))]
    size = sum(len(cell) for row in rows for cell in row if isinstance(cell, str))
    scores = [_score_row(grade) for grade in grades or ()]
    return PlayedTrial(place, standing, _totals(steps), rows, scores, size)


def scored_trial(trial_id: int, kept: list[Graded], new: list[Graded]) -> ScoredTrial:
    grades = kept + new
    new_cost = _total(grade.outcome.cost for grade in new)
    return ScoredTrial(trial_id, standing_of(grades), list(map(_score_row, grades)), new_cost)


def partly_scored_trial(trial_id: int, kept: list[Graded], new: list[Graded]) -> ScoredTrial:
    """Keeps the grades that were given, and leaves the trial waiting for the rest."""
    given = [_score_row(grade) for grade in kept + new if not grade.outcome.error]
    paid = fsum(grade.outcome.cost or 0 for grade in new)
    return ScoredTrial(trial_id, Standing(Trial.Status.PLAYED), given, paid)


class JudgeFailure(NamedTuple):
    metric: str
    error: StepError


def judge_failure(grades: list[Graded]) -> JudgeFailure | None:
    """The gravest failed call to a judge. A verdict that can't be read is no such failure."""
    failed = [grade for grade in grades if grade.outcome.cause or grade.outcome.fatal]
    if not failed:
        return None
    worst = max(failed, key=lambda grade: grade.outcome.fatal)
    outcome = worst.outcome
    return JudgeFailure(
        worst.metric, StepError(outcome.cause or "", outcome.error or "", outcome.fatal)
    )


def standing_of(grades: list[Graded]) -> Standing:
    samples = defaultdict(list)
    failed = None
    for grade in grades:
        for output, value in grade.outcome.values.items():
            samples[f"{grade.metric}::{output}"].append(value)
        if grade.outcome.error and failed is None:
            failed = (grade.metric, _short(grade.outcome.error))
    outputs = to_json({key: fsum(values) / len(values) for key, values in samples.items()})
    cost = _total(grade.outcome.cost for grade in grades)
    if failed:
        return Standing(Trial.Status.METRIC_ERROR, outputs, *failed, cost)
    return Standing(Trial.Status.SCORED, outputs, "", "", cost)


def stored_steps(rows: Iterable[Step], snapshot: Snapshot, target: int) -> list[PlayedStep]:
    """The steps of one trial, from its rows in order."""
    steps: list[PlayedStep] = []
    for row in rows:
        step = PlayedStep(**{name: getattr(row, name) for name in _SHARED_COLUMNS})
        step.error = StepError(row.error_cause, row.error) if row.error_cause else None
        if not step.protocol:  # It was played by 1.0, or uploaded without one.
            path = snapshot.requests[min(row.request, len(snapshot.requests) - 1)].path
            step.protocol = protocol_for(snapshot.targets[target].spec, path).name
        restore(step, row.unsent, steps[-1] if steps else None)
        steps.append(step)
    return steps


def steps_by_trial(run: Run, trial_ids: Collection[int]) -> dict[int, list[PlayedStep]]:
    rows = Step.objects.filter(trial_id__in=trial_ids).annotate(target=F("trial__target"))
    return {
        trial_id: stored_steps(own, run.frozen, target)
        for (trial_id, target), own in groupby(rows, attrgetter("trial_id", "target"))
    }


def stored_grade(score: Score) -> Graded:
    outcome = Outcome(
        values=score.outputs,
        error=score.error or None,
        details=score.details,
        input_tokens=score.input_tokens,
        output_tokens=score.output_tokens,
        cost=score.cost,
    )
    return Graded(step=score.step, metric=score.metric, outcome=outcome)


def _totals(steps: list[PlayedStep]) -> Totals:
    answered = steps[:-1] if steps[-1].error else steps
    answer = answered[-1].columns.get("answer") if answered else None
    return Totals(
        "" if answer is None else storable(as_text(answer)[:PREVIEW_LENGTH]),
        any(step.refused for step in steps),
        any(step.cut_off for step in steps),
        _total(step.latency_ms for step in steps),
        _total(step.input_tokens for step in answered),
        _total(step.output_tokens for step in answered),
        _total(_cost(step) for step in steps),
    )


def _step_row(steps: list[PlayedStep], index: int) -> tuple[Any, ...]:
    step = steps[index]
    error, unsent = step.error, unsent_part(step, steps[index - 1] if index else None)
    return (
        None if step.sent is None else to_json(step.sent),
        None if step.body is None else to_json(step.body),
        to_json(step.columns),
        to_json(step.warnings),
        index,
        step.request,
        step.turn,
        step.status,
        step.refused,
        step.cut_off,
        error.cause if error else "",
        storable(error.message) if error else "",
        step.latency_ms,
        step.first_token_ms,
        step.attempts,
        step.input_tokens,
        step.output_tokens,
        _cost(step),
        step.protocol or None,
        None if unsent is None else to_json(unsent),
    )


def _score_row(grade: Graded) -> tuple[Any, ...]:
    outcome = grade.outcome
    return (
        grade.step,
        grade.metric,
        to_json(outcome.values),
        storable(outcome.error) if outcome.error else "",
        to_json(outcome.details),
        outcome.input_tokens,
        outcome.output_tokens,
        outcome.cost,
    )


def _cost(step: PlayedStep) -> float | None:
    """A failed call that reports no usage costs nothing."""
    return 0.0 if step.error and step.cost is None else step.cost


def _total(parts: Iterable[Number | None]) -> Number | None:
    total: Number = 0
    for part in parts:
        if part is None:
            return None
        total += part
    return total


def _short(message: str) -> str:
    return storable(message[:ERROR_LENGTH])
