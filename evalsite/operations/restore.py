"""Reads a backup into SQLite or PostgreSQL, whichever of them it came from."""

import json
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

import msgspec
from django.apps.registry import Apps
from django.core.exceptions import SuspiciousFileOperation, ValidationError
from django.core.files.base import ContentFile
from django.core.files.storage import default_storage
from django.core.management.color import no_style
from django.db import DatabaseError, connection, connections, transaction
from django.db.migrations.executor import MigrationExecutor
from django.db.models import Model

from evalsite.errors import Conflict, InvalidInput
from evalsite.operations import archive
from evalsite.startup import migrate, migration_lock
from evalsite.storage import insert_rows

BYTES_AT_ONCE = 4_000_000
# A database with a row in any of these is in use.
USERS_WORK = ("datasets.Dataset", "metrics.Evaluator", "suites.Suite", "targets.Target")
DAMAGE = (BadZipFile, zlib.error, EOFError, KeyError, ValueError, msgspec.MsgspecError)


def restore_backup(path: Path, *, replace: bool = False) -> archive.Manifest:
    """All or nothing. The rows go into the tables of their own release, and migrate from there."""
    try:
        with ZipFile(path) as backup, migration_lock():
            manifest = _manifest_of(backup)
            models = _tables_as_they_were(manifest)
            with transaction.atomic():
                if not replace:
                    _refuse_if_in_use(models)
                _restore_rows(backup, manifest, models)
                _restore_files(backup)
    except (*DAMAGE, ValidationError, SuspiciousFileOperation) as error:
        raise InvalidInput(f"{path} is not a whole evalsite backup: {error}") from None
    except (OSError, DatabaseError) as error:
        raise InvalidInput(f"{path} can't be restored, and no row was changed: {error}") from None
    migrate()
    return manifest


def _manifest_of(backup: ZipFile) -> archive.Manifest:
    manifest = msgspec.json.decode(backup.read(archive.MANIFEST), type=archive.Manifest)
    if manifest.format > archive.FORMAT:
        raise _too_new(manifest)
    return manifest


def _too_new(manifest: archive.Manifest) -> Conflict:
    return Conflict(f"evalsite {manifest.version} made this backup. Upgrade to it, then restore.")


def _tables_as_they_were(manifest: archive.Manifest) -> Apps:
    executor = MigrationExecutor(connection)
    loader, wanted = executor.loader, set(manifest.migrations)
    squashed = {key for each in loader.disk_migrations.values() for key in each.replaces}
    if wanted - loader.disk_migrations.keys() - squashed:
        raise _too_new(manifest)
    if loader.applied_migrations.keys() - wanted - squashed:
        raise Conflict(
            f"This database is newer than the backup, which evalsite {manifest.version} made. "
            "Restore it into an empty database."
        )
    nodes = [loader.graph.node_map[key] for key in wanted if key in loader.graph.nodes]
    last = [node.key for node in nodes if wanted.isdisjoint(child.key for child in node.children)]
    return executor.migrate(last).apps


def _refuse_if_in_use(models: Apps) -> None:
    used = any(models.get_model(label)._base_manager.exists() for label in USERS_WORK)
    # `serve` makes the first user by itself.
    if used or models.get_model("auth.User")._base_manager.count() > 1:
        raise Conflict("This database is in use. Add --replace to drop all that it holds.")


def _restore_rows(backup: ZipFile, manifest: archive.Manifest, models: Apps) -> None:
    stored = archive.with_tables(models.get_models(include_auto_created=True))
    by_label = {model._meta.label_lower: model for model in stored}
    tables = [model._meta.db_table for model in stored]
    connection.ops.execute_sql_flush(connection.ops.sql_flush(no_style(), tables))
    for label, table in manifest.tables.items():
        if _restore_table(backup, by_label[label], table.fields) != table.rows:
            raise ValueError(f"rows of {label} are missing")
    # Nobody holds these now, so workers take up the runs that were going on.
    models.get_model("runs.Slice")._base_manager.exclude(lease_id=None).update(lease_id=None)
    with connection.cursor() as cursor:
        for statement in connection.ops.sequence_reset_sql(no_style(), stored):
            cursor.execute(statement)
    connection.check_constraints()


def _restore_table(backup: ZipFile, model: type[Model], names: list[str]) -> int:
    by_name = {field.attname: field for field in model._meta.concrete_fields}
    fields, database, count = [by_name[name] for name in names], connections["default"], 0
    for batch in _batches(backup, archive.table_member(model._meta.label_lower)):
        rows = [
            [
                field.get_db_prep_save(field.to_python(value), database)
                for field, value in zip(fields, row, strict=True)
            ]
            for row in batch
        ]
        insert_rows(model, [str(field.column) for field in fields], rows)
        count += len(rows)
    return count


def _batches(backup: ZipFile, member: str) -> Iterator[Iterator[list[Any]]]:
    with backup.open(member) as stream:
        while lines := stream.readlines(BYTES_AT_ONCE):
            yield map(json.loads, lines)


def _restore_files(backup: ZipFile) -> None:
    for member in backup.namelist():
        name = member.removeprefix(archive.FILES)
        if name != member and not default_storage.exists(name):  # a name is its content's hash
            default_storage.save(name, ContentFile(backup.read(member)))
