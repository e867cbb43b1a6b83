"""Converts, shortens and fingerprints JSON values."""

import hashlib
import math
from base64 import b64encode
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


@dataclass(frozen=True)
class Attachment:
    filename: str
    content_type: str
    content: bytes

    @property
    def base64(self) -> str:
        return b64encode(self.content).decode()

    @property
    def data_url(self) -> str:
        return f"data:{self.content_type};base64,{self.base64}"

    def as_part(self) -> dict[str, Any]:
        """This file as one part of a message's content, as Chat Completions has it."""
        if self.content_type.startswith("text/") or self.content_type == "application/json":
            return {"type": "text", "text": self.content.decode("utf-8-sig", "replace")}
        if self.content_type.startswith("image/"):
            return {"type": "image_url", "image_url": {"url": self.data_url}}
        return {"type": "file", "file": {"filename": self.filename, "file_data": self.data_url}}


def as_json(value: Any, *, texts: bool = False) -> Any:
    """A file becomes a `data:` URL, and a spelled value itself or, with `texts`, its text."""
    if isinstance(value, Spelled):
        return value.text if texts and not isinstance(value.value, dict | list) else value.value
    if isinstance(value, Attachment):
        return value.data_url
    if isinstance(value, dict):
        return {key: as_json(item, texts=texts) for key, item in value.items()}
    if isinstance(value, list):
        return [as_json(item, texts=texts) for item in value]
    return value
