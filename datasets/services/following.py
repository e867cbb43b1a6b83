"""A suite's private cases, kept equal to a dataset file or to the list in the suite file."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from django.db import transaction

from datasets.changes import changing
from datasets.importing.importer import Importer
from datasets.importing.intake import Intake, from_list, from_source
from datasets.importing.report import ImportReport
from datasets.models import Dataset
from datasets.reading import ReadOptions, check_file, open_rows
from evalsite import __version__
from evalsite.accounts.models import Project
from evalsite.core.cases import config
from evalsite.core.cases.values import Field
from evalsite.errors import InvalidInput, Problem


def follow_file(
    project: Project,
    path: Path,
    *,
    existing: Dataset | None,
    name: str,
    actor: str,
    encoding: str | None = None,
    delimiter: str | None = None,
    sheet: str | None = None,
    header: Sequence[str] | None = None,
) -> tuple[Dataset, ImportReport]:
    """Make a private dataset's cases equal the file's. A row that can't be read is an error."""
    path = Path(path)
    columns = ",".join('"{}"'.format(name.replace('"', '""')) for name in header or ()) or None
    options = ReadOptions(encoding=encoding, delimiter=delimiter, sheet=sheet, columns=columns)
    digest = _file_digest(path, options)
    if current := _if_current(existing, digest):
        return current
    with open_rows(path, options) as source:
        summary = f"Followed {path.name}"
        return _follow(project, from_source(source, []), existing, name, actor, summary, digest)


def follow_cases(
    project: Project,
    cases: Sequence[Any],
    *,
    existing: Dataset | None,
    name: str,
    actor: str,
    fields: list[Field] | None = None,
) -> tuple[Dataset, ImportReport]:
    """The same for inline cases. A problem's path starts at the index of its case."""
    intake = from_list(cases, nested=False, fields=fields)
    return _follow(project, intake, existing, name, actor, "Followed the suite's cases", "")


def _file_digest(path: Path, options: ReadOptions) -> str:
    settings = repr((__version__, path.suffixes[-2:], options, config.max_cases())).encode()
    try:
        check_file(str(path), path.stat().st_size)
        with path.open("rb") as stream:
            return hashlib.file_digest(stream, lambda: hashlib.sha256(settings)).hexdigest()
    except OSError as error:
        message = f"It can't be read: {error.strerror}."
        raise InvalidInput(Problem(message, file=str(path))) from None


def _is_ours(dataset: Dataset | None) -> bool:
    """A public dataset is other suites' too, so it never follows one suite's file."""
    return dataset is not None and dataset.private and not dataset.archived


def _if_current(dataset: Dataset | None, digest: str) -> tuple[Dataset, ImportReport] | None:
    if dataset is None or not _is_ours(dataset):
        return None
    dataset.refresh_from_db()
    if dataset.source_digest != digest:
        return None
    return dataset, ImportReport(
        mode="replace", version=dataset.version, fields=dataset.fields, unchanged=dataset.case_count
    )


def _follow(
    project: Project,
    intake: Intake,
    existing: Dataset | None,
    name: str,
    actor: str,
    summary: str,
    digest: str,
) -> tuple[Dataset, ImportReport]:
    importer = Importer(intake, "replace", strict=True)
    with transaction.atomic():
        dataset = existing
        if dataset is None or not _is_ours(dataset):
            dataset = Dataset.objects.create(
                project=project, name=name[:200], private=True, created_by=actor
            )
        with changing(dataset, summary, actor=actor) as change:
            importer.write(change, importer.survey.found_fields())
        if dataset.source_digest != digest:
            dataset.source_digest = digest
            dataset.save(update_fields=["source_digest"])
    importer.report.version = dataset.version
    return dataset, importer.report
