from typing import Any

import msgspec
from drf_spectacular.utils import extend_schema
from rest_framework import mixins
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from evalsite.web.api.views import ScopedViewSet
from runs.live import monitors, trends
from runs.live.api import serializers
from runs.live.models import Monitor


class Monitors(
    mixins.ListModelMixin,
    mixins.RetrieveModelMixin,
    mixins.CreateModelMixin,
    mixins.UpdateModelMixin,
    mixins.DestroyModelMixin,
    ScopedViewSet,
):
    queryset = Monitor.objects.exclude(name=monitors.ON_REQUEST).select_related("project", "suite")
    serializer_class = serializers.MonitorSerializer
    search_fields = ["name"]
    ordering_fields = ["name", "created_at"]
    ordering = ["name"]

    def perform_create(self, serializer: Any) -> None:
        serializer.instance = Monitor(project=self.scope.project)
        self.perform_update(serializer)

    def perform_update(self, serializer: Any) -> None:
        _, serializer.instance.new_secret = monitors.save_monitor(
            serializer.instance, **serializer.validated_data, actor=self.scope.actor
        )

    def perform_destroy(self, instance: Monitor) -> None:
        monitors.delete_monitor(instance, actor=self.scope.actor)

    @extend_schema(
        parameters=[serializers.TrendQuerySerializer], responses=serializers.MonitorTrendSerializer
    )
    @action(detail=True)
    def trend(self, request: Request, pk: str) -> Response:
        """The score over time, with its interval."""
        query = self._query(serializers.TrendQuerySerializer)
        return Response(msgspec.to_builtins(trends.trend(self.get_object(), **query)))

    @extend_schema(
        parameters=[serializers.GroupsQuerySerializer],
        responses=serializers.GroupComparisonSerializer,
    )
    @action(detail=True)
    def compare(self, request: Request, pk: str) -> Response:
        """Whether two values of the metadata, such as two releases, differ in their score."""
        query = self._query(serializers.GroupsQuerySerializer)
        return Response(msgspec.to_builtins(trends.compare_groups(self.get_object(), **query)))

    @extend_schema(request=None)
    @action(detail=True, methods=["post"])
    def reset(self, request: Request, pk: str) -> Response:
        """Ends an alarm, and learns a new reference."""
        monitors.start_reference(self.get_object(), actor=self.scope.actor)
        return Response(self.get_serializer(self.get_object()).data)

    def _query(self, serializer_class: Any) -> dict[str, Any]:
        query = serializer_class(data=self.request.query_params.dict())
        query.is_valid(raise_exception=True)
        return query.validated_data
