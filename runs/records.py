"""Turns played steps and their grades into rows, and stored rows back into steps.

Rows are named tuples of a model's columns, since making model instances would take most of a run.
"""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import groupby
from math import fsum
from operator import attrgetter
from typing import Any, NamedTuple, TypeVar

import msgspec

from datasets.services import load_cases
from evalsite.core.cases.values import CaseValue
from evalsite.core.grading import Graded
from evalsite.core.metrics.spec import Outcome
from evalsite.core.protocols import protocol_for
from evalsite.core.recording import restore, unsent_part
from evalsite.core.snapshot import Snapshot
from evalsite.core.summary import Activity
from evalsite.core.transcript import PlayedStep, StepError
from evalsite.jsontext import as_text, storable, to_json
from runs.copies import Originals, can_be_marked
from runs.models import Run, Score, Step, Trial

PREVIEW_LENGTH = 200
ERROR_LENGTH = 1000
_WORTH_MARKING = 1000

Number = TypeVar("Number", int, float)

_encode_sorted = msgspec.json.Encoder(order="sorted").encode
_decode = msgspec.json.Decoder().decode


class TrialKey(NamedTuple):
    """Which trial of a run this is."""

    number: int
    position: int
    target: int
    repeat: int
    case_id: int
    case_name: str
    fingerprint: str


class TrialScores(NamedTuple):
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
    user_cost: float | None
    activity: str | None

    @property
    def paid(self) -> float:
        return (self.cost or 0) + (self.user_cost or 0)


class StepRow(NamedTuple):
    sent: str | None
    body: str | None
    columns: str
    warnings: str
    index: int  # type: ignore[assignment]
    request: int
    turn: int
    status: int | None
    refused: bool
    cut_off: bool
    error_cause: str
    error: str
    latency_ms: float | None
    first_token_ms: float | None
    attempts: int
    input_tokens: int | None
    output_tokens: int | None
    cost: float | None
    protocol: str | None
    unsent: str | None
    has_marks: bool | None = None


class ScoreRow(NamedTuple):
    step: int
    metric: str
    outputs: str
    error: str
    details: str
    input_tokens: int | None
    output_tokens: int | None
    cost: float | None


class PlayedTrial(NamedTuple):
    key: TrialKey
    scoring: TrialScores
    totals: Totals
    steps: list[StepRow]
    scores: list[ScoreRow]
    size: int


class ScoredTrial(NamedTuple):
    trial_id: int
    scoring: TrialScores
    scores: list[ScoreRow]
    new_cost: float | None


TRIAL_COLUMNS = (*TrialKey._fields, *TrialScores._fields, *Totals._fields)
_SHARED_COLUMNS = {*StepRow._fields} - {"index", "error", "error_cause", "unsent", "has_marks"}


def fingerprint(case: CaseValue, fields: Sequence[str]) -> str:
    """Equal for two cases exactly when these fields are, whatever the order of keys."""
    turns = case.as_written().turn_data()
    read = [{name: turn[name] for name in fields if name in turn} for turn in turns]
    return hashlib.blake2b(_encode_sorted(read), digest_size=16).hexdigest()


def trial_keys(run: Run, position: int, case: CaseValue) -> list[TrialKey]:
    """The trials of one case, in order."""
    identity = (case.id, case.name, fingerprint(case, run.frozen.fields_read))
    return [
        TrialKey(run.trial_number(position, target, repeat), position, target, repeat, *identity)
        for target in range(len(run.frozen.targets))
        for repeat in range(run.repeats)
    ]


def played_trial(
    run: Run,
    key: TrialKey,
    case: CaseValue,
    steps: list[PlayedStep],
    grades: list[Graded] | None,
    given: Sequence[Graded] = (),
) -> PlayedTrial:
    """`grades` is None for a trial that will be scored later, but for those that are `given`."""
    if error := steps[-1].error:
        status = Trial.Status.TARGET_ERROR if error.is_the_targets else Trial.Status.HARNESS_ERROR
        scoring = TrialScores(status, "{}", error.cause, _short(error.message))
    else:
        scoring = TrialScores(Trial.Status.PLAYED) if grades is None else trial_scores(grades)
    rows = [_step_row(steps, index) for index in range(len(steps))]
    sizes = [len(row.sent or "") + len(row.body or "") + len(row.unsent or "") for row in rows]
    if sum(sizes) >= _WORTH_MARKING:
        rows = _without_copies(rows, Originals(run, key.target, case))
    # The steps of a conversation share their texts in memory, so its longest tells its size.
    size = max(sizes) + sum(len(row.body or "") + len(row.columns) for row in rows)
    scores = [_score_row(grade) for grade in grades or given]
    return PlayedTrial(key, scoring, totals_of(steps), rows, scores, size)


def _without_copies(rows: list[StepRow], originals: Originals) -> list[StepRow]:
    """From the rows' own JSON, so that marks stand for exactly what will be read."""
    marked = []
    for row in rows:
        texts = row.sent, row.body, row.unsent
        payloads: Any = tuple(text and _decode(text) for text in texts)
        if all(can_be_marked(text or "") for text in texts):
            left = originals.leave_out(payloads, _decode(row.columns))
            sent, body, unsent = (t and to_json(p) for t, p in zip(texts, left, strict=True))
            marked.append(row._replace(sent=sent, body=body, unsent=unsent, has_marks=True))
        else:
            originals.pass_over(payloads, _decode(row.columns))
            marked.append(row)
    return marked


def made_whole(rows: Iterable[Step], run: Run, target: int, case: CaseValue) -> Iterator[Step]:
    """The rows of one trial, in order, with what their marks stand for. Never save them."""
    originals = Originals(run, target, case)
    for row in rows:
        if row.has_marks:
            whole = originals.put_back((row.sent, row.body, row.unsent), row.columns)
            (row.sent, row.body, row.unsent), row.has_marks = whole, None
        else:
            originals.pass_over((row.sent, row.body, row.unsent), row.columns)
        yield row


def scored_trial(trial_id: int, kept: list[Graded], new: list[Graded]) -> ScoredTrial:
    grades = kept + new
    new_cost = _total(grade.outcome.cost for grade in new)
    return ScoredTrial(trial_id, trial_scores(grades), list(map(_score_row, grades)), new_cost)


def partly_scored_trial(trial_id: int, kept: list[Graded], new: list[Graded]) -> ScoredTrial:
    """Keeps the grades that were given, and leaves the trial waiting for the rest."""
    given = [_score_row(grade) for grade in kept + new if not grade.outcome.error]
    paid = fsum(grade.outcome.cost or 0 for grade in new)
    return ScoredTrial(trial_id, TrialScores(Trial.Status.PLAYED), given, paid)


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


def trial_scores(grades: list[Graded]) -> TrialScores:
    samples = defaultdict(list)
    failed = None
    for grade in grades:
        for output, value in grade.outcome.values.items():
            samples[f"{grade.metric}::{output}"].append(value)
        if grade.outcome.error and failed is None:
            failed = grade
    outputs = to_json({key: fsum(values) / len(values) for key, values in samples.items()})
    cost = _total(grade.outcome.cost for grade in grades)
    if failed:
        message = _short(failed.outcome.error or "")
        return TrialScores(Trial.Status.METRIC_ERROR, outputs, failed.metric, message, cost)
    return TrialScores(Trial.Status.SCORED, outputs, "", "", cost)


def stored_grades(trial_ids: list[int]) -> dict[int, list[Graded]]:
    grades = defaultdict(list)
    for score in Score.objects.filter(trial_id__in=trial_ids):
        grades[score.trial_id].append(stored_grade(score))
    return grades


def stored_steps(rows: Iterable[Step], snapshot: Snapshot, target: int) -> list[PlayedStep]:
    """The steps of one trial, from its rows in order, which have been made whole."""
    steps: list[PlayedStep] = []
    for row in rows:
        step = PlayedStep(**{name: getattr(row, name) for name in _SHARED_COLUMNS})
        step.error = StepError(row.error_cause, row.error) if row.error_cause else None
        if not step.protocol:  # It was played by 1.0, or uploaded without one.
            requests = snapshot.requests_of(target)
            path = requests[min(row.request, len(requests) - 1)].path
            step.protocol = protocol_for(snapshot.targets[target].spec, path).name
        restore(step, row.unsent, steps[-1] if steps else None)
        steps.append(step)
    return steps


def steps_by_trial(run: Run, trial_ids: Collection[int]) -> dict[int, list[PlayedStep]]:
    trials = Trial.objects.filter(pk__in=trial_ids).values_list("id", "target", "case_id")
    places = {trial_id: (target, case_id) for trial_id, target, case_id in trials}
    cases = {each.id: each for each in load_cases(list({at for _, at in places.values()}))}
    found = {}
    for trial_id, own in groupby(Step.objects.filter(trial__in=places), attrgetter("trial_id")):
        target, case_id = places[trial_id]
        whole = made_whole(own, run, target, cases[case_id])
        found[trial_id] = stored_steps(whole, run.frozen, target)
    return found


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


def totals_of(steps: list[PlayedStep]) -> Totals:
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
        _total(step.user.cost for step in steps if step.user),
        _activity(steps),
    )


def _activity(steps: list[PlayedStep]) -> str | None:
    """Only of a trial with a tool loop, a simulated user or a recorded conversation."""
    last = steps[-1]
    if not (last.ended or last.user or any(s.reply[1:] or s.answer.latency_ms for s in steps)):
        return None
    said = [message for step in steps for message in step.reply]
    # An uploaded step leaves a lone reply in its body.
    in_bodies = [s for s in steps if s.body is not None and not (s.reply or s.error)]
    return to_json(
        Activity(
            turns=sum(bool(step.reply) for step in steps) + len(in_bodies),
            steps=sum(each.role == "assistant" for each in said) + len(in_bodies),
            tool_calls=sum(len(each.tool_calls) for each in said),
            tool_errors=Counter(each.error for each in said if each.error),
            endings={last.ended: 1} if last.ended else {},
        )
    )


def _step_row(steps: list[PlayedStep], index: int) -> StepRow:
    step = steps[index]
    error, unsent = step.error, unsent_part(step, steps[index - 1] if index else None)
    return StepRow(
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


def _score_row(grade: Graded) -> ScoreRow:
    outcome = grade.outcome
    return ScoreRow(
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
