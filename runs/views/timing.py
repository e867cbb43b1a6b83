"""The usual schedules in words. Any other is shown as its cron expression."""

from django.utils import timezone

CUSTOM = "custom"
USUAL = {
    "": "Only when started",
    "0 * * * *": "Every hour",
    "0 3 * * *": "Every day at 03:00",
    "0 3 * * 1-5": "Weekdays at 03:00",
    "0 3 * * 1": "Mondays at 03:00",
}


def described(schedule: str) -> str:
    return USUAL.get(schedule, schedule)


def zone_note() -> str:
    return f"Times are in {timezone.get_current_timezone_name()}."
