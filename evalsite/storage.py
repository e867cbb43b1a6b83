"""What the apps' models share: an ordered JSON field, finding by name, and ways to write."""

import json
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import cache
from itertools import count, islice
from pathlib import Path
from typing import Any, TypeVar
from uuid import UUID

from django import forms
from django.core.files import File
from django.core.files.storage import FileSystemStorage
from django.db import OperationalError, connection, models, transaction

from evalsite.errors import NotFound, suggest
from evalsite.files import draft_of
from evalsite.jsontext import storable, to_json

Row = TypeVar("Row", bound=models.Model)

# Few sizes, because SQLite's driver keeps each distinct statement prepared, with its last values.
ROWS_A_STATEMENT = (256, 32, 4, 1)
SIDE_WRITE_WAIT_MS = 20


class OrderedJSONField(models.Field):
    """JSON kept as text. PostgreSQL's `jsonb` would reorder keys, which changes requests and
    scores, and would refuse a NUL."""

    def get_internal_type(self) -> str:
        return "TextField"

    def from_db_value(self, value: str | None, *_: Any) -> Any:
        return None if value is None else json.loads(value)

    def get_prep_value(self, value: Any) -> str | None:
        return None if value is None and self.null else to_json(value)

    def value_to_string(self, obj: models.Model) -> Any:
        return self.value_from_object(obj)

    def formfield(self, *args: Any, **kwargs: Any) -> Any:
        return super().formfield(*args, **{"form_class": forms.JSONField, **kwargs})


class WholeFileStorage(FileSystemStorage):
    """Files are named by their hash, so one that a full disk had cut short would pass for good."""

    def _save(self, name: str, content: File) -> str:
        with draft_of(Path(self.path(name))) as draft:
            draft.writelines(content.chunks())
        return name


def insert_rows(
    model: type[models.Model],
    columns: Sequence[str],
    rows: Sequence[Sequence[Any]],
    *,
    suffix: str = "",
) -> list[tuple[Any, ...]]:
    """Insert database-ready values at a tenth of `bulk_create`'s CPU.

    `suffix` is SQL such as `ON CONFLICT DO NOTHING RETURNING id`; what it returns is returned.
    """
    quote = connection.ops.quote_name
    head = f"INSERT INTO {quote(model._meta.db_table)} ({', '.join(map(quote, columns))}) VALUES "
    returned: list[tuple[Any, ...]] = []
    with connection.wrap_database_errors, closing(_native_cursor()) as cursor:
        for batch in _batches(rows):
            values = [value for row in batch for value in row]
            marks = _placeholders(connection.vendor, len(batch), len(columns))
            cursor.execute(f"{head}{marks} {suffix}", values)
            if cursor.description:
                returned += cursor.fetchall()
    return returned


def _native_cursor() -> Any:
    """It takes the database's own placeholders. Rewriting `%s` costs more than the insert."""
    connection.ensure_connection()
    if connection.vendor != "postgresql":
        return connection.connection.cursor()
    from psycopg import RawCursor

    return RawCursor(connection.connection)


@cache
def _placeholders(vendor: str, height: int, width: int) -> str:
    marks = (f"${number}" if vendor == "postgresql" else "?" for number in count(1))
    return ",".join(f"({','.join(islice(marks, width))})" for _ in range(height))


def _batches(rows: Sequence[Sequence[Any]]) -> Iterator[Sequence[Sequence[Any]]]:
    start = 0
    for size in ROWS_A_STATEMENT:
        while len(rows) - start >= size:
            yield rows[start : start + size]
            start += size


@contextmanager
def unless_busy() -> Iterator[None]:
    """For what a read writes on the side, such as a cache: given up, if it would have to wait.

    SQLite has one write lock, which an import may hold for a minute. A full disk stops no read
    either.
    """
    if connection.in_atomic_block:  # no read, and a failure would spoil the whole transaction
        yield
    elif connection.vendor == "postgresql":
        with suppress(OperationalError), transaction.atomic(), connection.cursor() as cursor:
            cursor.execute(f"SET LOCAL lock_timeout = {SIDE_WRITE_WAIT_MS}")
            yield
    else:
        with connection.cursor() as cursor:
            (usual,) = cursor.execute("PRAGMA busy_timeout").fetchone()
            cursor.execute(f"PRAGMA busy_timeout = {SIDE_WRITE_WAIT_MS}")
        try:
            with suppress(OperationalError):
                yield
        finally:
            with connection.cursor() as cursor:
                cursor.execute(f"PRAGMA busy_timeout = {usual}")


def find_named(
    rows: models.QuerySet[Row], name_or_id: str | UUID, *, by_id: models.QuerySet[Row] | None = None
) -> Row:
    """The row of that name, else of that id. `by_id` has more rows, that only an id finds."""
    text = storable(str(name_or_id))
    found = rows.filter(name=text).first()
    with suppress(ValueError):
        found = found or (rows if by_id is None else by_id).filter(pk=UUID(text)).first()
    if found is None:
        hint = suggest(text, rows.values_list("name", flat=True))
        raise NotFound(f"There is no {rows.model._meta.verbose_name} '{text}'.{hint}")
    return found
