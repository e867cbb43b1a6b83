"""Images and documents that a suite's cases name by a path."""

import re
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from datasets.files import is_reference

_SCHEME = "file://"
_ADDRESS = re.compile(r"[a-z][a-z0-9+.-]+:(?!\\)", re.IGNORECASE)
_IMAGE_OR_PDF = re.compile(r"[^\n]{1,300}\.(?:png|jpe?g|gif|webp|pdf)", re.IGNORECASE)


@dataclass
class _Column:
    found: int = 0
    texts: int = 0
    missing: tuple[int, str] | None = None  # the first: its place, and the path


class Paths:
    """`fields` are those that a request sends, and whether each is declared to be a file.

    A path starts at the first of `folders`, and must stay inside one of them: a dataset from
    elsewhere must not send this machine's files to a model. A server has no folders.
    """

    def __init__(self, fields: Mapping[str, bool], folders: list[Path]) -> None:
        self.fields = fields
        self._folders = [each.resolve() for each in folders]
        self._columns: dict[str, _Column] = defaultdict(_Column)

    def file(self, field: str, value: Any) -> Path | None:
        if not (self._folders and self._is_path(field, value)):
            return None
        written = value.strip().removeprefix(_SCHEME).replace("\\", "/")
        with suppress(OSError, ValueError, RuntimeError):
            path = (self._folders[0] / written).resolve()
            if path.is_file() and any(map(path.is_relative_to, self._folders)):
                return path
        return None

    def see(self, field: str, value: Any, place: int) -> bool:
        """Whether it names a file that is there."""
        column = self._columns[field]
        if self.file(field, value):
            column.found += 1
            return True
        # A sentence may end in a file's name.
        is_path = self._is_path(field, value)
        if is_path and (self.fields[field] or column.found or len(value.split()) == 1):
            column.missing = column.missing or (place, value)
        else:
            column.texts += 1
        return False

    def mistake(self) -> tuple[int, str] | None:
        """A name would be sent in place of its file, and the answer scored all the same."""
        for field, column in self._columns.items():
            if column.missing and (self.fields[field] or column.found or not column.texts):
                place, path = column.missing
                cause = "Only the local command line reads a file by its path. Import a ZIP file."
                if self._folders:
                    cause = f"There is no such file inside {self._folders[0]}."
                way = f" To send the name, write ${{{{{field}|string}}}}." * (
                    not self.fields[field]
                )
                return place, f"'{field}' names '{path:.100}'. {cause}{way}"
        return None

    def _is_path(self, field: str, value: Any) -> bool:
        if field not in self.fields or type(value) is not str or is_reference(value):
            return False
        if self._folders and value.startswith(_SCHEME):
            return True
        if self.fields[field]:
            return bool(self._folders and value.strip())
        return not _ADDRESS.match(value) and bool(_IMAGE_OR_PDF.fullmatch(value.strip()))
