"""Whether a metric's condition asks for a request or a turn that the suite can't have."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from evalsite.core.spec import RequestSpec
from evalsite.core.templating.expressions import ExpressionError, compile_expression
from evalsite.errors import InvalidInput, Problem, suggest
from evalsite.jsontext import as_text

NAME, INDEX, TURN = ("request", "name"), ("request", "index"), ("turn", "index")


def check_steps_named(condition: str | None, requests: list[RequestSpec]) -> list[Problem]:
    """Such a condition would skip the metric on every step, or on none."""
    try:
        expression = compile_expression(condition or "")
    except InvalidInput:
        return []  # reported with the condition's syntax
    if expression.is_plain:
        return []
    messages = _mistakes(expression.text, tuple(request.name for request in requests))
    return [Problem(each, ("condition",), "UNRESOLVED_REFERENCE") for each in messages]


@lru_cache(maxsize=512)
def _mistakes(text: str, names: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(_find_mistakes(text, names)))


def _find_mistakes(text: str, names: tuple[str, ...]) -> Iterator[str]:
    from evalsite.core.templating.expressions.mentions import Mentions

    mentions = Mentions(text)
    for operand in mentions.operands:
        value = operand.value
        if operand.route == NAME and value not in names:
            hint = suggest(as_text(value), filter(None, names)) or _listed(names)
            yield f"No request is named '{as_text(value)}'.{hint}"
        elif operand.route == INDEX and not (_is_index(value) and value < len(names)):
            yield f"request.index is never {_shown(value)}.{_counted(names)}"
        elif operand.route == TURN and not _is_index(value):
            yield f"turn.index is never {_shown(value)}. It is a whole number from 0."
    for test in mentions.tests:
        is_about_requests = all(route[0] == "request" for route in test.routes)
        if is_about_requests and test.routes & {NAME, INDEX} and not _ever_holds(test.text, names):
            hint = _listed(names) if NAME in test.routes else _counted(names)
            yield f"{test.text.replace('`', '')} is true of no request.{hint}"


def _is_index(value: Any) -> bool:
    return type(value) in (int, float) and value >= 0 and value == int(value)


def _shown(value: Any) -> str:
    return f"the text '{value}'" if isinstance(value, str) else as_text(value)


def _listed(names: tuple[str, ...]) -> str:
    named = [f"'{name}'" for name in names if name]
    return f" The requests' names are {', '.join(named)}." if named else " No request has a name."


def _counted(names: tuple[str, ...]) -> str:
    if len(names) == 1:
        return " The suite has one request, whose index is 0."
    return f" It is a number from 0 to {len(names) - 1}."


def _ever_holds(test: str, names: tuple[str, ...]) -> bool:
    total = len(names)
    requests = [
        {"index": index, "total": total, "last": index == total - 1, "name": name}
        for index, name in enumerate(names)
    ]
    try:
        expression = compile_expression(f"$boolean({test})")
        return any(expression.evaluate({"request": each}) for each in requests)
    except (InvalidInput, ExpressionError):
        return True  # nothing is known, and the run will show the error
