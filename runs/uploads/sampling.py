"""Scores one trial of an open upload at once.

The workers score an upload only when it is whole. A sample tells its pipeline before then whether
the judges answer, and how much of a budget to leave for them.
"""

import asyncio
from dataclasses import dataclass

from evalsite.core.grading import Graded, Grader
from evalsite.core.transcript import StepError
from evalsite.errors import InvalidInput, NotFound
from runs.engine.database import Database
from runs.engine.heartbeat import shared_pacers
from runs.engine.store import Batch, store_batch
from runs.models import Run, Trial
from runs.records import (
    judge_failure,
    partly_scored_trial,
    scored_trial,
    steps_by_trial,
    stored_grade,
)
from runs.uploads.services import cases_at, hold_open
from suites.services.grading import open_grader

LONGEST_SAMPLE_S = 120


@dataclass(frozen=True)
class Sample:
    cost: float | None = None  # None if the trial can't be scored here and now
    all_judged: bool = False
    metric: str = ""
    error: StepError | None = None


def score_a_sample(run: Run, *, position: int, target: int, repeat: int) -> Sample:
    """Its scores are kept, so the workers don't pay for them again."""
    hold_open(run)
    trial = run.trials.filter(number=run.trial_number(position, target, repeat)).first()
    if trial is None or (trial.target, trial.repeat) != (target, repeat):
        raise NotFound("That trial has not been uploaded.")
    if trial.status != Trial.Status.PLAYED:
        return Sample(trial.judge_cost)
    if any(metric.is_pairwise for metric in run.frozen.metrics):
        return Sample()  # The answer that it is compared with may not be here yet.
    if (grades := _grades(run, trial)) is None:
        return Sample()
    uploaded = [metric.name for metric in run.frozen.metrics if metric.is_uploaded]
    given = [stored_grade(each) for each in trial.scores.filter(metric__in=uploaded)]
    failed = judge_failure(grades)
    scored = (partly_scored_trial if failed else scored_trial)(trial.id, given, grades)
    store_batch(run.id, Batch(scored=[scored]))
    if failed:
        return Sample(scored.new_cost, metric=failed.metric, error=failed.error)
    answered = {grade.metric for grade in grades if not grade.outcome.error}
    all_judged = all(metric.name in answered for metric in run.frozen.metrics if metric.judged)
    return Sample(scored.new_cost, all_judged)


def _grades(run: Run, trial: Trial) -> list[Graded] | None:
    case = cases_at(run, [trial.position])[trial.position]
    steps = steps_by_trial(run, [trial.id])[trial.id]

    async def grade(grader: Grader) -> list[Graded]:
        async with asyncio.timeout(LONGEST_SAMPLE_S), grader:
            return await grader.grade(case, steps, trial.target)

    with Database() as database:
        try:
            return asyncio.run(grade(open_grader(run.frozen, shared_pacers(database))))
        except (InvalidInput, TimeoutError):  # the workers may have a key, or time, that we lack
            return None
