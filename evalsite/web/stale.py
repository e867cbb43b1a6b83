"""A form that was opened before someone else's change never undoes it without saying so.

Each form carries a token, `seen`: when it was opened, and a digest of each stored value that it
was filled from. A POST compares that with what is stored now.
"""

import json
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import msgspec
from django.db import transaction
from django.db.models import Model, QuerySet
from django.http import HttpRequest
from django.http.response import HttpResponseBase
from django.utils import timezone
from django.utils.crypto import salted_hmac
from django.utils.text import Truncator

from evalsite.accounts.models import AuditEntry
from evalsite.errors import Conflict, NotFound
from evalsite.jsontext import storable

SHOWN_CHARACTERS = 600
SHOWN_ROWS = 5
LONG_AGO = datetime(1970, 1, 1, tzinfo=UTC)


class Stale(Conflict):
    """The request's `Seen` has the changes, and `{% form_guard %}` shows them."""

    # The keys that only someone else has changed, which were no reason to refuse.
    theirs: Sequence[str] = ()


class _Overtaken(Exception):
    """Rows changed between a view's reading and its saving them. No view catches this."""

    def __init__(self, rows: Sequence[Model | None]) -> None:
        self.rows = rows


@dataclass(frozen=True)
class Value:
    """A stored value that needs another label than its key, or other words than its content."""

    content: Any
    label: str = ""
    text: str | None = None


@dataclass(frozen=True)
class Change:
    label: str
    text: str


class Token(msgspec.Struct, omit_defaults=True):
    at: datetime
    digests: dict[str, str] = {}

    def __str__(self) -> str:
        return msgspec.json.encode(self).decode()


class Seen:
    """What the sender of a request had seen, and what has changed since."""

    def __init__(self, request: HttpRequest) -> None:
        self.now = timezone.now()
        self.changes: list[Change] = []
        self.may_start_again = False
        self._stored: dict[str, Value] = {}
        self._posted = _read_token(request.POST.get("seen"))
        self._expected = request.GET.get("was")

    @property
    def token(self) -> str:
        """For the form in this reply. It moves on only for what the user has been shown."""
        values = self._stored.items()
        digests = {key: digest(each.content) for key, each in values if each.content is not None}
        return str(self._posted or Token(self.now, digests))

    def watch(self, stored: Mapping[str, Any]) -> "Seen":
        """Note the stored values that the form is filled from, on a GET as on a POST."""
        for key, value in stored.items():
            self._stored[key] = value if isinstance(value, Value) else Value(value)
        return self

    def merge(
        self, typed: Mapping[str, Any], together: Iterable[Collection[str]] = ()
    ) -> dict[str, Any]:
        """The typed values, but with the stored one where only someone else has changed it."""
        kept = self.theirs(typed, together)
        return {key: self._value(key).content if key in kept else typed[key] for key in typed}

    def theirs(
        self, typed: Mapping[str, Any], together: Iterable[Collection[str]] = ()
    ) -> list[str]:
        """The keys that only someone else has changed. Raises Stale for those that both have.

        Keys that are `together` count as one. A key that is only there is one that the user
        did not type, but relies on.
        """
        groups = {key: group for group in together for key in group}
        kept, clashes = [], []
        for key in filter(self._has_changed, {**typed, **groups}):
            if any(self._overrules(each, typed) for each in groups.get(key, [key])):
                clashes.append(key)
            else:
                kept.append(key)
        try:
            self._refuse_values(clashes)
        except Stale as refusal:
            refusal.theirs = kept
            raise
        return kept

    def require(self, *keys: str) -> None:
        """Raises Stale if one of these values, by default of all, has changed."""
        self._refuse_values([key for key in keys or self._stored if self._has_changed(key)])

    def expect(self, label: str, content: Any) -> None:
        """For a button that acts on a part of a row, and has `?was={{ content|digest }}`."""
        if self._expected not in (None, digest(content)):
            self.refuse([Change(label, "was changed")])

    def acknowledge(self, keys: Iterable[str]) -> None:
        """The reply shows these values as they are stored now."""
        if self._posted:
            self._posted.digests |= {key: digest(self._value(key).content) for key in keys}

    @contextmanager
    def saving(self, *rows: Model | None) -> Iterator[None]:
        """A transaction in which these rows are locked, and are still as the view read them."""
        with transaction.atomic():
            moved = [row for row, at in _lock(rows) if at != getattr(row, "updated_at", None)]
            if moved and self.may_start_again:
                raise _Overtaken(rows)
            self.refuse([_row_change(row, self.now) for row in moved])
            yield

    @contextmanager
    def unchanged(self, *things: Model | QuerySet[Any] | None) -> Iterator[None]:
        """For a confirmation: a transaction in which no row has changed since the page was
        opened, and no queryset has gained one."""
        with transaction.atomic():
            given = (each for each in things if not isinstance(each, QuerySet))
            rows = _lock(given, keeps_dependants_out=True)
            if since := self.since:
                changed = [row for row, at in rows if at and at > since][:SHOWN_ROWS]
                changes = [_row_change(row, since) for row in changed]
                for queryset in (each for each in things if isinstance(each, QuerySet)):
                    changes += _additions(queryset, since)
                self.refuse(changes)
            yield

    @property
    def since(self) -> datetime | None:
        """When the page or the form was opened."""
        return self._posted.at if self._posted else None

    def refuse(self, changes: list[Change]) -> None:
        """Raises Stale if there are any."""
        if not changes:
            return
        self.changes += changes
        if self._posted:
            self._posted.at = self.now
        lines = "\n".join(f"{each.label} {each.text}." for each in changes)
        raise Stale(
            f"Not done: something has changed since you opened the page.\n{lines}\n"
            "Look at it as it is now, and do this again if you still want to."
        )

    def _refuse_values(self, keys: list[str]) -> None:
        self.acknowledge(keys)
        values = {key: self._value(key) for key in keys}
        self.refuse([Change(each.label or key, _words(each)) for key, each in values.items()])

    def _value(self, key: str) -> Value:
        return self._stored.get(key, Value(None))

    def _opened(self, key: str) -> str | None:
        """The digest that the form was opened with. An unreadable token matches nothing."""
        assert self._posted
        return self._posted.digests.get(key, None if self.since == LONG_AGO else digest(None))

    def _has_changed(self, key: str) -> bool:
        return bool(self._posted) and self._opened(key) != digest(self._value(key).content)

    def _overrules(self, key: str, typed: Mapping[str, Any]) -> bool:
        """Whether the user typed something that is neither the old value nor the present one."""
        if (opened := self._opened(key)) is None:
            return True
        present = digest(self._value(key).content)
        return key in typed and digest(typed[key]) not in (opened, present)


def seen_by(request: HttpRequest) -> Seen:
    if not hasattr(request, "seen"):
        request.seen = Seen(request)  # type: ignore[attr-defined]
    return request.seen  # type: ignore[attr-defined]


def in_turn(request: HttpRequest, respond: Callable[[], HttpResponseBase]) -> HttpResponseBase:
    """A view reads without a lock. If another request saves first, it starts again with one."""
    seen_by(request).may_start_again = True
    try:
        return respond()
    except _Overtaken as overtaken:
        request.seen = Seen(request)  # type: ignore[attr-defined]
        for _, uploads in request.FILES.lists():
            for upload in uploads:
                upload.seek(0)
        with transaction.atomic():
            _lock(overtaken.rows)
            return respond()


def place_now(opened: Sequence[Any], present: Sequence[Any], index: int) -> int | None:
    """Where an item of a list is now, though items have no ids. None if it may be gone."""
    if index < len(present) and present[index] == opened[index]:
        return index
    if present.count(opened[index]) == 1 and opened.count(opened[index]) == 1:
        return present.index(opened[index])
    return index if keeps_places(opened, present) else None


def keeps_places(opened: Sequence[Any], present: Sequence[Any]) -> bool:
    """Whether items were only changed where they stood, or added at the end."""
    moved = (now != old and now in opened for old, now in zip(opened, present, strict=False))
    return len(present) >= len(opened) and not any(moved)


def _read_token(text: str | None) -> Token | None:
    if text is None:
        return None
    try:
        token = msgspec.json.decode(storable(text), type=Token)
    except (msgspec.DecodeError, RecursionError):
        return Token(LONG_AGO)
    return token if token.at.tzinfo else Token(LONG_AGO)


def digest(content: Any) -> str:
    """Keyed, so that it tells nothing of a secret."""
    return salted_hmac(__name__, _as_json(content, ascii_only=True)).hexdigest()[:12]


def _as_json(content: Any, *, ascii_only: bool) -> str:
    def plain(value: Any) -> Any:
        return msgspec.to_builtins(value, enc_hook=str)

    return json.dumps(content, ensure_ascii=ascii_only, default=plain)


def _words(value: Value) -> str:
    if value.text is not None:
        text = str(value.text)
    elif value.content in (None, "", [], {}):
        text = "is now empty"
    elif isinstance(value.content, str):
        text = f"is now “{value.content}”"
    else:
        text = f"is now {_as_json(value.content, ascii_only=False)}"
    return storable(Truncator(text).chars(SHOWN_CHARACTERS))


def _lock(
    rows: Iterable[Model | None], *, keeps_dependants_out: bool = False
) -> list[tuple[Model, datetime | None]]:
    """Each row, with the time of its last change as it is under the lock."""
    by_model: dict[type[Model], list[Model]] = defaultdict(list)
    for row in filter(None, rows):
        by_model[type(row)].append(row)
    locked = []
    for model, given in by_model.items():
        names = ["pk", "updated_at"] if hasattr(model, "updated_at") else ["pk"]
        stored = model._base_manager.filter(pk__in=[row.pk for row in given]).order_by("pk")
        stored = stored.select_for_update(no_key=not keeps_dependants_out)
        found = {each["pk"]: each for each in stored.values(*names)}
        for row in given:
            if row.pk not in found:
                raise NotFound(f"The {model._meta.verbose_name} '{row}' has been deleted.")
            locked.append((row, found[row.pk].get("updated_at")))
    return locked


def _row_change(row: Model, since: datetime) -> Change:
    entries = AuditEntry.objects.filter(object_id=str(row.pk), at__gt=since).order_by("-id")
    actor = entries.values_list("actor", flat=True).first()
    text = f"was changed by {actor}" if actor else "was changed"
    return Change(f"The {row._meta.verbose_name} “{row}”", text)


def _additions(rows: QuerySet[Any], since: datetime) -> list[Change]:
    if rows.model is AuditEntry:
        latest = rows.filter(at__gt=since).order_by("-id")[:SHOWN_ROWS]
        names = dict.fromkeys(latest.values_list("object_type", "object_name", "actor"))
        return [Change(f"The {kind} “{name}”", f"was changed by {by}") for kind, name, by in names]
    count = rows.filter(created_at__gt=since).count()
    if count == 1:
        return [Change(f"1 {rows.model._meta.verbose_name}", "was added")]
    label = f"{count:,} {rows.model._meta.verbose_name_plural}"
    return [Change(label, "were added")] if count else []
