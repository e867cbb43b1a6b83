"""A metric as a catalog lists it: three JSON Schemas, in the provider protocol's form."""

import inspect
from collections.abc import Iterable
from functools import cache
from typing import Any, get_type_hints

import msgspec
from msgspec import Struct

from evalsite.core.metrics.interface import Metric
from evalsite.core.metrics.schemas import Schema, expanded, properties_of
from evalsite.core.metrics.spec import Output


class Declaration(Struct, frozen=True):
    name: str
    display_name: str
    description: str
    config_schema: Schema
    input_schema: Schema
    output_schema: Schema

    @property
    def outputs(self) -> list[Output]:
        return [_output(name, each) for name, each in properties_of(self.output_schema).items()]


@cache
def declare(metric: type[Metric]) -> Declaration:
    return Declaration(
        name=metric.id,
        display_name=metric.title,
        description=" ".join((metric.__doc__ or "").split()),
        config_schema=_schema_of(metric),
        input_schema=_schema_of(inputs_type(metric)),
        output_schema=output_schema(metric.outputs),
    )


@cache
def inputs_type(metric: type[Metric]) -> type[Struct]:
    """A struct with a field for each keyword of the metric's `score`."""
    hints = get_type_hints(metric.score, localns={"Judge": Any}, include_extras=True)
    fields: list[Any] = [
        (name, hints.get(name, Any), *([] if each.default is each.empty else [each.default]))
        for name, each in inspect.signature(metric.score).parameters.items()
        if each.kind is each.KEYWORD_ONLY
    ]
    return msgspec.defstruct("Inputs", fields, kw_only=True, forbid_unknown_fields=True)


def output_schema(outputs: Iterable[Output]) -> Schema:
    return {"type": "object", "properties": {each.name: _output_schema(each) for each in outputs}}


def _schema_of(struct: type[Struct]) -> Schema:
    schema = expanded(msgspec.json.schema(struct))
    return {key: value for key, value in schema.items() if key not in ("title", "description")}


def _output_schema(output: Output) -> Schema:
    schema: Schema = {"type": "number", "description": output.description}
    schema |= {"minimum": 0, "maximum": 1} if output.bounded else {"x-bounded": False}
    if output.binary:
        schema["enum"] = [0, 1]
    if output.lower_is_better:
        schema["x-lower-is-better"] = True
    return schema


def _output(name: str, schema: Schema) -> Output:
    """The protocol states no range or direction, so the default is 0 to 1, higher is better."""
    in_range = schema.get("minimum", 0) == 0 and schema.get("maximum", 1) == 1
    return Output(
        name,
        str(schema.get("description", "")),
        lower_is_better=schema.get("x-lower-is-better") is True,
        bounded=schema.get("x-bounded", in_range) is True,
        binary=schema.get("enum") == [0, 1],
    )
