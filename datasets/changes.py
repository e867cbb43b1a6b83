"""The one way to change a dataset's cases or schema: as a whole new version, or not at all."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import msgspec
from django.db import connection, transaction

from datasets.files import FileStore
from datasets.models import Case, Dataset, DatasetVersion
from datasets.revisions import (
    BATCH_BYTES,
    BATCH_ROWS,
    Revision,
    check_depth,
    dataset_key,
    stored_text,
)
from evalsite.core.cases import config
from evalsite.core.cases.validation import Validator, check_fields
from evalsite.core.cases.values import CaseValue, Field
from evalsite.errors import InvalidInput, NotFound, TooLarge
from evalsite.jsontext import storable

# Positions are spaced out, so that a case fits between two others without moving the rest.
POSITION_STEP = 2**20

_COLUMNS = (
    "dataset_id", "added_in", "change", "number", "position", "suits_schema", "turn_count",
    "name", "data", "turns", "spellings",
)  # fmt: skip
_ADDED, _CHANGED, _CARRIED = (each.value for each in Case.Change)


class Change:
    """Collects one version. With `pretend` it counts as usual and writes nothing."""

    def __init__(self, dataset: Dataset, summary: str, *, pretend: bool = False) -> None:
        self.dataset = dataset
        self.summary = summary
        self.pretend = pretend
        self.files = FileStore(dataset.pk, pretend=pretend)
        self.fields = dataset.fields
        self.validator = Validator(self.fields, self.files.has)
        self.added = self.changed = self.removed = self.carried = 0
        self._number = dataset.version + 1
        self._key = dataset_key(dataset)
        self._last_case_number = dataset.last_case_number
        self._rows: list[tuple[Any, ...]] = []
        self._ended: list[int] = []
        self._size = 0

    @property
    def case_count(self) -> int:
        return self.dataset.case_count + self.added - self.removed

    @property
    def is_empty(self) -> bool:
        touched = self.added or self.changed or self.removed or self.carried
        return not touched and self.fields == self.dataset.fields

    def set_fields(self, fields: list[Field]) -> None:
        """The caller must see to it that cases are judged again by the new schema."""
        if problems := check_fields(fields):
            raise InvalidInput(*problems)
        self.fields = fields
        self.validator = Validator(fields, self.files.has)

    def revision(self, case: CaseValue) -> Revision:
        data, turns = case.data, case.turns
        check_depth(data, turns)
        suits = self.validator.suits_schema(data, turns)
        revision = Revision(case.name, stored_text(data), None, 0, suits)
        if turns:
            revision.turns, revision.turn_count = stored_text(turns), len(turns)
        if case.spellings and (spellings := case.spellings_in_use()):
            revision.spellings = stored_text(spellings)
        return revision

    def last_position(self) -> int:
        positions = self.dataset.cases_at().values_list("position", flat=True)
        return positions.last() or 0

    def add(self, new: Revision) -> None:
        if not new.number:
            self._last_case_number += 1
            new.number = self._last_case_number
        self.added += 1
        self._write(new, _ADDED)

    def replace(self, old: Revision, new: Revision) -> None:
        """Does nothing if the two are the same. `new` takes the old place unless it has one."""
        new.number, new.position = old.number, new.position or old.position
        same = new.has_content_of(old)
        if same and (new.position, new.suits_schema) == (old.position, old.suits_schema):
            return
        self._ended.append(old.id)
        self._succeed(new, same=same)

    def remove(self, ids: Sequence[int]) -> None:
        self.removed += len(ids)
        self._end(ids)

    def bring_back(self, earlier: Revision, removed: Revision | None) -> None:
        """Add an earlier revision again, in place of one that this change has removed, if any."""
        if removed is None:
            self.add(earlier)
            return
        self.removed -= 1
        self._succeed(earlier, same=earlier.has_content_of(removed))

    def _succeed(self, new: Revision, *, same: bool) -> None:
        if same:
            self.carried += 1
        else:
            self.changed += 1
        self._write(new, _CARRIED if same else _CHANGED)

    def _end(self, ids: Sequence[int]) -> None:
        for start in range(0, 0 if self.pretend else len(ids), BATCH_ROWS):
            ended = Case.objects.filter(id__in=ids[start : start + BATCH_ROWS])
            ended.update(removed_in=self._number)

    def flush(self) -> None:
        self._end(self._ended)
        if self._rows and not self.pretend:
            _insert(self._rows)
        self._rows, self._ended, self._size = [], [], 0

    def finish(self, actor: str) -> None:
        self.flush()
        if self.added > self.removed and self.case_count > (limit := config.max_cases()):
            raise TooLarge(f"That would make {self.case_count:,} cases; the limit is {limit:,}.")
        if self.pretend or self.is_empty:
            return
        dataset = self.dataset
        dataset.case_count, dataset.version = self.case_count, self._number
        dataset.schema = msgspec.to_builtins(self.fields)
        dataset.last_case_number = self._last_case_number
        dataset.source_digest = ""
        dataset.save()
        DatasetVersion.objects.create(
            dataset=dataset,
            number=dataset.version,
            summary=storable(self.summary),
            schema=dataset.schema,
            case_count=dataset.case_count,
            added=self.added,
            changed=self.changed,
            removed=self.removed,
            created_by=actor,
        )

    def _write(self, new: Revision, kind: str) -> None:
        self._rows.append(
            (self._key, self._number, kind, new.number, new.position, new.suits_schema,
             new.turn_count, new.name, new.data, new.turns, new.spellings)
        )  # fmt: skip
        self._size += new.size
        if len(self._rows) >= BATCH_ROWS or self._size >= BATCH_BYTES:
            self.flush()


def _insert(rows: list[tuple[Any, ...]]) -> None:
    """By each database's quickest way."""
    table = f"{Case._meta.db_table} ({', '.join(_COLUMNS)})"
    with connection.cursor() as cursor:
        if connection.vendor != "postgresql":
            marks = ", ".join(["%s"] * len(_COLUMNS))
            cursor.executemany(f"INSERT INTO {table} VALUES ({marks})", rows)
            return
        with connection.wrap_database_errors, cursor.copy(f"COPY {table} FROM STDIN") as copy:
            for row in rows:
                copy.write_row(row)


def lock(dataset: Dataset) -> None:
    """Bring the object up to date, and keep other writers waiting until the transaction ends."""
    try:
        dataset.refresh_from_db(from_queryset=Dataset.objects.select_for_update(no_key=True))
    except Dataset.DoesNotExist:
        raise NotFound(f"The dataset '{dataset.name}' was deleted.") from None


@contextmanager
def changing(
    dataset: Dataset, summary: str, *, actor: str, pretend: bool = False
) -> Iterator[Change]:
    """A transaction that ends in a new version, unless nothing turned out to differ."""
    if pretend:
        change = Change(dataset, summary, pretend=True)
        yield change
        change.finish(actor)
        return
    with transaction.atomic():
        lock(dataset)
        change = Change(dataset, summary)
        yield change
        change.finish(actor)
