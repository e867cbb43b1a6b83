from functools import cache
from typing import Any

from django.urls import path
from drf_spectacular.generators import SchemaGenerator
from drf_spectacular.views import SpectacularAPIView
from rest_framework.request import Request
from rest_framework.response import Response

from evalsite.web.api.formats import JSONRenderer
from evalsite.web.api.health import Liveness, Readiness
from evalsite.web.api.schema import inspecting
from evalsite.web.api.views import Route


@cache
def _schema() -> Any:
    with inspecting:
        return SchemaGenerator().get_schema(public=True)


class Schema(Route, SpectacularAPIView):
    """Made once, since anyone may ask for it and making it takes a second."""

    def listed_parameters(self) -> dict[str, bool]:
        return {"format": False}

    def handle_exception(self, exc: Exception) -> Response:
        """A refusal is JSON, as everywhere, even where the schema would have been YAML."""
        self.request.accepted_renderer = JSONRenderer()
        self.request.accepted_media_type = JSONRenderer.media_type
        return super().handle_exception(exc)

    def get_format_suffix(self, **kwargs: Any) -> str | None:
        """Elsewhere `?format=` names an export's format, so the framework doesn't read it."""
        return self.request.query_params.get("format")

    def _get_schema_response(self, request: Request) -> Response:
        return Response(_schema())


urlpatterns = [
    path("health", Readiness.as_view(), name="health"),
    path("health/ready", Readiness.as_view(), name="health-ready"),
    path("health/live", Liveness.as_view(), name="health-live"),
    path("schema", Schema.as_view(), name="schema"),
]
