"""The trials that a pipeline uploads, and the checks that they pass before they are stored."""

from collections.abc import Iterator
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from evalsite.core.cases.values import CaseValue
from evalsite.core.grading import Graded
from evalsite.core.metrics.scoring import outcome_of
from evalsite.core.metrics.spec import Output, is_output_name
from evalsite.core.protocols import PROTOCOLS
from evalsite.core.transcript import PlayedStep
from evalsite.errors import InvalidInput, Problem
from evalsite.jsontext import storable
from runs.models import Run

MOST_TRIALS_AT_ONCE = 1000
LONGEST_CAUSE = 100

# The most that each figure's column holds, with room for a trial's sum.
CEILINGS = {
    "status": 999,
    "attempts": 10_000,
    "latency_ms": 1e12,
    "first_token_ms": 1e12,
    "input_tokens": 1e12,
    "output_tokens": 1e12,
    "cost": 1e9,
}

Index = Annotated[int, Meta(ge=0)]


class UploadedTrial(Struct, forbid_unknown_fields=True, kw_only=True):
    """One case, answered once by one target. `position` and `target` count from 0."""

    position: Index
    target: Index = 0
    repeat: Index = 0
    steps: Annotated[list[PlayedStep], Meta(min_length=1)]
    scores: list[Graded] = []  # of the suite's Python functions


class UploadedTrials(Struct, forbid_unknown_fields=True):
    trials: Annotated[list[UploadedTrial], Meta(max_length=MOST_TRIALS_AT_ONCE)]


def parse_trials(document: Any, run: Run) -> list[UploadedTrial]:
    try:
        trials = msgspec.convert(document, UploadedTrials).trials
    except (msgspec.ValidationError, UnicodeEncodeError) as error:
        raise InvalidInput(storable(f"{error}.")) from None
    counts = {
        "position": run.cases_selected,
        "target": len(run.frozen.targets),
        "repeat": run.repeats,
    }
    for index, trial in enumerate(trials):
        for name, count in counts.items():
            if getattr(trial, name) >= count:
                message = f"In this run it is from 0 to {count - 1}."
                raise InvalidInput(Problem(message, ("trials", index, name)))
    return trials


def check_steps(index: int, trial: UploadedTrial, case: CaseValue, run: Run) -> None:
    """Refuses steps that playing this case could not have given."""
    turns = len(case.turn_data()) + (run.frozen.user.max_turns + 1 if run.frozen.user else 0)
    for at, key, message in _mistakes(
        trial.steps, len(run.frozen.requests_of(trial.target)), turns
    ):
        raise InvalidInput(Problem(message, ("trials", index, "steps", at, key)))


def check_scores(index: int, trial: UploadedTrial, run: Run) -> None:
    """Only a function's scores are taken on trust, and only within their range."""
    metrics = {each.name: each for each in run.frozen.metrics if each.is_uploaded}
    seen = set()
    for at, grade in enumerate(trial.scores):
        path, metric = ("trials", index, "scores", at), metrics.get(grade.metric)
        if metric is None or not 0 <= grade.step < len(trial.steps) or trial.steps[-1].error:
            message = "A score is of one of the suite's functions, for a step that was answered."
            raise InvalidInput(Problem(message, path))
        if (grade.metric, grade.step) in seen:
            raise InvalidInput(Problem("This metric has scored that step already.", path))
        seen.add((grade.metric, grade.step))
        given, known = grade.outcome, {each.name: each for each in metric.outputs}
        outputs = [known.get(name) or Output(name) for name in given.values]
        if error := outcome_of(given.values, outputs).error:
            raise InvalidInput(Problem(error, path))
        if not all(is_output_name(name) for name in given.values):
            raise InvalidInput(Problem("An output's name is one short line, without ::.", path))
        given.cost, given.input_tokens, given.output_tokens = 0.0, None, None


def _mistakes(steps: list[PlayedStep], requests: int, turns: int) -> Iterator[tuple[int, str, str]]:
    expected = [(0, 0)]
    for at, step in enumerate(steps):
        if (step.request, step.turn) not in expected:
            yield at, "request", "Steps go through the requests in order, each through its turns."
        if step.request >= requests:
            yield at, "request", f"The suite has {requests} request(s), counted from 0."
        if step.turn >= turns:
            yield at, "turn", f"The case has {turns} turn(s), counted from 0."
        expected = [(step.request, step.turn + 1), (step.request + 1, 0)]
        for name, ceiling in CEILINGS.items():
            if not 0 <= (getattr(step, name) or 0) <= ceiling:
                yield at, name, f"It is from 0 to {ceiling:,.0f}."
        if step.user and not 0 <= (step.user.cost or 0) <= CEILINGS["cost"]:
            yield at, "user", f"Its `cost` is from 0 to {CEILINGS['cost']:,.0f}."
        if step.protocol and step.protocol not in PROTOCOLS:
            yield at, "protocol", f"It is one of: {', '.join(PROTOCOLS)}."
        if not isinstance((step.sent or {}).get("url", ""), str):
            yield at, "sent", "Its `url` is text."
        if step.error and at < len(steps) - 1:
            yield at, "error", "Only a trial's last step can have failed."
        if step.error and not _is_cause(step.error.cause):
            yield at, "error", f"Its `cause` is a line of 1 to {LONGEST_CAUSE} characters."
    if not steps[-1].error and steps[-1].request < requests - 1:
        yield len(steps) - 1, "request", "The steps end before the last request, with no error."


def _is_cause(text: str) -> bool:
    return 0 < len(text) <= LONGEST_CAUSE and text.isprintable()
