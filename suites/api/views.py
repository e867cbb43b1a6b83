from io import BytesIO
from typing import Any

import django_filters
import msgspec
from django.conf import settings
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import mixins
from rest_framework.decorators import action
from rest_framework.parsers import MultiPartParser
from rest_framework.request import Request
from rest_framework.response import Response

from datasets.services import find_dataset
from evalsite.core.documents.source import json_spellings
from evalsite.errors import Path
from evalsite.web.api.formats import JSONParser
from evalsite.web.api.views import ScopedViewSet
from suites import services
from suites.api import serializers
from suites.api.serializers import SuiteDetailSerializer, SuiteSerializer
from suites.listing import SuiteFilter, listed_suites
from suites.models import Suite
from suites.services.cases import attach_dataset, detach_dataset, publish_cases
from suites.services.transfer import upload_suite, whole_document
from suites.services.trying import case_to_try, prepare_try_out, target_to_try, variant_to_try

# So that what was read can be sent back.
READ_ONLY = set(SuiteDetailSerializer.Meta.fields) - {"name"}


class SuiteApiFilter(SuiteFilter):
    name = django_filters.CharFilter()
    dataset_id = django_filters.UUIDFilter("dataset")
    target_id = django_filters.UUIDFilter("target_links__target", distinct=True)
    agent_id = django_filters.UUIDFilter("agents")
    agentId = django_filters.UUIDFilter("agents", help_text="The same as `agent_id`.")


class SpellingParser(JSONParser):
    """Keeps how a document's numbers were written, as reading a suite file does."""

    def parse(self, stream: Any, media_type: Any = None, parser_context: Any = None) -> Any:
        body = stream.read(settings.DATA_UPLOAD_MAX_MEMORY_SIZE + 1)
        document = super().parse(BytesIO(body), media_type, parser_context)
        parser_context["view"].spellings = json_spellings(body)
        return document


class Suites(mixins.ListModelMixin, mixins.RetrieveModelMixin, ScopedViewSet):
    queryset = Suite.listed()
    serializer_class = SuiteDetailSerializer
    filterset_class = SuiteApiFilter
    parser_classes = [SpellingParser]
    spellings: dict[Path, str] | None = None
    search_fields = ["name", "description"]
    ordering_fields = ["name", "created_at", "updated_at"]
    ordering = ["-created_at"]

    def get_queryset(self) -> Any:
        rows = super().get_queryset()
        return listed_suites(rows) if self.action == "list" else rows

    def get_serializer_class(self) -> Any:
        return SuiteSerializer if self.action == "list" else SuiteDetailSerializer

    def _save(
        self, document: dict[str, Any], existing: Suite | None, *, partial: bool = False
    ) -> Suite:
        document = {key: value for key, value in document.items() if key not in READ_ONLY}
        scope = self.scope
        return services.save_suite_document(
            scope.project,
            document,
            actor=scope.actor,
            existing=existing,
            partial=partial,
            spellings=self.spellings,
        )

    def _shown(self, suite: Suite) -> Response:
        return Response(self.get_serializer(suite).data)

    @extend_schema(responses={201: SuiteDetailSerializer})
    def create(self, request: Request) -> Response:
        """Takes the suite file's JSON form. It may name no local file or command."""
        return self.created(self._save(self.document, None))

    def update(self, request: Request, pk: str) -> Response:
        """Replaces the whole suite, and keeps its runs."""
        return self._shown(self._save(self.document, self.get_object()))

    def partial_update(self, request: Request, pk: str) -> Response:
        """Replaces the top-level keys that are given. Null removes one."""
        return self._shown(self._save(self.document, self.get_object(), partial=True))

    def destroy(self, request: Request, pk: str) -> Response:
        """Its runs and private cases are deleted too."""
        services.delete_suite(self.get_object(), actor=self.scope.actor)
        return Response(status=204)

    @extend_schema(
        parameters=[
            OpenApiParameter("standalone", bool, description="Write out shared parts too.")
        ],
        responses=OpenApiTypes.OBJECT,
    )
    @action(detail=True)
    def export(self, request: Request, pk: str) -> Response:
        """The suite file, as JSON, with its private cases."""
        standalone = request.query_params.get("standalone", "").lower() in ("1", "true")
        return Response(whole_document(self.get_object(), standalone=standalone))

    @extend_schema(
        request=serializers.SuiteUploadSerializer, responses={201: SuiteDetailSerializer}
    )
    @action(detail=False, methods=["post"], parser_classes=[MultiPartParser])
    def upload(self, request: Request) -> Response:
        """Stores a suite file. Mistakes come back with their lines."""
        values = self.validated(serializers.SuiteUploadSerializer)
        return self.created(upload_suite(self.scope.project, **values, actor=self.scope.actor)[0])

    @extend_schema(request=serializers.SuiteCopySerializer, responses={201: SuiteDetailSerializer})
    @action(detail=True, methods=["post"])
    def duplicate(self, request: Request, pk: str) -> Response:
        values = self.validated(serializers.SuiteCopySerializer)
        copy = services.duplicate_suite(self.get_object(), **values, actor=self.scope.actor)
        return self.created(copy)

    @extend_schema(request=serializers.SuiteAttachSerializer)
    @action(detail=True, methods=["post"])
    def attach(self, request: Request, pk: str) -> Response:
        """Links a public dataset. Private cases are removed, unless `save_as` keeps them."""
        values, suite = self.validated(serializers.SuiteAttachSerializer), self.get_object()
        dataset = find_dataset(self.scope.project, values["dataset"])
        attach_dataset(suite, dataset, save_as=values.get("save_as"), actor=self.scope.actor)
        return self._shown(suite)

    @extend_schema(request=serializers.SuiteDetachSerializer)
    @action(detail=True, methods=["post"])
    def detach(self, request: Request, pk: str) -> Response:
        """Gives the suite a private copy of its public dataset, with or without the cases."""
        values, suite = self.validated(serializers.SuiteDetachSerializer), self.get_object()
        detach_dataset(suite, **values, actor=self.scope.actor)
        return self._shown(suite)

    @extend_schema(request=serializers.SuitePublishSerializer)
    @action(detail=True, methods=["post"])
    def publish(self, request: Request, pk: str) -> Response:
        """Makes the private cases a public dataset."""
        values, suite = self.validated(serializers.SuitePublishSerializer), self.get_object()
        publish_cases(suite, **values, actor=self.scope.actor)
        return self._shown(suite)

    @extend_schema(
        request=serializers.TryOutSerializer, responses=serializers.TryOutResultSerializer
    )
    @action(detail=True, methods=["post"], url_path="try-out")
    def try_out(self, request: Request, pk: str) -> Response:
        """Sends one case as a run would, and stores nothing."""
        values, suite = self.validated(serializers.TryOutSerializer), self.get_object()
        send = prepare_try_out(
            suite,
            case_to_try(suite, values.get("case"), values.get("data"), values.get("turns")),
            target=target_to_try(suite, values.get("target")),
            variant=variant_to_try(suite, values.get("variant")),
            with_metrics=values["metrics"],
            caller_token=self.caller.oidc_token,
        )
        return Response(msgspec.to_builtins(send()))
