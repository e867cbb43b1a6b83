"""Finds the placeholders in a text, and gives each its value."""

import json
import re
from collections.abc import Callable, Container
from contextlib import suppress
from typing import Any

import msgspec

from evalsite.core.templating.values import TYPES, Attachment, Spelled, as_json, convert, preview
from evalsite.errors import InvalidInput, Problem, suggest
from evalsite.jsontext import as_text

PLACEHOLDER_TYPES = (*TYPES, "file", "any")
OPENING = re.compile(r"(\\?)\$\{\{")
# The value of a placeholder such as `${{limit|integer:}}` that has none: its key is left out.
LEFT_OUT: Any = object()
_NO_DEFAULT: Any = object()
_STEP = re.compile(r"\.([^.\[\]]+)|\[(-?[0-9]{1,9})\]")
_PATH = re.compile(f"(?:{_STEP.pattern})+")


class RenderError(Exception):
    """This case's values don't make a request."""


class Placeholder:
    def __init__(self, written: str, known: Container[str]) -> None:
        self.name = written.strip()
        self.type: str | None = None
        self.default_text: str | None = None
        if self.name not in known:  # a field's own name may hold `:` or `|`
            head, colon, default = written.partition(":")
            name, bar, kind = head.partition("|")
            self.name = name.strip()
            self.type = kind.strip().lower() if bar else None
            self.default_text = default if colon else None
        self.written = self.name
        self.name = root_of(self.written, known) or self.written
        steps = _STEP.findall(self.written[len(self.name) :])
        self.path: list[str | int] = [key or int(index) for key, index in steps]
        self._check()
        self._default = self._read_default()

    @property
    def has_spelled_default(self) -> bool:
        return isinstance(self._default, Spelled)

    def _check(self) -> None:
        if not self.name:
            raise InvalidInput(Problem("A placeholder has no name.", code="FORMAT"))
        if self.type is not None and self.type not in PLACEHOLDER_TYPES:
            hint = suggest(self.type, PLACEHOLDER_TYPES) or f" Use {', '.join(PLACEHOLDER_TYPES)}."
            message = f"'{self.type}' is not a type that '{self.name}' can have.{hint}"
            raise InvalidInput(Problem(message, code="TYPE"))

    def _read_default(self) -> Any:
        text = self.default_text
        if text is None:
            return _NO_DEFAULT
        if self.type is None or (self.type == "any" and text):
            with suppress(msgspec.DecodeError, RecursionError):
                if isinstance(value := msgspec.json.decode(text), int | float):
                    return _as_spelled(value, text)
            return text
        if not text:
            return LEFT_OUT
        try:
            if self.type == "file":
                raise ValueError("a file can only have an empty default.")
            return _as_spelled(convert(text, self.type), text)
        except ValueError as error:
            message = f"The default of '{self.name}' does not fit: {error}"
            raise InvalidInput(Problem(message, code="TYPE")) from error

    def found(self, values: dict[str, Any]) -> Any:
        """What the name and its path lead to, or None."""
        value = values.get(self.name)
        return _follow(value, self.path) if self.path else value

    def value(self, values: dict[str, Any]) -> Any:
        value = self.found(values)
        if value is None:
            if self._default is not _NO_DEFAULT:
                return self._default
            if self.path or self.name not in values:
                raise self._missing()
        elif self.type in TYPES and not isinstance(value, Attachment):
            try:
                if isinstance(value, Spelled):
                    if self.type == "string":
                        return value.text
                    return _as_spelled(convert(value.value, str(self.type)), value.text)
                return convert(value, str(self.type))
            except ValueError as error:
                raise RenderError(f"'{self.name}' does not fit its type: {error}") from error
        return value

    def text(self, values: dict[str, Any]) -> str:
        value = self.found(values)
        if value is None:
            if self.default_text is None:
                raise self._missing()
            return self.default_text
        value = self.value(values) if self.type else value
        if isinstance(value, Spelled):
            return value.text
        return value.data_url if isinstance(value, Attachment) else as_text(value)

    def _missing(self) -> RenderError:
        optional = f"${{{{{self.written}:}}}}"
        return RenderError(f"'{self.written}' has no value. If it may be empty, write {optional}.")


def root_of(written: str, known: Container[str]) -> str | None:
    """The known name that it is or, as in `order.id` and `choices[0]`, that its path starts at."""
    if written in known:
        return written
    ends = (each.start() for each in re.finditer(r"[.\[]", written))
    roots = [written[:end] for end in ends if _PATH.fullmatch(written, end)]
    return next((root for root in reversed(roots) if root in known), None)


def _follow(value: Any, path: list[str | int]) -> Any:
    text = value.text if isinstance(value, Spelled) else value
    value = value.value if isinstance(value, Spelled) else value
    if isinstance(text, str):  # A reply or a cell may hold JSON, whose numbers keep their spelling.
        with suppress(ValueError, RecursionError):
            value = json.loads(text, parse_float=lambda each: _as_spelled(float(each), each))
    for step in path:
        if isinstance(step, int) and isinstance(value, list):
            value = value[step] if -len(value) <= step < len(value) else None
        else:
            value = value.get(step) if isinstance(value, dict) else None
    return as_json(value) if isinstance(value, dict | list) else value


def _as_spelled(value: Any, text: str) -> Any:
    return (
        Spelled(value, text) if isinstance(value, int | float) and as_text(value) != text else value
    )


def read_placeholder(text: str, start: int, known: Container[str]) -> tuple[Placeholder, int]:
    """The placeholder whose inside begins at `start`, and where the text goes on after it."""
    end = text.find("}}", start)
    if end < 0 or "${{" in text[start:end]:
        message = (
            f"The placeholder {preview(text[start - 3 :], 30)} is not closed with }}}}. "
            "For a literal ${{, write \\${{."
        )
        raise InvalidInput(Problem(message, code="FORMAT"))
    unclosed = text.count("{", start, end) - text.count("}", start, end)
    while unclosed > 0 and text.startswith("}}}", end):  # as in `${{options|object:{}}}`
        end, unclosed = end + 1, unclosed - 1
    return Placeholder(text[start:end], known), end + 2


def split_text(text: str, known: Container[str] = ()) -> list[str | Placeholder]:
    parts: list[str | Placeholder] = []
    position = 0
    while opening := OPENING.search(text, position):
        parts.append(text[position : opening.start()])
        if opening[1]:
            parts.append("${{")
            position = opening.end()
        else:
            placeholder, position = read_placeholder(text, opening.end(), known)
            parts.append(placeholder)
    parts.append(text[position:])
    return [part for part in parts if part]


def rewrite_placeholders(text: str, known: Container[str], write: Callable[[str, str], str]) -> str:
    """Puts `write(name, inside)` in the place of each. From a mistake on, the text stays."""
    pieces, position = [], 0
    with suppress(InvalidInput):
        while opening := OPENING.search(text, position):
            start = end = opening.end()
            piece = opening[0]
            if not opening[1]:
                placeholder, end = read_placeholder(text, start, known)
                piece = write(placeholder.name, text[start : end - 2])
            pieces += [text[position : opening.start()], piece]
            position = end
    return "".join([*pieces, text[position:]])
