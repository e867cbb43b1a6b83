"""The metric provider protocol, and the `judge` field that our own service adds to it."""

from collections.abc import Sequence
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from evalsite.core.metrics.declarations import Declaration
from evalsite.core.metrics.interface import NotScorable, Scores, Value
from evalsite.core.metrics.scoring import checked
from evalsite.core.metrics.spec import Output
from evalsite.core.targets.spec import TargetSpec

USAGE_KEY = "usage"


class ServiceDown(NotScorable):
    pass


class Model(Struct, omit_defaults=True, forbid_unknown_fields=True):
    target: TargetSpec
    credential: str | None = None
    secrets: dict[str, str] = {}
    public_only: bool = False


class JudgeAccess(Model, omit_defaults=True, forbid_unknown_fields=True):
    """The judge to call for this request, in place of one that the service is set up with."""

    embeddings: Model | None = None
    timeout: Annotated[float, Meta(gt=0, le=86_400)] = 120
    retries: Annotated[int, Meta(ge=0, le=100)] = 3


class EvaluateRequest(Struct, omit_defaults=True):
    metric_name: str
    input: dict[str, Any]
    config: dict[str, Any] | None = None
    judge: JudgeAccess | None = None


class ValueOutput(Struct, tag="value", omit_defaults=True):
    value: float | None
    details: dict[str, Any] | None = None


class ErrorOutput(Struct, tag="error", omit_defaults=True):
    message: str
    details: dict[str, Any] | None = None


class EvaluateReply(Struct):
    metric_name: str
    output: dict[str, ValueOutput | ErrorOutput]


class Catalog(Struct):
    metrics: list[Declaration]


def write_outputs(
    scores: Scores, outputs: Sequence[Output]
) -> dict[str, ValueOutput | ErrorOutput]:
    results = {output.name: checked(scores.get(output.name), output) for output in outputs}
    return {
        name: ValueOutput(result.value, dict(result.details))
        if isinstance(result, Value)
        else ErrorOutput(str(result), dict(result.details) or None)
        for name, result in results.items()
    }


def read_outputs(body: Any) -> dict[str, Value | NotScorable]:
    """Each output of a reply to `POST /evaluate`. One that is malformed fails alone."""
    outputs = body.get("output") if isinstance(body, dict) else None
    if not isinstance(outputs, dict):
        raise NotScorable("The reply has no `output`, as the provider protocol asks.")
    return {name: _read_output(name, each) for name, each in outputs.items()}


def _read_output(name: str, written: Any) -> Value | NotScorable:
    try:
        output = msgspec.convert(written, ValueOutput | ErrorOutput)
    except msgspec.ValidationError as error:
        return NotScorable(f"The output '{name}' is malformed: {error}.")
    if isinstance(output, ValueOutput) and output.value is not None:
        return Value(output.value, output.details or {})
    message = output.message if isinstance(output, ErrorOutput) else f"'{name}' has no value."
    return NotScorable(message, **(output.details or {}))
