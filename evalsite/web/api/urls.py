from functools import cache
from typing import Any

from django.urls import path
from drf_spectacular.generators import SchemaGenerator
from drf_spectacular.views import SpectacularAPIView
from rest_framework.request import Request
from rest_framework.response import Response

from evalsite.web.api.health import Liveness, Readiness


@cache
def _schema() -> Any:
    return SchemaGenerator().get_schema(public=True)


class Schema(SpectacularAPIView):
    """Made once, since anyone may ask for it and making it takes a second."""

    checks_access = True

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
