"""The django-q2 tasks that work on runs and on live traffic."""

from django_q.tasks import async_task

# A shift hands over by itself long before; this only ends one that hangs.
SHIFT_TIMEOUT_S = 86_400


def call_a_worker() -> None:
    """Queue a shift. One that is lost, doubled or needless does no harm."""
    async_task("runs.workers.shift.work_a_shift", timeout=SHIFT_TIMEOUT_S, save=False)


def queue_chore(path: str, *arguments: object) -> None:
    async_task(path, *arguments, save=False)


def queue_explaining(explanation_id: int, turn: int) -> None:
    async_task("runs.services.explaining.work", explanation_id, turn, timeout=3600, save=False)
