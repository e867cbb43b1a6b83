"""Describes the suite file's JSON form in the OpenAPI schema, from the types that check it."""

from typing import Any

import msgspec
from drf_spectacular.extensions import OpenApiSerializerExtension
from drf_spectacular.plumbing import ResolvedComponent

from evalsite.core.spec import SuiteSpec

PREFIX = "SuiteFile"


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


class SuiteDocumentSchema(OpenApiSerializerExtension):
    """The serializer's own fields, and beside them those of the suite file."""

    target_class = "suites.api.serializers.SuiteSerializer"
    match_subclasses = True

    def map_serializer(self, auto_schema: Any, direction: Any) -> Any:
        reference = f"#/components/schemas/{PREFIX}{{name}}"
        _, parts = msgspec.json.schema_components([SuiteSpec], ref_template=reference)
        document = _as_openapi(parts.pop("SuiteSpec"))
        for name, part in parts.items():
            component = ResolvedComponent(
                PREFIX + name, ResolvedComponent.SCHEMA, _as_openapi(part), PREFIX + name
            )
            auto_schema.registry.register_on_missing(component)
        own = auto_schema._map_serializer(self.target, direction, bypass_extensions=True)
        return {**own, "properties": own["properties"] | document["properties"]}
