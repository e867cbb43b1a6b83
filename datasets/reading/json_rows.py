"""JSON and JSON Lines files, read a row at a time."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, Any

import msgspec

from datasets.reading.headers import FENCE
from datasets.reading.rows import Opener, ReadOptions, Row, RowSource, encoding_problem, open_text
from evalsite.core.cases import config
from evalsite.core.cases.cells import JSON_DECODER, TooDeep, parse_json
from evalsite.core.cases.values import NAME_COLUMN, Field, Spellings, spell
from evalsite.errors import InvalidInput, TooLarge
from evalsite.jsontext import to_json

# The keys under which files wrap their list of cases.
_WRAPPERS = ("cases", "items", "testCases", "tests", "examples", "rows", "records", "data")
_SPACE = re.compile(r"\s*")
_CHUNK = 1 << 20
# Python spells these otherwise: 19.90, 1e3, 0.00001, and more digits than a float holds.
_RESPELT = re.compile(
    r"(?:\.(?:0000[0-9]*+|[0-9]{12,}+|[0-9]++(?<=[0-9]0))|[0-9][eE][-+]?[0-9]++)\s*[,}]"
)
_WORTH_PARSING_TWICE = 500  # beyond this, that is quicker than searching the text
_DECIMALS_AS_TEXT = json.JSONDecoder(parse_float=str)
_LEADING_NAME = re.compile(rf'\s*\{{\s*"(?:name|{NAME_COLUMN})"\s*:\s*"([^"\\]+)"\s*,\s*"data"')


class _FirstLine(msgspec.Struct, forbid_unknown_fields=True):
    name: str
    data: msgspec.Raw
    fields: list[Field]
    turns: Any = None
    spellings: Any = None


class _Parsed(msgspec.Struct):
    line: int
    value: Any
    # The same with its decimals as text, if a number may lose its spelling.
    written: Any = None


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
        self._by_line = not laid_out and not name.lower().endswith((".json", ".json.gz"))
        if self._by_line and start.startswith('{"name"'):
            self.fields = self._exported_schema()

    def _exported_schema(self) -> list[Field] | None:
        """Our own export has it on its first line, where the values alone don't show it."""
        with open_text(self.name, self._opener, self._encoding, newline=None) as text:
            line = text.readline(config.MAX_ROW_CHARACTERS)
        with suppress(msgspec.DecodeError, RecursionError):
            return msgspec.json.decode(line, type=_FirstLine).fields
        return None

    def __iter__(self) -> Iterator[Row]:
        with open_text(self.name, self._opener, self._encoding, newline=None) as text:
            yield from self._lines(text) if self._by_line else self._document(_Scanner(self, text))

    def _lines(self, text: IO[str]) -> Iterator[Row]:
        number = empty_rows = 0
        while line := text.readline(config.MAX_ROW_CHARACTERS + 1):
            number += 1
            if len(line) > config.MAX_ROW_CHARACTERS:
                raise self.too_large(number)
            if line.isspace() or line.startswith(FENCE):
                empty_rows += 1
                continue
            try:
                line = line.rstrip().removesuffix(",")
                yield _row(_Parsed(number, parse_json(line), _as_written(line)))
            except TooDeep as error:
                raise TooLarge(self.problem(str(error), number)) from None
            except ValueError as error:
                named = _LEADING_NAME.match(line)
                yield Row(number, {NAME_COLUMN: named[1]} if named else {}, _json_fault(error))
        self.empty_rows = empty_rows

    def _document(self, scanner: "_Scanner") -> Iterator[Row]:
        is_first = True
        while scanner.peek():
            if scanner.take("["):
                yield from self._array(scanner)
            else:
                parsed = scanner.value()
                key = _wrapper_key(parsed.value) if is_first and not scanner.peek() else None
                yield from self._unwrapped(parsed, key) if key else [_row(parsed)]
            is_first = False

    def _unwrapped(self, whole: _Parsed, key: str) -> Iterator[Row]:
        self.note(f"The cases were read from '{key}'. Nothing outside it was read.")
        for index, value in enumerate(whole.value[key]):
            yield _row(_Parsed(whole.line, value, whole.written and whole.written[key][index]))

    def _array(self, scanner: "_Scanner") -> Iterator[Row]:
        while not scanner.take("]"):
            yield _row(scanner.value())
            if not scanner.take(",") and scanner.peek() != "]":
                message = "This is not valid JSON: a comma or the closing ] is missing."
                raise InvalidInput(self.problem(message, scanner.line))

    def too_large(self, line: int) -> TooLarge:
        limit = config.megabytes(config.MAX_ROW_CHARACTERS)
        return TooLarge(self.problem(f"A row is over the limit of {limit}.", line))


def _as_written(text: str) -> Any:
    if len(text) > _WORTH_PARSING_TWICE:
        written, decimals = _with_decimals(text)
        return written if any(_RESPELT.search(f"{each},") for each in decimals) else None
    return _DECIMALS_AS_TEXT.decode(text) if _RESPELT.search(text) else None


def _with_decimals(text: str) -> tuple[Any, list[str]]:
    decimals: list[str] = []

    def keep(decimal: str) -> str:
        decimals.append(decimal)
        return decimal

    return json.JSONDecoder(parse_float=keep).decode(text), decimals


def _row(parsed: _Parsed) -> Row:
    if not isinstance(parsed.value, dict):
        return Row(parsed.line, {}, 'A case must be a JSON object, such as {"question": "…"}.')
    row = Row(parsed.line, parsed.value)
    if parsed.written:
        spellings: Spellings = {}
        # Our own export lists its spellings, and 1e22 there is only how it writes 1e+22.
        is_export = "name" in parsed.value and "data" in parsed.value
        for part, texts in zip(_parts(parsed.value), _parts(parsed.written), strict=True):
            for field, value in part.items():
                if not isinstance(value, float) or texts[field] == repr(value):
                    continue
                if not (is_export and texts[field] == to_json(value)):
                    spell(spellings, field, value, texts[field])
        row.spellings = spellings
    return row


def _parts(row: dict[str, Any]) -> list[dict[str, Any]]:
    """The mappings in which a row may have fields."""
    turns = row.get("turns")
    parts = [row, row.get("data"), *(turns if isinstance(turns, list) else ())]
    return [part for part in parts if isinstance(part, dict)]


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

    def value(self) -> _Parsed:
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
            written = _as_written(self._buffer[self._at : end])
            self._advance(end)
            return _Parsed(line, value, written)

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
