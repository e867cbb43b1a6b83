"""Plain rows as CSV or XLSX, in flat memory, with no cell that a spreadsheet would run."""

import csv
import io
import math
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import IO, Any

from datasets.writing.formulas import escape
from evalsite.errors import TooLarge
from evalsite.jsontext import as_text

CHUNK_BYTES = 1 << 16
XLSX_MAX_TEXT = 32_767
XLSX_MAX_ROWS = 1_048_576
XLSX_MAX_COLUMNS = 16_384
CSV_TYPE = "text/csv; charset=utf-8"
XLSX_TYPE = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"

Rows = Iterable[Sequence[Any]]


def csv_chunks(header: Sequence[str], rows: Rows, *, bom: bool = False) -> Iterator[bytes]:
    """None is an empty cell, and an object or array is JSON. Excel needs `bom` to see UTF-8."""
    buffer = io.StringIO()
    buffer.write("\ufeff" if bom else "")
    writer = csv.writer(buffer)
    for row in chain([header], rows):
        writer.writerow([_csv_cell(value) for value in row])
        if buffer.tell() >= CHUNK_BYTES:
            yield buffer.getvalue().encode()
            buffer.seek(0)
            buffer.truncate()
    yield buffer.getvalue().encode()


def _csv_cell(value: Any) -> str:
    if isinstance(value, str):
        return escape(value)
    return "" if value is None else as_text(value)


def xlsx_chunks(
    header: Sequence[str],
    rows: Rows,
    *,
    sheet: str = "Sheet1",
    hidden_sheets: Mapping[str, Rows] | None = None,
    cut_long_text: bool = False,
) -> Iterator[bytes]:
    """A workbook can be sent only once it is whole, so it is built in a temporary file now.

    Text too long for a cell raises TooLarge, unless `cut_long_text` has it cut and marked.
    """
    import xlsxwriter

    file = tempfile.TemporaryFile()  # noqa: SIM115 - `file_chunks` closes it
    with tempfile.TemporaryDirectory() as scratch:
        options = {"constant_memory": True, "use_zip64": True, "tmpdir": scratch}
        with xlsxwriter.Workbook(file, options) as book:
            main = book.add_worksheet(sheet)
            main.freeze_panes(1, 0)
            main.set_column(0, max(len(header) - 1, 0), 24)
            main.set_row(0, None, book.add_format({"bold": True}))
            _fill(main, chain([header], rows), cut_long_text)
            for name, content in (hidden_sheets or {}).items():
                extra = book.add_worksheet(name)
                extra.hide()
                _fill(extra, content, cut_long_text)
    return file_chunks(file)


def file_chunks(file: IO[bytes]) -> Iterator[bytes]:
    with file:
        file.seek(0)
        while chunk := file.read(CHUNK_BYTES):
            yield chunk


def _fill(sheet: Any, rows: Rows, cut_long_text: bool) -> None:
    for row, values in enumerate(rows):
        if row >= XLSX_MAX_ROWS or len(values) > XLSX_MAX_COLUMNS:
            size = f"{XLSX_MAX_ROWS:,} rows and {XLSX_MAX_COLUMNS:,} columns"
            raise TooLarge(f"A sheet holds at most {size}. Export as CSV or JSON Lines.")
        for column, value in enumerate(values):
            if isinstance(value, bool):
                sheet.write_boolean(row, column, value)
            elif _fits_a_number_cell(value):
                sheet.write_number(row, column, value)
            elif value is not None and value != "":
                sheet.write_string(row, column, _fitted(as_text(value), row, cut_long_text))


def _fits_a_number_cell(value: Any) -> bool:
    """A cell keeps 15 digits for certain. A longer whole number is written as text."""
    if isinstance(value, int):
        return abs(value) < 10**15
    return isinstance(value, float) and math.isfinite(value)


def _fitted(text: str, row: int, cut: bool) -> str:
    if len(text) <= XLSX_MAX_TEXT:
        return text
    if cut:
        mark = f"… [cut from {len(text):,} characters]"
        return text[: XLSX_MAX_TEXT - len(mark)] + mark
    raise TooLarge(
        f"Row {row + 1:,} has text of {len(text):,} characters, and a cell holds at most "
        f"{XLSX_MAX_TEXT:,}. Export as CSV or JSON Lines."
    )
