"""The routes that belong to no app: health and the schema."""

from functools import cache
from typing import Any

from django.conf import settings
from django.db import DatabaseError
from django.urls import path
from django.utils.module_loading import import_string
from drf_spectacular.generators import SchemaGenerator
from drf_spectacular.utils import extend_schema
from drf_spectacular.views import SpectacularAPIView
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from evalsite import __version__
from evalsite.web.api.formats import JSONRenderer
from evalsite.web.api.schema import inspecting
from evalsite.web.api.views import Route


class HealthSerializer(serializers.Serializer):
    status = serializers.CharField(help_text="`up` or `down`.")
    version = serializers.CharField()
    checks = serializers.DictField(help_text="What was checked, by name.")


class Liveness(Route):
    authentication_classes = ()
    permission_classes = ()
    checks_query = False  # Probes add parameters to get past caches.

    @extend_schema(responses=HealthSerializer)
    def get(self, request: Request) -> Response:
        """Whether the process answers."""
        return Response({"status": "up", "version": __version__, "checks": {}})


class Readiness(Liveness):
    @extend_schema(responses={200: HealthSerializer, 503: HealthSerializer})
    def get(self, request: Request) -> Response:
        """Whether the server can do its work."""
        try:
            checks = {"database": "up", **_reports()}
        except DatabaseError:
            checks = {"database": "down"}
        body = {"status": checks["database"], "version": __version__, "checks": checks}
        return Response(body, 200 if checks["database"] == "up" else 503)


def _reports() -> dict[str, Any]:
    """Each asks the database. Having no worker is no reason to take the pages out of service."""
    reports = {name: import_string(path)() for name, path in settings.READINESS_REPORTS.items()}
    return {name: report for name, report in reports.items() if report is not None}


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
