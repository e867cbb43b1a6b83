"""What the OpenAPI schema says about every route."""

from functools import cache
from threading import Lock
from typing import Any

from drf_spectacular import openapi
from drf_spectacular.extensions import OpenApiAuthenticationExtension
from drf_spectacular.generators import SchemaGenerator
from drf_spectacular.utils import OpenApiParameter
from rest_framework import serializers

# A view's inspector may be shared by its class, and holds what it is looking at.
inspecting = Lock()


@cache
def query_parameters(callback: Any, method: str) -> dict[str, bool]:
    """The names that the schema lists for a route, each with whether it may be repeated."""
    generator = SchemaGenerator()
    with inspecting:
        inspector = generator.create_view(callback, method).schema
        inspector.registry, inspector.method, inspector.path = generator.registry, method, ""
        listed = inspector._get_parameters()
    return {
        each["name"]: each["schema"].get("type") == "array" and each.get("explode", True)
        for each in listed
        if each["in"] == "query"
    }


class ProblemSerializer(serializers.Serializer):
    path = serializers.CharField(allow_blank=True, help_text="Such as `metrics[0].type`.")
    code = serializers.CharField()
    message = serializers.CharField()
    line = serializers.IntegerField(allow_null=True, help_text="In an uploaded file.")


class ErrorDetailSerializer(serializers.Serializer):
    code = serializers.CharField()
    message = serializers.CharField()
    problems = ProblemSerializer(many=True)


class ErrorSerializer(serializers.Serializer):
    error = ErrorDetailSerializer()


class CallerScheme(OpenApiAuthenticationExtension):
    target_class = "evalsite.web.api.authentication.CallerAuthentication"
    name = ["apiKey", "bearer"]

    def get_security_requirement(self, auto_schema: Any) -> list[dict[str, list[Any]]]:
        return [{name: []} for name in self.name]

    def get_security_definition(self, auto_schema: Any) -> list[dict[str, str]]:
        return [
            {"type": "apiKey", "in": "header", "name": "Api-Key"},
            {"type": "http", "scheme": "bearer", "description": "An API key or an OIDC token."},
        ]


class AutoSchema(openapi.AutoSchema):
    def get_override_parameters(self) -> list[Any]:
        view: Any = self.view
        action = getattr(view, "action", None)
        if action == "list" and view.parent_model is None:
            return [OpenApiParameter("project", description="Only this project, by name or id.")]
        tag = OpenApiParameter("ETag", location="header", response=[200])
        condition = OpenApiParameter(
            "If-Match", location="header", description="An ETag: answers 412 if it is stale."
        )
        by_action = {
            "retrieve": [tag],
            "update": [tag, condition],
            "partial_update": [tag, condition],
            "destroy": [condition],
        }
        return (
            by_action.get(action or "", []) if getattr(view, "queryset", None) is not None else []
        )

    def _get_response_bodies(self, direction: Any = "response") -> Any:
        refusal = self._get_response_for_code(ErrorSerializer, "4XX", ["application/json"])
        bodies = super()._get_response_bodies(direction)
        return {**bodies, "4XX": {**refusal, "description": "The request was refused."}}
