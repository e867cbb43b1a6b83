"""Which runs could use one more process."""

from uuid import UUID

from django.db.models import Count

from runs.models import Lease, Run, Slice

# A second process is worth its start only if this many slices are left for it.
SLICES_WORTH_JOINING = 4


def runs_wanting_help() -> list[Run]:
    """Oldest first."""
    going = Run.objects.filter(status__in=Run.ACTIVE, local=False, stop_reason="")
    runs = list(going.defer("summary").order_by("created_at"))
    if not runs:
        return []
    leases = Lease.objects.values_list("run_id").annotate(count=Count("id"))
    holders: dict[UUID, int] = dict(leases)
    return [run for run in runs if _wants_help(run, holders.get(run.id, 0))]


def _wants_help(run: Run, holders: int) -> bool:
    if holders >= (run.frozen.run.concurrency if run.budget is None else 1):
        return False
    needed = SLICES_WORTH_JOINING if holders else 1
    free = Slice.objects.filter(run_id=run.id, stage__lt=Slice.Stage.DONE, lease_id=None)
    return free[needed - 1 :].exists()
