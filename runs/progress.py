"""How far a run has come, from its counters alone."""

from dataclasses import dataclass
from datetime import timedelta

from django.db.models import QuerySet
from django.utils import timezone

from runs.engine.database import clock
from runs.models import Run, Worker

# A worker that was started together with the server is up by then.
PATIENCE = timedelta(seconds=5)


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
    return run.trials_to_go * elapsed / done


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


def lack_a_worker(runs: QuerySet[Run] | Run) -> bool:
    """Whether one of these runs waits for a worker, and none is alive."""
    if isinstance(runs, Run):
        runs = Run.objects.filter(pk=runs.pk)
    long_ago = timezone.now() - PATIENCE
    waiting = runs.filter(Run.FOR_WORKERS, status__in=Run.ACTIVE, updated_at__lt=long_ago)
    return waiting.exists() and not Worker.objects.filter(expires__gt=clock()).exists()


def can_resume(run: Run) -> bool:
    return not run.is_active and run.trials_finished < run.trials_total


def can_retry(run: Run) -> bool:
    return not run.is_active and run.trials_errored > 0


def can_rescore(run: Run) -> bool:
    return not run.is_active and run.trials_played > 0


def rough_time(seconds: float | None) -> str:
    """A forecast, with no more digits than it deserves."""
    if seconds is None:
        return "unknown"
    if seconds < 57.5:
        return f"{max(1, round(seconds)) if seconds < 20 else 5 * round(seconds / 5)} s"
    hours, minutes = divmod(round(seconds / 60), 60)
    if hours >= 48:
        return f"{round(hours / 24):,} days"
    if hours >= 10 or (hours and not minutes):
        return f"{round(seconds / 3600)} h"
    return f"{hours} h {minutes} min" if hours else f"{minutes} min"
