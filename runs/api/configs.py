from typing import Any

import django_filters
from drf_spectacular.utils import extend_schema
from rest_framework import mixins
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from evalsite.web.api.views import ScopedViewSet
from runs.api import requests
from runs.api.requests import asked_options, with_links_found
from runs.api.runs import estimated
from runs.api.serializers import EstimateSerializer, RunConfigSerializer, RunSerializer
from runs.live.webhooks import save_with_webhook
from runs.models import RunConfig
from runs.services import start_run
from runs.services.configs import delete_config
from runs.services.options import options_of


class RunConfigFilter(django_filters.FilterSet):
    name = django_filters.CharFilter()
    suite = django_filters.UUIDFilter()
    target = django_filters.UUIDFilter("targets")


class RunConfigs(
    mixins.ListModelMixin,
    mixins.RetrieveModelMixin,
    mixins.CreateModelMixin,
    mixins.UpdateModelMixin,
    mixins.DestroyModelMixin,
    ScopedViewSet,
):
    queryset = RunConfig.objects.select_related("project", "suite").prefetch_related(
        "targets", "evaluators"
    )
    serializer_class = RunConfigSerializer
    filterset_class = RunConfigFilter
    search_fields = ["name", "description"]
    ordering_fields = ["name", "created_at", "updated_at"]
    ordering = ["-created_at"]

    def perform_create(self, serializer: Any) -> None:
        serializer.instance = RunConfig(suite=serializer.validated_data["suite"])
        self.perform_update(serializer)

    def perform_update(self, serializer: Any) -> None:
        values = with_links_found(serializer.instance.suite, serializer.validated_data)
        serializer.instance.new_secret = save_with_webhook(
            serializer.instance, **values, actor=self.scope.actor
        )

    def perform_destroy(self, instance: RunConfig) -> None:
        delete_config(instance, actor=self.scope.actor)

    @extend_schema(request=requests.ConfiguredStartSerializer, responses={201: RunSerializer})
    @action(detail=True, methods=["post"])
    def run(self, request: Request, pk: str) -> Response:
        """Starts a run of every case on every agent. The body may be empty."""
        config, values = self.get_object(), self.validated(requests.ConfiguredStartSerializer)
        options = asked_options(config.suite, options_of(config), values)
        run = start_run(config.suite, options, actor=self.scope.actor)
        return Response(RunSerializer(run).data, 201)

    @extend_schema(
        request=requests.ConfiguredEstimateRequestSerializer, responses=EstimateSerializer
    )
    @action(detail=True, methods=["post"])
    def estimate(self, request: Request, pk: str) -> Response:
        """The calls, cost and time of the run that the same body would start."""
        config = self.get_object()
        values = self.validated(requests.ConfiguredEstimateRequestSerializer)
        return estimated(config.suite, options_of(config), values)
