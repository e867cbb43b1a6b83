"""Scores inputs with a metric of this process, and lets no impossible number through."""

import math
from collections.abc import Sequence
from inspect import iscoroutinefunction
from typing import Any

import msgspec

from evalsite.core.metrics.catalog import find_metric
from evalsite.core.metrics.declarations import inputs_type
from evalsite.core.metrics.interface import NotScorable, Scores, Value
from evalsite.core.metrics.spec import FrozenMetric, Outcome, Output
from evalsite.jsontext import cleaned, storable

# Ragas adds 1e-10 to a divisor, so that its perfect result is 0.99999999997.
ROUNDING = 1e-9
MAX_ERROR_LENGTH = 2000


class LocalScorer:
    def __init__(self, frozen: FrozenMetric) -> None:
        metric = find_metric(frozen.type)
        assert metric is not None, "built-in metrics are never withdrawn"
        self.metric = msgspec.convert(frozen.config, metric)
        self.frozen = frozen
        self._outputs = frozen.outputs
        self._inputs_type = inputs_type(metric)
        # Such a metric waits for a sandbox.
        self.is_async = iscoroutinefunction(metric.score)

    def typed(self, inputs: dict[str, Any]) -> dict[str, Any]:
        try:
            return msgspec.structs.asdict(msgspec.convert(inputs, self._inputs_type))
        except msgspec.ValidationError as error:
            raise NotScorable(f"An input has the wrong shape: {error}.") from error

    def score(self, inputs: dict[str, Any]) -> Outcome:
        try:
            return outcome_of(self.metric.score(**self.typed(inputs)), self._outputs)
        except Exception as error:
            return failure(error)

    async def score_async(self, inputs: dict[str, Any]) -> Outcome:
        try:
            return outcome_of(await self.metric.score(**self.typed(inputs)), self._outputs)
        except Exception as error:
            return failure(error)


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
    if not outputs:
        details = {name: each.details for name, each in scores.items() if isinstance(each, Value)}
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
