"""The errors that service functions raise, which the pages, the API and the CLI all show."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from difflib import get_close_matches

Path = tuple[str | int, ...]

_TYPE_WORDS = {
    "str": "text",
    "int": "a whole number",
    "float": "a number",
    "bool": "true or false",
    "array": "a list",
    "object": "an object",
    "null": "nothing",
}
_LIMIT_WORDS = {">=": "at least", "<=": "at most", ">": "more than", "<": "less than"}


@dataclass(frozen=True)
class Problem:
    """One thing that is wrong, and where: a path into a document, a file and line, or both."""

    message: str
    path: Path = ()
    code: str = "INVALID_INPUT"
    file: str | None = None
    line: int | None = None

    @property
    def dotted_path(self) -> str:
        parts = (f"[{part}]" if isinstance(part, int) else f".{part}" for part in self.path)
        return "".join(parts).removeprefix(".")

    def __str__(self) -> str:
        line = f"line {self.line}" if self.line is not None else ""
        source = ", ".join(filter(None, (self.file, line)))
        return ": ".join(filter(None, (source, self.dotted_path, self.message)))


class EvalsiteError(Exception):
    """A refusal whose message is written for the user."""

    code = "error"
    status = 400


class InvalidInput(EvalsiteError):
    code = "invalid"

    def __init__(self, *problems: Problem | str) -> None:
        self.problems = [Problem(each) if isinstance(each, str) else each for each in problems]
        super().__init__("\n".join(map(str, self.problems)))


class Forbidden(EvalsiteError):
    code = "forbidden"
    status = 403


class NotFound(EvalsiteError):
    code = "not_found"
    status = 404


class Conflict(EvalsiteError):
    """The request is well formed, but the state of things does not allow it."""

    code = "conflict"
    status = 409


class TooLarge(InvalidInput):
    code = "too_large"
    status = 413


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence to append that offers the nearest known name, or nothing."""
    by_folded = {each.casefold(): each for each in known}
    nearest = get_close_matches(name.casefold(), by_folded, n=1)
    return f" Did you mean '{by_folded[nearest[0]]}'?" if nearest else ""


def in_plain_words(message: str) -> str:
    """What msgspec says of a value, less its place, as a sentence for users."""
    if found := re.fullmatch(r"Expected `(.+)`, got `(\w+)`", message):
        wanted = [_TYPE_WORDS.get(each, each) for each in found[1].split(" | ") if each != "null"]
        return f"Expected {' or '.join(wanted)}, but found {_TYPE_WORDS.get(found[2], found[2])}."
    if found := re.fullmatch(r"Expected `(\w+)` (of length )?([<>]=?) (\S+?)(\.0)?", message):
        measure = "a length of " if found[2] else ""
        return f"Expected {measure}{_LIMIT_WORDS[found[3]]} {found[4]}."
    if found := re.fullmatch(r"Invalid (?:enum )?value (.+)", message):
        return f"{found[1]} is not one of the choices."
    if found := re.fullmatch(r"Object contains unknown field `(.+)`", message):
        return f"Unknown key '{found[1]}'."
    return message.removesuffix(".") + "."


def under(prefix: Path, problems: Iterable[Problem]) -> list[Problem]:
    """A problem that names a file is about that file, and stays as it is."""
    return [each if each.file else replace(each, path=prefix + each.path) for each in problems]
