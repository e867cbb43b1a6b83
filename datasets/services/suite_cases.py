"""A suite's private cases, kept equal to a dataset file or to the list in the suite file."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from django.db import transaction

from datasets.changes import Change, changing
from datasets.files import FileStore
from datasets.importing.importer import Importer
from datasets.importing.incoming import IncomingCases, from_list, from_source
from datasets.importing.inference import SchemaInference
from datasets.importing.paths import Paths
from datasets.importing.report import ImportReport
from datasets.models import Dataset
from datasets.reading import ReadOptions, check_file, open_rows
from datasets.revisions import Revision
from evalsite import __version__
from evalsite.core.cases import config
from evalsite.core.cases.values import CaseValue, Field
from evalsite.errors import InvalidInput, NotFound, Problem


class SuiteCases:
    """The cases that a suite's document gives, and the private `dataset` that is to equal them.

    Only `store` writes, and the dataset may be unsaved until then. A row that can't be read is an
    error. A file that the dataset equals already is not read again.
    """

    def __init__(
        self,
        dataset: Dataset,
        read: Callable[[], IncomingCases],
        summary: str,
        paths: Paths | None,
        digest: str = "",
    ) -> None:
        self.dataset = dataset
        self.files = FileStore(dataset.pk, pretend=True)
        self._read, self._summary, self._paths, self._digest = read, summary, paths, digest

    @classmethod
    def listed(
        cls,
        dataset: Dataset,
        cases: Sequence[Any],
        fields: list[Field] | None = None,
        paths: Paths | None = None,
    ) -> "SuiteCases":
        """A problem's path starts at the index of its case."""
        summary = "Followed the suite's cases"
        return cls(dataset, lambda: from_list(cases, nested=False, fields=fields), summary, paths)

    @classmethod
    @contextmanager
    def of_file(
        cls,
        dataset: Dataset,
        path: Path,
        paths: Paths | None = None,
        *,
        header: Sequence[str] | None = None,
        **how: str | None,
    ) -> Iterator["SuiteCases"]:
        """`how` has the file's `encoding`, `delimiter` and `sheet`."""
        columns = ",".join('"{}"'.format(name.replace('"', '""')) for name in header or ()) or None
        options = ReadOptions(**how, columns=columns)
        with ExitStack() as stack:

            def read() -> IncomingCases:
                return from_source(stack.enter_context(open_rows(path, options)), [])

            digest = _file_digest(path, options, sorted(paths.fields.items()) if paths else None)
            yield cls(dataset, read, f"Followed {path.name}", paths, digest)

    @cached_property
    def _inference(self) -> SchemaInference:
        return SchemaInference(replace(self._read(), paths=self._paths))

    @property
    def _is_current(self) -> bool:
        """A file that a case names may have changed, though the dataset's has not."""
        has_files = any(each.type == "file" for each in self.dataset.fields)
        return bool(self._digest) and self.dataset.source_digest == self._digest and not has_files

    @property
    def fields(self) -> list[Field]:
        return self.dataset.fields if self._is_current else self._inference.found_fields()

    def preview(self) -> ImportReport:
        """The report or the refusal that `store` would give."""
        with changing(self.dataset, self._summary, actor="", pretend=True) as change:
            return self._write(change)

    def are_stored(self) -> bool:
        if self.dataset._state.adding:
            return False
        change = Change(self.dataset, self._summary, pretend=True)
        self._write(change)
        return change.is_empty

    @transaction.atomic
    def store(self, *, actor: str) -> ImportReport:
        dataset = self.dataset
        if dataset._state.adding:
            dataset.save()
        with changing(dataset, self._summary, actor=actor) as change:
            report = self._write(change)
        if dataset.source_digest != self._digest:
            dataset.source_digest = self._digest
            dataset.save(update_fields=["source_digest"])
        return report

    def _write(self, change: Change) -> ImportReport:
        if self._is_current:
            return ImportReport(mode="replace", unchanged=self.dataset.case_count)
        importer = Importer(self._inference, "replace", strict=True)
        importer.write(change, self.fields)
        return importer.report

    def valid(self) -> Iterator[CaseValue]:
        """Those that a run would not leave out."""
        max_turns = config.max_turns()
        for revision in self._revisions():
            if revision.suits_schema and revision.turn_count <= max_turns:
                yield revision.value()

    def find(self, name: str | None) -> CaseValue:
        """The case of that name, or the first. `files` can then read what came with it."""
        for revision in self._revisions():
            if name in (None, revision.name):
                return revision.value()
        wanted = "to try" if name is None else repr(name)
        raise NotFound(f"The dataset '{self.dataset}' has no case {wanted}.")

    def _revisions(self) -> Iterator[Revision]:
        change = Change(self.dataset, self._summary, pretend=True)
        self.files, change.files.held = change.files, {}
        for revision in Importer(self._inference, "replace", strict=True).read(change, self.fields):
            yield revision
            change.files.held = {}  # so that memory holds the files of one case at most


def _file_digest(path: Path, options: ReadOptions, sent: object) -> str:
    settings = repr((__version__, path.suffixes[-2:], options, sent, config.max_cases())).encode()
    try:
        check_file(str(path), path.stat().st_size)
        with path.open("rb") as stream:
            return hashlib.file_digest(stream, lambda: hashlib.sha256(settings)).hexdigest()
    except OSError as error:
        message = f"It can't be read: {error.strerror}."
        raise InvalidInput(Problem(message, file=str(path))) from None
