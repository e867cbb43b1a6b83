"""ZIP files: one file of cases, the files that its cells name, and perhaps a manifest."""

import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import PurePosixPath

import msgspec

from datasets.manifest import MANIFEST_NAME, Manifest
from datasets.reading.packages import open_package
from datasets.reading.rows import Opener, Row, RowSource
from evalsite.core.cases import config
from evalsite.core.cases.values import Field
from evalsite.errors import InvalidInput

_TABLES = (".csv", ".tsv", ".jsonl", ".ndjson", ".json", ".xlsx", ".parquet")
_USUAL_STEMS = ("cases", "test-cases")


class ArchiveSource(RowSource):
    """Entries are read in place. None is ever written to a path that the archive names."""

    def __init__(
        self,
        name: str,
        opener: Opener,
        stack: ExitStack,
        read: Callable[[str, Opener], RowSource],
    ) -> None:
        super().__init__(name)
        stream = stack.enter_context(opener())
        self._archive = stack.enter_context(open_package(name, stream, "a ZIP file"))
        self._entries = _entries(self._archive)
        manifest = self._entries.pop(MANIFEST_NAME, None)
        table = self._table_path()
        self._inner = read(f"{name}/{table}", partial(self._archive.open, self._entries.pop(table)))
        self.name, self.is_text = self._inner.name, self._inner.is_text
        self.columns, self.notes = self._inner.columns, self._inner.notes
        self.has_decimal_commas = self._inner.has_decimal_commas
        listed = self._manifest_fields(name, manifest) if manifest else None
        self.fields, self.has_manifest = listed or self._inner.fields, bool(listed)
        self._unused = set(self._entries)

    def __iter__(self) -> Iterator[Row]:
        yield from self._inner
        self.empty_rows = self._inner.empty_rows

    def attachment(self, path: str) -> Opener | None:
        path = path.replace("\\", "/").removeprefix("./") if len(path) < 1000 else ""
        if path not in self._entries:
            return None
        self._unused.discard(path)
        return partial(self._archive.open, self._entries[path])

    def closing_notes(self) -> list[str]:
        if not self._unused:
            return self.notes
        count, example = len(self._unused), min(self._unused)
        return [*self.notes, f"No case names {count:,} of its files, such as '{example}'."]

    def _table_path(self) -> str:
        tables = [each for each in self._entries if "/" not in each]
        tables = [each for each in tables if each.lower().endswith(_TABLES)]
        usual = [each for each in tables if PurePosixPath(each).stem.lower() in _USUAL_STEMS]
        if len(found := usual or tables) == 1:
            return found[0]
        message = "It needs one file of cases at its top, such as cases.csv or cases.jsonl"
        has = f"it has {', '.join(sorted(found)[:5])}" if found else "it has none"
        raise InvalidInput(self.problem(f"{message}, and {has}."))

    def _manifest_fields(self, name: str, entry: zipfile.ZipInfo) -> list[Field] | None:
        with self._archive.open(entry) as stream:
            content = stream.read(config.MAX_CASE_BYTES).removeprefix(b"\xef\xbb\xbf")
        try:
            manifest = msgspec.json.decode(content, type=Manifest)
        except (ValueError, msgspec.DecodeError, RecursionError) as error:
            raise InvalidInput(f"{name}/{MANIFEST_NAME}: It can't be read: {error}.") from None
        return [each.field() for each in manifest.test_case_schema or []]


def _entries(archive: zipfile.ZipFile) -> dict[str, zipfile.ZipInfo]:
    """By path, without what macOS adds, and without a folder that wraps everything."""
    entries = {_path_of(entry): entry for entry in archive.infolist()}
    entries = {path: entry for path, entry in entries.items() if not _is_clutter(path)}
    if len({path.partition("/")[0] for path in entries}) == 1 and all("/" in p for p in entries):
        return {path.partition("/")[2]: entry for path, entry in entries.items()}
    return entries


def _path_of(entry: zipfile.ZipInfo) -> str:
    return entry.filename.replace("\\", "/").removeprefix("./")


def _is_clutter(path: str) -> bool:
    return path.endswith(("/", ".DS_Store")) or path.startswith("__MACOSX/") or not path
