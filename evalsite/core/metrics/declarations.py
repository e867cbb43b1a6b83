"""A metric as a catalog lists it, in three JSON Schemas, and building it from a configuration."""

import inspect
import re
from collections.abc import Iterable
from functools import cache
from typing import Any, get_type_hints

import msgspec
from msgspec import Struct

from evalsite.core.metrics.interface import Metric, NotScorable
from evalsite.core.metrics.schemas import Schema, expanded, properties_of, required_of, violations
from evalsite.core.metrics.spec import Output
from evalsite.errors import InvalidInput, Problem, in_plain_words, suggest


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
        input_schema=_without_own_inputs(_schema_of(inputs_type(metric))),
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


def _without_own_inputs(schema: Schema) -> Schema:
    """The grader gives these, and no suite binds them."""
    own = ("variables", "other_output")
    properties = {name: each for name, each in schema["properties"].items() if name not in own}
    required = [name for name in schema.get("required", ()) if name not in own]
    return schema | {"properties": properties, "required": required}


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


def build(metric: type[Metric], config: dict[str, Any]) -> Metric:
    """The metric with this configuration, or InvalidInput with paths that start at `config`."""
    _check_names(declare(metric), config)
    try:
        return msgspec.convert(config, metric)
    except msgspec.ValidationError as error:
        raise InvalidInput(type_problem(error, "config")) from error


def configure(metric: type[Metric], config: dict[str, Any]) -> Metric:
    """Like `build`, and the metric's own check has passed too."""
    configured = build(metric, config)
    try:
        configured.check()
    except NotScorable as error:
        setting = [error.details["setting"]] if "setting" in error.details else []
        raise InvalidInput(Problem(str(error), ("config", *setting))) from error
    return configured


def check_provider_config(declaration: Declaration, config: dict[str, Any]) -> None:
    _check_names(declaration, config)
    try:
        found = violations(declaration.config_schema, config)
    except NotScorable as error:
        found = [str(error)]
    if found:
        raise InvalidInput(
            *(Problem(each.removeprefix("$."), ("config",), "TYPE") for each in found)
        )


def type_problem(error: msgspec.ValidationError, root: str) -> Problem:
    message, _, place = str(error).partition(" - at `$")
    path = [int(index) if index else name for name, index in re.findall(r"\.(\w+)|\[(\d+)]", place)]
    if missing := re.fullmatch(r"Object missing required field `(.+)`", message):
        return Problem("A value is required.", (root, *path, missing[1]), "REQUIRED")
    return Problem(in_plain_words(message), (root, *path), "TYPE")


def _check_names(declaration: Declaration, config: dict[str, Any]) -> None:
    known = properties_of(declaration.config_schema)
    problems = [
        Problem(
            f"{declaration.name} has no setting '{name}'.{suggest(name, known)}",
            ("config", name),
            "ADDITIONAL",
        )
        for name in config
        if name not in known
    ]
    problems += [
        Problem(f"The setting '{name}' needs a value.", ("config", name), "REQUIRED")
        for name in required_of(declaration.config_schema)
        if name not in config
    ]
    if problems:
        raise InvalidInput(*problems)
