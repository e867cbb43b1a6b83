"""Health routes for load balancers and orchestrators. They need no credential."""

from typing import Any

from django.conf import settings
from django.db import DatabaseError
from django.utils.module_loading import import_string
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from evalsite import __version__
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
