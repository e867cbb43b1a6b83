"""Turns a document into a `SuiteSpec`, keeping the sound sections of one that has mistakes."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import msgspec

from evalsite.core.documents.shape import ShapeChecker
from evalsite.core.documents.source import SuiteFile
from evalsite.core.documents.spelling import keep_spellings
from evalsite.core.spec import SHORT_FORM_KEYS, SuiteSpec
from evalsite.errors import InvalidInput, Problem

_RIVALS = (
    ("target", "targets"),
    ("dataset", "cases"),
    *(("requests", key) for key in SHORT_FORM_KEYS),
)
_READ_BY_METRICS = ("requests", "variants", "tools", "user", "columns", "judge", "embeddings")


@dataclass
class Parsed:
    spec: SuiteSpec
    problems: list[Problem]
    sound: set[str]  # the sections that were written without a mistake

    def stands_alone(self, problem: Problem) -> bool:
        """Whether a later finding is more than a consequence of a section that was left out."""
        if not self.problems or problem.file:
            return True
        broken = {each.path[0] for each in self.problems if each.path}
        needs = {"metrics": _READ_BY_METRICS, "score": ("metrics",)}
        section = problem.path[0] if problem.path else ""
        if section not in self.sound:
            return False
        is_reference = problem.code in ("UNRESOLVED_REFERENCE", "REQUIRED")
        return not (is_reference and broken.intersection(needs.get(str(section), ())))


def parse_suite(source: SuiteFile) -> Parsed:
    if not isinstance(source.document, dict):
        message = "A suite is a mapping, with keys such as name, target, dataset and prompt."
        raise InvalidInput(Problem(message if source.document else f"This is empty. {message}"))
    checker = ShapeChecker(source.spellings)
    checked = checker.check(source.document, SuiteSpec)
    problems = [*source.problems, *checker.problems, *_rivals(checked)]
    broken = {problem.path[0] for problem in problems if problem.path}
    sound = {key: value for key, value in checked.items() if key not in broken}
    keep_spellings(sound, source.spellings)
    return Parsed(msgspec.convert({"name": "unnamed"} | sound, SuiteSpec), problems, set(sound))


def _rivals(document: dict[str, Any]) -> Iterator[Problem]:
    for first, second in _RIVALS:
        if all(document.get(key) not in (None, [], {}) for key in (first, second)):
            where = " Move it into a request." if first == "requests" else ""
            yield Problem(f"A suite has `{first}` or `{second}`, not both.{where}", (second,))


def merged(document: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """The document with whole sections replaced, and without those that the changes rival."""
    replaced = {one for pair in _RIVALS for one, other in (pair, pair[::-1]) if other in changes}
    return {key: value for key, value in document.items() if key not in replaced} | changes


def in_short_form(problems: Iterable[Problem]) -> list[Problem]:
    """For a document that has `prompt` and `columns` at the top, in place of `requests`."""
    return [
        replace(each, path=each.path[2:]) if each.path[:2] == ("requests", 0) else each
        for each in problems
    ]
