"""The errors that service functions raise, which the pages, the API and the CLI all show."""

from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches

Path = tuple[str | int, ...]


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
