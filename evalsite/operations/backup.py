"""Writes all that is stored to one file, while runs go on."""

import base64
import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import date, time
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile

import msgspec
from django.apps import apps
from django.core.files.storage import default_storage
from django.db import connection, transaction
from django.db.migrations.recorder import MigrationRecorder
from django.db.models import Model
from django.utils import timezone

from evalsite import __version__
from evalsite.files import replacing
from evalsite.operations import archive

# A reply may hold megabytes, so few are read at once.
ROWS_AT_ONCE = 50


def write_backup(path: Path) -> archive.Manifest:
    """The file appears whole or not at all, and only its owner may read it."""
    with (
        replacing(path, private=True) as file,
        ZipFile(file, "w", ZIP_DEFLATED, compresslevel=1) as backup,
    ):
        return _fill(backup)


def _fill(backup: ZipFile) -> archive.Manifest:
    with _one_moment():
        created_at = timezone.now().isoformat()
        migrations = list(MigrationRecorder(connection).applied_migrations())
        tables = {
            model._meta.label_lower: _write_table(backup, model)
            for model in archive.with_tables(apps.get_models(include_auto_created=True))
            if model._meta.label_lower not in archive.PASSING
        }
    # A file is stored before any row names it, and never changes, so these are not too late.
    files = sum(_write_file(backup, name) for name in _stored_files("datasets"))
    manifest = archive.Manifest(
        format=archive.FORMAT,
        version=__version__,
        created_at=created_at,
        migrations=migrations,
        tables=tables,
        files=files,
    )
    backup.writestr(archive.MANIFEST, msgspec.json.encode(manifest))
    return manifest


@contextmanager
def _one_moment() -> Iterator[None]:
    """All queries see the database as it was at the first, and hold up no writer."""
    with connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            with transaction.atomic():
                cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
                yield
            return
        cursor.execute("BEGIN DEFERRED")  # `atomic` would take SQLite's one write lock
        try:
            yield
        finally:
            cursor.execute("ROLLBACK")


def _write_table(backup: ZipFile, model: type[Model]) -> archive.Table:
    table = archive.Table([field.attname for field in model._meta.concrete_fields], 0)
    rows = model._base_manager.order_by("pk").values_list(*table.fields)
    encode = json.JSONEncoder(default=_as_text, separators=(",", ":")).encode
    with backup.open(archive.table_member(model._meta.label_lower), "w", force_zip64=True) as lines:
        for row in rows.iterator(chunk_size=ROWS_AT_ONCE):
            lines.write(f"{encode(row)}\n".encode())
            table.rows += 1
    return table


def _as_text(value: Any) -> str:
    """The text that a field's `to_python` reads back. Django's encoder would cut microseconds."""
    if isinstance(value, bytes | memoryview):
        return base64.b64encode(value).decode()
    return value.isoformat() if isinstance(value, date | time) else str(value)


def _stored_files(folder: str) -> Iterator[str]:
    with suppress(FileNotFoundError):
        folders, files = default_storage.listdir(folder)
        yield from (f"{folder}/{name}" for name in files)
        for name in folders:
            yield from _stored_files(f"{folder}/{name}")


def _write_file(backup: ZipFile, name: str) -> bool:
    try:
        stored = default_storage.open(name)
    except FileNotFoundError:  # its dataset was deleted a moment ago
        return False
    with stored, backup.open(archive.FILES + name, "w") as copy:
        shutil.copyfileobj(stored, copy)
    return True
