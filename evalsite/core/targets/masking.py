"""Takes secrets out of what a target sends back, however it has spelled or cut them."""

import base64
import binascii
import html
import json
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any
from urllib.parse import quote, quote_plus

from evalsite.jsontext import to_json

MASK = "[hidden]"
# Local servers are given words such as "none" or "ollama" as keys. Hiding those would
# change answers.
SHORTEST_SECRET = 8
# So many characters of a secret in a row are hidden, though the rest is missing.
PIECE = 12
_SHORTEST_STUMP = 4
_CUT = re.compile(r"…|\.\.\.")
_ESCAPE = re.compile("%[0-9A-F]{2}")


class Masker:
    def __init__(self, secrets: Iterable[str]) -> None:
        plain = [part for secret in secrets for part in _parts(secret)]
        spellings = {each for secret in plain for each in _spellings(secret)}
        self._spellings = sorted(spellings, key=len, reverse=True)
        # A key's first characters often only name its provider, as an answer might.
        pieces = [each for s in plain if len(s) >= 2 * PIECE for each in _telling_pieces(s)]
        self._signs = list({to_json(each)[1:-1] for each in (*spellings, *pieces)})

    @cached_property
    def _pieces(self) -> set[str]:
        return {
            each[i : i + PIECE] for each in self._spellings for i in range(len(each) - PIECE + 1)
        }

    def masked(self, value: Any) -> Any:
        """The JSON value without the secrets. One that has no sign of them is not walked."""
        if not self._signs:
            return value
        text = to_json(value)
        if not any(sign in text for sign in self._signs):
            return value
        return _with_texts(value, self._without_secrets)

    def masked_error(self, value: Any) -> Any:
        """For a short value, in which we or the target may have cut a secret anywhere."""
        if not self._signs:
            return value
        return _with_texts(value, lambda text: self._without_stumps(self._without_secrets(text)))

    def _without_secrets(self, text: str) -> str:
        for spelling in self._spellings:
            text = text.replace(spelling, MASK)
        kept, end = [], -1
        for start in range(len(text) - PIECE + 1):
            if text[start : start + PIECE] in self._pieces:
                if start > end:
                    kept += [text[max(end, 0) : start], MASK]
                end = start + PIECE
        return "".join([*kept, text[max(end, 0) :]])

    def _without_stumps(self, text: str) -> str:
        kept, start = [], 0
        for cut in _CUT.finditer(text):
            before = text[start : cut.start()]
            for length in range(min(PIECE, len(before)), _SHORTEST_STUMP - 1, -1):
                if any(each.startswith(before[-length:]) for each in self._spellings):
                    before = before[:-length] + MASK
                    break
            kept += [before, cut[0]]
            start = cut.end()
        return "".join([*kept, text[start:]])


def _parts(secret: str) -> list[str]:
    """The secret without its scheme, and the password inside a Basic credential."""
    scheme, _, token = secret.rpartition(" ")
    parts = [token, secret] if " " in scheme or len(token) < SHORTEST_SECRET else [token]
    if scheme.lower() == "basic":
        with suppress(binascii.Error, ValueError):
            parts.append(base64.b64decode(token).decode().partition(":")[2])
    return [part for part in parts if len(part) >= SHORTEST_SECRET]


def _telling_pieces(secret: str) -> tuple[str, str]:
    return secret[PIECE : 2 * PIECE], secret[-PIECE:]


def _spellings(secret: str) -> Iterator[str]:
    raw = secret.encode(errors="replace")
    yield secret
    encoded = [quote(raw, safe=safe) for safe in ("", "/", "!*'()")] + [quote_plus(raw)]
    for each in (*encoded, "".join(f"%{byte:02X}" for byte in raw)):
        yield from (each, _ESCAPE.sub(lambda found: found[0].lower(), each), quote(each, safe=""))
    in_json = json.dumps(secret)[1:-1]
    yield from (in_json, in_json.replace("/", "\\/"), html.escape(secret))
    for escape in ("\\u{:04x}", "\\u{:04X}", "&#{:d};", "&#x{:X};"):
        yield "".join(c if c.isalnum() or c in "-_." else escape.format(ord(c)) for c in secret)
    yield from (raw.hex(), raw.hex().upper())
    # Inside a longer base64 text, the secret may begin at any of three places in a group.
    for skipped in range(3):
        inner = raw[skipped:]
        inner = inner[: len(inner) - len(inner) % 3]
        yield from (base64.b64encode(inner).decode(), base64.urlsafe_b64encode(inner).decode())


def _with_texts(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, str):
        return change(value)
    if isinstance(value, dict):
        return {_with_texts(key, change): _with_texts(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_texts(item, change) for item in value]
    return value
