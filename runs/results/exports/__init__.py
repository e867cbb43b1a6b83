"""A run's results as a file. Every format is a stream of bytes, so memory stays flat."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from importlib import import_module

from django.utils.text import slugify

from datasets.writing.spreadsheets import CSV_TYPE, XLSX_TYPE
from evalsite.errors import InvalidInput, suggest
from runs.models import Run
from runs.results.listing import CaseListing

_CHUNK_BYTES = 64 * 1024


@dataclass(frozen=True)
class Format:
    label: str
    purpose: str
    module: str  # loaded only when it is asked for
    extension: str
    content_type: str
    has_columns: bool = False
    has_rows: bool = False  # and so can hold some of the cases


FORMATS = {
    "csv": Format(
        "CSV",
        "A row for each step",
        "spreadsheets",
        "csv",
        CSV_TYPE,
        has_columns=True,
        has_rows=True,
    ),
    "xlsx": Format(
        "Excel",
        "The same, as a workbook",
        "spreadsheets",
        "xlsx",
        XLSX_TYPE,
        has_columns=True,
        has_rows=True,
    ),
    "jsonl": Format(
        "JSON Lines",
        "For scripts, or as a baseline file",
        "json_lines",
        "jsonl",
        "application/x-ndjson",
        has_rows=True,
    ),
    "junit": Format("JUnit XML", "For a pipeline's test view", "junit", "xml", "application/xml"),
    "html": Format(
        "HTML report", "One file to send to anyone", "report", "html", "text/html; charset=utf-8"
    ),
    "markdown": Format(
        "Markdown summary", "For a pull request", "markdown", "md", "text/markdown; charset=utf-8"
    ),
}


def export_run(
    run: Run, format_name: str, columns: Sequence[str] = (), only: Sequence[CaseListing] = ()
) -> Iterator[bytes]:
    """Checks its arguments at once, and reads the run as the result is consumed."""
    if (chosen := FORMATS.get(format_name)) is None:
        raise InvalidInput(
            f"There is no format '{format_name}'.{suggest(format_name, FORMATS)} "
            f"The formats are {', '.join(FORMATS)}."
        )
    module = import_module(f"{__name__}.{chosen.module}")
    if only and not chosen.has_rows:
        raise InvalidInput(f"Cases can be chosen for csv, xlsx and jsonl, not for {format_name}.")
    if chosen.has_columns:
        return module.spreadsheet(run, format_name, columns, only)
    if columns:
        raise InvalidInput(f"Columns can be chosen for csv and xlsx, not for {format_name}.")
    return _in_chunks(module.stream(run, only) if chosen.has_rows else module.stream(run))


def file_name(run: Run, format_name: str) -> str:
    return f"{slugify(run.name) or 'run'}-{run.short_id}.{FORMATS[format_name].extension}"


def _in_chunks(pieces: Iterable[str | bytes]) -> Iterator[bytes]:
    chunk = bytearray()
    for piece in pieces:
        chunk += piece.encode(errors="replace") if isinstance(piece, str) else piece
        if len(chunk) >= _CHUNK_BYTES:
            yield bytes(chunk)
            chunk.clear()
    yield bytes(chunk)
