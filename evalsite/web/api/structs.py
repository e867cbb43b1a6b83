"""Describes msgspec structs in the OpenAPI schema, so that no serializer repeats their fields."""

from typing import Any

import msgspec
from drf_spectacular.extensions import OpenApiSerializerExtension
from drf_spectacular.plumbing import ResolvedComponent
from rest_framework.serializers import Serializer


class StructSerializer(Serializer):
    """Stands for its `struct` in the schema."""

    struct: type[msgspec.Struct]


class _StructSchema(OpenApiSerializerExtension):
    target_class = StructSerializer
    match_subclasses = True

    def map_serializer(self, auto_schema: Any, direction: Any) -> Any:
        return struct_schema(auto_schema, self.target.struct)


def struct_schema(auto_schema: Any, struct: type[msgspec.Struct], prefix: str = "") -> Any:
    """The structs inside it become components, whose names begin with `prefix`."""
    reference = f"#/components/schemas/{prefix}{{name}}"
    _, parts = msgspec.json.schema_components([struct], ref_template=reference)
    whole = _as_openapi(parts.pop(struct.__name__))
    for name, part in parts.items():
        component = ResolvedComponent(
            prefix + name, ResolvedComponent.SCHEMA, _as_openapi(part), prefix + name
        )
        auto_schema.registry.register_on_missing(component)
    return whole


def _as_openapi(schema: Any) -> Any:
    """OpenAPI 3.0 spells null and exclusive limits in a way of its own."""
    if isinstance(schema, list):
        return [_as_openapi(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    schema = {key: _as_openapi(each) for key, each in schema.items() if each not in (None, [])}
    if {"type": "null"} in schema.get("anyOf", ()):
        schema["anyOf"].remove({"type": "null"})
        schema["nullable"] = True
    if "exclusiveMinimum" in schema:
        schema |= {"minimum": schema["exclusiveMinimum"], "exclusiveMinimum": True}
    return {"items": {}, **schema} if schema.get("type") == "array" else schema
