"""Health routes for load balancers and orchestrators. They need no credential."""

from django.db import DatabaseError, connection
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from evalsite import __version__


class HealthSerializer(serializers.Serializer):
    status = serializers.CharField(help_text="`up` or `down`.")
    version = serializers.CharField()
    checks = serializers.DictField(help_text="What was checked, by name.")


class Liveness(APIView):
    checks_access = True
    authentication_classes = ()
    permission_classes = ()

    @extend_schema(responses=HealthSerializer)
    def get(self, request: Request) -> Response:
        """Whether the process answers."""
        return Response({"status": "up", "version": __version__, "checks": {}})


class Readiness(Liveness):
    @extend_schema(responses={200: HealthSerializer, 503: HealthSerializer})
    def get(self, request: Request) -> Response:
        """Whether the server can do its work."""
        status = "up" if _database_answers() else "down"
        body = {"status": status, "version": __version__, "checks": {"database": status}}
        return Response(body, 200 if status == "up" else 503)


def _database_answers() -> bool:
    try:
        with connection.cursor() as cursor:
            cursor.execute("SELECT 1")
    except DatabaseError:
        return False
    return True
