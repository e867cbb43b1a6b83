"""Describes the suite file's JSON form in the OpenAPI schema, from the types that check it."""

from typing import Any

from drf_spectacular.extensions import OpenApiSerializerExtension

from evalsite.core.spec import SuiteSpec
from evalsite.web.api.structs import struct_schema


class SuiteDocumentSchema(OpenApiSerializerExtension):
    """The serializer's own fields, and beside them those of the suite file."""

    target_class = "suites.api.serializers.SuiteSerializer"
    match_subclasses = True

    def map_serializer(self, auto_schema: Any, direction: Any) -> Any:
        document = struct_schema(auto_schema, SuiteSpec, "SuiteFile")
        own = auto_schema._map_serializer(self.target, direction, bypass_extensions=True)
        return {**own, "properties": own["properties"] | document["properties"]}
