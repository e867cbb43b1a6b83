"""XLSX workbooks. A cell is read as the text that it shows, as in the sheet's CSV file."""

import datetime as dt
import zipfile
from collections.abc import Iterator
from itertools import islice, zip_longest
from typing import Any
from xml.etree.ElementTree import ParseError
from xml.parsers.expat import ExpatError

import msgspec
from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from datasets.manifest import SCHEMA_SHEET, Entry
from datasets.reading.number_formats import shown
from datasets.reading.packages import open_package
from datasets.reading.rows import Opener, ReadOptions
from datasets.reading.sheet_scan import (
    SheetScan,
    formats_by_style,
    scan_sheet,
    shared_text_sizes,
    sheet_paths,
)
from datasets.reading.tables import SAMPLE_ROWS, Record, TableSource
from evalsite.core.cases import config
from evalsite.errors import InvalidInput, TooLarge, suggest

_DAMAGE = (CalamineError, KeyError, ParseError, ExpatError, ValueError, msgspec.DecodeError)


class WorkbookSource(TableSource):
    def __init__(self, name: str, opener: Opener, options: ReadOptions) -> None:
        super().__init__(name, options.columns)
        self._scans: dict[str, SheetScan] = {}
        try:
            with opener() as stream, open_package(name, stream, "an XLSX workbook") as package:
                self._paths, self._formats = sheet_paths(package), formats_by_style(package)
                self._text_sizes = shared_text_sizes(package)
                self._check_text(sum(self._text_sizes), "The workbook")
                with opener() as again:
                    self._read(CalamineWorkbook.from_filelike(again), package, options.sheet)
        except _DAMAGE as error:
            message = f"This is not an XLSX workbook, or it is damaged ({error})."
            raise InvalidInput(self.problem(message)) from None

    def _read(self, book: CalamineWorkbook, package: zipfile.ZipFile, wanted: str | None) -> None:
        self._book, self._package = book, package
        # In our own export, a true or false that had another spelling is text.
        self._spell_boolean = str.lower if SCHEMA_SHEET in self._paths else str.upper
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
        if name not in self._scans:
            with self._package.open(self._paths[name]) as stream:
                self._scans[name] = scan_sheet(stream, self._text_sizes, self._formats)
        return self._scans[name]

    def _scanned(self, name: str) -> SheetScan:
        scan = self._scan_of(name)
        if scan.rows * scan.columns > config.MAX_SHEET_CELLS:
            message = (
                f"The sheet '{name}' spans {scan.rows:,} rows and {scan.columns:,} columns; the "
                f"limit is {config.MAX_SHEET_CELLS:,} cells. Clear stray cells, or save it as CSV."
            )
            raise TooLarge(self.problem(message))
        self._check_text(scan.shared_bytes, f"The sheet '{name}'")
        return scan

    def _check_text(self, size: int, holder: str) -> None:
        if size > config.MAX_SHEET_TEXT_BYTES:
            message = (
                f"{holder} has {config.megabytes(size)} of text in its cells; the limit is "
                f"{config.megabytes(config.MAX_SHEET_TEXT_BYTES)}. Put text that every row repeats "
                "in the suite's prompt, or save the sheet as CSV."
            )
            raise TooLarge(self.problem(message))

    def records(self) -> Iterator[Record]:
        # The library gives the empty rows above the first cell, but not the columns before it.
        margin = [""] * (self._sheet.start or (0, 0))[1]
        last = max(self._scan.hidden, default=0)
        for line, (row, _) in enumerate(zip_longest(_rows_of(self._sheet), range(last)), start=1):
            values = margin + (row or [])
            cells = [each if type(each) is str else self._plain(each) for each in values]
            held = self._apply_formats(line, values, cells) if self._scan.styles else None
            for column, text in self._scan.hidden.get(line, {}).items():
                cells += [""] * (column - len(cells))
                cells[column - 1] = text
            yield Record(line, cells, held)

    def _apply_formats(self, line: int, values: list[Any], cells: list[str]) -> dict[int, str]:
        """Returns the plain text of the cells that this changes."""
        held = {}
        for column, styles in self._scan.styles.items():
            at, code = column - 1, self._formats.get(styles[line] if line < len(styles) else -1)
            if code and at < len(values) and not isinstance(values[at], str | bool):
                text = shown(values[at], code)
                if text and text != cells[at]:
                    held[at], cells[at] = cells[at], text
        return held

    def _plain(self, value: Any) -> str:
        if isinstance(value, bool):
            return self._spell_boolean(str(value))
        return _text(value)


def _rows_of(sheet: CalamineSheet) -> Iterator[list[Any]]:
    return iter(sheet.iter_rows() if sheet.start else ())


def _text(value: Any) -> str:
    if isinstance(value, float):
        if value.is_integer() and abs(value) < 1e21:
            return str(int(value))
        # A sheet shows at most 15 digits, so 0.1 + 0.2 is 0.3 there.
        return repr(float(f"{value:.15g}"))
    if isinstance(value, dt.datetime):
        return value.date().isoformat() if value.time() == dt.time() else value.isoformat(" ")
    return str(value)
