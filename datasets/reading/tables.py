"""What CSV files and sheets share: finding the header, and naming each row's cells by it."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice

from datasets import config
from datasets.reading.rows import Row, RowSource
from datasets.values import NAME_COLUMN
from datasets.writing.formulas import unescape
from evalsite.errors import InvalidInput, TooLarge

Record = tuple[int, list[str]]
SAMPLE_ROWS = 60
MAX_TITLE_ROWS = 10
# Chat assistants put a table between two lines of these.
FENCE = "```"
_TOTALS = ("total", "totals", "grand total", "sum")


def filled(cells: list[str]) -> int:
    return sum(1 for cell in cells if cell.strip())


def header_index(rows: list[list[str]]) -> int | None:
    """Where the header is among the first rows: below any title, and None if all are empty."""
    used = [index for index, cells in enumerate(rows) if filled(cells)]
    for order, index in enumerate(used[: MAX_TITLE_ROWS + 1]):
        below = [rows[each] for each in used[order + 1 :]]
        set_apart = index + 1 < len(rows) and not filled(rows[index + 1])
        if not _is_title(rows[index], below, set_apart=set_apart, follows_title=order > 0):
            return index
    return used[0] if used else None


def _is_title(
    cells: list[str], below: list[list[str]], *, set_apart: bool, follows_title: bool
) -> bool:
    """A title is narrower than the table under it. A table's only header is not."""
    count = filled(cells)
    table = next((at for at, row in enumerate(below) if filled(row) > count), None)
    if table is None or table > MAX_TITLE_ROWS:
        return False
    body = below[table:]
    if 2 * sum(len(row) >= filled(body[0]) for row in body) <= len(body):
        return False
    first = cells[0].strip()
    if count > 1 and not table and _groups_columns(cells, body[0]):
        return True
    if count > 1:
        labelled = first.endswith(":") or first.startswith("#") or ": " in first
        return labelled or (set_apart and (follows_title or 2 * count <= filled(body[0])))
    if not first and len(cells) == 2 and not set_apart:
        return False  # one column beside an unnamed index, as pandas writes it
    is_phrase = len(first.split()) > 1 or first.startswith(FENCE)
    return len(cells) > 1 or set_apart or follows_title or is_phrase


def _groups_columns(cells: list[str], header: list[str]) -> bool:
    """Whether these are merged cells above a header, each of which spans several of its names."""
    places = [at for at, cell in enumerate(cells) if cell.strip()]
    has_gap = places[-1] - places[0] >= len(places)
    names = {name.strip() for name in header}
    are_names = len(names) == len(header) and all(name[:1].isalpha() for name in names)
    return has_gap and are_names and 2 * len(places) <= len(header)


class TableSource(RowSource):
    is_text = True
    # Whether our own export of this format escapes text that looks like a formula.
    escapes_formulas = False

    def records(self) -> Iterator[Record]:
        """Every row's first line and cells."""
        raise NotImplementedError

    def read_header(self, sample: list[Record]) -> None:
        index = header_index([cells for _, cells in sample])
        if index is None:
            raise InvalidInput(self.problem("The file is empty: it needs a header row."))
        self._skip = index + 1
        line, self._header = sample[index]
        if any(filled(cells) for _, cells in sample[:index]):
            self.note(f"The header is on line {line}. The text above it was taken for a title.")
        self._is_fenced = any(cells and cells[0].startswith(FENCE) for _, cells in sample[:index])
        names = [cell.strip() for cell in self._header]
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
            if any(filled(cells[at : at + 1]) for _, cells in sample[self._skip :]):
                self.note(f"Column {at + 1} has no header, so it is named '{self._names[at]}'.")

    def _spare_name(self, number: int) -> str:
        name = f"column_{number}"
        while name in self.columns:
            name += "_"
        return name

    def __iter__(self) -> Iterator[Row]:
        self.empty_rows = 0
        names, width = self._names, len(self._names)
        header = self._header if len(self.columns) > 1 else None
        closing_fence = [FENCE] if self._is_fenced else None
        last: Record = (0, [""])
        for line, cells in islice(self.records(), self._skip, None):
            if not any(map(str.strip, cells)) or cells == closing_fence:
                self.empty_rows += 1
                continue
            if cells == header:
                self.note("Rows that repeat the header were passed over.")
                continue
            if self._escaped:
                cells = list(map(unescape, cells))
            values = {name: cell for name, cell in zip(names, cells, strict=False) if cell}
            too_wide = len(cells) > width and filled(cells[width:])
            yield Row(line, values, _width_fault(cells, width) if too_wide else None)
            last = line, cells
        if last[1][0].strip(" :").casefold() in _TOTALS and filled(last[1]) < width:
            self.note(f"Line {last[0]} looks like a row of totals, but is read as a case.")


def _width_fault(cells: list[str], width: int) -> str:
    extra = next(cell for cell in cells[width:] if cell.strip())
    return (
        f"It has {len(cells)} cells and the header has {width}, so '{extra[:40]}' has no column. "
        "Put double quotes around text that holds the separator."
    )
