"""Every step of a run, with its trial, its case and its scores, a batch at a time."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from operator import attrgetter
from typing import Any

from datasets.services import load_cases
from evalsite.core.cases.values import CaseValue
from evalsite.core.metrics.spec import SEPARATOR
from evalsite.core.transcript import whole_transcript
from runs.models import Run, Score, Step, Trial
from runs.records import made_whole, stored_steps

_TRIALS_AT_A_TIME = 500
_STEPS_AT_A_TIME = 20  # a reply may be megabytes long


@dataclass
class StepRecord:
    trial: Trial
    target: str
    case: CaseValue
    step: Step
    scores: dict[str, Score]
    # The case's, over its turns and repeats.
    score: float | None = None
    result: str = "pending"

    @property
    def status(self) -> str:
        return "pending" if self.trial.status == Trial.Status.PLAYED else self.trial.status

    @property
    def error(self) -> str | None:
        if self.trial.status in Trial.UNANSWERED:
            return self.trial.error
        errors = (f"{name}: {score.error}" for name, score in self.scores.items() if score.error)
        return "\n".join(errors) or None

    @property
    def data(self) -> dict[str, Any]:
        turns = self.case.turn_data()
        return turns[min(self.step.turn, len(turns) - 1)]

    @property
    def values(self) -> dict[str, float]:
        return {
            f"{name}{SEPARATOR}{output}": value
            for name, score in self.scores.items()
            for output, value in score.outputs.items()
        }


def step_records(run: Run, *, payloads: bool = False) -> Iterator[StepRecord]:
    """`payloads` also loads what was sent and received."""
    for start in range(0, run.trials_total, _TRIALS_AT_A_TIME):
        numbers = (start, start + _TRIALS_AT_A_TIME - 1)
        trials = Trial.objects.filter(run=run, number__range=numbers).order_by("number")
        yield from records_of(run, list(trials), payloads=payloads)


def records_of(run: Run, trials: list[Trial], *, payloads: bool) -> Iterator[StepRecord]:
    """In the order of the trials' numbers."""
    by_id = {trial.id: trial for trial in trials}
    cases = {case.id: case for case in load_cases(list({trial.case_id for trial in trials}))}
    scores: dict[tuple[int, int], dict[str, Score]] = defaultdict(dict)
    for score in Score.objects.filter(trial_id__in=by_id).order_by("id"):
        scores[score.trial_id, score.step][score.metric] = score
    steps = Step.objects.filter(trial_id__in=by_id).order_by("trial__number", "index")
    steps = steps if payloads else steps.defer("sent", "body", "unsent")
    for trial_id, its_steps in groupby(steps.iterator(_STEPS_AT_A_TIME), attrgetter("trial_id")):
        trial = by_id[trial_id]
        target, case = run.frozen.targets[trial.target].name, cases[trial.case_id]
        for step in made_whole(its_steps, run, trial.target, case) if payloads else its_steps:
            yield StepRecord(trial, target, case, step, scores[trial_id, step.index])


def transcript_of(run: Run, records: list[StepRecord]) -> list[dict[str, Any]]:
    """Of one trial, whose records have their payloads."""
    steps = stored_steps((each.step for each in records), run.frozen, records[0].trial.target)
    return [message.as_chat() for message in whole_transcript(steps)]
