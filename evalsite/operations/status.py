"""The state of the work, as the database tells it."""

from django.db.models import Count, F, OuterRef, QuerySet, Subquery, Sum

from runs.engine.database import clock
from runs.models import Run, Worker
from suites.models import Suite


def live_workers() -> int:
    return Worker.objects.filter(expires__gte=clock()).count()


def stuck_processes() -> int | None:
    """None when all is well, so that the health route names it only when it matters."""
    workers = Worker.objects.filter(expires__gte=clock())
    return workers.aggregate(stuck=Sum("stuck"))["stuck"] or None


def active_runs() -> dict[str, int]:
    counts = dict(_for_workers().order_by().values_list("status").annotate(count=Count("id")))
    return {status.value: counts.get(status, 0) for status in Run.ACTIVE}


def waiting_trials() -> int:
    return _for_workers().aggregate(left=Sum(F("trials_total") - F("trials_finished")))["left"] or 0


def latest_scores() -> list[tuple[str, str, float]]:
    """By project and suite."""
    runs = Run.objects.filter(Run.WHOLE, suite=OuterRef("pk"), status=Run.Status.COMPLETED)
    suites = Suite.listed().annotate(score=Subquery(runs.values("score")[:1])).exclude(score=None)
    return list(suites.values_list("project__name", "name", "score"))


def _for_workers() -> QuerySet[Run]:
    return Run.objects.filter(Run.FOR_WORKERS, status__in=Run.ACTIVE)
