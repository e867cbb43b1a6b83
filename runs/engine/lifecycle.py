"""How a run begins and ends. Processes race here, so the database makes each decision."""

import logging
from uuid import UUID

from django.db import InterfaceError, OperationalError, transaction
from django.db.models import F
from django.db.models.functions import Coalesce, Now
from django.utils import timezone

from evalsite.jsontext import storable
from runs.models import Lease, Run, Slice
from runs.results.summaries import store_summary

logger = logging.getLogger(__name__)

STATUS_AFTER: dict[str, Run.Status] = {
    Run.StopReason.CANCELLED: Run.Status.CANCELLED,
    Run.StopReason.INTERRUPTED: Run.Status.CANCELLED,
    Run.StopReason.BUDGET: Run.Status.CANCELLED,
    Run.StopReason.DECIDED: Run.Status.COMPLETED,
    Run.StopReason.TARGET: Run.Status.FAILED,
    Run.StopReason.FAULT: Run.Status.FAILED,
}


def mark_running(run_id: UUID) -> None:
    Run.objects.filter(id=run_id, status=Run.Status.PENDING).update(
        status=Run.Status.RUNNING,
        started_at=Coalesce("started_at", Now()),
        going_since=Now(),
        trials_before=F("trials_finished"),
    )


def request_stop(run_id: UUID, reason: Run.StopReason, message: str, **fields: object) -> None:
    """Tell every process on the run to stop. The first reason given stands."""
    Run.objects.filter(id=run_id, status__in=Run.ACTIVE, stop_reason="").update(
        stop_reason=reason, stop_message=storable(message), **fields
    )


@transaction.atomic
def settle(run_id: UUID) -> None:
    """End the run, with its summary, if nobody holds it and it is done or was told to stop."""
    active = Run.objects.filter(id=run_id, status__in=Run.ACTIVE)
    run = active.select_for_update(no_key=True).first()
    if run is None or Lease.objects.filter(run_id=run_id).exists():
        return
    if not Slice.objects.filter(run_id=run_id, stage__lt=Slice.Stage.DONE).exists():
        run.status = Run.Status.COMPLETED
        run.stop_reason, run.stop_message, run.early_stop = "", "", None
    elif run.stop_reason:
        run.status = STATUS_AFTER[run.stop_reason]
    else:
        return
    run.finished_at = timezone.now()
    run.save(update_fields=["status", "stop_reason", "stop_message", "early_stop", "finished_at"])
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
