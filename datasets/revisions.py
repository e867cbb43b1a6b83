"""Case revisions in bulk, as stored: their JSON stays text until someone needs its values."""

from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

import msgspec
from django.db import connection
from django.db.models import QuerySet

from datasets.models import Case, Dataset
from evalsite.core.cases import config
from evalsite.core.cases.cells import check_nesting
from evalsite.core.cases.values import CaseValue, Values
from evalsite.errors import InvalidInput, TooLarge

BATCH_ROWS = 1000
BATCH_BYTES = 4_000_000
# Rows of unknown size are fetched this many at a time.
FETCH_ROWS = 250

_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder().decode
T = TypeVar("T")


class Revision(msgspec.Struct, gc=False):
    name: str
    data: str
    turns: str | None
    turn_count: int
    suits_schema: bool
    spellings: str | None = None
    number: int = 0
    position: int = 0
    id: int = 0

    @property
    def size(self) -> int:
        return len(self.data) + len(self.turns or "") + len(self.spellings or "")

    def value(self) -> CaseValue:
        turns = _decode(self.turns) if self.turns else None
        spellings = _decode(self.spellings) if self.spellings else None
        return CaseValue(self.id, self.name, _decode(self.data), turns, spellings)

    def has_content_of(self, other: "Revision") -> bool:
        mine = self.name, self.data, self.turns, self.spellings
        return mine == (other.name, other.data, other.turns, other.spellings)


_SELECT = f"SELECT {', '.join(Revision.__struct_fields__)} FROM {Case._meta.db_table}"


def stored_text(values: Values | list[Values]) -> str:
    """A case's values or turns as JSON. Refuses what is past a limit or would be altered."""
    try:
        encoded = _encode(values)
    except UnicodeEncodeError:
        raise InvalidInput("Its text holds half of a character (a lone surrogate).") from None
    if len(encoded) > config.MAX_CASE_BYTES:
        limit = config.megabytes(config.MAX_CASE_BYTES)
        raise TooLarge(f"A case is over the limit of {limit}. Put large content in a file field.")
    return encoded.decode()


def check_depth(data: Values, turns: list[Values] | None) -> None:
    for values in (data, *turns) if turns else (data,):
        for value in values.values():
            if type(value) in (dict, list):
                check_nesting(value)


def dataset_key(dataset: Dataset) -> Any:
    """The dataset's id as this database stores it."""
    return Dataset._meta.pk.get_db_prep_value(dataset.pk, connection)


def _fetch(where: str, choices: Sequence[Any], *others: Any) -> list[Revision]:
    if not choices:
        return []
    with connection.cursor() as cursor:
        marks = ",".join(["%s"] * len(choices))
        cursor.execute(f"{_SELECT} WHERE {where} IN ({marks})", [*others, *choices])
        return [Revision(*row) for row in cursor.fetchall()]


def present_by_name(dataset: Dataset, names: Sequence[str]) -> dict[str, Revision]:
    found = _fetch("dataset_id = %s AND removed_in IS NULL AND name", names, dataset_key(dataset))
    return {revision.name: revision for revision in found}


def ended_by_number(dataset: Dataset, version: int, numbers: Sequence[int]) -> dict[int, Revision]:
    """The revisions of these cases that were last seen just before a version."""
    # `+ 0` keeps SQLite from choosing the index that holds everything the version ended.
    where = "dataset_id = %s AND removed_in + 0 = %s AND number"
    found = _fetch(where, numbers, dataset_key(dataset), version)
    return {revision.number: revision for revision in found}


def by_id(ids: Sequence[int]) -> Iterator[Revision]:
    """In the order given. No cursor stays open, so the caller may write as it goes."""
    for start in range(0, len(ids), FETCH_ROWS):
        wanted = ids[start : start + FETCH_ROWS]
        found = {revision.id: revision for revision in _fetch("id", wanted)}
        yield from (found[each] for each in wanted if each in found)


def values_of(ids: Sequence[int]) -> Iterator[CaseValue]:
    return (revision.value() for revision in by_id(ids))


def ids_of(cases: QuerySet[Case]) -> Sequence[int]:
    return array("q", cases.values_list("id", flat=True).iterator(chunk_size=10_000))


def scan(cases: QuerySet[Case]) -> Iterator[Revision]:
    return by_id(ids_of(cases))


def in_batches(items: Iterable[T], size_of: Callable[[T], int]) -> Iterator[list[T]]:
    batch: list[T] = []
    size = 0
    for item in items:
        batch.append(item)
        size += size_of(item)
        if len(batch) >= BATCH_ROWS or size >= BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
