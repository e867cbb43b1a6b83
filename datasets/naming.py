"""Names for cases that come without one, and a record of the names that an import has used."""

import re
import sqlite3
import unicodedata
from collections.abc import Callable
from hashlib import blake2b

import msgspec

from evalsite.core.cases.conversations import message_text
from evalsite.core.cases.values import Values

_TELLING_FIELDS = ("question", "input", "prompt", "query", "text")
_WORD = re.compile(r"[^\W_]+")
_SLUG_LENGTH = 32
_canonical = msgspec.json.Encoder(order="sorted").encode


def content_name(data: Values, turns: list[Values] | None) -> str:
    """A few words of the case and a hash of it all, such as `capital-of-peru-3fa9c2d1`.

    It depends on neither the order of the fields nor their types, so it stays the same when
    columns are moved, or when a new row turns a column of numbers into one of text.
    """
    return _name(data, turns, _words)


def former_name(data: Values, turns: list[Values] | None) -> str:
    """The name that 1.0 gave, without combining marks. A case that is stored under it keeps it."""
    return _name(data, turns, _WORD.findall)


def _words(text: str) -> list[str]:
    """Hindi, Thai and others write vowels as marks, which `re` does not take for letters."""
    if text.isascii():
        return _WORD.findall(text)
    kept = [" "]
    for character in text:
        is_mark = kept[-1] != " " and unicodedata.category(character).startswith("M")
        kept.append(character if is_mark or character.isalnum() else " ")
    return "".join(kept).split()


def _name(data: Values, turns: list[Values] | None, words: Callable[[str], list[str]]) -> str:
    views = [{**data, **turn} for turn in turns] if turns else [data]
    texts = [
        {
            key: value if type(value) is str else _canonical(value).decode()
            for key, value in view.items()
            if value is not None
        }
        for view in views
    ]
    digest = blake2b(_canonical(texts), digest_size=4).hexdigest()
    start = _telling_text(views[0], texts[0])[: 2 * _SLUG_LENGTH]
    slug = "-".join(words(start.lower()))
    if len(slug) > _SLUG_LENGTH:
        slug = slug[: _SLUG_LENGTH + 1].rsplit("-", 1)[0][:_SLUG_LENGTH]
    return f"{slug or 'case'}-{digest}"


def _telling_text(values: Values, texts: dict[str, str]) -> str:
    for key in _TELLING_FIELDS:
        if key in texts or (key := key.capitalize()) in texts:
            return (type(values[key]) is dict and message_text(values[key])) or texts[key]
    return max(sorted(texts.values()), key=len, default="")


class NameLedger:
    """The first names are kept in memory and the rest on disk, so that memory stays flat."""

    IN_MEMORY = 50_000

    def __init__(self) -> None:
        self._places: dict[str, int] = {}
        self._copies: dict[str, int] = {}
        self._disk = sqlite3.connect("")
        self._disk.executescript(
            "PRAGMA journal_mode=OFF; PRAGMA cache_size=-16000;"
            "CREATE TABLE used (name TEXT PRIMARY KEY, place INT, copies INT) WITHOUT ROWID"
        )
        self._execute = self._disk.cursor().execute

    def close(self) -> None:
        self._disk.close()

    def claim(self, name: str, place: int) -> bool:
        """False if the name is taken."""
        if name in self._places:
            return False
        if len(self._places) < self.IN_MEMORY:
            self._places[name] = place
            return True
        statement = "INSERT OR IGNORE INTO used VALUES (?, ?, 1)"
        return self._execute(statement, (name, place)).rowcount == 1

    def place_of(self, name: str) -> int:
        if name in self._places:
            return self._places[name]
        return self._execute("SELECT place FROM used WHERE name = ?", (name,)).fetchone()[0]

    def claim_like(self, stem: str, place: int) -> str:
        """The stem itself if it is free, or else the stem with the next free counter."""
        name = stem
        while not self.claim(name, place):
            name = f"{stem}-{self._count_copy(stem)}"
        return name

    def _count_copy(self, stem: str) -> int:
        if stem in self._places:
            self._copies[stem] = self._copies.get(stem, 1) + 1
            return self._copies[stem]
        statement = "UPDATE used SET copies = copies + 1 WHERE name = ? RETURNING copies"
        return self._execute(statement, (stem,)).fetchall()[0][0]
