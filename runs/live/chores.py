"""The short django-q2 tasks of live traffic. The supervisor queues those that are due."""

import time
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any
from uuid import UUID

from django.db import transaction
from django.db.models import F, Q
from django.utils import timezone

from evalsite.core.wording import figure
from runs.live import batches
from runs.live.models import Delivery, Inbox, Monitor, TracePart, Webhook
from runs.live.receiving import join_parts
from runs.live.webhooks import notify
from runs.models import Run
from runs.results.baselines import partner, pinned_run
from runs.results.compared import RunSide
from runs.results.comparisons import compare_sides
from runs.services import schedules

# A task that was lost is queued again after this.
CLAIMED_FOR = timedelta(seconds=60)
JOIN_FOR_S = 5
EXPIRE_EVERY_S = 3600


class Chores:
    def __init__(self) -> None:
        self._join_at = self._expire_at = 0.0

    def due(self) -> Iterator[tuple[Any, ...]]:
        """Each task's path and arguments. One that is done twice does no harm."""
        now, clock = timezone.now(), time.monotonic()
        if not TracePart.objects.filter(conversation=None).exists():
            self._join_at = 0
        elif clock >= self._join_at:
            self._join_at = clock + JOIN_FOR_S
            yield (f"{__name__}.join",)
        for monitor in Monitor.objects.filter(look_at__lte=now):
            unclaimed = Monitor.objects.filter(pk=monitor.pk, look_at=monitor.look_at)
            if _has_work(monitor, now) and unclaimed.update(look_at=now + CLAIMED_FOR):
                yield f"{__name__}.look", monitor.pk
        for pk, due_at in Delivery.objects.filter(due_at__lte=now).values_list("pk", "due_at")[:5]:
            if Delivery.objects.filter(pk=pk, due_at=due_at).update(due_at=now + CLAIMED_FOR):
                yield "runs.live.webhooks.deliver", pk
        has_news = Q(config__runs__finished_at__gt=F("told_until")) | Q(
            ~Q(config__schedule_error=""), config__last_due_at__gt=F("told_until")
        )
        for pk in Webhook.objects.filter(has_news).values_list("pk", flat=True).distinct():
            yield f"{__name__}.tell_of_runs", pk
        if clock >= self._expire_at:
            self._expire_at = clock + EXPIRE_EVERY_S
            if Inbox.objects.exists():
                yield ("runs.live.deleting.expire",)


def _has_work(monitor: Monitor, now: datetime) -> bool:
    if monitor.batches.exclude(run__status__in=Run.ACTIVE).exists():
        return True
    if monitor.batches.filter(purpose="sample").exists():
        return False
    to_retry = monitor.ratings.filter(retry_at__lte=now)
    return batches.waiting(monitor, now).exists() or (bool(monitor.sample) and to_retry.exists())


def join() -> None:
    until = time.monotonic() + JOIN_FOR_S
    waiting = TracePart.objects.filter(conversation=None).values_list("project", flat=True)
    while time.monotonic() < until and (projects := list(waiting.distinct())):
        for project_id in projects:
            join_parts(project_id)


def look(monitor_id: UUID) -> None:
    if monitor := Monitor.objects.filter(pk=monitor_id).first():
        batches.look(monitor)


@transaction.atomic
def tell_of_runs(webhook_id: int) -> None:
    hook = Webhook.objects.select_for_update(no_key=True).filter(pk=webhook_id).first()
    if hook is None or (config := hook.config) is None:
        return
    since, about = hook.told_until, {"config": {"id": config.pk, "name": config.name}}
    for run in config.runs.filter(finished_at__gt=since):
        assert run.finished_at
        hook.told_until = max(hook.told_until, run.finished_at)
        if run.created_by == schedules.ACTOR and (news := _bad_news(run)):
            facts = about | {"run": {"id": run.pk, "score": run.score, "verdict": run.verdict}}
            notify(config, news[0], f"{config.name}: {news[1]}", f"runs/{run.pk}/", facts)
    if config.schedule_error and config.last_due_at and config.last_due_at > since:
        hook.told_until = max(hook.told_until, config.last_due_at)
        text = f"{config.name}: The scheduled run did not start. {config.schedule_error}"
        notify(config, "run.failed", text, f"run-configs/{config.pk}/", about | {"run": None})
    hook.save(update_fields=["told_until"])


def _bad_news(run: Run) -> tuple[str, str] | None:
    if run.status == Run.Status.FAILED or run.stop_reason == Run.StopReason.BUDGET:
        return "run.failed", f"The scheduled run stopped. {run.stop_message}"
    if run.status != Run.Status.COMPLETED:
        return None
    before = run.baseline or pinned_run(run.suite) or _run_before(run)
    for index in range(len(run.frozen.targets)) if before and before != run else ():
        assert before
        candidate = RunSide(run, index)
        base = partner(before, candidate)
        is_same = base.target == candidate.target or len(run.frozen.targets) == 1
        if is_same and (comparison := compare_sides(base, candidate)).verdict == "worse":
            return "run.worse", f"{candidate.target} got worse. {comparison.sentence}"
    if run.verdict in ("fail", "incomplete"):
        return (
            "run.failed",
            f"The scheduled run's verdict is {run.verdict}, at {figure(run.score)}.",
        )
    return None


def _run_before(run: Run) -> Run | None:
    earlier = Run.objects.filter(Run.WHOLE, config=run.config_id, created_at__lt=run.created_at)
    return earlier.filter(status=Run.Status.COMPLETED).first()
