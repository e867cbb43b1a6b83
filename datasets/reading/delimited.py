"""CSV and TSV files."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import IO, NamedTuple

from datasets.reading.headers import FENCE, filled, header_index
from datasets.reading.rows import Opener, ReadOptions, encoding_problem, open_text
from datasets.reading.tables import SAMPLE_ROWS, Record, TableSource
from evalsite.core.cases import config
from evalsite.errors import InvalidInput, Problem, TooLarge

DELIMITERS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
_SEP_LINE = re.compile(r'"?sep=(.)"?[,;\t]*\s*', re.IGNORECASE)
_SAMPLE_CHARACTERS = 1_000_000

csv.field_size_limit(config.MAX_CASE_BYTES)


class DelimitedSource(TableSource):
    escapes_formulas = True

    def __init__(self, name: str, opener: Opener, options: ReadOptions) -> None:
        super().__init__(name, options.columns)
        self._opener, self._encoding = opener, options.encoding
        with open_text(name, opener, self._encoding, newline="") as text:
            start = text.read(_SAMPLE_CHARACTERS)
        first_line = io.StringIO(start, newline="").readline()
        if "\x00" in first_line:
            raise InvalidInput(encoding_problem(name, self._encoding))
        declared = _SEP_LINE.fullmatch(first_line)
        self._has_sep_line = declared is not None
        start = start[len(first_line) :] if declared else start
        if options.delimiter:
            self._delimiter = _named_delimiter(options.delimiter)
        else:
            self._delimiter = declared[1] if declared else self._likely_delimiter(start)
        self.has_decimal_commas = self._delimiter == ";"
        self._is_spaced = not options.columns and _header_is_spaced(start, self._delimiter)
        if self._is_spaced and not options.delimiter and _may_be_prose(start, self._delimiter):
            message = (
                "It can be read as one column of sentences, or as a table under a title. Name the "
                "separator, or `tab` for one column: `--delimiter` on the command line, or "
                "`delimiter` in the import form, the API or a suite file."
            )
            raise InvalidInput(self.problem(message))
        if self._is_spaced:
            self.note("A space follows each separator of the header, so such spaces were dropped.")
        self.read_header(list(islice(self.records(), SAMPLE_ROWS)))

    def _likely_delimiter(self, start: str) -> str:
        """The extension's, if it gives a table. Another must be the only one that does."""
        is_tsv = self.name.lower().removesuffix(".gz").endswith((".tsv", ".tab"))
        usual = "\t" if is_tsv else ","
        if len(self.given_columns) == 1:
            return usual
        found = {each: _fit(start, each, len(self.given_columns)) for each in DELIMITERS}
        fits = {each: fit for each, fit in found.items() if fit}
        if is_tsv:  # a title is no reason to doubt the extension
            fits = {each: fit for each, fit in fits.items() if each == usual or not fit.title_rows}
        if not fits:
            return usual
        best = min(fits.values())
        candidates = [each for each, fit in fits.items() if fit == best]
        if is_tsv and usual in fits:
            return usual
        # `Name;Price, net` splits at both, and where commas are decimal, so do all its rows.
        if usual in candidates and not _has_decimal_commas(start, candidates):
            return usual
        if len(candidates) > 1:
            kinds = " or with ".join(DELIMITERS[each] for each in candidates)
            message = (
                f"It can be read with {kinds}. Name the separator: `--delimiter` on the command "
                "line, or `delimiter` in the import form, the API or a suite file."
            )
            raise InvalidInput(self.problem(message))
        return candidates[0]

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
                yield Record(line, cells)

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


def _named_delimiter(given: str) -> str:
    delimiter = "\t" if given.lower() in ("tab", "\\t") else given
    if len(delimiter) != 1 or delimiter in '"\r\n':
        raise InvalidInput(
            Problem("The separator must be one character, or `tab`.", ("delimiter",))
        )
    return delimiter


def _first_rows(start: str, delimiter: str) -> list[list[str]]:
    rows: list[list[str]] = []
    with suppress(csv.Error):
        lines = io.StringIO(start, newline="")
        rows.extend(islice(csv.reader(lines, delimiter=delimiter), SAMPLE_ROWS))
        if len(start) == _SAMPLE_CHARACTERS and len(rows) > 1 and not lines.read(1):
            rows.pop()  # the sample ends inside it
    return rows


def _header_is_spaced(start: str, delimiter: str) -> bool:
    """Whether it is typed as `a, b, c`."""
    rows = _first_rows(start, delimiter)
    index = header_index(rows)
    later = [] if index is None else [cell for cell in rows[index][1:] if cell.strip()]
    return bool(later) and all(cell.startswith(" ") for cell in later)


def _may_be_prose(start: str, delimiter: str) -> bool:
    """Whether what passes for a header with spaces follows a lone cell at once."""
    rows = _first_rows(start, delimiter)
    above = rows[: header_index(rows)]
    return bool(above) and all(len(row) == 1 and not row[0].startswith(FENCE) for row in above)


def _has_decimal_commas(start: str, candidates: list[str]) -> bool:
    if ";" not in candidates:
        return False
    cells = (cell for row in _first_rows(start, ";") for cell in row)
    return any(re.fullmatch(r"-?[0-9.]+,[0-9]+", cell) for cell in cells)


class _Fit(NamedTuple):
    """How well a separator gives a table. The lower, the better."""

    is_ragged: bool
    title_rows: int


def _fit(start: str, delimiter: str, given_width: int) -> _Fit | None:
    """None if it does not split the header."""
    if delimiter not in start:
        return None
    rows = _first_rows(start, delimiter)
    index = 0 if given_width else header_index(rows)
    if index is None:
        return None
    table = [cells for cells in rows[index:] if filled(cells)]
    title_rows = sum(1 for cells in rows[:index] if filled(cells))
    if not table or len(table[0]) < 2:
        return None
    if title_rows and len(table) == 1:
        return None  # one column, whose last row happens to hold this character
    width = given_width or len(table[0])
    body = table if given_width else table[1:]
    return _Fit(2 * sum(len(cells) != width for cells in body) > len(body), title_rows)
