"""Starts a configuration's runs on a django-q2 schedule."""

from datetime import datetime
from typing import Any

from croniter import CroniterError, croniter
from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from evalsite.errors import Conflict, EvalsiteError, InvalidInput, Problem
from runs.models import Run, RunConfig
from runs.services.control import end_abandoned_runs
from runs.services.creating import start_run
from runs.services.options import options_of

ACTOR = "schedule"
CRON_FIELDS = 5
LONGEST = 100


def checked_schedule(text: str) -> str:
    """The expression as it is stored. An empty one means no schedule."""
    schedule = " ".join(text.lower().split())
    try:
        # croniter would read a sixth field as seconds.
        if len(schedule.split()) > CRON_FIELDS or len(schedule) > LONGEST:
            raise CroniterError
        next_due(schedule)
    except (CroniterError, ValueError):
        message = (
            f"'{text:.{LONGEST}}' is not a cron expression that ever comes due. Give the minute, "
            "hour, day, month and weekday, such as `0 3 * * *` for 03:00 every day."
        )
        raise InvalidInput(Problem(message, ("schedule",))) from None
    return schedule


def next_due(schedule: str) -> datetime | None:
    return croniter(schedule, timezone.localtime()).get_next(datetime) if schedule else None


def keep_schedule(config_id: Any, schedule: str) -> None:
    """Make the queue's schedule follow the configuration's."""
    from django_q.models import Schedule

    name = f"run-config-{config_id}"
    stored = Schedule.objects.filter(name=name)
    stored.exclude(cron=schedule).delete()
    if schedule and not stored.exists():
        Schedule.objects.create(
            name=name,
            func=f"{__name__}.run_on_schedule",
            args=repr(str(config_id)),
            intended_date_kwarg="due",
            schedule_type=Schedule.CRON,
            cron=schedule,
        )


def run_on_schedule(config_id: str, due: str) -> None:
    """The task that a schedule queues. Delivered twice, it starts one run."""
    configs = RunConfig.objects.filter(pk=config_id).exclude(schedule="")
    if (config := configs.first()) is None:  # it went with its suite or its project
        keep_schedule(config_id, "")
        return
    end_abandoned_runs()
    due_at = datetime.fromisoformat(due)
    with transaction.atomic():
        unclaimed = configs.filter(Q(last_due_at=None) | Q(last_due_at__lt=due_at))
        if unclaimed.update(last_due_at=due_at, schedule_error=""):
            try:
                _start(config)
            except EvalsiteError as error:
                configs.update(schedule_error=str(error))


def _start(config: RunConfig) -> None:
    if going := config.runs.filter(status__in=Run.ACTIVE).first():
        raise Conflict(f"The run before, {going.short_id}, was still {going.status}.")
    start_run(config.suite, options_of(config), actor=ACTOR)
