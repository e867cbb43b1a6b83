"""A version of a dataset as a file."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import msgspec

from datasets.files import FileStore
from datasets.manifest import SCHEMA_SHEET, Entry
from datasets.models import Dataset
from datasets.revisions import by_id, ids_of
from datasets.services.selection import fields_at
from datasets.writing import documents, spreadsheets
from datasets.writing.tables import Table
from evalsite.core.cases.values import CaseValue, Field, Values
from evalsite.errors import InvalidInput, Problem

CONTENT_TYPES = {
    "jsonl": "application/x-ndjson",
    "csv": spreadsheets.CSV_TYPE,
    "xlsx": spreadsheets.XLSX_TYPE,
    "zip": "application/zip",
}
EXPORT_FORMATS = tuple(CONTENT_TYPES)
_CASES_THAT_SHOW_A_SCHEMA = 100


@dataclass
class Export:
    filename: str
    content_type: str
    chunks: Iterator[bytes]
    # What the format can't hold, for the user to see.
    warnings: list[str] = field(default_factory=list)


def export_dataset(
    dataset: Dataset, format: str, *, version: int | None = None, bom: bool = False
) -> Export:
    """Any refusal comes now, and not part-way through the chunks."""
    if format not in CONTENT_TYPES:
        message = f"'{format}' is not a format. Use one of: {', '.join(EXPORT_FORMATS)}."
        raise InvalidInput(Problem(message, ("format",)))
    fields, ids = _content(dataset, version)
    files, warnings = FileStore(dataset.pk), []
    if format == "jsonl":
        cases = (documents.with_embedded_files(each, fields, files) for each in _cases(ids))
        is_evident = documents.shows_schema(_cases(ids[:_CASES_THAT_SHOW_A_SCHEMA]), fields)
        if is_evident and not dataset.cases_at(version).invalid().exists():
            chunks = documents.jsonl_chunks(cases)
        else:
            chunks = documents.jsonl_chunks(cases, fields)
    elif format == "zip":
        chunks = documents.zip_chunks(_cases(ids), fields, files)
    else:
        table = Table(_cases(ids), fields, typed=format == "xlsx")
        rows, warnings = table.rows(_cases(ids)), table.warnings()
        if format == "csv":
            chunks = spreadsheets.csv_chunks(table.header, rows, bom=bom)
        else:
            schema = {SCHEMA_SHEET: [[msgspec.json.encode(Entry.of(f)).decode()] for f in fields]}
            chunks = spreadsheets.xlsx_chunks(
                table.header, rows, sheet="Cases", hidden_sheets=schema
            )
    name = dataset.name if version is None else f"{dataset.name}-v{version}"
    safe = "".join(each if each.isalnum() or each in " ._-" else "_" for each in name)
    return Export(f"{safe}.{format}", CONTENT_TYPES[format], chunks, warnings)


def export_warnings(dataset: Dataset, format: str, *, version: int | None = None) -> list[str]:
    """What `export_dataset` would warn of, or raise, without making the file."""
    if format not in ("csv", "xlsx"):
        return []
    fields, ids = _content(dataset, version)
    return Table(_cases(ids), fields, typed=format == "xlsx").warnings()


def inline_cases(dataset: Dataset) -> list[Values]:
    """The present cases as a suite file lists them. `SuiteCases` reads this back unchanged."""
    fields, ids = _content(dataset, None)
    files = FileStore(dataset.pk)
    whole = (documents.with_embedded_files(each, fields, files) for each in _cases(ids))
    return [documents.inline_form(case) for case in whole]


def _content(dataset: Dataset, version: int | None) -> tuple[list[Field], Sequence[int]]:
    return fields_at(dataset, version), ids_of(dataset.cases_at(version))


def _cases(ids: Sequence[int]) -> Iterator[CaseValue]:
    return (revision.value() for revision in by_id(ids))
