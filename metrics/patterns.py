"""Users' regular expressions, with a limit on their time."""

from collections.abc import Iterator
from functools import cache, lru_cache
from typing import Any

from metrics.interface import NotScorable

TIME_LIMIT_S = 1.0


@lru_cache(maxsize=256)
def compile_pattern(pattern: str) -> Any:
    import regex

    try:
        return regex.compile(pattern)
    except (regex.error, RecursionError, OverflowError, ValueError) as error:
        raise NotScorable(
            f"The pattern is not a regular expression: {error}.", setting="pattern"
        ) from error


def matches(pattern: str, text: str, *, whole: bool) -> bool:
    compiled = compile_pattern(pattern)
    find = compiled.fullmatch if whole else compiled.search
    try:
        return find(text, timeout=TIME_LIMIT_S) is not None
    except TimeoutError as error:
        raise NotScorable(f"The pattern was stopped after {TIME_LIMIT_S:g} s.") from error


@cache
def with_timed_patterns(validator: Any) -> Any:
    """A JSON Schema validator class whose `pattern` keyword keeps to the limit."""
    from jsonschema import ValidationError
    from jsonschema.validators import extend

    def pattern(_: Any, pattern: str, instance: Any, __: Any) -> Iterator[ValidationError]:
        if isinstance(instance, str) and not matches(pattern, instance, whole=False):
            yield ValidationError(f"{instance!r} does not match {pattern!r}")

    return extend(validator, {"pattern": pattern})
