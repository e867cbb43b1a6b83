"""CSV and TSV files."""

import csv
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import IO

from datasets import config
from datasets.reading.rows import Opener, ReadOptions, encoding_problem, open_text
from datasets.reading.tables import SAMPLE_ROWS, Record, TableSource, filled, header_index
from evalsite.errors import InvalidInput, Problem, TooLarge

DELIMITERS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
_SEP_LINE = re.compile(r'"?sep=(.)"?[,;\t]*\s*', re.IGNORECASE)
_SAMPLE_CHARACTERS = 1_000_000

csv.field_size_limit(config.MAX_CASE_BYTES)


class DelimitedSource(TableSource):
    escapes_formulas = True

    def __init__(self, name: str, opener: Opener, options: ReadOptions) -> None:
        super().__init__(name)
        self._opener, self._encoding = opener, options.encoding
        with open_text(name, opener, self._encoding, newline="") as text:
            start = text.read(_SAMPLE_CHARACTERS)
        lines = re.findall(r"[^\r\n]*(?:\r\n?|\n|$)", start[: _sample_end(start)])
        if "\x00" in lines[0]:
            raise InvalidInput(encoding_problem(name, self._encoding))
        declared = _SEP_LINE.fullmatch(lines[0])
        self._has_sep_line = declared is not None
        if options.delimiter:
            self._delimiter = _named_delimiter(options.delimiter)
        else:
            self._delimiter = declared[1] if declared else _likely_delimiter(name, lines)
        self._is_spaced = _header_is_spaced(lines[self._has_sep_line :], self._delimiter)
        if self._is_spaced:
            self.note("A space follows each separator of the header, so such spaces were dropped.")
        self.read_header(list(islice(self.records(), SAMPLE_ROWS)))

    def records(self) -> Iterator[Record]:
        with open_text(self.name, self._opener, self._encoding, newline="") as text:
            offset = 1
            if self._has_sep_line:
                text.readline()
                offset = 2
            reader = csv.reader(
                self._lines(text),
                delimiter=self._delimiter,
                skipinitialspace=self._is_spaced,
                strict=True,
            )
            while True:
                line = reader.line_num + offset
                try:
                    cells = next(reader)
                except StopIteration:
                    return
                except csv.Error as error:
                    cells = self._recover(error, line, reader.line_num + offset - line)
                yield line, cells

    def _lines(self, text: IO[str]) -> Iterator[str]:
        while line := text.readline(config.MAX_CASE_BYTES + 1):
            if len(line) > config.MAX_CASE_BYTES:
                raise self._too_large(None)
            self._last_line = line
            yield line

    def _recover(self, error: csv.Error, line: int, lines_read: int) -> list[str]:
        if "field limit" in str(error):
            raise self._too_large(line)
        if self._delimiter == "\t" and lines_read == 1 and "expected after" in str(error):
            # Most programs write TSV with no quoting, so a quote there is part of the text.
            return self._last_line.rstrip("\r\n").split("\t")
        message = (
            "A cell starts with a double quote that does not close at its end. Put the whole "
            'cell in double quotes, and write each one inside it twice ("").'
        )
        raise InvalidInput(self.problem(message, line))

    def _too_large(self, line: int | None) -> TooLarge:
        limit = config.megabytes(config.MAX_CASE_BYTES)
        return TooLarge(self.problem(f"A row is over the limit of {limit}.", line))


def _sample_end(text: str) -> int:
    """The end of the 300th line, which is plenty to tell the separator by."""
    ends = [match.end() for match in islice(re.finditer(r"\r\n?|\n", text), 300)]
    return ends[-1] if len(ends) == 300 else len(text)


def _named_delimiter(given: str) -> str:
    delimiter = "\t" if given.lower() in ("tab", "\\t") else given
    if len(delimiter) != 1 or delimiter in '"\r\n':
        raise InvalidInput(
            Problem("The separator must be one character, or `tab`.", ("delimiter",))
        )
    return delimiter


def _likely_delimiter(name: str, lines: list[str]) -> str:
    """The one that splits the header, and the most rows to the header's width."""
    usual = "\t" if name.lower().endswith((".tsv", ".tab")) else ","
    fits = {each: _fit(lines, each) for each in dict.fromkeys([usual, *DELIMITERS])}
    return max(fits, key=lambda each: fits[each])


def _first_rows(lines: list[str], delimiter: str) -> list[list[str]]:
    rows: list[list[str]] = []
    with suppress(csv.Error):
        rows.extend(islice(csv.reader(lines, delimiter=delimiter), SAMPLE_ROWS))
    return rows


def _header_is_spaced(lines: list[str], delimiter: str) -> bool:
    """Whether it is typed as `a, b, c`."""
    rows = _first_rows(lines, delimiter)
    index = header_index(rows)
    later = [] if index is None else [cell for cell in rows[index][1:] if cell.strip()]
    return bool(later) and all(cell.startswith(" ") for cell in later)


def _fit(lines: list[str], delimiter: str) -> tuple[float, int, int]:
    rows = _first_rows(lines, delimiter)
    index = header_index(rows)
    if index is None or (width := len(rows[index])) < 2:
        return 0, 0, 0
    table = [cells for cells in rows[index:] if filled(cells)]
    agreement = sum(1 if len(row) == width else 0.5 * (1 < len(row) < width) for row in table)
    if index and len(table) == 1:
        return 0, 0, 0  # one column, whose last row happens to hold this character
    return agreement / len(table), -index, width
