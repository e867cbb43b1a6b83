"""Adding many cases at once, from a file or from a list."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from django.db import transaction

from datasets.changes import changing
from datasets.files import FileStore
from datasets.importing.importer import Importer
from datasets.importing.incoming import from_list, from_source
from datasets.importing.inference import SchemaInference
from datasets.importing.report import MODES, ImportReport, Mode
from datasets.models import Dataset
from datasets.reading import ReadOptions, open_rows
from datasets.services.catalogue import checked_name, create_dataset, public_datasets
from evalsite.accounts import audit
from evalsite.accounts.models import Project
from evalsite.errors import Conflict, InvalidInput, Problem


def import_file(
    dataset: Dataset,
    path: Path,
    *,
    actor: str,
    mode: Mode = "append",
    options: ReadOptions | None = None,
    filename: str | None = None,
    preview: bool = False,
    previewed_version: int | None = None,
) -> ImportReport:
    """Import in one transaction, or with `preview` only report what that would do.

    With `previewed_version`, refuse if the dataset has changed since, as the preview might lie.
    """
    _check_mode(mode)
    with open_rows(Path(path), options, name=filename) as source:
        importer = Importer(
            SchemaInference(from_source(source, dataset.fields)), mode, strict=False
        )
        summary = f"Imported {Path(filename or path).name} ({mode})"
        with changing(dataset, summary, actor=actor, pretend=preview) as change:
            if previewed_version not in (None, dataset.version):
                raise Conflict("The dataset has changed since the preview. Check the new preview.")
            importer.write(change, importer.fields_for(dataset))
            if not preview:
                _refuse_if_nothing_was_read(importer, source.name)
                _record(dataset, importer.report, actor, file=Path(filename or path).name)
    importer.report.version = dataset.version
    return importer.report


def import_into(
    project: Project, name: str, path: Path, *, actor: str, preview: bool = False, **options: Any
) -> tuple[Dataset, ImportReport]:
    """`import_file` for the public dataset of this name, which is created if there is none."""
    name = checked_name(name)
    existing = public_datasets(project).filter(name=name).first()
    if existing or preview:
        dataset = existing or Dataset(project=project, name=name)
        return dataset, import_file(dataset, path, actor=actor, preview=preview, **options)
    with transaction.atomic():
        dataset = create_dataset(project, name, actor=actor)
        try:
            return dataset, import_file(dataset, path, actor=actor, **options)
        except Exception:
            FileStore(dataset.pk).delete_all()
            raise


def add_cases(
    dataset: Dataset, cases: Sequence[Any], *, actor: str, mode: Mode = "append"
) -> ImportReport:
    """All or nothing. A case is `{name, data, turns}`, or its fields beside `name` and `turns`."""
    _check_mode(mode)
    importer = Importer(SchemaInference(from_list(cases, nested=True)), mode, strict=True)
    summary = {"append": "Added", "update": "Updated", "replace": "Replaced the"}[mode] + " cases"
    with changing(dataset, summary, actor=actor) as change:
        importer.write(change, importer.inference.joined_to(change.fields))
        _record(dataset, importer.report, actor)
    importer.report.version = dataset.version
    return importer.report


def _check_mode(mode: str) -> None:
    if mode not in MODES:
        raise InvalidInput(Problem(f"The mode must be one of: {', '.join(MODES)}.", ("mode",)))


def _refuse_if_nothing_was_read(importer: Importer, name: str) -> None:
    """Replacing with a file that could not be read would empty the dataset."""
    report = importer.report
    if not importer.inference.case_count and (report.skipped or report.removed):
        rows = [
            Problem(each.reason, file=name, line=each.line) for each in report.skipped_rows[:20]
        ]
        raise InvalidInput(Problem("It holds no case that can be read.", file=name), *rows)


def _record(dataset: Dataset, report: ImportReport, actor: str, **details: Any) -> None:
    counts = {key: getattr(report, key) for key in ("added", "changed", "removed", "skipped")}
    audit.record(actor, "import", dataset, mode=report.mode, **counts, **details)
