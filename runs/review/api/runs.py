from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from evalsite.web.api.views import ScopedViewSet
from runs.models import Run
from runs.review.answers import find_answer
from runs.review.api import serializers as shapes
from runs.review.api.reports import CorrectedScoreSerializer
from runs.review.corrected import corrected_scores
from runs.review.to_datasets import accept_answer, add_as_case, described, file_warning


class CorrectedScores(ScopedViewSet):
    """A run's scores corrected by labels: one for each target and output that has a queue."""

    serializer_class = CorrectedScoreSerializer
    parent_model, parent_field = Run, "run"
    filter_backends = []

    def list(self, request: Request, **_: Any) -> Response:
        scores: Any = corrected_scores(self.parent)
        return self.get_paginated_response(self.paginate_queryset(scores))


class Answers(ScopedViewSet):
    parent_model, parent_field = Run, "run"
    lookup_url_kwarg, lookup_value_converter = "number", "int"

    @extend_schema(request=shapes.AcceptAnswerSerializer, responses=shapes.KeptAnswerSerializer)
    @action(["POST"], detail=True)
    def accept(self, request: Request, number: int, **_: Any) -> Response:
        """Make this trial's answer its case's expected output."""
        given = self.validated(shapes.AcceptAnswerSerializer)
        kept = accept_answer(find_answer(self.parent, number), **given, actor=self.scope.actor)
        return Response(described(*kept, warning=file_warning(self.parent)))

    @extend_schema(request=shapes.AddAnswerSerializer, responses={201: shapes.KeptAnswerSerializer})
    @action(["POST"], detail=True, url_path="add-case", url_name="add-case")
    def add_case(self, request: Request, number: int, **_: Any) -> Response:
        """Add this trial's case, with its answer, to a public dataset."""
        given = self.validated(shapes.AddAnswerSerializer)
        answer = find_answer(self.parent, number)
        kept = add_as_case(answer, given.pop("dataset"), **given, actor=self.scope.actor)
        return Response(described(*kept), 201)
