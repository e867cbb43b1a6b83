"""Answers one request for an evaluation."""

import asyncio
import inspect
from collections.abc import Sequence
from typing import Any

import msgspec

from evalsite.core.metrics.catalog import INSTALL_HINT, all_metrics, find_metric, is_installed
from evalsite.core.metrics.configuration import build, type_problem
from evalsite.core.metrics.declarations import declare, inputs_type
from evalsite.core.metrics.interface import JudgedMetric, Metric, NotScorable, Output, Scores
from evalsite.core.metrics.outcomes import as_not_scorable
from evalsite.core.metrics.schemas import required_of
from evalsite.core.metrics.wire import USAGE_KEY, EvaluateReply, EvaluateRequest, write_outputs
from evalsite.errors import InvalidInput, Problem, suggest
from metrics.service.judges import Judges


async def evaluate(request: EvaluateRequest, judges: Judges) -> EvaluateReply:
    """Raises InvalidInput for a request that doesn't fit the metric's schemas."""
    if (kind := find_metric(request.metric_name)) is None:
        hint = suggest(request.metric_name, all_metrics())
        raise InvalidInput(Problem(f"There is no such metric.{hint}", ("metric_name",)))
    metric, inputs = build(kind, request.config or {}), _inputs(kind, request.input)
    try:
        await asyncio.to_thread(_check, metric, inputs)  # which may wait for a sandbox
    except NotScorable as error:
        return EvaluateReply(kind.id, write_outputs(_all_failed(kind.outputs, error), kind.outputs))
    outputs = metric.configured_outputs()
    if not isinstance(metric, JudgedMetric):
        return EvaluateReply(kind.id, write_outputs(await _score(metric, inputs), outputs))
    async with judges.open(request.judge or judges.access_for(metric)) as judge:
        written = write_outputs(await _score(metric, inputs, judge), outputs)
    first = written[outputs[0].name]
    first.details = {**(first.details or {}), USAGE_KEY: msgspec.to_builtins(judge.usage)}
    return EvaluateReply(kind.id, written)


def _inputs(kind: type[Metric], given: dict[str, Any]) -> dict[str, Any]:
    missing = [name for name in required_of(declare(kind).input_schema) if name not in given]
    if missing:
        raise InvalidInput(*(Problem("Field required", ("input", n), "REQUIRED") for n in missing))
    try:
        return msgspec.structs.asdict(msgspec.convert(given, inputs_type(kind)))
    except msgspec.ValidationError as error:
        raise InvalidInput(type_problem(error, "input")) from error


def _check(metric: Metric, inputs: dict[str, Any]) -> None:
    if not is_installed(type(metric)):
        raise NotScorable(f"{metric.id} is not installed in the metrics service. {INSTALL_HINT}")
    metric.check()
    if missing := [name for name in metric.needed_inputs() if inputs.get(name) is None]:
        raise NotScorable(f"This configuration needs the input '{missing[0]}'.")


async def _score(metric: Metric, inputs: dict[str, Any], *judge: object) -> Scores:
    try:
        if inspect.iscoroutinefunction(metric.score):
            return dict(await metric.score(*judge, **inputs))
        return dict(await asyncio.to_thread(metric.score, **inputs))
    except Exception as error:
        return _all_failed(metric.configured_outputs(), as_not_scorable(error))


def _all_failed(outputs: Sequence[Output], error: NotScorable) -> Scores:
    return {output.name: error for output in outputs}
