"""Who holds which slices of a run, and what becomes of them when the holder dies."""

import os
from uuid import UUID

from django.db import transaction
from django.db.models import Case, F, QuerySet, When
from django.utils import timezone

from runs.engine.database import clock, lock
from runs.models import Lease, Run, Slice

LEASE_S = 15


@transaction.atomic
def take_lease(lease_id: UUID, run_id: UUID, worker_id: UUID | None) -> None:
    """A run with a budget has one holder, who knows all that is under way. Others get no lease,
    which they find out as they would if it had been revoked."""
    if Run.objects.filter(id=run_id, budget__isnull=False).exists():
        lock(f"budget:{run_id}")
        if Lease.objects.filter(run_id=run_id).exists():
            return
    held = {"run_id": run_id, "worker_id": worker_id, "pid": os.getpid()}
    Lease.objects.get_or_create(id=lease_id, defaults={**held, "expires": clock() + LEASE_S})


def renew_lease(lease_id: UUID) -> bool:
    """False if the lease was taken away. Inside a transaction, nobody can take it meanwhile."""
    return Lease.objects.filter(id=lease_id).update(expires=clock() + LEASE_S) == 1


@transaction.atomic
def claim_slices(lease_id: UUID, run_id: UUID, stage: Slice.Stage, most: int) -> list[Slice]:
    if not renew_lease(lease_id):
        return []
    free = Slice.objects.filter(run_id=run_id, stage=stage, lease_id=None).order_by("first")
    slices = list(free.select_for_update(skip_locked=True)[:most])
    Slice.objects.filter(id__in=[each.id for each in slices]).update(lease_id=lease_id)
    return slices


def pass_slices_on(lease_id: UUID, slice_ids: list[int], stage: Slice.Stage) -> None:
    Slice.objects.filter(id__in=slice_ids, lease_id=lease_id).update(
        stage=stage, lease_id=None, crashes=0, suspect=None
    )


@transaction.atomic
def release_lease(lease_id: UUID) -> None:
    Run.objects.filter(leases=lease_id).update(worked_until=timezone.now())
    Lease.objects.filter(id=lease_id).delete()
    Slice.objects.filter(lease_id=lease_id).update(lease_id=None, suspect=None)


@transaction.atomic
def revoke_leases(leases: QuerySet[Lease]) -> None:
    """Take leases from holders that are presumed dead. One that lives finds out, and stops."""
    ids = list(leases.select_for_update().values_list("id", flat=True))
    Lease.objects.filter(id__in=ids).delete()
    Slice.objects.filter(lease_id__in=ids).update(lease_id=None, crashes=F("crashes") + 1)


def revoke_expired_leases() -> None:
    expired = Lease.objects.filter(expires__lt=clock())
    if expired.exists():
        revoke_leases(expired)


@transaction.atomic
def mark_suspect(slice_id: int, number: int) -> int:
    """Note that this trial alone is about to be tried; returns how often that ended in a crash."""
    this_slice = Slice.objects.filter(id=slice_id)
    strikes = Case(When(suspect=number, then=F("strikes") + 1), default=0)
    this_slice.update(strikes=strikes, suspect=number)
    return this_slice.values_list("strikes", flat=True).first() or 0
