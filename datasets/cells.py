"""Between a cell's text and a typed value. Text gets a type only when nothing is lost by it."""

import json
import math
import re
from typing import Any

from datasets import config
from datasets.validation import TYPE_OF, has_type
from datasets.values import FieldType
from evalsite.errors import TooLarge

# Beyond this, JavaScript and spreadsheets round whole numbers.
MAX_EXACT_INTEGER = 2**53 - 1

_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,400})(\.[0-9]+)?([eE][-+]?[0-9]+)?")
_BOOLEANS = {"true": True, "false": False}


class TooDeep(TooLarge):
    def __init__(self) -> None:
        super().__init__(f"A value is nested more than {config.MAX_NESTING} levels deep.")


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    values = dict(pairs)
    if len(values) < len(pairs):
        seen: set[str] = set()
        for key, _ in pairs:
            if key in seen:
                raise ValueError(f"the key '{key}' appears twice")
            seen.add(key)
    return values


def _finite(text: str) -> float:
    if math.isinf(number := float(text)):
        raise ValueError(f"{text[:30]} is too large a number")
    return number


def _constant(text: str) -> None:
    """NaN is how Python and pandas write a missing value, so it reads as null."""
    if text != "NaN":
        raise ValueError(f"{text} is not a JSON value")


JSON_DECODER = json.JSONDecoder(
    object_pairs_hook=_unique_keys, parse_float=_finite, parse_constant=_constant
)


def parse_json(text: str) -> Any:
    """Raises ValueError, also for a repeated key, one of whose values would be lost."""
    try:
        return JSON_DECODER.decode(text)
    except RecursionError:
        raise TooDeep from None


def check_nesting(value: Any) -> None:
    level = [value]
    for _ in range(config.MAX_NESTING + 1):
        containers = [each for each in level if isinstance(each, dict | list)]
        if not containers:
            return
        level = [
            item
            for each in containers
            for item in (each.values() if isinstance(each, dict) else each)
        ]
    raise TooDeep


def _is_plain_integer(text: str) -> bool:
    """The commonest case, settled without a parser."""
    return text.isdecimal() and text.isascii() and len(text) < 16 and text[0] != "0"


def guess(text: str) -> Any:
    """The value that this text spells exactly, or else the text itself."""
    if text.startswith(("{", "[")):
        try:
            return parse_json(text)
        except ValueError:
            return text
    if match := _NUMBER.fullmatch(text):
        number = float(text) if match.lastindex else int(text)
        exact = repr(number) == text and (match.lastindex or abs(number) <= MAX_EXACT_INTEGER)
        return number if exact else text
    return _BOOLEANS.get(text.lower(), text) if len(text) < 6 else text


def type_of_text(text: str) -> FieldType:
    return "integer" if _is_plain_integer(text) else TYPE_OF[type(guess(text))]


def from_text(text: str, wanted: FieldType) -> Any:
    """The text as a value of a declared type. Text that is no such value is returned as it is."""
    if wanted in ("string", "file"):
        return text
    if wanted == "any":
        return guess(text)
    if wanted in ("integer", "number") and _is_plain_integer(text):
        return int(text)
    bare = text.strip()
    if wanted == "boolean":
        return _BOOLEANS.get(bare.lower(), text)
    try:
        value = parse_json(bare)
    except ValueError:
        return text
    if value is None or not has_type(value, wanted):
        return text
    if wanted == "integer" and isinstance(value, float):
        return int(value) if abs(value) <= MAX_EXACT_INTEGER else text
    return value
