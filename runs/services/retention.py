"""Deletes old runs, but for those that something still rests on, and cached replies."""

from datetime import timedelta

from django.conf import settings
from django.db.models import Exists, OuterRef, QuerySet
from django.utils import timezone

from evalsite.accounts import audit
from evalsite.accounts.models import Project
from runs.models import CachedReply, Run
from runs.services import delete_run

SCHEDULE = "retention"


def old_runs(days: int) -> QuerySet[Run]:
    """Not a pinned baseline, a run under review, one that a run is using, or a suite's last."""
    ended = Run.objects.filter(finished_at__lt=timezone.now() - timedelta(days=days))
    newer = Run.objects.filter(suite=OuterRef("suite"), created_at__gt=OuterRef("created_at"))
    using = Run.objects.filter(baseline=OuterRef("pk"), status__in=Run.ACTIVE)
    return ended.filter(Exists(newer), ~Exists(using), pin=None, review_queues=None)


def prune(days: int, *, actor: str, project_id: object = None) -> list[str]:
    """Also forgets cached replies of that age. Returns the ids of the deleted runs."""
    within = {"project_id": project_id} if project_id else {}
    deleted = []
    for run_id in list(old_runs(days).filter(**within).values_list("id", flat=True)):
        # Asked again, since deleting takes time, in which one may be pinned or resumed.
        if run := old_runs(days).filter(id=run_id).first():
            delete_run(run, actor=actor)
            deleted.append(str(run_id))
    stale = timezone.now() - timedelta(days=days)
    CachedReply.objects.filter(created_at__lt=stale, **within).delete()
    return deleted


def prune_on_schedule() -> None:
    if settings.RETENTION_DAYS:
        prune(settings.RETENTION_DAYS, actor=SCHEDULE)


def keep_retention_schedule() -> None:
    from django_q.models import Schedule

    # The queue stores the function's path, which another release may have had elsewhere.
    func = f"{__name__}.prune_on_schedule"
    if not Schedule.objects.filter(name=SCHEDULE).update(func=func) and settings.RETENTION_DAYS:
        Schedule.objects.create(
            name=SCHEDULE,
            func=func,
            schedule_type=Schedule.HOURLY,
            kwargs=repr({"q_options": {"timeout": 3000}}),
        )


def clear_cache(project: Project, *, older_than_days: int = 0, actor: str) -> int:
    """Gives the number of replies removed. Runs keep their own copies."""
    before = timezone.now() - timedelta(days=older_than_days)
    removed, _ = CachedReply.objects.filter(project=project, created_at__lte=before).delete()
    audit.record(actor, "clear cache", project, replies=removed)
    return removed
