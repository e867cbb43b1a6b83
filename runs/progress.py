"""How far a run has come, from its counters alone."""

from dataclasses import dataclass

from django.utils import timezone

from runs.models import Run


@dataclass(frozen=True)
class EvaluationJob:
    """The second stage of a run: its evaluators and other judges, scoring its conversations."""

    status: str
    metrics: list[str]
    total: int
    done: int
    waiting: int


def seconds_left(run: Run) -> float | None:
    """At the pace since the run was last started or resumed."""
    done = run.trials_finished - run.trials_before
    if run.status != Run.Status.RUNNING or run.going_since is None or done <= 0:
        return None
    elapsed = (timezone.now() - run.going_since).total_seconds()
    return max(0, run.trials_total - run.trials_finished) * elapsed / done


def evaluation_job(run: Run) -> EvaluationJob | None:
    if not (judged := [metric.name for metric in run.frozen.metrics if metric.judged]):
        return None
    waits_for_replies = run.status == Run.Status.RUNNING and not run.trials_played
    return EvaluationJob(
        status=Run.Status.PENDING if waits_for_replies else run.status,
        metrics=judged,
        total=run.trials_total,
        done=run.trials_finished,
        waiting=run.trials_played - run.trials_finished,
    )
