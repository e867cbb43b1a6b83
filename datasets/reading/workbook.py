"""XLSX workbooks. A cell is read as its text, so a sheet gives what its CSV file would."""

import datetime as dt
import zipfile
from collections.abc import Iterator
from itertools import islice, zip_longest
from typing import Any
from xml.etree.ElementTree import ParseError

import msgspec
from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from datasets import config
from datasets.manifest import SCHEMA_SHEET, Entry
from datasets.reading.packages import open_package
from datasets.reading.rows import Opener, ReadOptions
from datasets.reading.sheet_scan import SheetScan, scan_sheet, sheet_paths
from datasets.reading.tables import SAMPLE_ROWS, Record, TableSource
from evalsite.errors import InvalidInput, TooLarge, suggest


class WorkbookSource(TableSource):
    def __init__(self, name: str, opener: Opener, options: ReadOptions) -> None:
        super().__init__(name)
        try:
            with opener() as stream, open_package(name, stream, "an XLSX workbook") as package:
                self._paths = sheet_paths(package)
                with opener() as again:
                    self._read(CalamineWorkbook.from_filelike(again), package, options.sheet)
        except (CalamineError, KeyError, ParseError, ValueError, msgspec.DecodeError) as error:
            message = f"This is not an XLSX workbook, or it is damaged ({error})."
            raise InvalidInput(self.problem(message)) from None

    def _read(self, book: CalamineWorkbook, package: zipfile.ZipFile, wanted: str | None) -> None:
        self._book, self._package = book, package
        chosen = self._named(wanted) if wanted else self._likely_sheet()
        self._scan = self._scanned(chosen)
        self._sheet = book.get_sheet_by_name(chosen)
        if self._scan.has_bare_formulas:
            self.note("Formulas that have no saved result were read as text, such as =A1+B1.")
        self.read_header(list(islice(self.records(), SAMPLE_ROWS)))
        if SCHEMA_SHEET in self._paths:
            self._scanned(SCHEMA_SHEET)
            rows = _rows_of(book.get_sheet_by_name(SCHEMA_SHEET))
            entries = [msgspec.json.decode(str(row[0]), type=Entry) for row in rows]
            self.fields = [each.field() for each in entries if each.name in self.columns]

    def _named(self, wanted: str) -> str:
        for name in self._paths:
            if name.casefold() == wanted.casefold():
                return name
        hint = suggest(wanted, self._paths) or f" It has: {', '.join(self._paths)}."
        raise InvalidInput(self.problem(f"There is no sheet '{wanted}'.{hint}"))

    def _likely_sheet(self) -> str:
        """The first that holds a table, so that an empty sheet or a cover note is passed over."""
        names = [
            each.name
            for each in self._book.sheets_metadata
            if each.typ == SheetTypeEnum.WorkSheet and each.visible == SheetVisibleEnum.Visible
        ]
        if len(names) < 2:
            return (names or list(self._paths) or [""])[0]
        scans = {name: self._scan_of(name) for name in names}
        used = [name for name in names if scans[name].rows] or names[:1]
        chosen = max(used, key=lambda name: (scans[name].rows > 1, scans[name].columns > 1))
        if others := ", ".join(f"'{name}'" for name in used if name != chosen):
            self.note(f"The sheet '{chosen}' was read, and not {others}. Name a sheet to choose.")
        return chosen

    def _scan_of(self, name: str) -> SheetScan:
        with self._package.open(self._paths[name]) as stream:
            return scan_sheet(stream)

    def _scanned(self, name: str) -> SheetScan:
        scan = self._scan_of(name)
        if scan.rows * scan.columns > config.MAX_SHEET_CELLS:
            message = (
                f"The sheet '{name}' spans {scan.rows:,} rows and {scan.columns:,} columns; the "
                f"limit is {config.MAX_SHEET_CELLS:,} cells. Clear stray cells, or save it as CSV."
            )
            raise TooLarge(self.problem(message))
        return scan

    def records(self) -> Iterator[Record]:
        # The library gives the empty rows above the first cell, but not the columns before it.
        margin = [""] * (self._sheet.start or (0, 0))[1]
        last = max(self._scan.hidden, default=0)
        for line, (row, _) in enumerate(zip_longest(_rows_of(self._sheet), range(last)), start=1):
            cells = margin + [each if type(each) is str else _text(each) for each in row or ()]
            for column, text in self._scan.hidden.get(line, {}).items():
                cells += [""] * (column - len(cells))
                cells[column - 1] = text
            yield line, cells


def _rows_of(sheet: CalamineSheet) -> Iterator[list[Any]]:
    return iter(sheet.iter_rows() if sheet.start else ())


def _text(value: Any) -> str:
    if isinstance(value, bool):
        return "TRUE" if value else "FALSE"
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() and abs(value) < 1e21 else repr(value)
    if isinstance(value, dt.datetime):
        return value.date().isoformat() if value.time() == dt.time() else value.isoformat(" ")
    return str(value)
