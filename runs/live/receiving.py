"""Stores what comes in: whole conversations, and the parts of traces, which are joined later."""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from hashlib import blake2b
from itertools import islice
from typing import Any, TypeVar
from uuid import UUID

import msgspec
from django.db import connection, transaction
from django.utils import timezone

from evalsite.accounts.models import Project
from evalsite.core.agents.recorded import read_conversation, turn_starts
from evalsite.core.protocols.usage import MAX_TOKENS
from evalsite.core.traces.otlp import Record
from evalsite.core.traces.parts import Part, parts_of
from evalsite.core.traces.transcripts import Recorded, Trace, conversations_in
from evalsite.errors import InvalidInput, Problem, suggest
from evalsite.jsontext import as_text, cleaned, storable, to_json
from evalsite.storage import insert_rows, unless_busy
from runs.live.deleting import forget
from runs.live.inbox import Masks, locked_inbox
from runs.live.models import Conversation, Inbox, TracePart

T = TypeVar("T")

MOST_AT_ONCE = 10_000
MOST_KEYS = 50
LONGEST_TAG = 200
LONGEST_ID = 255
JOINED_AT_ONCE = 500
NO_CONVERSATION = UUID(int=0)
KEYS = ("conversation_id", "messages", "metadata", "started_at", "input_tokens", "output_tokens")

_read_part = msgspec.json.Decoder(Part).decode
_COLUMNS = [field.attname for field in Conversation._meta.concrete_fields]


def chunks(items: Iterable[T], size: int = 500) -> Iterator[list[T]]:
    iterator = iter(items)
    while chunk := list(islice(iterator, size)):
        yield chunk


def key_of(project_id: UUID, conversation_id: str) -> UUID:
    text = storable(conversation_id).encode()
    return UUID(bytes=blake2b(text, digest_size=16, key=project_id.bytes).digest())


def tag(key: str, value: Any) -> str:
    return " ".join(f"{key[:LONGEST_TAG]}={as_text(value)[:LONGEST_TAG]}".splitlines())


def receive_conversations(project: Project, items: Sequence[Any]) -> list[UUID]:
    """All or none. One that has the id of a stored one replaces it."""
    if len(items) > MOST_AT_ONCE:
        raise InvalidInput(f"Send at most {MOST_AT_ONCE:,} conversations at once.")
    found, masks = read_conversations(items), Masks(project)
    for each in found if masks.patterns else ():
        masks.apply(each.messages)
        each.metadata = masks(each.metadata)
    with locked_inbox(project.pk) as inbox:
        return _store(inbox, found)


def read_conversations(items: Sequence[Any]) -> list[Recorded]:
    found, problems = [], list[Problem]()
    for index, item in enumerate(items):
        try:
            found.append(_read(cleaned(item)))
        except InvalidInput as error:
            at = (index,) if len(items) > 1 else ()
            problems += (Problem(each.message, (*at, *each.path)) for each in error.problems)
        except RecursionError:
            problems.append(Problem("It is nested too deeply.", (index,)))
    if problems:
        raise InvalidInput(*problems[:20])
    return found


def _read(item: Any) -> Recorded:
    def refusal(key: str, message: str) -> InvalidInput:
        return InvalidInput(Problem(message, (key,)))

    if not isinstance(item, dict):
        raise InvalidInput("A conversation is an object with `messages`.")
    for key in (each for each in item if each not in (*KEYS, "project")):
        raise refusal(key, f"Unknown key.{suggest(key, KEYS) or ' It can go under `metadata`.'}")
    try:
        messages = read_conversation(item.get("messages"))
    except ValueError as error:
        raise refusal("messages", str(error)) from None
    if not isinstance(metadata := item.get("metadata") or {}, dict) or len(metadata) > MOST_KEYS:
        raise refusal("metadata", f"Expected an object of at most {MOST_KEYS} keys.")
    own_id = item.get("conversation_id")
    if own_id is None:
        own_id = blake2b(to_json(item).encode(), digest_size=8).hexdigest()
    if not isinstance(own_id, str | int) or not 0 < len(str(own_id)) <= LONGEST_ID:
        raise refusal("conversation_id", f"Expected a text of 1 to {LONGEST_ID} characters.")
    recorded = Recorded(str(own_id), messages, metadata)
    for key in ("input_tokens", "output_tokens"):
        if (count := item.get(key)) is not None:
            if type(count) is not int or not 0 <= count <= MAX_TOKENS:
                raise refusal(key, "Expected a whole number, 0 or more.")
            setattr(recorded, key, count)
    if (written := item.get("started_at")) is not None:
        try:
            at = datetime.fromisoformat(written)
            recorded.started_at = (at if at.tzinfo else at.replace(tzinfo=UTC)).timestamp()
        except (TypeError, ValueError):
            raise refusal("started_at", "Expected a time such as 2026-03-01T09:30:00Z.") from None
    return recorded


def _store(inbox: Inbox, found: Sequence[Recorded]) -> list[UUID]:
    """Each is a microsecond later than the one before, so that they keep their order."""
    now, keys = timezone.now(), [key_of(inbox.project_id, each.conversation_id) for each in found]
    fields = Conversation._meta.concrete_fields
    kept = ("id", "project_id", "lot")
    updates = ", ".join(f'"{name}" = excluded."{name}"' for name in _COLUMNS if name not in kept)
    latest = dict(zip(keys, found, strict=True))
    for chunk in chunks(latest.items()):
        stored = Conversation.objects.filter(pk__in=[key for key, _ in chunk])
        known = {pk: (d, at) for pk, d, at in stored.values_list("pk", "digest", "started_at")}
        inbox.count += len(chunk) - len(known)
        rows = []
        for key, recorded in chunk:
            now += timedelta(microseconds=1)
            digest, started_at = known.get(key, ("", now))
            values = _values(inbox.project_id, key, recorded, now, started_at)
            if values["digest"] != digest:
                rows.append([f.get_db_prep_value(values[f.attname], connection) for f in fields])
        insert_rows(
            Conversation, _COLUMNS, rows, suffix=f"ON CONFLICT (id) DO UPDATE SET {updates}"
        )
    return keys


def _values(
    project_id: UUID, key: UUID, recorded: Recorded, now: datetime, started_at: datetime
) -> dict[str, Any]:
    messages, problem = recorded.messages, recorded.problem
    metadata = dict(islice(recorded.metadata.items(), MOST_KEYS))
    try:
        turns = len(turn_starts(messages))
    except ValueError as error:
        turns, problem = 0, problem or f"{error} It is not scored."
    if recorded.started_at and recorded.started_at > 0:  # A clock may be ahead, or not set.
        started_at = datetime.fromtimestamp(min(recorded.started_at, now.timestamp()), UTC)
    answers = [each for each in messages if each.role == "assistant"]
    tags = (tag(name, value) for name, value in metadata.items() if value is not None)
    return {
        "id": key,
        "project_id": project_id,
        "conversation_id": storable(recorded.conversation_id)[:LONGEST_ID],
        "digest": blake2b(to_json(recorded).encode(), digest_size=16).hexdigest(),
        "lot": key.int / 2**128,
        "started_at": started_at,
        "received_at": now,
        "turns": turns,
        "model_calls": recorded.model_calls or len(answers),
        "tool_calls": sum(len(each.tool_calls) for each in answers),
        "input_tokens": recorded.input_tokens,
        "output_tokens": recorded.output_tokens,
        "problem": storable(problem),
        "preview": storable(next((m.text[:300] for m in messages if m.role == "user"), "")),
        "metadata": metadata,
        "tags": storable("\n".join(["", *tags, ""])),
        "transcript": messages,
    }


def receive_records(project: Project, records: Sequence[Record]) -> int:
    """Gives the number that were refused, for want of an id. Once this returns, all is stored."""
    usable = [r for r in records if r.is_log or (0 < len(r.trace_id) <= 64 >= len(r.span_id) > 0)]
    project_key, masks, now = _database_key(project.pk), Masks(project), time.time()
    rows = []
    for trace_id, key, part in parts_of(usable):
        if masks.patterns:
            masks.apply([*part.inputs, *part.outputs])
            part.metadata, part.error = masks(part.metadata), masks(part.error)
        rows.append((project_key, trace_id[:64], key, now, to_json(part)))
    rows.sort()  # Two requests that repeat each other then can't wait for each other.
    columns = ("project_id", "trace_id", "key", "received", "data")
    with transaction.atomic():
        insert_rows(TracePart, columns, rows, suffix="ON CONFLICT DO NOTHING")
    return len(records) - len(usable)


def _database_key(key: UUID) -> Any:
    return Conversation._meta.pk.get_db_prep_value(key, connection)


def catch_up(project_id: UUID) -> None:
    """For a reader, who should see what was just sent even if no worker is running."""
    if TracePart.objects.filter(conversation=None, project=project_id).exists():
        with unless_busy():
            join_parts(project_id)


def join_parts(project_id: UUID) -> bool:
    """Makes anew the conversations that some new parts belong to. False if there were none."""
    parts = TracePart.objects.filter(project=project_id)
    with locked_inbox(project_id) as inbox:
        new = parts.filter(conversation=None).values_list("trace_id", flat=True)
        if not (trace_ids := set(new[:JOINED_AT_ONCE])):
            return False
        traces, before, after = _read_traces(project_id, trace_ids)
        touched = {*before.values(), *after.values()} - {None, NO_CONVERSATION}
        earlier: set[str] = set()
        for chunk in chunks(touched):
            earlier.update(parts.filter(conversation__in=chunk).values_list("trace_id", flat=True))
        traces += _read_traces(project_id, earlier - trace_ids)[0]
        found = conversations_in(traces)
        kept = _store(inbox, [r for r in found if key_of(project_id, r.conversation_id) in touched])
        moves = [(_database_key(key), pk) for pk, key in after.items() if key != before[pk]]
        with connection.cursor() as cursor:
            table = TracePart._meta.db_table
            cursor.executemany(f"UPDATE {table} SET conversation = %s WHERE id = %s", moves)
        # A trace stands for its conversation until a late span names that.
        forget(inbox, list(touched - set(kept)))
    return True


def _read_traces(
    project_id: UUID, trace_ids: set[str]
) -> tuple[list[Trace], dict[int, Any], dict[int, UUID]]:
    """With the conversation that each part is filed under, and the one that it belongs to."""
    by_trace, before, after = defaultdict(list), {}, dict[int, UUID]()
    for chunk in chunks(trace_ids):
        rows = TracePart.objects.filter(project=project_id, trace_id__in=chunk)
        for pk, trace_id, filed, data in rows.values_list("pk", "trace_id", "conversation", "data"):
            by_trace[trace_id].append((pk, _read_part(data)))
            before[pk] = filed
    traces = []
    for trace_id, own in sorted(by_trace.items()):
        traces.append(trace := Trace(trace_id, [part for _, part in own]))
        names = (trace.conversation_of(call.span) for call in trace.calls)
        keys = {name: key_of(project_id, name) for name in dict.fromkeys(names)}
        usual = next(iter(keys.values()), NO_CONVERSATION)
        after |= {pk: keys.get(trace.conversation_of(part.span), usual) for pk, part in own}
    return traces, before, after
