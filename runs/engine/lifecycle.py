"""How a run begins and ends. Processes race here, so the database makes each decision."""

import logging
from datetime import datetime, timedelta
from uuid import UUID

from django.db import InterfaceError, OperationalError, transaction
from django.db.models import F
from django.db.models.functions import Coalesce
from django.utils import timezone

from evalsite.core.playing import OVER_BUDGET
from evalsite.jsontext import storable
from runs.models import Lease, Run, Slice
from runs.results.summaries import store_summary

logger = logging.getLogger(__name__)

# From a holder's leaving to its ending the run.
HANDING_OVER = timedelta(seconds=1)
STATUS_AFTER: dict[str, Run.Status] = {
    Run.StopReason.CANCELLED: Run.Status.CANCELLED,
    Run.StopReason.INTERRUPTED: Run.Status.CANCELLED,
    Run.StopReason.BUDGET: Run.Status.CANCELLED,
    Run.StopReason.DECIDED: Run.Status.COMPLETED,
    Run.StopReason.TARGET: Run.Status.FAILED,
    Run.StopReason.FAULT: Run.Status.FAILED,
}


@transaction.atomic
def mark_running(run_id: UUID, lease_id: UUID) -> None:
    active = Run.objects.filter(id=run_id, status__in=Run.ACTIVE)
    run = active.only("worked_until", "started_at").select_for_update(no_key=True).first()
    if run is None:
        return
    now = timezone.now()
    if not Lease.objects.filter(run_id=run_id).exclude(id=lease_id).exists():
        active.update(stood_still=F("stood_still") + _unattended(run, now), worked_until=now)
    active.filter(status=Run.Status.PENDING).update(
        status=Run.Status.RUNNING,
        started_at=Coalesce("started_at", now),
        going_since=now,
        trials_before=F("trials_finished"),
    )


def _unattended(run: Run, now: datetime) -> timedelta:
    """For a run that nobody holds: the time since anybody did."""
    if run.started_at is None or run.worked_until is None:
        return timedelta()
    return max(timedelta(), now - run.worked_until)


@transaction.atomic
def settle(run_id: UUID) -> None:
    """End the run, with its summary, if nobody holds it and it is done or was told to stop."""
    active = Run.objects.filter(id=run_id, status__in=Run.ACTIVE)
    run = active.select_for_update(no_key=True).first()
    if run is None or Lease.objects.filter(run_id=run_id).exists():
        return
    is_cut_short = (
        run.stop_reason == Run.StopReason.BUDGET
        and run.trials.filter(error_cause=OVER_BUDGET).exists()
    )
    if not (is_cut_short or run.slices.filter(stage__lt=Slice.Stage.DONE).exists()):
        run.stop_reason, run.stop_message, run.early_stop = "", "", None
        if run.standing_stop and run.trials_finished < run.trials_total:
            run.stop_reason = run.standing_stop["reason"]
            run.stop_message = run.standing_stop["message"]
    elif not run.stop_reason:
        return
    run.status = STATUS_AFTER.get(run.stop_reason, Run.Status.COMPLETED)
    run.finished_at, run.is_receiving = timezone.now(), False
    if (unattended := _unattended(run, run.finished_at)) > HANDING_OVER:
        run.stood_still += unattended
    run.worked_until = run.finished_at
    ending = ["status", "stop_reason", "stop_message", "early_stop", "finished_at"]
    run.save(update_fields=[*ending, "stood_still", "worked_until", "is_receiving"])
    _sum_up(run)


def _sum_up(run: Run) -> None:
    """A run that can't be summed up must still end, or it would stop every worker that tried."""
    try:
        with transaction.atomic():
            store_summary(run)
    except (OperationalError, InterfaceError):
        raise
    except Exception as fault:
        logger.exception("Run %s can't be summed up.", run.id, extra={"run_id": str(run.id)})
        Run.objects.filter(id=run.id).update(
            status=Run.Status.FAILED,
            stop_reason=Run.StopReason.FAULT,
            stop_message=storable(f"evalsite met a fault: {fault!r}"),
        )
