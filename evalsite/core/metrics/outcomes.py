"""Turns what a metric gave into an outcome, and lets no impossible number through."""

import math
from collections.abc import Sequence
from typing import Any

from evalsite.core.metrics.interface import NotScorable, Scores, Value
from evalsite.core.metrics.spec import Outcome, Output
from evalsite.jsontext import cleaned, storable

# Ragas adds 1e-10 to a divisor, so that its perfect result is 0.99999999997.
ROUNDING = 1e-9
MAX_ERROR_LENGTH = 2000


def checked(given: Any, output: Output) -> Value | NotScorable:
    """One output as a value within its range, or as the reason why it is not."""
    if isinstance(given, NotScorable):
        return given
    number, details = (given.value, given.details) if isinstance(given, Value) else (given, {})
    if number is None:
        return NotScorable(f"The metric gave no value for '{output.name}'.", **details)
    if not isinstance(number, int | float) or not math.isfinite(number):
        return NotScorable(f"'{output.name}' is {number!r:.50}, which is not a number.", **details)
    if output.bounded and not ROUNDING < number < 1 - ROUNDING:
        if not -ROUNDING <= number <= 1 + ROUNDING:
            return NotScorable(f"'{output.name}' is {number:g}, outside 0 to 1.", **details)
        number = round(number)
    return Value(float(number), details)


def outcome_of(scores: Scores, outputs: Sequence[Output]) -> Outcome:
    outcome = Outcome()
    errors: dict[str, None] = {}
    details = {}
    for output in outputs:
        result = checked(scores.get(output.name), output)
        if isinstance(result, Value):
            outcome.values[output.name] = result.value
        else:
            errors[str(result)] = None
        if result.details:
            details[output.name] = result.details
    if errors:
        outcome.error = storable(" ".join(errors))[:MAX_ERROR_LENGTH]
    if details:
        first = next(iter(details.values()))
        outcome.details = cleaned(first if all(d == first for d in details.values()) else details)
    return outcome


def as_not_scorable(error: Exception) -> NotScorable:
    if isinstance(error, NotScorable):
        return error
    return NotScorable(f"The metric failed: {type(error).__name__}: {error}".rstrip(": "))


def failure(error: Exception) -> Outcome:
    reason = as_not_scorable(error)
    return Outcome(error=storable(str(reason))[:MAX_ERROR_LENGTH], details=cleaned(reason.details))
