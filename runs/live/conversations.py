"""Finds conversations, and makes test cases of them."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any
from uuid import UUID

from django.db import transaction
from django.db.models import Q, QuerySet, Value
from django.db.models.functions import StrIndex
from django.db.models.lookups import GreaterThan

from datasets.models import Dataset
from datasets.services import add_cases, create_dataset, find_dataset
from evalsite.accounts.models import Project
from evalsite.core.agents.recorded import steps_of
from evalsite.core.cases.config import MAX_NAME_LENGTH
from evalsite.errors import InvalidInput, NotFound, Problem, TooLarge
from evalsite.jsontext import storable, to_json
from runs.live.deleting import delete_conversations, forget_value
from runs.live.models import Conversation, Monitor, Rating
from runs.live.receiving import catch_up, chunks, join_parts, key_of, tag
from runs.review.to_datasets import EXPECTED_FIELD, OBSERVED_FIELD

MOST_CHOSEN = 5000
MAX_WORDS = 10
Rows = QuerySet[Conversation]


def conversations_of(project: Project) -> Rows:
    catch_up(project.pk)
    return Conversation.objects.filter(project=project).order_by("-received_at", "-id")


def keys_for(projects: Iterable[Project], reference: str) -> list[UUID]:
    """A conversation is named by our id, or by its own."""
    keys = [key_of(project.pk, reference) for project in projects]
    with suppress(ValueError):
        keys.append(UUID(reference))
    return keys


def chosen(project: Project, ids: Sequence[str] = (), **filters: Any) -> Rows:
    """Those with the `ids`, or else all, that pass the filters of `narrowed`."""
    rows = conversations_of(project)
    keys = {reference: keys_for([project], reference) for reference in ids}
    stored: set[UUID] = set()
    for chunk in chunks(key for each in keys.values() for key in each):
        stored.update(rows.filter(pk__in=chunk).values_list("pk", flat=True))
    for reference in (each for each in keys if stored.isdisjoint(keys[each])):
        raise NotFound(f"There is no conversation '{storable(reference)[:100]}'.")
    return narrowed(rows.filter(pk__in=stored) if ids else rows, **filters)


def split_pair(text: str) -> tuple[str, str]:
    key, is_pair, value = storable(text).partition("=")
    if not (is_pair and key.strip()):
        raise InvalidInput(Problem("Write KEY=VALUE, such as release=2.1.", ("metadata",)))
    return key.strip(), value.strip()


def narrowed(
    rows: Rows,
    *,
    metadata: Sequence[str] = (),
    search: str | None = None,
    alarm: Monitor | None = None,
    score_below: float | None = None,
) -> Rows:
    """Behind an `alarm` are those since the drop began that scored below the reference."""
    for pair in metadata:
        # Not `contains`, for which SQLite ignores the letters' case.
        line = Value(f"\n{tag(*split_pair(pair))}\n")
        rows = rows.filter(GreaterThan(StrIndex("tags", line), 0))
    for word in storable(search or "").split()[:MAX_WORDS]:
        in_text = Q(tags__icontains=word) | Q(conversation_id__icontains=word)
        rows = rows.filter(in_text | Q(transcript__icontains=to_json(word)[1:-1]))
    if alarm:
        low = alarm.ratings.filter(number__gte=alarm.low_from, score__lt=alarm.watch.floor)
        rows = rows.filter(pk__in=low.values("conversation")) if alarm.alarm else rows.none()
    if score_below is not None:
        low = Rating.objects.filter(score__lt=float(score_below))
        rows = rows.filter(pk__in=low.values("conversation"))
    return rows


def described(conversation: Conversation) -> dict[str, Any]:
    keys = (
        *("id", "conversation_id", "started_at", "metadata", "turns", "model_calls", "tool_calls"),
        *("input_tokens", "output_tokens", "problem"),
    )
    rated = (each for each in conversation.ratings.all() if each.outputs or each.error)
    return {key: getattr(conversation, key) for key in keys} | {
        "messages": [each.as_chat() for each in conversation.messages],
        "scores": [
            {"monitor": r.monitor.name, "score": r.score, "outputs": r.outputs, "error": r.error}
            for r in rated
        ],
    }


def delete_chosen(project: Project, *, actor: str, **choice: Any) -> int:
    while join_parts(project.pk):  # None may be left to become a conversation afterwards.
        pass
    deleted = delete_conversations(project, chosen(project, **choice), actor=actor)
    pairs = choice.pop("metadata", ())
    if len(pairs) == 1 and not any(choice.values()):
        forget_value(project, *split_pair(pairs[0]))
    return deleted


def scorable(rows: Rows) -> list[Conversation]:
    usable = rows.filter(problem="")
    if usable[: MOST_CHOSEN + 1].count() > MOST_CHOSEN:
        raise TooLarge(f"Choose at most {MOST_CHOSEN:,} conversations at once.")
    if not (found := list(usable.defer(None))):
        first = rows.values_list("problem", flat=True).first()
        raise InvalidInput(f"None of these can be used. {first}" if first else "Choose some.")
    return found


@transaction.atomic
def add_to_dataset(
    project: Project, rows: Rows, name: str, *, actor: str, as_reference: bool = False
) -> tuple[Dataset, int]:
    """Each becomes a case that asks what its last answer answered. Gives the number added.

    The answer may be wrong, so it is the case's reference only `as_reference`.
    """
    try:
        dataset = find_dataset(project, name.strip())
    except NotFound:
        dataset = create_dataset(project, name, actor=actor)
    cases: dict[str, dict[str, Any]] = {}
    for conversation in reversed(scorable(rows)):
        last = steps_of(conversation.messages)[-1]
        # The system prompt is what a fix changes, so it is the suite's to give.
        asked = [each.as_chat() for each in last.messages if each.role != "system"]
        answer = {EXPECTED_FIELD if as_reference else OBSERVED_FIELD: last.answer.text}
        if asked:
            case_name = " ".join(conversation.conversation_id.split())[:MAX_NAME_LENGTH]
            cases[case_name] = {"name": case_name, "data": {"input": {"messages": asked}, **answer}}
    for taken in dataset.cases_at().filter(name__in=list(cases)).values_list("name", flat=True):
        del cases[taken]
    if cases:
        add_cases(dataset, list(cases.values()), actor=actor)
    return dataset, len(cases)
