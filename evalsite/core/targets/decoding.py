"""Turns a target's bytes into values that are safe to store and to walk."""

import codecs
import json
from collections.abc import AsyncIterable
from typing import Any

import msgspec

from evalsite.core.targets.calls import CallError
from evalsite.jsontext import cleaned, storable

MAX_DEPTH = 100

_decode = msgspec.json.Decoder().decode
_BOM = b"\xef\xbb\xbf"


async def read_whole(stream: AsyncIterable[bytes], limit: int) -> bytes:
    chunks, size = [], 0
    async for chunk in stream:
        size += len(chunk)
        if size > limit:
            raise too_large(limit)
        chunks.append(chunk)
    return b"".join(chunks)


def decode_body(raw: bytes, charset: str | None) -> Any:
    """The JSON value, else the text. Many services give JSON a wrong content type."""
    if not raw:
        return None
    try:
        return parse_json(raw)
    except ValueError:
        pass
    try:
        return storable(raw.decode(_known(charset), "replace"))
    except (LookupError, UnicodeError):
        raise CallError("bad_reply", "The reply's character set is not one of text.") from None


def _known(charset: str | None) -> str:
    try:
        return codecs.lookup(charset or "utf-8").name
    except (LookupError, ValueError):
        return "utf-8"


def parse_json(raw: bytes) -> Any:
    """The value, with storable text and null for NaN. ValueError if it is not JSON."""
    value, is_clean = _parse(raw)
    return value if is_clean else cleaned(value)


def parse_event(raw: bytes) -> Any:
    """Leaves cleaning until the stream's end: the next event may complete a surrogate pair."""
    return _parse(raw)[0]


def _parse(raw: bytes) -> tuple[Any, bool]:
    try:
        try:
            value, is_clean = _decode(raw), b"\\u0000" not in raw
        except ValueError:
            # Servers do send NaN, lone surrogates and broken UTF-8, which the fast parser refuses.
            value, is_clean = json.loads(raw.decode("utf-8-sig", "replace"), strict=False), False
    except RecursionError:
        raise _too_deep() from None
    if raw.count(b"[") + raw.count(b"{") > MAX_DEPTH and _is_too_deep(value):
        raise _too_deep()
    return value, is_clean


def _is_too_deep(value: Any) -> bool:
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(MAX_DEPTH):
        level = [
            child
            for parent in level
            for child in (parent.values() if type(parent) is dict else parent)
            if type(child) is dict or type(child) is list
        ]
        if not level:
            return False
    return True


def _too_deep() -> CallError:
    return CallError("too_large", f"The reply is nested more than {MAX_DEPTH} levels deep.")


def too_large(limit: int) -> CallError:
    return CallError(
        "too_large", f"The reply is larger than {limit // 2**20} MB (EVALSITE_MAX_REPLY_MB)."
    )


class EventParser:
    """Takes a stream in pieces of any size, and gives the data of each finished event."""

    def __init__(self) -> None:
        self._partial_line: list[bytes] = []
        self._data: list[bytes] = []
        self._after_return = False

    def feed(self, chunk: bytes) -> list[bytes]:
        if self._after_return:
            chunk = chunk.removeprefix(b"\n")
        self._after_return = chunk.endswith(b"\r")
        events = []
        for piece in chunk.splitlines(keepends=True):
            self._partial_line.append(piece)
            if not piece.endswith((b"\n", b"\r")):
                break
            line = b"".join(self._partial_line).rstrip(b"\r\n").removeprefix(_BOM)
            self._partial_line.clear()
            if line.startswith(b"data:"):
                self._data.append(line[5:].removeprefix(b" "))
            elif not line:
                if data := b"\n".join(self._data):
                    events.append(data)
                self._data.clear()
        return events

    def close(self) -> list[bytes]:
        """The last event, if the stream ended after its line but without the blank one."""
        unfinished = b"".join(self._partial_line).rstrip()
        if unfinished and not unfinished.endswith(b"[DONE]"):
            return []
        self._after_return = False
        return self.feed(b"\n\n")
