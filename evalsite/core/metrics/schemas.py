"""Reads and applies JSON Schemas, ours and other people's."""

from functools import lru_cache
from pathlib import Path
from typing import Any

from evalsite.core.metrics.interface import NotScorable
from evalsite.core.metrics.spec import InputKind
from evalsite.core.sandbox import Sandbox, SandboxError
from evalsite.jsontext import to_json

Schema = dict[str, Any]

# Ends the expansion of a schema that refers to itself, or that multiplies at each level.
MAX_REFERENCES = 100
_KINDS: dict[str, InputKind] = {
    "string": "text",
    "number": "number",
    "integer": "number",
    "boolean": "boolean",
    "array": "list",
    "object": "object",
}
_PLAIN_TYPES: dict[str, tuple[type, ...]] = {
    "object": (dict,),
    "string": (str,),
    "boolean": (bool,),
    "integer": (int,),
    "number": (int, float),
}
_PLAIN_KEYWORDS = {
    *("type", "properties", "required", "additionalProperties", "enum", "minimum", "maximum"),
    *("title", "description"),
}
sandbox = Sandbox(Path(__file__).with_name("sandboxed") / "schemas.py", "schema")


def expanded(schema: Schema) -> Schema:
    """The schema with its own definitions written in place."""
    if not {"$defs", "definitions"} & schema.keys() and '"$ref"' not in to_json(schema):
        return schema
    definitions = {
        f"#/{section}/{name}": definition
        for section in ("$defs", "definitions")
        for name, definition in schema.get(section, {}).items()
    }
    budget = MAX_REFERENCES

    def expand(node: Any) -> Any:
        nonlocal budget
        if isinstance(node, list):
            return [expand(item) for item in node]
        if not isinstance(node, dict):
            return node
        if not isinstance(reference := node.get("$ref"), str):
            return {key: expand(item) for key, item in node.items()}
        budget -= 1
        definition = definitions.get(reference) if budget >= 0 else None
        siblings = {key: item for key, item in node.items() if key != "$ref"}
        return expand({**definition, **siblings} if isinstance(definition, dict) else siblings)

    return expand(
        {key: item for key, item in schema.items() if key not in ("$defs", "definitions")}
    )


def properties_of(schema: Schema) -> dict[str, Schema]:
    """Each property's schema, with "this or null" reduced to "this"."""
    properties = expanded(schema).get("properties", {})
    return {name: _without_null(each) for name, each in properties.items()}


def required_of(schema: Schema) -> list[str]:
    return expanded(schema).get("required", [])


def kind_of(schema: Schema) -> InputKind:
    declared = schema.get("type")
    if declared is None and (choices := schema.get("enum")):
        return "text" if all(isinstance(each, str) for each in choices) else "any"
    if declared == "array" and kind_of(_without_null(schema.get("items"))) == "text":
        return "texts"
    return _KINDS.get(declared, "any") if isinstance(declared, str) else "any"


def _without_null(schema: Any) -> Schema:
    if not isinstance(schema, dict):
        return {}
    if isinstance(types := schema.get("type"), list):
        others = [each for each in types if each != "null"]
        return {**schema, "type": others[0]} if len(others) == 1 else schema
    options = [each for each in schema.get("anyOf", ()) if each != {"type": "null"}]
    if len(options) == 1 and isinstance(options[0], dict):
        return options[0] | {key: item for key, item in schema.items() if key != "anyOf"}
    return schema


def schema_mistake(schema: Any) -> str | None:
    """Why this is not a JSON Schema, if it isn't one."""
    if not isinstance(schema, dict) or not isinstance(schema.get("$schema", ""), str):
        return "it must be an object, whose $schema, if any, is text"
    try:
        return _mistake(to_json(schema))
    except RecursionError:
        return "it is nested too deeply"
    except SandboxError as error:
        return str(error).replace("The schema", "its check", 1).rstrip(".")


@lru_cache(maxsize=256)
def _mistake(schema_text: str) -> str | None:
    return sandbox.call("mistake", schema_text)


def violations(schema: Schema, value: Any, *, limit: int = 10) -> list[str]:
    """The first ways in which a value breaks a schema, each with its place. This may block."""
    try:
        return sandbox.call("violations", to_json(schema), value, limit, False)
    except SandboxError as error:
        raise NotScorable(str(error)) from error


async def violations_async(
    schema: Schema, value: Any, *, limit: int = 10, formats: bool = False
) -> list[str]:
    if _plainly_fits(schema, value):
        return []
    try:
        return await sandbox.call_async("violations", to_json(schema), value, limit, formats)
    except SandboxError as error:
        raise NotScorable(str(error)) from error


def _plainly_fits(schema: Any, value: Any, depth: int = 0) -> bool:
    """True only where a few plain keywords settle it, as they do for most judges' verdicts."""
    if type(schema) is not dict or not schema.keys() <= _PLAIN_KEYWORDS or depth > 4:
        return False
    kind, types = type(value), _PLAIN_TYPES.get(str(schema.get("type")), ())
    if kind not in types or ("enum" in schema and not (kind is str and value in schema["enum"])):
        return False
    if kind is not dict:
        bounds = (schema.get("minimum", value), value, schema.get("maximum", value))
        return kind not in (int, float) or bounds[0] <= bounds[1] <= bounds[2]
    properties = schema.get("properties", {})
    is_closed = schema.get("additionalProperties", True) is not True
    return value.keys() >= {*schema.get("required", ())} and all(
        _plainly_fits(properties[key], item, depth + 1) if key in properties else not is_closed
        for key, item in value.items()
    )
