"""`/suites/{id}/uploads`, `/uploads/{id}` and `/suites/{id}/answers`."""

from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import mixins
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from datasets.api.datasets import UploadParser
from datasets.reading import ReadOptions, RowSource, open_rows
from datasets.uploads import as_path
from evalsite.web.api.views import ScopedViewSet
from runs.models import Run
from runs.services import RunOptions
from runs.uploads import serializers as shapes
from runs.uploads import services
from runs.uploads.answers.importing import AnswerOptions, ListedAnswers, import_answers
from runs.uploads.sampling import score_a_sample
from suites.models import Suite
from suites.services.freezing import pinned


@extend_schema(tags=["uploads"])
class SuiteUploads(ScopedViewSet):
    queryset = Run.objects.all()
    serializer_class = shapes.OpenedUploadSerializer
    parent_model, parent_field = Suite, "suite"

    @extend_schema(operation_id="uploads_open", request=shapes.NewUploadSerializer)
    def create(self, request: Request, **kwargs: Any) -> Response:
        """Starts a run that the caller plays. It ends if nothing is sent for ten minutes."""
        given = self.validated(shapes.NewUploadSerializer)
        choices = {key: given.pop(key) for key in ("baseline", "target", "target_url")}
        options, actor = RunOptions(**given), self.scope.actor
        return self.created(services.open_upload(self.parent, options, **choices, actor=actor))


class Uploads(mixins.RetrieveModelMixin, ScopedViewSet):
    queryset = Run.objects.filter(origin=Run.Origin.IMPORTED).defer("summary")
    serializer_class = shapes.OpenedUploadSerializer
    filter_backends = []

    @extend_schema(
        request=shapes.NewFileUploadSerializer, responses={201: shapes.OpenedUploadSerializer}
    )
    @action(["POST"], detail=False, url_path="file", url_name="file", parser_classes=[UploadParser])
    def open_file(self, request: Request) -> Response:
        """Starts a run of a suite file, which the caller plays. The run keeps its own copy.

        It joins the history of the suite of the file's name, which is created if there is none.
        """
        given = self.validated(shapes.NewFileUploadSerializer)
        file = given.pop("file")
        keys = ("cases", "prompts", "functions", "overwrite", "baseline", "target", "target_url")
        choices = {key: given.pop(key) for key in keys if key in given}
        project, actor = self.scope.project, self.scope.actor
        return self.created(
            services.open_file_upload(project, file, RunOptions(**given), **choices, actor=actor)
        )

    @extend_schema(
        request=shapes.AnswerAndSuiteFileSerializer,
        responses={201: shapes.ImportedAnswersSerializer},
    )
    @action(["POST"], detail=False, parser_classes=[UploadParser])
    def answers(self, request: Request) -> Response:
        """Scores a file of answers with a suite file, of which the run keeps its own copy."""
        given = self.validated(shapes.AnswerAndSuiteFileSerializer)
        sent = {key: given.pop(key, None) for key in ("cases", "prompts", "functions", "overwrite")}
        project, actor = self.scope.project, self.scope.actor
        suite = services.sent_suite(project, given.pop("suite"), **sent, actor=actor)
        return _import_file(self, suite, given)

    def destroy(self, request: Request, pk: str) -> Response:
        """Deletes an upload that is still open, and its run."""
        services.discard_upload(self.get_object(), actor=self.scope.actor)
        return Response(status=204)

    @extend_schema(responses=shapes.UploadCaseSerializer(many=True))
    @action(["GET"], detail=True)
    def cases(self, request: Request, pk: str) -> Response:
        """The cases to play, as they stood when the upload was opened."""
        cases: Any = services.PlannedCases(self.get_object())
        return self.get_paginated_response(self.paginate_queryset(cases))

    @extend_schema(request=shapes.UploadedTrialsSerializer, responses=shapes.UploadSerializer)
    @action(["POST"], detail=True)
    def trials(self, request: Request, pk: str) -> Response:
        """Stores played trials, all or none. One that was sent before is kept as it was."""
        return self._state(services.add_trials(self.get_object(), self.document))

    @extend_schema(
        request=shapes.UploadSampleRequestSerializer, responses=shapes.UploadSampleSerializer
    )
    @action(["POST"], detail=True)
    def sample(self, request: Request, pk: str) -> Response:
        """Scores one uploaded trial now, to tell whether the judges answer and what they cost."""
        given = self.validated(shapes.UploadSampleRequestSerializer)
        sample = score_a_sample(self.get_object(), **given)
        return Response(shapes.UploadSampleSerializer(sample).data)

    @extend_schema(request=shapes.UploadEndSerializer, responses=shapes.UploadSerializer)
    @action(["POST"], detail=True)
    def finish(self, request: Request, pk: str) -> Response:
        """Has the run scored; or, if trials are missing, ends it for the reason given."""
        given = self.validated(shapes.UploadEndSerializer)
        return self._state(services.finish_upload(self.get_object(), **given))

    def _state(self, run: Run) -> Response:
        return Response(shapes.UploadSerializer(run, context=self.get_serializer_context()).data)


@extend_schema(tags=["uploads"], responses={201: shapes.ImportedAnswersSerializer})
class Answers(ScopedViewSet):
    queryset = Run.objects.all()
    serializer_class = shapes.ImportedAnswersSerializer
    parent_model, parent_field = Suite, "suite"

    @extend_schema(operation_id="answers_create", request=shapes.AnswerListSerializer)
    def create(self, request: Request, **kwargs: Any) -> Response:
        """Scores a list of answers that were made elsewhere, as a new run of the suite."""
        given = self.validated(shapes.AnswerListSerializer)
        return _import(self, self.parent, ListedAnswers(given.pop("answers")), given)

    @extend_schema(operation_id="answers_import", request=shapes.AnswerFileSerializer)
    @action(
        ["POST"], detail=False, url_path="import", url_name="import", parser_classes=[UploadParser]
    )
    def import_file(self, request: Request, **kwargs: Any) -> Response:
        """Scores a file of answers that were made elsewhere, as a new run of the suite."""
        return _import_file(self, self.parent, self.validated(shapes.AnswerFileSerializer))


def _import_file(view: ScopedViewSet, suite: Suite, given: dict[str, Any]) -> Response:
    upload = given.pop("file")
    how = ReadOptions(**{key: given.pop(key, None) for key in ReadOptions.__struct_fields__})
    with as_path(upload) as path, open_rows(path, how, name=upload.name) as source:
        return _import(view, suite, source, given)


def _import(
    view: ScopedViewSet, suite: Suite, source: RowSource, given: dict[str, Any]
) -> Response:
    options = AnswerOptions(**given)
    run, notes = import_answers(pinned(suite), source, options, actor=view.scope.actor)
    context = {**view.get_serializer_context(), "notes": notes}
    return Response(shapes.ImportedAnswersSerializer(run, context=context).data, 201)
