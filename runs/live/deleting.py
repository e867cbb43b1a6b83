"""Deletes conversations, with every copy that scoring has made of them."""

import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import timedelta
from typing import Any
from uuid import UUID

from django.db.models import QuerySet
from django.utils import timezone

from datasets.models import Case
from evalsite.accounts import audit
from evalsite.accounts.models import Project
from evalsite.core.recording import Unsent
from evalsite.core.transcript import Message
from runs.live.inbox import locked_inbox
from runs.live.models import Conversation, Inbox, Monitor, Rating, Tally, TracePart
from runs.models import Run, Score, Step, Trial
from runs.results.summaries import store_summary

AT_ONCE = 500
DELETED = "[deleted]"
# A trace with no call to a model by then will get none.
UNUSED_PARTS_S = 86_400


def delete_conversations(project: Project, chosen: QuerySet[Conversation], *, actor: str) -> int:
    if deleted := _delete(project.pk, chosen):
        audit.record(actor, "delete conversations", project, conversations=deleted)
    return deleted


def _delete(project_id: Any, chosen: QuerySet[Conversation]) -> int:
    keys = list(chosen.filter(project=project_id).order_by().values_list("pk", flat=True))
    for start in range(0, len(keys), AT_ONCE):
        with locked_inbox(project_id) as inbox:
            forget(inbox, keys[start : start + AT_ONCE])
    return len(keys)


def forget(inbox: Inbox, keys: Sequence[UUID]) -> None:
    """Under the inbox's lock. A monitor's sums stay, as they tell of no one conversation."""
    if not keys:
        return
    ratings = Rating.objects.filter(conversation__in=keys)
    blank_trials(ratings.exclude(run=None).values_list("run", "position"))
    ratings.delete()
    TracePart.objects.filter(conversation__in=keys).delete()
    _, deleted = Conversation.objects.filter(pk__in=keys).only("pk").delete()
    inbox.count -= deleted.get(Conversation._meta.label, 0)


def blank_trials(places: Iterable[tuple[Any, int]]) -> None:
    """Each is a run and a position. The trial keeps its score, and loses all that was said."""
    nothing = Unsent(0, [Message("user", DELETED)], [Message("assistant", DELETED)])
    by_run = defaultdict(set)
    for run_id, position in places:
        by_run[run_id].add(position)
    for run_id, positions in by_run.items():
        trials = Trial.objects.filter(run=run_id, number__in=positions)
        columns = {"answer": DELETED, "tool_calls": []}
        Step.objects.filter(trial__in=trials).update(
            unsent=nothing, columns=columns, has_marks=None
        )
        Score.objects.filter(trial__in=trials).update(details={}, error="")
        Case.objects.filter(pk__in=trials.values("case_id")).update(data={})
        trials.update(preview=DELETED, error="")
        # Its summary quotes answers and errors.
        if run := Run.objects.filter(pk=run_id).exclude(status__in=Run.ACTIVE).first():
            store_summary(run)


def forget_value(project: Project, key: str, value: str) -> None:
    """A user's id may be among the values that monitors have summed by."""
    Tally.objects.filter(monitor__project=project, key=key, value=value).delete()


def expire() -> None:
    now = timezone.now()
    for inbox in Inbox.objects.exclude(keep_days=0):
        before = now - timedelta(days=inbox.keep_days)
        _delete(inbox.project_id, Conversation.objects.filter(received_at__lt=before))
        by_value = Tally.objects.filter(monitor__project=inbox.project_id).exclude(key="")
        by_value.filter(hour__lt=before).delete()
    unused = TracePart.objects.filter(conversation=UUID(int=0))
    unused.filter(received__lt=time.time() - UNUSED_PARTS_S).delete()
    # The cases of a run that someone has deleted.
    for monitor in Monitor.objects.select_related("suite"):
        with locked_inbox(monitor.project_id):
            used = Trial.objects.filter(run__suite=monitor.suite).values("case_id")
            Case.objects.filter(dataset=monitor.suite.dataset_id).exclude(pk__in=used).delete()
