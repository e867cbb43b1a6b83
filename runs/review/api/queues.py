from typing import Any

from django.db.models import QuerySet
from django.http.response import HttpResponseBase
from drf_spectacular.utils import extend_schema, extend_schema_view
from rest_framework import mixins
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from datasets import uploads
from datasets.api.datasets import FILE_CONTENT, UploadParser, query_of
from evalsite.web.api.views import ScopedViewSet
from runs.review.answers import answers_by_number
from runs.review.api import serializers as shapes
from runs.review.api.reports import CalibrationSerializer
from runs.review.calibration import calibrate
from runs.review.judges import judge_of
from runs.review.label_export import labels_response
from runs.review.label_import import import_labels
from runs.review.labels import find_item, give_label, waiting_for, withdraw_label
from runs.review.models import Label, ReviewItem, ReviewQueue
from runs.review.queues import create_queue, delete_queue, update_queue


class Queues(
    mixins.ListModelMixin,
    mixins.RetrieveModelMixin,
    mixins.UpdateModelMixin,
    mixins.DestroyModelMixin,
    ScopedViewSet,
):
    """Random samples of a run's answers, to label."""

    queryset = ReviewQueue.objects.select_related("project", "run")
    serializer_class = shapes.ReviewQueueSerializer
    filterset_fields = ["run", "output"]
    search_fields = ["output", "run__name"]
    ordering_fields = ["created_at"]
    ordering = ["-created_at"]

    @extend_schema(
        request=shapes.NewReviewQueueSerializer, responses={201: shapes.ReviewQueueSerializer}
    )
    def create(self, request: Request) -> Response:
        given = self.validated(shapes.NewReviewQueueSerializer)
        return self.created(create_queue(**given, actor=self.scope.actor))

    def perform_update(self, serializer: Any) -> None:
        given, actor = serializer.validated_data, self.scope.actor
        serializer.instance = update_queue(serializer.instance, **given, actor=actor)

    def perform_destroy(self, instance: ReviewQueue) -> None:
        delete_queue(instance, actor=self.scope.actor)

    @extend_schema(parameters=[shapes.CalibrationQuery], responses=CalibrationSerializer)
    @action(["GET"], detail=True)
    def calibration(self, request: Request, pk: str) -> Response:
        """Each version of the judge against the labels, and the reviewers against each other."""
        return Response(calibrate(self.get_object(), **query_of(request, shapes.CalibrationQuery)))

    @extend_schema(
        request=shapes.LabelImportSerializer, responses=shapes.LabelImportReportSerializer
    )
    @action(
        ["POST"], detail=True, url_path="import", url_name="import", parser_classes=[UploadParser]
    )
    def import_file(self, request: Request, pk: str) -> Response:
        """Import labels from a CSV, XLSX or JSON Lines file: all of them, or none."""
        queue, given = self.get_object(), self.validated(shapes.LabelImportSerializer)
        upload = given.pop("file")
        with uploads.as_path(upload) as path:
            return Response(
                import_labels(queue, path, name=upload.name, **given, actor=self.scope.actor)
            )

    @extend_schema(parameters=[shapes.LabelExportQuery], responses=FILE_CONTENT)
    @action(["GET"], detail=True)
    def export(self, request: Request, pk: str) -> HttpResponseBase:
        """The labels, with empty rows for the answers that have none."""
        query = query_of(request, shapes.LabelExportQuery)
        return labels_response(self.get_object(), query["format"], blank=query["blank"])


@extend_schema_view(list=extend_schema(parameters=[shapes.ReviewItemQuery]))
class Items(mixins.ListModelMixin, ScopedViewSet):
    """A queue's answers, in the order in which to label them."""

    queryset = ReviewItem.objects.all()
    serializer_class = shapes.ReviewItemSerializer
    parent_model, parent_field = ReviewQueue, "queue"
    lookup_url_kwarg, lookup_value_converter = "number", "int"
    filter_backends = []

    def filter_queryset(self, queryset: QuerySet[Any]) -> QuerySet[Any]:
        is_narrowed = query_of(self.request, shapes.ReviewItemQuery)["waiting"]
        return waiting_for(self.parent, self.scope.actor) if is_narrowed else queryset

    def paginate_queryset(self, queryset: Any) -> Any:
        items: Any = super().paginate_queryset(queryset)
        answers = answers_by_number(self.parent.run, [item.trial_number for item in items])
        judge = judge_of(self.parent)
        for item in items:
            answer = answers[item.trial_number]
            item.question = answer.question
            item.answer, item.answer_b, *_ = *judge.shown(answer).values(), None
        return items

    def find_object(self, reference: str) -> ReviewItem:
        return find_item(self.parent, int(reference))

    @extend_schema(request=shapes.NewLabelSerializer, responses=shapes.LabelSerializer)
    @action(["PUT"], detail=True)
    def label(self, request: Request, **_: Any) -> Response:
        """Give the caller's label, in place of any earlier one."""
        given = self.validated(shapes.NewLabelSerializer)
        label = give_label(self.get_object(), **given, actor=self.scope.actor)
        return Response(shapes.LabelSerializer(label).data)

    @extend_schema(responses={204: None})
    @label.mapping.delete
    def withdraw(self, request: Request, **_: Any) -> Response:
        """Take the caller's label back."""
        withdraw_label(self.get_object(), self.scope.actor)
        return Response(status=204)


class Labels(mixins.ListModelMixin, ScopedViewSet):
    """The labels of a queue's answers, wherever they were given."""

    queryset = Label.objects.all()
    serializer_class = shapes.LabelSerializer
    parent_model, parent_field = ReviewQueue, "queue"
    filterset_fields = ["verdict", "reviewer", "source"]
    search_fields = ["case_name", "comment"]
    ordering_fields = ["updated_at"]
    ordering = ["-updated_at"]

    def get_queryset(self) -> QuerySet[Any]:
        is_schema = getattr(self, "swagger_fake_view", False)
        return Label.objects.none() if is_schema else self.parent.labels
