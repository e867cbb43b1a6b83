"""Starts Django for a command, with the database created or brought up to date."""

import atexit
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import django
from django.apps import apps
from django.conf import settings
from django.db import DatabaseError, connection, connections

from evalsite.errors import EvalsiteError

# Any number will do, as long as every process uses the same one.
MIGRATION_LOCK = 0x6576616C


def start(*, server: bool = False) -> None:
    """Call this before importing any app. `server` adds the pages, the API and the queue."""
    if apps.ready:
        return
    set_up(server=server)
    connect()
    # The last to leave folds SQLite's log into the file, and deletes it.
    atexit.register(connections.close_all)
    if has_unapplied_migrations():
        migrate()


def set_up(*, server: bool) -> None:
    # Not `setdefault`: the variable may be set for another Django project of the user's.
    os.environ["DJANGO_SETTINGS_MODULE"] = f"evalsite.settings.{'server' if server else 'core'}"
    django.setup(set_prefix=False)


def connect() -> None:
    try:
        connection.ensure_connection()
    except DatabaseError as error:
        raise EvalsiteError(f"The database can't be opened: {error}") from error


def has_unapplied_migrations() -> bool:
    """Compares names only: loading the migrations would cost every command a tenth of a second."""
    try:
        with connection.cursor() as cursor:
            cursor.execute("SELECT app, name FROM django_migrations")
            applied = set(cursor.fetchall())
    except DatabaseError:
        return True
    return any(migration not in applied for migration in _shipped_migrations())


def _shipped_migrations() -> Iterator[tuple[str, str]]:
    for app in apps.get_app_configs():
        spec = find_spec(f"{app.name}.migrations")
        for folder in (spec.submodule_search_locations or []) if spec else []:
            yield from ((app.label, file.stem) for file in Path(folder).glob("[0-9]*.py"))


def migrate() -> None:
    from django.core.management import call_command

    with migration_lock():
        call_command("migrate", verbosity=0, interactive=False, skip_checks=True, stdout=sys.stderr)


@contextmanager
def migration_lock() -> Iterator[None]:
    """Lets one process migrate while the others that started with it wait."""
    if connection.vendor != "postgresql":
        from filelock import FileLock

        with FileLock(settings.HOME / "migrate.lock"):
            yield
        return
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_advisory_lock(%s)", [MIGRATION_LOCK])
        try:
            yield
        finally:
            cursor.execute("SELECT pg_advisory_unlock(%s)", [MIGRATION_LOCK])
