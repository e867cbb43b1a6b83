"""Users' regular expressions, with a limit on their time."""

from collections.abc import Iterable, Iterator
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
    """A JSON Schema validator class whose keywords that read patterns keep to the limit."""
    from jsonschema import ValidationError
    from jsonschema.validators import extend

    def pattern(_: Any, pattern: str, instance: Any, __: Any) -> Iterator[ValidationError]:
        if isinstance(instance, str) and not matches(pattern, instance, whole=False):
            yield ValidationError(f"{instance!r} does not match {pattern!r}")

    def pattern_properties(checker: Any, patterns: Any, instance: Any, _: Any) -> Iterator[Any]:
        for name, pattern in _matching_keys(patterns, instance):
            yield from checker.descend(instance[name], patterns[pattern], path=name)

    def additional_properties(checker: Any, allowed: Any, instance: Any, schema: Any) -> Any:
        matched = dict(_matching_keys(schema.get("patternProperties", ()), instance))
        named = {"properties": schema.get("properties", {}) | matched}
        return validator.VALIDATORS["additionalProperties"](checker, allowed, instance, named)

    keywords = {
        "pattern": pattern,
        "patternProperties": pattern_properties,
        "additionalProperties": additional_properties,
    }
    return extend(validator, keywords)


def _matching_keys(patterns: Iterable[str], instance: Any) -> Iterator[tuple[str, str]]:
    names = instance if isinstance(instance, dict) else ()
    return ((name, each) for each in patterns for name in names if matches(each, name, whole=False))
