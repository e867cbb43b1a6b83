"""JSON values as text, and text that every database can store."""

import json
import math
import re
from typing import Any

import msgspec

_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
# Control characters, line breaks, surrogates, and the marks that reverse the text after them.
_NOT_IN_A_LINE = "[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
_encode = msgspec.json.Encoder().encode


def storable(text: str) -> str:
    """Replace NUL, which PostgreSQL refuses, and lone surrogates, which UTF-8 can't spell."""
    return _UNSTORABLE.sub("\ufffd", text)


def is_one_line(text: str) -> bool:
    """`isprintable` alone would refuse the joiners of Persian and emoji, and wide spaces."""
    return text.isprintable() or not re.search(_NOT_IN_A_LINE, text)


def cleaned(value: Any) -> Any:
    """The value with `storable` text, and with null for NaN and the infinities."""
    if isinstance(value, str):
        return storable(value)
    if isinstance(value, float) and not math.isfinite(value):
        return None
    if isinstance(value, dict):
        return {cleaned(key): cleaned(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [cleaned(item) for item in value]
    if isinstance(value, msgspec.Struct):
        return cleaned(msgspec.to_builtins(value))
    return value


def to_json(value: Any) -> str:
    """Compact JSON, keys in their order, that every database can store. Takes structs too."""
    try:
        return _encode(value).decode()
    except UnicodeEncodeError:
        return _encode(cleaned(value)).decode()


def as_text(value: Any) -> str:
    """A value where text is needed: text as it is, anything else as JSON (4 is `4`)."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
