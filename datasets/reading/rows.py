"""What every reader gives: rows of named values, each with its line."""

import codecs
import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO

import msgspec

from evalsite.core.cases.values import Field, Spellings, Values
from evalsite.errors import InvalidInput, Problem

Opener = Callable[[], IO[bytes]]


class ReadOptions(msgspec.Struct, frozen=True, kw_only=True):
    encoding: str | None = None
    delimiter: str | None = None
    sheet: str | None = None
    # The names for a table that has no header, separated by commas.
    columns: str | None = None


class Row(msgspec.Struct, gc=False):
    """An empty cell is left out of `values`. A row with a `fault` can't be trusted.

    `spellings` has how JSON wrote a number, or what a sheet's cell holds under the text it shows.
    """

    line: int
    values: Values
    fault: str | None = None
    spellings: Spellings | None = None


class RowSource:
    """A file's rows. Each iteration reads the file afresh, a little at a time."""

    # Whether every value is a cell's text, as in a table, or has a type already, as in JSON.
    is_text = False
    # Whether it is a table with semicolons, which is how regions that write 4,50 save one.
    has_decimal_commas = False
    # Whether its schema is one that people can edit, and so outranks a dataset's own.
    has_manifest = False

    def __init__(self, name: str) -> None:
        self.name = name
        self.columns: list[str] = []
        # The schema, where the file carries one.
        self.fields: list[Field] | None = None
        # What the reader decided or passed over, for the user to see.
        self.notes: list[str] = []
        self.empty_rows = 0
        # Whether it is safe to hold all the rows in memory at once.
        self.is_small = False

    def __iter__(self) -> Iterator[Row]:
        raise NotImplementedError

    def attachment(self, path: str) -> Opener | None:
        """The way to read a file that came along with the rows, if there is one at this path."""
        return None

    def closing_notes(self) -> list[str]:
        """The notes, once every row has been read."""
        return self.notes

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def problem(self, message: str, line: int | None = None) -> Problem:
        return Problem(message, file=self.name, line=line)


@contextmanager
def open_text(
    name: str, opener: Opener, encoding: str | None, newline: str | None
) -> Iterator[IO[str]]:
    with opener() as stream:
        if not encoding and stream.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
            encoding = "utf-16"
        stream.seek(0)
        try:
            text = io.TextIOWrapper(stream, encoding or "utf-8", newline=newline)
        except (LookupError, ValueError):
            message = f"'{encoding}' is not a known encoding. Try utf-8, cp1252 or utf-16."
            raise InvalidInput(Problem(message, ("encoding",))) from None
        try:
            if text.read(1) != "\ufeff":
                text.seek(0)
            yield text
        except UnicodeError:
            raise InvalidInput(encoding_problem(name, encoding)) from None


def encoding_problem(name: str, encoding: str | None) -> Problem:
    return Problem(
        f"This is not {encoding or 'UTF-8'} text. Save it as UTF-8, or name its encoding: "
        "`--encoding cp1252` on the command line, or `encoding` in the import form, the API or "
        "a suite file. Windows programs mostly write cp1252.",
        code="ENCODING",
        file=name,
    )
