"""What CSV files and sheets share: reading the header, and naming each row's cells by it."""

import csv
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from datasets.reading.headers import FENCE, filled, header_index, is_like_a_case, is_units_row
from datasets.reading.rows import Row, RowSource
from datasets.writing.formulas import unescape
from evalsite.core.cases import config
from evalsite.core.cases.values import NAME_COLUMN
from evalsite.errors import InvalidInput, Problem, TooLarge

SAMPLE_ROWS = 60
_TOTALS = ("total", "totals", "grand total", "sum")


class Record(NamedTuple):
    line: int
    cells: list[str]
    # The number or date under a sheet's cell that shows it otherwise, by the cell's index.
    held: dict[int, str] | None = None


class TableSource(RowSource):
    is_text = True
    # Whether our own export of this format escapes text that looks like a formula.
    escapes_formulas = False

    def __init__(self, name: str, columns: str | None) -> None:
        super().__init__(name)
        self.given_columns = _names_in(columns) if columns else []

    def records(self) -> Iterator[Record]:
        """Every row, by its first line."""
        raise NotImplementedError

    def read_header(self, sample: list[Record]) -> None:
        rows = [record.cells for record in sample]
        index = header_index(rows)
        if index is None:
            raise InvalidInput(self.problem("The file is empty: it needs a header row."))
        self._is_fenced = any(cells and cells[0].startswith(FENCE) for cells in rows[:index])
        if self.given_columns:
            self._skip = index if self._is_fenced else 0
            self._take_names(self.given_columns, None, rows)
            return
        line, header = sample[index].line, rows[index]
        below = [at for at in range(index + 1, len(rows)) if filled(rows[at])]
        self._refuse_a_case_as_header(sample[index], [rows[at] for at in below])
        self._skip = index + 1
        if any(map(filled, rows[:index])):
            self.note(f"The header is on line {line}. The text above it was taken for a title.")
        if len(below) > 1 and is_units_row(rows[below[0]], [rows[at] for at in below[1:]]):
            self._skip = below[0] + 1
            self.note(f"Line {sample[below[0]].line} is a row of units, so it is not a case.")
        self._take_names(header, line, rows)

    def _refuse_a_case_as_header(self, first: Record, below: list[list[str]]) -> None:
        if any(cell.strip().casefold() == NAME_COLUMN.casefold() for cell in first.cells):
            return
        is_long = any(len(cell) > config.MAX_NAME_LENGTH for cell in first.cells)
        if is_long or is_like_a_case(first.cells, below):
            message = (
                "The table seems to have no header: this row looks like a case. Add a header, or "
                f"name its {len(first.cells)} column(s): `--columns question,expected` on the "
                "command line, `columns` in the import form or the API, or `header` in a suite "
                "file. If this row is the header, give its own names there."
            )
            raise InvalidInput(Problem(message, code="NO_HEADER", file=self.name, line=first.line))

    def _take_names(self, header: list[str], line: int | None, rows: list[list[str]]) -> None:
        self._header = names = [cell.strip() for cell in header]
        self._escaped = self.escapes_formulas and NAME_COLUMN in names
        if self._escaped:
            names = [unescape(name) for name in names]
        if repeated := [name for name, n in Counter(filter(None, names)).items() if n > 1]:
            message = f"Duplicate header: '{repeated[0]}' appears more than once. Rename one."
            raise InvalidInput(self.problem(message, line))
        if (count := filled(names)) > config.MAX_FIELDS + 2:
            message = f"There are {count:,} columns; the limit is {config.MAX_FIELDS}."
            raise TooLarge(self.problem(message, line))
        self.columns = [name for name in names if name]
        self._names = [name or self._spare_name(at) for at, name in enumerate(names, start=1)]
        for at in (at for at, name in enumerate(names) if not name):
            if any(filled(cells[at : at + 1]) for cells in rows[self._skip :]):
                self.note(f"Column {at + 1} has no header, so it is named '{self._names[at]}'.")

    def _spare_name(self, number: int) -> str:
        name = f"column_{number}"
        while name in self.columns:
            name += "_"
        return name

    def __iter__(self) -> Iterator[Row]:
        empty_rows = 0
        names, width = self._names, len(self._names)
        header = self._header if len(self.columns) > 1 or self.given_columns else None
        closing_fence = [FENCE] if self._is_fenced else None
        last_line, last_cells = 0, [""]
        for line, cells, held in islice(self.records(), self._skip, None):
            if not any(map(str.strip, cells)) or cells == closing_fence:
                empty_rows += 1
                continue
            if header and cells[0].strip() == header[0] and list(map(str.strip, cells)) == header:
                self.note("Rows that repeat the header were passed over.")
                continue
            if self._escaped:
                cells = list(map(unescape, cells))
            values = {name: cell for name, cell in zip(names, cells, strict=False) if cell}
            too_wide = len(cells) > width and filled(cells[width:])
            row = Row(line, values, _width_fault(cells, width) if too_wide else None)
            if held:
                row.spellings = {names[at]: {held[at]: cells[at]} for at in held if at < width}
            yield row
            last_line, last_cells = line, cells
        self.empty_rows = empty_rows
        if last_cells[0].strip(" :").casefold() in _TOTALS and filled(last_cells) < width:
            self.note(f"Line {last_line} looks like a row of totals, but is read as a case.")


def _names_in(columns: str) -> list[str]:
    """They are written as a header row would be."""
    try:
        names = next(csv.reader([" ".join(columns.splitlines())], skipinitialspace=True))
    except csv.Error:
        names = []
    if not filled(names):
        raise InvalidInput(Problem("Give names with commas between them.", ("columns",)))
    return names


def _width_fault(cells: list[str], width: int) -> str:
    extra = next(cell for cell in cells[width:] if cell.strip())
    return (
        f"It has {len(cells)} cells and the header has {width}, so '{extra[:40]}' has no column. "
        "Put double quotes around text that holds the separator."
    )
