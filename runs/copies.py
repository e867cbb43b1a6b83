"""Leaves out of a step's stored payloads what is stored elsewhere, and puts it back exactly.

A long text that the case, the suite's requests or the step's columns hold becomes a mark with its
checksum. So does a file of the case, and the part of a list that the step before had too. All of
these live as long as the run and never change, so nothing is counted, and nothing collected.

Stored marks are a format: a later version must still find every text that this one offers.
"""

import re
from base64 import b64decode, b64encode
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from hashlib import sha256
from typing import Any
from zlib import crc32

from msgspec import json, to_builtins

from datasets.files import read_file
from evalsite.core.cases.values import CaseValue
from evalsite.errors import NotFound
from evalsite.jsontext import as_text
from runs.models import Run

SHORTEST = 64
GONE = "[deleted]"
_MARK = "\ue000"
# After the mark: a text's checksum, a file in Base64, a file as text, or a count of earlier items.
_TEXT, _BASE64, _TEXT_FILE, _EARLIER = "tbf^"
_MARKED = re.compile(f"{_MARK}([{_TEXT}{_BASE64}{_TEXT_FILE}])([0-9a-f]+){_MARK}")
_PLACEHOLDER = re.compile(r"\$\{\{[^}]*\}\}")
_MOST_SEARCHED = 100  # of the case's and the suite's texts, inside a longer one

Payloads = tuple[Any, Any, Any]  # a step's `sent`, `body` and `unsent`
NO_PAYLOADS: Payloads = (None, None, None)


def can_be_marked(text: str) -> bool:
    return _MARK not in text


def _checksum(text: str) -> str:
    """Of its ends and its length. It need only tell apart the texts of one trial."""
    ends = text if len(text) <= 1000 else text[:500] + text[-500:]
    return f"{crc32(ends.encode(errors='surrogatepass')):08x}{len(text):x}"


def _replaced(text: str, original: str, mark: str) -> str:
    """Searching for a long text takes far longer than checking the likely place."""
    start = text.find(original[:SHORTEST])
    if not text.startswith(original, start):
        return text.replace(original, mark)
    return text[:start] + mark + text[start + len(original) :].replace(original, mark)


def _long_texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        if len(value) >= SHORTEST and can_be_marked(value):
            yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _long_texts(item)


def _texts_of_values(values: dict[str, Any]) -> Iterator[str]:
    """A list or an object may stand in a prompt as JSON."""
    for value in values.values():
        yield from _long_texts(value)
        if value and isinstance(value, dict | list):
            yield from _long_texts(as_text(value))


def _texts_of_requests(run: Run, target: int) -> list[str]:
    known = run.__dict__.setdefault("_texts_of_requests", {})
    if target not in known:
        written = _long_texts(to_builtins(run.frozen.requests_of(target)))
        known[target] = list(_long_texts([_PLACEHOLDER.split(each) for each in written]))
    return known[target]


class Originals:
    """Of one trial. Give it each step in order."""

    def __init__(self, run: Run, target: int, case: CaseValue) -> None:
        self._run, self._target, self._case = run, target, case
        self._earlier = NO_PAYLOADS
        self._columns: list[str] = []  # of this step, and of the one before
        self._own_columns: list[str] = []

    def _go_on(self, columns: dict[str, Any]) -> None:
        own = list(_texts_of_values(columns))
        self._columns, self._own_columns = own + self._own_columns, own

    @cached_property
    def _lasting(self) -> list[str]:
        parts = (self._case.data, *(self._case.turns or ()))
        own = [text for part in parts for text in _texts_of_values(part)]
        return sorted({*own, *_texts_of_requests(self._run, self._target)}, key=len, reverse=True)

    @cached_property
    def _whole_texts(self) -> set[str]:
        return set(self._lasting)

    @cached_property
    def _files(self) -> dict[str, str]:
        """The case's references, by their contents' digests."""
        names = [field.name for field in self._run.frozen.fields if field.type == "file"]
        found = (turn.get(name) for turn in self._case.turn_data() for name in names)
        return {each.split("/")[1]: each for each in found if each and "/" in each}

    @cached_property
    def _by_checksum(self) -> dict[str, str | None]:
        """None where two texts have the same."""
        found: dict[str, str | None] = {}
        for text in self._lasting:
            key = _checksum(text)
            found[key] = None if key in found else text
        return found

    def _text_of(self, checksum: str) -> str | None:
        own = (each for each in self._columns if _checksum(each) == checksum)
        return next(own, None) or self._by_checksum.get(checksum)

    def leave_out(self, payloads: Payloads, columns: dict[str, Any]) -> Payloads:
        """Give it plain JSON values, with no mark in them."""
        self._go_on(columns)
        earlier, self._earlier = self._earlier, payloads
        sent, body, unsent = map(self._without, payloads, earlier)
        return sent, body, unsent

    def pass_over(self, payloads: Payloads, columns: dict[str, Any]) -> None:
        """For a step that is stored as it is."""
        self._go_on(columns)
        self._earlier = payloads

    def put_back(self, payloads: Payloads, columns: dict[str, Any]) -> Payloads:
        self._go_on(columns)
        sent, body, unsent = map(self._with, payloads, self._earlier)
        self._earlier = sent, body, unsent
        return self._earlier

    def _without(self, value: Any, earlier: Any) -> Any:
        kind = type(value)
        if kind is str:
            return self._marked(value) if len(value) >= SHORTEST else value
        if kind is dict:
            before, left = earlier if type(earlier) is dict else {}, value.copy()
            for key, item in value.items():
                kind = type(item)
                if kind is dict or kind is list or (kind is str and len(item) >= SHORTEST):
                    left[key] = self._without(item, before.get(key))
            return left
        if kind is not list:
            return value
        # As JSON, since Python holds 1 equal to true, and takes no note of the keys' order.
        same = len(earlier) if type(earlier) is list else 0
        same = same if same and json.encode(value[:same]) == json.encode(earlier) else 0
        rest = [self._without(item, None) for item in value[same:]]
        return [f"{_MARK}{_EARLIER}{same}", *rest] if same else rest

    def _with(self, value: Any, earlier: Any) -> Any:
        if isinstance(value, str):
            return value if can_be_marked(value) else _MARKED.sub(self._original, value)
        if isinstance(value, dict):
            before = earlier if isinstance(earlier, dict) else {}
            return {key: self._with(item, before.get(key)) for key, item in value.items()}
        if not isinstance(value, list):
            return value
        if value and isinstance(value[0], str) and value[0].startswith(_MARK + _EARLIER):
            return [*(earlier or ()), *(self._with(item, None) for item in value[1:])]
        return [self._with(item, None) for item in value]

    def _marked(self, text: str) -> str:
        if self._files and (file := self._marked_file(text)):
            return file
        candidates = [*self._columns, *self._lasting[:_MOST_SEARCHED]]
        if len(self._lasting) > _MOST_SEARCHED and text in self._whole_texts:
            candidates.insert(0, text)
        for original in candidates:
            if (
                original[:SHORTEST] in text
                and self._text_of(key := _checksum(original)) == original
            ):
                text = _replaced(text, original, f"{_MARK}{_TEXT}{key}{_MARK}")
                if len(text) < SHORTEST:
                    break
        return text

    def _marked_file(self, text: str) -> str | None:
        head, lead, encoded = text.rpartition("base64,")
        with suppress(ValueError):
            content = b64decode(encoded, validate=True)
            digest = sha256(content).hexdigest()[:32]
            if digest in self._files and b64encode(content).decode() == encoded:
                return f"{head}{lead}{_MARK}{_BASE64}{digest}{_MARK}"
        digest = sha256(text.encode()).hexdigest()[:32]
        return f"{_MARK}{_TEXT_FILE}{digest}{_MARK}" if digest in self._files else None

    def _original(self, mark: re.Match[str]) -> str:
        """A conversation from production can be deleted from under a run that scored it."""
        kind, key = mark.groups()
        if kind == _TEXT:
            return self._text_of(key) or GONE
        with suppress(KeyError, NotFound):
            _, _, content = read_file(self._run.frozen.dataset_id, self._files[key])
            return (b64encode(content) if kind == _BASE64 else content).decode()
        return GONE
