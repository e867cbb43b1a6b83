"""The collections `metrics`, `evaluators` and `metric-providers`."""

from typing import Any

from drf_spectacular.utils import OpenApiParameter, extend_schema, extend_schema_field
from rest_framework import mixins, serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from evalsite.core.metrics.judging.ready import READY_EVALUATORS
from evalsite.targets.models import Target
from evalsite.web.api.serializers import OWNED_FIELDS, OwnedSerializer, ScopedNameOrId, Serializer
from evalsite.web.api.views import ScopedViewSet
from metrics import evaluators, providers
from metrics.listing import catalog_entries, evaluator_outputs, find_entry
from metrics.models import Evaluator, Provider, ProviderMetric


class MetricOutputSerializer(Serializer):
    name = serializers.CharField()
    description = serializers.CharField()
    lower_is_better = serializers.BooleanField()
    bounded = serializers.BooleanField(help_text="From 0 to 1, and so part of a score.")
    binary = serializers.BooleanField()


class MetricSerializer(Serializer):
    id = serializers.CharField(help_text="What a suite's metric has as its `type`.")
    display_name = serializers.CharField()
    description = serializers.CharField()
    needs_judge = serializers.BooleanField()
    install_hint = serializers.CharField(allow_null=True, help_text="Null if it is installed.")
    provider = serializers.CharField(allow_null=True)
    version = serializers.IntegerField(allow_null=True, help_text="Of a provider's declaration.")
    outputs = MetricOutputSerializer(many=True)
    config_schema = serializers.JSONField(source="declaration.config_schema")
    input_schema = serializers.JSONField(source="declaration.input_schema")
    output_schema = serializers.JSONField(source="declaration.output_schema")


class Metrics(ScopedViewSet):
    """The metrics of this installation, and those of your projects' providers."""

    serializer_class = MetricSerializer
    filter_backends = ()

    def list(self, request: Request) -> Response:
        page = self.paginate_queryset(self._entries())
        return self.get_paginated_response(self.get_serializer(page, many=True).data)

    @extend_schema(
        parameters=[
            OpenApiParameter("id", str, OpenApiParameter.PATH),
            OpenApiParameter("provider", str, description="For a provider's metric, its name."),
        ]
    )
    def retrieve(self, request: Request, pk: str) -> Response:
        entry = find_entry(self._entries(), pk, request.query_params.get("provider"))
        return Response(self.get_serializer(entry).data)

    def _entries(self) -> Any:
        named = self.request.query_params.get("project")
        return catalog_entries(
            (self.caller.scope(named) if named else self.caller).all(ProviderMetric)
        )


class EvaluatorSerializer(OwnedSerializer):
    judge = ScopedNameOrId(
        queryset=Target.objects.filter(private=False), required=False, allow_null=True
    )
    outputs = serializers.SerializerMethodField()

    class Meta:
        model = Evaluator
        fields = [*OWNED_FIELDS, *evaluators.SETTINGS, "outputs"]
        validators: list[Any] = []

    @extend_schema_field(MetricOutputSerializer(many=True))
    def get_outputs(self, evaluator: Evaluator) -> Any:
        return MetricOutputSerializer(evaluator_outputs(evaluator.config), many=True).data


class ReadyEvaluatorSerializer(Serializer):
    name = serializers.CharField()
    description = serializers.CharField()
    config = serializers.JSONField()


class Editable(
    mixins.ListModelMixin,
    mixins.RetrieveModelMixin,
    mixins.CreateModelMixin,
    mixins.UpdateModelMixin,
    mixins.DestroyModelMixin,
    ScopedViewSet,
):
    search_fields = ["name"]
    ordering_fields = ["name", "created_at", "updated_at"]
    ordering = ["name"]

    def perform_create(self, serializer: Any) -> None:
        self.perform_update(serializer)


class Evaluators(Editable):
    """Prompts for a judge, which a suite names as a metric's `evaluator`."""

    queryset = Evaluator.objects.select_related("project")
    serializer_class = EvaluatorSerializer

    def perform_update(self, serializer: Any) -> None:
        serializer.instance = evaluators.save_evaluator(
            self.scope.project,
            serializer.validated_data,
            existing=serializer.instance,
            actor=self.scope.actor,
        )

    def perform_destroy(self, instance: Evaluator) -> None:
        evaluators.delete_evaluator(instance, actor=self.scope.actor)

    @extend_schema(
        summary="The evaluators that every project has",
        responses=ReadyEvaluatorSerializer(many=True),
    )
    @action(detail=False, filter_backends=())
    def ready(self, request: Request) -> Response:
        ready: Any = list(READY_EVALUATORS.values())
        page = self.paginate_queryset(ready)
        return self.get_paginated_response(ReadyEvaluatorSerializer(page, many=True).data)


class MetricProviderSerializer(OwnedSerializer):
    token = serializers.CharField(
        write_only=True,
        required=False,
        allow_blank=True,
        max_length=8000,
        help_text="Sent as a bearer token. Empty removes it, and so does a new address.",
    )
    has_token = serializers.BooleanField(read_only=True)

    class Meta:
        model = Provider
        fields = [
            *OWNED_FIELDS,
            *("name", "url", "token", "has_token", "concurrency"),
            *("sync_minutes", "synced_at", "sync_error"),
        ]
        validators: list[Any] = []


class Providers(Editable):
    """Other services that speak the metric provider protocol. Saving one reads its catalog."""

    queryset = Provider.objects.select_related("project")
    serializer_class = MetricProviderSerializer

    def perform_update(self, serializer: Any) -> None:
        values, actor = dict(serializer.validated_data), self.scope.actor
        token = values.pop("token", None)
        provider = providers.save_provider(
            self.scope.project, values, existing=serializer.instance, token=token, actor=actor
        )
        serializer.instance = providers.sync_provider(provider, actor=actor)

    def perform_destroy(self, instance: Provider) -> None:
        providers.delete_provider(instance, actor=self.scope.actor)

    @extend_schema(summary="Read its catalog now; a failure is in `sync_error`", request=None)
    @action(detail=True, methods=["post"])
    def sync(self, request: Request, pk: str) -> Response:
        provider = providers.sync_provider(self.get_object(), actor=self.scope.actor)
        return Response(self.get_serializer(provider).data)
