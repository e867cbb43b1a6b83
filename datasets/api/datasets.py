"""`/datasets`: whole datasets, their schemas, imports, exports and files."""

from typing import Any

import msgspec
from django.db import transaction
from django.db.models import QuerySet
from django.http.response import HttpResponseBase
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import mixins, serializers
from rest_framework.decorators import action
from rest_framework.parsers import MultiPartParser
from rest_framework.request import Request
from rest_framework.response import Response

from datasets import services, uploads
from datasets.api import serializers as shapes
from datasets.downloads import export_response, file_response
from datasets.models import Dataset
from datasets.services import ImportReport
from evalsite.core.cases import config
from evalsite.errors import Conflict, TooLarge
from evalsite.web.api.views import ScopedViewSet

FILE_CONTENT = {(200, "*/*"): OpenApiTypes.BINARY}


def query_of(request: Request, shape: type[serializers.Serializer]) -> dict[str, Any]:
    query = shape(data=request.query_params)
    query.is_valid(raise_exception=True)
    return query.validated_data


def report_body(dataset: Dataset, report: ImportReport) -> dict[str, Any]:
    return {"dataset": None if dataset._state.adding else dataset.pk, **report.document()}


def changeable(dataset: Dataset) -> Dataset:
    if dataset.archived:
        raise Conflict(f"The dataset '{dataset}' was deleted, and is kept only for past runs.")
    return dataset


class UploadParser(MultiPartParser):
    """Refuses an upload that is too large before it is received."""

    def parse(self, stream: Any, media_type: Any = None, parser_context: Any = None) -> Any:
        limit = config.max_file_bytes()
        if int(parser_context["request"].META.get("CONTENT_LENGTH") or 0) > limit + config.MEGABYTE:
            raise TooLarge(f"The file is over the limit of {config.megabytes(limit)}.")
        return super().parse(stream, media_type, parser_context)


class Datasets(
    mixins.ListModelMixin,
    mixins.CreateModelMixin,
    mixins.RetrieveModelMixin,
    mixins.UpdateModelMixin,
    mixins.DestroyModelMixin,
    ScopedViewSet,
):
    """The list has the public datasets. A suite's private one is reached by its id."""

    queryset = Dataset.objects.select_related("project")
    filterset_fields = ["name"]
    search_fields = ["name", "description"]
    ordering_fields = ["name", "created_at", "updated_at", "case_count"]
    ordering = ["-created_at"]

    def get_queryset(self) -> QuerySet[Dataset]:
        datasets = super().get_queryset()
        if self.action == "list":
            return datasets.filter(private=False, archived=False)
        if self.action in ("export", "download_file"):  # runs still read an archived one
            return datasets
        return datasets.filter(archived=False)

    def get_serializer_class(self) -> Any:
        return shapes.NewDatasetSerializer if self.action == "create" else shapes.DatasetSerializer

    @transaction.atomic
    def perform_create(self, serializer: Any) -> None:
        given, actor = dict(serializer.validated_data), self.scope.actor
        cases = given.pop("cases", None)
        serializer.instance = services.create_dataset(self.scope.project, **given, actor=actor)
        if cases:
            services.add_cases(serializer.instance, cases, actor=actor)

    @transaction.atomic
    def perform_update(self, serializer: Any) -> None:
        given, actor = dict(serializer.validated_data), self.scope.actor
        if (fields := given.pop("fields", None)) is not None:
            services.change_schema(serializer.instance, fields, actor=actor)
        if given:
            services.update_dataset(serializer.instance, **given, actor=actor)

    def perform_destroy(self, instance: Dataset) -> None:
        services.delete_public_dataset(instance, actor=self.scope.actor)

    @extend_schema(request=shapes.SchemaChangeSerializer, responses=shapes.SchemaReportSerializer)
    @action(["PUT"], detail=True, url_path="schema", url_name="schema")
    def change_schema(self, request: Request, pk: str) -> Response:
        """Change the schema, or with `preview` learn what that would invalidate."""
        given = self.validated(shapes.SchemaChangeSerializer)
        report = services.change_schema(self.get_object(), **given, actor=self.scope.actor)
        return Response(msgspec.to_builtins(report))

    @extend_schema(request=shapes.DatasetCopySerializer, responses={201: shapes.DatasetSerializer})
    @action(["POST"], detail=True)
    def copy(self, request: Request, pk: str) -> Response:
        """A new public dataset with the same schema and cases."""
        given = self.validated(shapes.DatasetCopySerializer)
        actor = self.scope.actor
        return self.created(
            services.copy_dataset(self.get_object(), **given, private=False, actor=actor)
        )

    @extend_schema(request=shapes.DatasetImportSerializer, responses=shapes.ImportReportSerializer)
    @action(
        ["POST"], detail=True, url_path="import", url_name="import", parser_classes=[UploadParser]
    )
    def import_file(self, request: Request, pk: str) -> Response:
        """Import a CSV, TSV, XLSX, JSON, JSON Lines, Parquet, ZIP or gzip file."""
        dataset, given = self.get_object(), self.validated(shapes.DatasetImportSerializer)
        with uploads.as_path(given.pop("file")) as path:
            report = services.import_file(dataset, path, **given, actor=self.scope.actor)
        return Response(report_body(dataset, report))

    @extend_schema(
        operation_id="datasets_import_by_name",
        request=shapes.NamedDatasetImportSerializer,
        responses=shapes.ImportReportSerializer,
    )
    @action(["POST"], detail=False, url_path="import", parser_classes=[UploadParser])
    def import_by_name(self, request: Request) -> Response:
        """Import into the dataset of this name, which is created if there is none."""
        given = self.validated(shapes.NamedDatasetImportSerializer)
        with uploads.as_path(given.pop("file")) as path:
            dataset, report = services.import_into(
                self.scope.project, path=path, **given, actor=self.scope.actor
            )
        return Response(report_body(dataset, report))

    @extend_schema(parameters=[shapes.ExportQuery], responses=FILE_CONTENT)
    @action(["GET"], detail=True)
    def export(self, request: Request, pk: str) -> HttpResponseBase:
        """The header `Evalsite-Warnings` lists, as JSON, what the format could not hold."""
        query = query_of(request, shapes.ExportQuery)
        return export_response(services.export_dataset(self.get_object(), **query))

    @extend_schema(
        request=shapes.DatasetFileSerializer, responses={201: shapes.DatasetFileSerializer}
    )
    @action(["POST"], detail=True, parser_classes=[UploadParser])
    def files(self, request: Request, pk: str) -> Response:
        """Store a file, for use as the value of a file field."""
        upload = self.validated(shapes.DatasetFileSerializer)["file"]
        return Response(
            {"reference": services.add_file(self.get_object(), upload.name, upload)}, 201
        )

    @extend_schema(
        parameters=[OpenApiParameter("reference", required=True)], responses=FILE_CONTENT
    )
    @files.mapping.get
    def download_file(self, request: Request, pk: str) -> HttpResponseBase:
        """The file that a file field's value refers to."""
        return file_response(self.get_object(), request.query_params.get("reference", ""))
