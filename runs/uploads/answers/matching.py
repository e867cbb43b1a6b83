"""Finds the case that a row answers."""

import hashlib
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

import msgspec

from datasets.reading import RowSource
from evalsite.core.cases.cells import from_text
from evalsite.core.cases.values import CaseValue, Field, Values
from evalsite.core.snapshot import Snapshot
from evalsite.core.templating.values import preview
from evalsite.errors import InvalidInput, suggest
from evalsite.jsontext import as_text
from runs.uploads.answers.layout import Layout

MOST_NAMES_TO_SUGGEST = 2000


class KnownCase(NamedTuple):
    id: int
    name: str
    turns: int  # how many answers it takes


def turns_asked(case: CaseValue, asked: Collection[str]) -> int:
    """A request that reads nothing that changes from turn to turn is answered once."""
    turns = case.turns or []
    return len(turns) if any(name in turn for turn in turns for name in asked) else 1


class Matcher:
    """By the case's name; else by what the request reads; else by the fields that the file has."""

    def __init__(
        self,
        source: RowSource,
        layout: Layout,
        snapshot: Snapshot,
        cases: Iterable[CaseValue],
        selected: set[int],
    ) -> None:
        self._layout = layout
        self._name_column = layout.labels.get("case")
        self._fields = [] if self._name_column else _key_fields(source, layout, snapshot)
        asked = set(snapshot.request_fields)
        # Cases that ask the same are told apart by nothing, and any of them may have the answer.
        self._may_share = asked <= {field.name for field in self._fields}
        self._cases: dict[Any, list[KnownCase]] = defaultdict(list)
        self._served: Counter[Any] = Counter()
        for case in cases:
            known = KnownCase(
                case.id, case.name, 1 if layout.messages else turns_asked(case, asked)
            )
            key = _plain(case.name) if self._name_column else self._key(case.data)
            self._cases[key].append(known)
            if (
                case.spellings
                and self._fields
                and (other := self._key(case.as_written().data)) != key
            ):
                self._cases[other].append(known)
        for key, alike in self._cases.items():
            self._cases[key] = [each for each in alike if each.id in selected] or alike

    @property
    def matched_by(self) -> list[str]:
        columns = self._layout.fields
        return [self._name_column] if self._name_column else [columns[f.name] for f in self._fields]

    def case_of(self, values: Values, target: str) -> KnownCase:
        """Raises ValueError."""
        if self._name_column:
            return self._named(_plain(values.get(self._name_column)))
        given = {field.name: values.get(self._layout.fields[field.name]) for field in self._fields}
        alike = self._cases.get(key := self._key(given), [])
        if len(alike) == 1:
            return alike[0]
        if alike and self._may_share:
            self._served[key, target] += 1
            return alike[(self._served[key, target] - 1) % len(alike)]
        shown = " and ".join(f"{name} {preview(_plain(value))}" for name, value in given.items())
        if alike:
            raise ValueError(f"Several cases have {shown}. Add a column 'case' with their names.")
        raise ValueError(f"No case has {shown}.")

    def _named(self, name: str) -> KnownCase:
        if found := self._cases.get(name):
            return found[0]
        if not name:
            raise ValueError(f"'{self._name_column}' is empty, so the row belongs to no case.")
        hint = suggest(name, self._cases) if len(self._cases) <= MOST_NAMES_TO_SUGGEST else ""
        raise ValueError(f"There is no case {preview(name)}.{hint}")

    def _key(self, data: Values) -> bytes:
        parts = [_comparable(data.get(field.name), field) for field in self._fields]
        return hashlib.blake2b(ascii(parts).encode(), digest_size=16).digest()


def _key_fields(source: RowSource, layout: Layout, snapshot: Snapshot) -> list[Field]:
    present = [
        field
        for field in snapshot.fields
        if field.name in layout.fields and not field.per_turn and field.type != "file"
    ]
    asked = [field for field in present if field.name in snapshot.request_fields]
    if fields := asked if asked and len(asked) == len(snapshot.request_fields) else present:
        return fields
    message = "Nothing says which case a row answers. Add a column 'case' with the cases' names"
    if snapshot.request_fields and not any(field.per_turn for field in snapshot.fields):
        message += f", or what was asked: {', '.join(snapshot.request_fields)}"
    raise InvalidInput(source.problem(f"{message}."))


def _comparable(value: Any, field: Field) -> str:
    value = from_text(value, field.type) if isinstance(value, str) else value
    if isinstance(value, dict | list):
        return msgspec.json.encode(value, order="sorted").decode()
    return _plain(int(value) if isinstance(value, float) and value.is_integer() else value)


def _plain(value: Any) -> str:
    """Text without what editors and spreadsheets change unasked."""
    text = "" if value is None else as_text(value)
    return unicodedata.normalize("NFC", text).replace("\r\n", "\n").strip()
