from collections.abc import Iterator
from functools import partial
from tempfile import TemporaryDirectory, TemporaryFile
from typing import Any

from xlsxwriter import Workbook

from runs.models import Run
from runs.results.exports.columns import Columns, cells, needs_payloads
from runs.results.exports.steps import step_records

# Excel's own limits.
ROWS_A_SHEET = 1_048_575
LONGEST_CELL = 32_767
LARGEST_EXACT_NUMBER = 10**15
CUT_MARK = " [cut: the JSON Lines export has the rest]"


def stream(run: Run, columns: Columns) -> Iterator[bytes]:
    """A workbook is a ZIP file, so it is written to disk a row at a time, and sent from there."""
    with TemporaryFile() as file, TemporaryDirectory() as folder:
        options = {"constant_memory": True, "use_zip64": True, "tmpdir": folder}
        with Workbook(file, options) as book:
            sheet, row = _add_sheet(book, columns), 0
            for record in step_records(run, payloads=needs_payloads(columns)):
                if row == ROWS_A_SHEET:
                    sheet, row = _add_sheet(book, columns), 0
                row += 1
                for column, cell in enumerate(cells(record, columns)):
                    _write(sheet, row, column, cell)
        file.seek(0)
        yield from iter(partial(file.read, 1 << 16), b"")


def _add_sheet(book: Workbook, columns: Columns) -> Any:
    number = len(book.worksheets()) + 1
    sheet = book.add_worksheet("Results" if number == 1 else f"Results {number}")
    bold = book.add_format({"bold": True})
    for column, name in enumerate(columns):
        is_text = name.startswith(("data::", "response::", "metricInfo::"))
        sheet.set_column(column, column, 40 if is_text else len(name) + 3)
        sheet.write_string(0, column, name, bold)
    sheet.freeze_panes(1, 1)
    return sheet


def _write(sheet: Any, row: int, column: int, cell: str | float | bool | None) -> None:
    """Never `sheet.write`, which would take text that begins with `=` for a formula."""
    if isinstance(cell, bool):
        sheet.write_boolean(row, column, cell)
    elif isinstance(cell, int | float) and abs(cell) < LARGEST_EXACT_NUMBER:
        sheet.write_number(row, column, cell)
    elif cell is not None:
        text = str(cell)
        if len(text) > LONGEST_CELL:
            text = text[: LONGEST_CELL - len(CUT_MARK)] + CUT_MARK
        if text.startswith("<r>") and text.endswith("</r>"):
            # XlsxWriter would paste this into the file as its own markup for rich text.
            sheet.write_rich_string(row, column, text[:1], text[1:2], text[2:])
        else:
            sheet.write_string(row, column, text)
