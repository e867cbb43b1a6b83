"""The layout of a backup: a ZIP of `manifest.json`, a JSON Lines file per table, and the files."""

from collections.abc import Iterable

from django.db.models import Model
from msgspec import Struct

FORMAT = 1
MANIFEST = "manifest.json"
FILES = "files/"

# These describe processes and browsers, which will be gone when the backup is restored.
PASSING = frozenset(
    (
        *("runs.lease", "runs.share", "runs.pace", "runs.worker"),
        *("django_q.ormq", "django_q.task", "sessions.session"),
    )
)


class Table(Struct):
    fields: list[str]
    rows: int


class Manifest(Struct, kw_only=True):
    format: int
    version: str
    created_at: str
    migrations: list[tuple[str, str]]
    tables: dict[str, Table]
    files: int

    @property
    def rows(self) -> int:
        return sum(table.rows for table in self.tables.values())


def table_member(label: str) -> str:
    return f"tables/{label}.jsonl"


def with_tables(models: Iterable[type[Model]]) -> list[type[Model]]:
    return [model for model in models if model._meta.managed and not model._meta.proxy]
