"""A run's results: its summary, trials, cases, comparisons and exports."""

from typing import Any

from django.db.models import QuerySet
from django.http import StreamingHttpResponse
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from msgspec import to_builtins
from rest_framework import mixins
from rest_framework.request import Request
from rest_framework.response import Response

from evalsite.core.summary import Comparisons, comparison_exit_code
from evalsite.errors import NotFound
from evalsite.web.api.views import ScopedViewSet
from runs.models import Run, Trial
from runs.results.api import queries, shapes
from runs.results.api.queries import asked
from runs.results.api.serializers import TrialSerializer, WholeTrialSerializer
from runs.results.baselines import compare_with, partner, resolve_baseline, targets_left_out
from runs.results.breakdowns import breakdown
from runs.results.compared import RunSide
from runs.results.confusion import confusions
from runs.results.downloads import download
from runs.results.failures import failures
from runs.results.listing import CaseListing, chosen_cases, target_index
from runs.results.side_by_side import SideBySide
from runs.results.summaries import summary_of


class _OfRun(ScopedViewSet):
    parent_model, parent_field = Run, "run"
    filter_backends = ()


def _listing(run: Run, query: dict[str, Any]) -> CaseListing:
    return CaseListing(
        run,
        target_index(run, query["target"]),
        kind=query["kind"],
        search=query["search"],
        group=(query["field"], query["value"]) if query["field"] else None,
        failure=query["failure"],
    )


class RunResults(_OfRun):
    pagination_class = None

    def perform_content_negotiation(self, request: Request, force: bool = False) -> Any:
        """`Accept: text/csv` is a fair thing to send to the export."""
        return super().perform_content_negotiation(request, force=True)

    @extend_schema(responses=shapes.SummarySerializer)
    def summary(self, request: Request, run_id: str) -> Response:
        """The verdict, scores and counts; so far, if the run is under way."""
        return Response(summary_of(self.parent))

    @extend_schema(parameters=[queries.BreakdownQuery], responses=shapes.BreakdownSerializer)
    def breakdown(self, request: Request, run_id: str) -> Response:
        """The score for each value of a field, lowest first."""
        query = asked(request, queries.BreakdownQuery)
        target = target_index(self.parent, query["target"])
        return Response(breakdown(self.parent, target, query["field"]))

    @extend_schema(
        parameters=[queries.TargetQuery], responses=shapes.ConfusionSerializer(many=True)
    )
    def confusion(self, request: Request, run_id: str) -> Response:
        """Where answers are labels: a matrix for each metric, with precision and recall."""
        target = target_index(self.parent, asked(request, queries.TargetQuery)["target"])
        return Response(to_builtins(confusions(self.parent, target)))

    @extend_schema(parameters=[queries.FailuresQuery], responses=shapes.FailuresSerializer)
    def failures(self, request: Request, run_id: str) -> Response:
        """The failing cases in groups, each with its size and examples."""
        query, run = asked(request, queries.FailuresQuery), self.parent
        candidate, base = RunSide(run, target_index(run, query["target"])), None
        if query["base"]:
            found = resolve_baseline(self.scope.project, query["base"], suite=run.suite)
            assert found.run
            base = found.run, partner(found.run, candidate, found.target or "").index
        return Response(failures(run, candidate.index, base).as_json())

    @extend_schema(parameters=[queries.CompareQuery], responses=shapes.ComparisonsSerializer)
    def compare(self, request: Request, run_id: str) -> Response:
        """Is this run better or worse than the base, case by case?"""
        query, run = asked(request, queries.CompareQuery), self.parent
        baseline = resolve_baseline(self.scope.project, query["base"], suite=run.suite)
        comparisons = compare_with(baseline, run, target=query["target"], margin=query["margin"])
        left_out = targets_left_out(run, comparisons, query["target"])
        code = comparison_exit_code(comparisons, is_open=bool(left_out))
        return Response(Comparisons(code, comparisons).as_json())

    @extend_schema(parameters=[queries.ExportQuery], responses={(200, "*/*"): OpenApiTypes.BINARY})
    def export(self, request: Request, run_id: str) -> StreamingHttpResponse:
        """The results as a file, streamed."""
        query = asked(request, queries.ExportQuery)
        only = chosen_cases(_listing(self.parent, query), query["target"])
        return download(self.parent, query["format"], query["column"], only)


class RunCases(_OfRun):
    serializer_class = shapes.CaseResultSerializer

    @extend_schema(parameters=[queries.CaseQuery])
    def list(self, request: Request, run_id: str) -> Response:
        """A row for each finished case on one target, with its repeats grouped."""
        query = asked(request, queries.CaseQuery)
        listing: Any = _listing(self.parent, query).but(order=query["ordering"])
        rows = self.get_serializer(self.paginate_queryset(listing), many=True)
        return self.get_paginated_response(rows.data)


class RunSideBySide(_OfRun):
    serializer_class = shapes.SideBySideSerializer

    @extend_schema(parameters=[queries.SideBySideQuery])
    def list(self, request: Request, run_id: str) -> Response:
        """A row for each finished case, with the result of every target."""
        listing: Any = SideBySide(self.parent, **asked(request, queries.SideBySideQuery))
        rows = self.get_serializer(self.paginate_queryset(listing), many=True)
        return self.get_paginated_response(rows.data)


class RunTrials(mixins.RetrieveModelMixin, _OfRun):
    queryset = Trial.objects.order_by("number")
    lookup_field = "number"
    lookup_value_converter = "int"

    def get_serializer_class(self) -> type[TrialSerializer]:
        return WholeTrialSerializer if self.action == "retrieve" else TrialSerializer

    def find_object(self, reference: str) -> Trial:
        if trial := self.get_queryset().filter(number=reference).first():
            return trial
        raise NotFound(f"Run {self.parent.short_id} has no stored trial {reference}.")

    @extend_schema(parameters=[queries.TrialQuery])
    def list(self, request: Request, run_id: str) -> Response:
        """The stored trials, by case, then target, then repeat."""
        rows = self.get_serializer(self.paginate_queryset(self._matching()), many=True)
        return self.get_paginated_response(rows.data)

    def _matching(self) -> QuerySet[Trial]:
        query = asked(self.request, queries.TrialQuery)
        if "target" in query:
            query["target"] = target_index(self.parent, query["target"])
        if "case" in query:
            query["case_name"] = query.pop("case")
        return self.get_queryset().filter(**query)
