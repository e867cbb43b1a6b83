"""Between a cell's text and a typed value. Text gets a type only when nothing is lost by it."""

import ast
import json
import math
import re
from typing import Any

from evalsite.core.cases import config
from evalsite.core.cases.conversations import message_text
from evalsite.core.cases.validation import TYPE_OF, has_type
from evalsite.core.cases.values import FieldType
from evalsite.errors import TooLarge
from evalsite.jsontext import as_text

# Beyond this, JavaScript and spreadsheets round whole numbers.
MAX_EXACT_INTEGER = 2**53 - 1

_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,400})(\.[0-9]+)?([eE][-+]?[0-9]+)?")
_BOOLEANS = {"true": True, "false": False}
_THOUSANDS_OR_DECIMALS = re.compile(r"-?[1-9][0-9]{0,2}[.,][0-9]{3}")
_DECIMAL_COMMA = re.compile(
    r"-?(?:[0-9]+|[1-9][0-9]{0,2}(?:[.\s][0-9]{3})+),[0-9]+(?:[eE][-+]?[0-9]+)?"
)
_GROUPED = re.compile(r"[1-9][0-9]{0,2}(?:,[0-9]{3})+(?:\.[0-9]+)?")
_AMOUNT = re.compile(r"(?P<before>[-+($€£¥₹ ]*)(?P<digits>[0-9.][0-9.,\s]*)[%$€£¥₹) ]*")
_LONGEST_SPELT_JSON = 1000

_ESCAPE = r"""\\(?:[\\'nrt]|x[0-9a-f]{2}|u[0-9a-f]{4}|U00(?:0[0-9a-f]|10)[0-9a-f]{4})"""
_PYTHON_TOKEN = re.compile(
    rf"""\s*+(?:(?P<text>'(?:[^'\\\r\n]++|{_ESCAPE})*+'|"(?:[^"\\\r\n]++|{_ESCAPE})*+")"""
    r"|(?P<word>True|False|None|nan)|(?P<other>[][{}:,]|[-+.e0-9]++))"
)
_PYTHON_WORDS = {"True": "true", "False": "false", "None": "null", "nan": "null"}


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


def _parse_python(text: str) -> Any:
    """A list or mapping as pandas writes it, `['a', 'b']`, or as NumPy does, `['a' 'b']`.

    Raises ValueError. Python's own parser would join NumPy's items into one text.
    """
    parts: list[str] = []
    at, end, is_python = 0, len(text.rstrip()), False
    while at < end:
        if not (token := _PYTHON_TOKEN.match(text, at)):
            raise ValueError("not a Python value")
        at = token.end()
        if quoted := token["text"]:
            if "'" not in quoted:
                raise ValueError("Python would write this in single quotes, so it is broken JSON")
            parts.append(json.dumps(ast.literal_eval(quoted) if "\\" in quoted else quoted[1:-1]))
        else:
            parts.append(_PYTHON_WORDS.get(token["word"]) or token["other"])
        is_python = is_python or not token["other"]
    if not is_python:
        raise ValueError("broken JSON")
    if parts[0] == "[" and parts[-1] == "]" and all(part[0] == '"' for part in parts[1:-1]):
        return parse_json(f"[{','.join(parts[1:-1])}]")
    return parse_json(" ".join(parts))


def _parse_cell(text: str) -> Any:
    try:
        return parse_json(text)
    except ValueError:
        if not text.startswith(("{", "[")):
            raise
    return _parse_python(text)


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


def cell_value(text: str) -> Any:
    """`guess`, for a table's cell, which may also hold a list or mapping that pandas wrote."""
    if not text.startswith(("{", "[")):
        return guess(text)
    try:
        return _parse_cell(text)
    except ValueError:
        return text


def type_of_text(text: str) -> FieldType:
    return "integer" if _is_plain_integer(text) else TYPE_OF[type(cell_value(text))]


def from_text(text: str, wanted: FieldType) -> Any:
    """The text as a value of a declared type. Text that is no such value is returned as it is."""
    if wanted in ("string", "file"):
        return text
    if wanted == "any":
        return cell_value(text)
    if wanted in ("integer", "number") and _is_plain_integer(text):
        return int(text)
    bare = text.strip()
    if wanted == "boolean":
        return _BOOLEANS.get(bare.lower(), text)
    try:
        value = _parse_cell(bare)
    except ValueError:
        return text
    if value is None or not has_type(value, wanted):
        return text
    if wanted == "integer" and isinstance(value, float):
        return int(value) if abs(value) <= MAX_EXACT_INTEGER else text
    return value


def spelling_in(cell: str, value: Any) -> str | None:
    """The cell's text, if it was read as a value that JSON writes otherwise."""
    if isinstance(value, str) or (type(value) is int and cell.isdecimal() and cell[0] != "0"):
        return None
    text = cell.strip()
    if isinstance(value, bool):
        return None if text in _BOOLEANS else text
    if isinstance(value, dict | list):
        # Messages are read by their parts, and the spaces of long JSON are not worth a second copy.
        is_long_json = len(text) > _LONGEST_SPELT_JSON and "'" not in text[:100]
        if is_long_json or message_text(value) is not None:
            return None
    return None if text == as_text(value) else text


def is_ambiguous_number(text: str) -> bool:
    """Where the comma may be the decimal sign, `1.200` is either about one or over a thousand."""
    return len(text) < 10 and _THOUSANDS_OR_DECIMALS.fullmatch(text.strip()) is not None


def with_decimal_point(text: str) -> str:
    """`4,50` and `1.200,50` as JSON writes numbers. Any other text is returned as it is."""
    if _DECIMAL_COMMA.fullmatch(bare := text.strip()):
        return re.sub(r"[.\s]", "", bare).replace(",", ".")
    return text


def number_in(text: str) -> float | None:
    """The amount that a text such as `19.90`, `4,50`, `$1,200` or `35%` stands for."""
    if len(text) > 40 or not (found := _AMOUNT.fullmatch(text.strip())):
        return None
    digits = found["digits"].strip()
    plain = digits.replace(",", "") if _GROUPED.fullmatch(digits) else with_decimal_point(digits)
    try:
        number = float(f"{plain}e-2" if text.rstrip().endswith("%") else plain)
    except ValueError:
        return None
    return -number if "-" in found["before"] or "(" in found["before"] else number
