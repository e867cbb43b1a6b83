"""Scores one set of inputs with a metric of this process."""

from inspect import iscoroutinefunction
from typing import Any

import msgspec

from evalsite.core.metrics.catalog import find_metric
from evalsite.core.metrics.declarations import inputs_type
from evalsite.core.metrics.interface import NotScorable
from evalsite.core.metrics.outcomes import failure, outcome_of
from evalsite.core.metrics.spec import FrozenMetric, Outcome


class LocalScorer:
    def __init__(self, frozen: FrozenMetric) -> None:
        metric = find_metric(frozen.type)
        assert metric is not None, "built-in metrics are never withdrawn"
        self.metric = msgspec.convert(frozen.config, metric)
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
