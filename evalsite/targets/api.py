from typing import Any, NamedTuple

from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework import mixins
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from evalsite.accounts.models import Role
from evalsite.core.targets.spec import TargetSpec
from evalsite.targets import probing, services
from evalsite.targets.documents import read_target
from evalsite.targets.models import Target
from evalsite.targets.opening import Secrets, open_draft
from evalsite.targets.serializers import (
    ChosenDeploymentsSerializer,
    ConnectionTestSerializer,
    DeploymentSerializer,
    RouteSerializer,
    TargetSerializer,
    ToolSerializer,
)
from evalsite.web.api.views import ScopedViewSet


class _Given(NamedTuple):
    spec: TargetSpec
    credential: str | None
    secrets: Secrets


class Targets(
    mixins.ListModelMixin,
    mixins.RetrieveModelMixin,
    mixins.CreateModelMixin,
    mixins.UpdateModelMixin,
    mixins.DestroyModelMixin,
    ScopedViewSet,
):
    """Models, applications, agents and MCP toolsets. `?private=true` lists the suites' own."""

    queryset = Target.objects.select_related("project")
    serializer_class = TargetSerializer
    filterset_fields = ["name", "kind", "protocol", "model", "private"]
    search_fields = ["name", "model", "url", "description"]
    ordering_fields = ["name", "kind", "protocol", "model", "created_at", "updated_at"]
    ordering = ["name"]
    # These call the target with its key.
    roles = dict.fromkeys(("tools", "endpoints", "deployments"), Role.EDITOR)

    def filter_queryset(self, queryset: QuerySet[Any]) -> QuerySet[Any]:
        if "private" not in self.request.query_params:
            queryset = queryset.filter(private=False)
        return super().filter_queryset(queryset)

    def perform_create(self, serializer: Any) -> None:
        serializer.instance = self._save(_read(serializer.validated_data, {}), None)

    def perform_update(self, serializer: Any) -> None:
        target = serializer.instance
        kept = target.definition if serializer.partial else {}
        self._save(_read(serializer.validated_data, kept), target)

    def perform_destroy(self, instance: Target) -> None:
        services.delete_target(instance, actor=self.scope.actor)

    @extend_schema(request=None, responses=ConnectionTestSerializer)
    @action(detail=True, methods=["post"])
    def test(self, request: Request, pk: str) -> Response:
        """Make one small call. A failure is reported with status 200 and `ok: false`."""
        test = probing.check_connection(self.get_object(), caller_token=self.caller.oidc_token)
        return Response(ConnectionTestSerializer(test).data)

    @extend_schema(
        operation_id="targets_test_unsaved",
        request=TargetSerializer,
        responses=ConnectionTestSerializer,
    )
    @action(detail=False, methods=["post"], url_path="test", url_name="test-unsaved")
    def test_unsaved(self, request: Request) -> Response:
        """Test a target without saving it."""
        given = _read(self.validated(TargetSerializer), {})
        endpoint = open_draft(
            self.scope.project, given.spec, credential=given.credential, secrets=given.secrets
        )
        return Response(ConnectionTestSerializer(probing.check_endpoint(endpoint)).data)

    @extend_schema(responses=ToolSerializer(many=True), filters=False)
    @action(detail=True)
    def tools(self, request: Request, pk: str) -> Response:
        """The tools of an MCP toolset."""
        tools = probing.list_tools(self.get_object(), caller_token=self.caller.oidc_token)
        return self._page_of(tools, ToolSerializer)

    @extend_schema(responses=RouteSerializer(many=True), filters=False)
    @action(detail=True)
    def endpoints(self, request: Request, pk: str) -> Response:
        """A DIAL application's routes, or the paths in a service's `/openapi.json`."""
        found = probing.list_routes(self.get_object(), caller_token=self.caller.oidc_token)
        return self._page_of(found, RouteSerializer)

    @extend_schema(responses=DeploymentSerializer(many=True), filters=False)
    @action(detail=True)
    def deployments(self, request: Request, pk: str) -> Response:
        """The models, applications and toolsets that this target's server offers."""
        found = probing.discover_beside(self.get_object(), caller_token=self.caller.oidc_token)
        return self._page_of(found, DeploymentSerializer)

    @extend_schema(
        request=ChosenDeploymentsSerializer,
        responses={201: TargetSerializer(many=True)},
        filters=False,
    )
    @deployments.mapping.post
    def add_deployments(self, request: Request, pk: str) -> Response:
        """Add some of those as targets, with this target's key."""
        added = probing.add_discovered(
            self.get_object(),
            self.validated(ChosenDeploymentsSerializer)["ids"],
            caller_token=self.caller.oidc_token,
            actor=self.scope.actor,
        )
        results = self.get_serializer(added, many=True).data
        return Response(
            {"count": len(added), "next": None, "previous": None, "results": results}, 201
        )

    def _save(self, given: _Given, existing: Target | None) -> Target:
        return services.save_target(
            self.scope.project,
            given.spec,
            existing=existing,
            credential=given.credential,
            secrets=given.secrets,
            actor=self.scope.actor,
        )

    def _page_of(self, items: Any, serializer_class: Any) -> Response:
        page = serializer_class(self.paginate_queryset(items), many=True)
        return self.get_paginated_response(page.data)


def _read(given: dict[str, Any], kept: dict[str, Any]) -> _Given:
    document = {**kept, **given}
    credential = (document.pop("api_key") or "") if "api_key" in document else None
    preset = document.pop("preset", None)
    secrets = document.pop("secrets", {})
    return _Given(read_target(document, preset=preset), credential, secrets)
