"""Converts, shortens and fingerprints JSON values."""

import hashlib
import math
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import msgspec

from evalsite.jsontext import as_text, to_json

TYPES = ("string", "integer", "number", "boolean", "object", "array")


@dataclass(frozen=True)
class Spelled:
    """A value that was written otherwise than JSON writes it, as `3.10` or `True`."""

    value: Any
    text: str


def preview(value: Any, length: int = 60) -> str:
    text = repr(value) if isinstance(value, str) else as_text(value)
    return text if len(text) <= length else f"{text[: length - 1]}…"


def fingerprint(value: Any) -> str:
    """Short, and different for a different value: how a page names what it was showing."""
    return hashlib.sha256(to_json(value).encode()).hexdigest()[:12]


def convert(value: Any, kind: str) -> Any:
    """The value as that type, where nothing is lost by it; else ValueError."""
    if kind == "string":
        return as_text(value)
    parsed = _parsed(value, kind) if isinstance(value, str) else value
    if kind == "array":
        return parsed if isinstance(parsed, list) else [value]
    if kind == "object" and isinstance(parsed, dict):
        return parsed
    if kind == "boolean" and isinstance(parsed, bool):
        return parsed
    if type(parsed) is int and kind in ("integer", "number"):
        return parsed
    if type(parsed) is float and math.isfinite(parsed):
        if kind == "number":
            return parsed
        if kind == "integer" and parsed.is_integer():
            return int(parsed)
    raise ValueError(f"{preview(value)} is not {'an' if kind[0] in 'aio' else 'a'} {kind}.")


def _parsed(text: str, kind: str) -> Any:
    if kind in ("integer", "number"):
        for parse in (int, float):
            with suppress(ValueError):
                return parse(text.replace("_", " "))
    with suppress(msgspec.DecodeError, RecursionError, UnicodeEncodeError):
        return msgspec.json.decode(text.lower() if kind == "boolean" else text)
    return text
