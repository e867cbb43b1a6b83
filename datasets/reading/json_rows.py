"""JSON and JSON Lines files, read a row at a time."""

import json
import re
from collections.abc import Iterator
from typing import IO, Any

from datasets import config
from datasets.cells import JSON_DECODER, TooDeep, parse_json
from datasets.reading.rows import Opener, ReadOptions, Row, RowSource, encoding_problem, open_text
from datasets.reading.tables import FENCE
from evalsite.errors import InvalidInput, TooLarge

# The keys under which files wrap their list of cases.
_WRAPPERS = ("cases", "items", "testCases", "tests", "examples", "rows", "records", "data")
_SPACE = re.compile(r"\s*")
_CHUNK = 1 << 20


class JsonSource(RowSource):
    """Either an array of objects, or objects one after another, whatever the file's extension."""

    def __init__(self, name: str, opener: Opener, options: ReadOptions) -> None:
        super().__init__(name)
        self._opener, self._encoding = opener, options.encoding
        with open_text(name, opener, self._encoding, newline="\n") as text:
            start = text.read(_CHUNK).lstrip()
        if "\x00" in start[:4]:
            raise InvalidInput(encoding_problem(name, self._encoding))
        laid_out = re.match(r"\[|\{[ \t]*[\r\n]", start)
        self._by_line = not laid_out and not name.lower().endswith(".json")

    def __iter__(self) -> Iterator[Row]:
        self.empty_rows = 0
        with open_text(self.name, self._opener, self._encoding, newline=None) as text:
            yield from self._lines(text) if self._by_line else self._document(_Scanner(self, text))

    def _lines(self, text: IO[str]) -> Iterator[Row]:
        number = 0
        while line := text.readline(config.MAX_ROW_CHARACTERS + 1):
            number += 1
            if len(line) > config.MAX_ROW_CHARACTERS:
                raise self.too_large(number)
            if line.isspace() or line.startswith(FENCE):
                self.empty_rows += 1
                continue
            try:
                yield _row(number, parse_json(line.rstrip().removesuffix(",")))
            except TooDeep as error:
                raise TooLarge(self.problem(str(error), number)) from None
            except ValueError as error:
                yield Row(number, {}, _json_fault(error))

    def _document(self, scanner: "_Scanner") -> Iterator[Row]:
        is_first = True
        while scanner.peek():
            if scanner.take("["):
                yield from self._array(scanner)
            else:
                line, value = scanner.value()
                key = _wrapper_key(value) if is_first and not scanner.peek() else None
                if key:
                    self.note(f"The cases were read from '{key}'. Nothing outside it was read.")
                yield from (_row(line, each) for each in (value[key] if key else [value]))
            is_first = False

    def _array(self, scanner: "_Scanner") -> Iterator[Row]:
        while not scanner.take("]"):
            yield _row(*scanner.value())
            if not scanner.take(",") and scanner.peek() != "]":
                message = "This is not valid JSON: a comma or the closing ] is missing."
                raise InvalidInput(self.problem(message, scanner.line))

    def too_large(self, line: int) -> TooLarge:
        limit = config.megabytes(config.MAX_ROW_CHARACTERS)
        return TooLarge(self.problem(f"A row is over the limit of {limit}.", line))


def _row(line: int, value: Any) -> Row:
    if isinstance(value, dict):
        return Row(line, value)
    return Row(line, {}, 'A case must be a JSON object, such as {"question": "…"}.')


def _json_fault(error: ValueError) -> str:
    if isinstance(error, json.JSONDecodeError):
        cause = error.msg.removesuffix(" at").removesuffix(" starting")
        return f"This is not valid JSON: {cause[0].lower()}{cause[1:]} at column {error.colno}."
    return f"This can't be read without loss: {error}."


def _wrapper_key(value: Any) -> str | None:
    for key in _WRAPPERS if isinstance(value, dict) else ():
        inner = value.get(key)
        if isinstance(inner, list) and inner and all(isinstance(each, dict) for each in inner):
            return key
    return None


class _Scanner:
    """Takes JSON values from a text one by one, holding little more than the current one."""

    def __init__(self, source: JsonSource, text: IO[str]) -> None:
        self._source, self._text = source, text
        self._buffer, self._at = "", 0
        self.line = 1

    def peek(self) -> str:
        """The next character that is not white space, or "" at the end."""
        while True:
            self._advance(_SPACE.match(self._buffer, self._at).end())  # type: ignore[union-attr]
            if self._at < len(self._buffer) or not self._read_more():
                return self._buffer[self._at : self._at + 1]

    def take(self, character: str) -> bool:
        found = self.peek() == character
        self._at += found
        return found

    def value(self) -> tuple[int, Any]:
        self.peek()
        line = self.line
        while True:
            try:
                value, end = JSON_DECODER.raw_decode(self._buffer, self._at)
            except RecursionError:
                raise TooLarge(self._source.problem(str(TooDeep()), line)) from None
            except ValueError as error:
                if self._may_be_cut_short(error) and self._read_more():
                    continue
                self._advance(getattr(error, "pos", self._at))
                raise InvalidInput(self._source.problem(_json_fault(error), self.line)) from None
            self._advance(end)
            return line, value

    def _may_be_cut_short(self, error: ValueError) -> bool:
        if not isinstance(error, json.JSONDecodeError):
            return False
        return error.msg.startswith("Unterminated") or error.pos > len(self._buffer) - 16

    def _advance(self, to: int) -> None:
        self.line += self._buffer.count("\n", self._at, to)
        self._at = to

    def _read_more(self) -> bool:
        held = len(self._buffer) - self._at
        if held > config.MAX_ROW_CHARACTERS:
            raise self._source.too_large(self.line)
        if more := self._text.read(max(_CHUNK, held)):
            self._buffer, self._at = self._buffer[self._at :] + more, 0
        return bool(more)
