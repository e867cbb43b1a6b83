"""Moves problems to their place in a larger document."""

from collections.abc import Iterable
from dataclasses import replace

from evalsite.errors import Path, Problem


def under(prefix: Path, problems: Iterable[Problem]) -> list[Problem]:
    """A problem that names a file is about that file, and stays as it is."""
    return [each if each.file else replace(each, path=prefix + each.path) for each in problems]


def in_short_form(problems: Iterable[Problem]) -> list[Problem]:
    """For a document that has `prompt` and `columns` at the top, in place of `requests`."""
    return [
        replace(each, path=each.path[2:]) if each.path[:2] == ("requests", 0) else each
        for each in problems
    ]
