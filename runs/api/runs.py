from typing import Any

import django_filters
from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework import mixins
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from evalsite.web.api.views import ScopedViewSet
from runs import services
from runs.api import requests
from runs.api.requests import asked_options
from runs.api.serializers import EstimateSerializer, RunSerializer
from runs.estimates.estimate import estimate_run
from runs.estimates.history import take_sample
from runs.listing import RunFilter, id_starts_with, listed_runs
from runs.models import Run
from runs.services import RunOptions
from runs.services.options import evaluators_of, rerun_options
from runs.services.rescoring import judge_pairs
from suites.models import Suite


class RunApiFilter(RunFilter):
    id = django_filters.CharFilter(method="by_id", help_text="An id, or its start.")
    name = django_filters.CharFilter()
    suite = django_filters.UUIDFilter()
    suite_name = django_filters.CharFilter("suite__name")
    config = django_filters.UUIDFilter()
    source = django_filters.UUIDFilter()
    origin = django_filters.ChoiceFilter(choices=Run.Origin.choices)
    created_by = django_filters.CharFilter()
    created_after = django_filters.IsoDateTimeFilter("created_at", "gte")
    created_before = django_filters.IsoDateTimeFilter("created_at", "lt")

    def by_id(self, runs: QuerySet[Run], name: str, start: str) -> QuerySet[Run]:
        return runs.filter(id_starts_with(start))


class _RunList(mixins.ListModelMixin, ScopedViewSet):
    queryset = Run.objects.defer("summary")
    serializer_class = RunSerializer
    filterset_class = RunApiFilter
    search_fields = ["name", "suite__name"]
    ordering_fields = ["name", "created_at", "started_at", "finished_at", "score", "cost"]
    ordering = ["-created_at"]

    def get_queryset(self) -> QuerySet[Run]:
        return listed_runs(super().get_queryset())


class SuiteRuns(_RunList):
    parent_model, parent_field = Suite, "suite"

    @extend_schema(request=requests.StartSerializer, responses={201: RunSerializer})
    def create(self, request: Request, suite_id: str) -> Response:
        """Starts a run on the workers. The body may be empty."""
        options = asked_options(self.parent, RunOptions(), self.validated(requests.StartSerializer))
        return self.created(services.start_run(self.parent, options, actor=self.scope.actor))


class SuiteEstimate(ScopedViewSet):
    parent_model, parent_field = Suite, "suite"

    @extend_schema(request=requests.EstimateRequestSerializer, responses={200: EstimateSerializer})
    def create(self, request: Request, suite_id: str) -> Response:
        """The calls, cost and time of the run that the same body would start."""
        values = self.validated(requests.EstimateRequestSerializer)
        return estimated(self.parent, RunOptions(), values)


def estimated(suite: Suite, usual: RunOptions, values: dict[str, Any]) -> Response:
    size = values.pop("sample")
    options = asked_options(suite, usual, values)
    estimate = estimate_run(suite, options, take_sample(suite, options, size))
    return Response(EstimateSerializer(estimate).data)


class Runs(mixins.RetrieveModelMixin, _RunList):
    lookup_value_converter = "uuid"

    def get_etag(self, obj: Any) -> str:
        """Progress leaves `updated_at` as it was."""
        state = f"{obj.status}-{obj.trials_played}-{obj.trials_finished}"
        return f'{super().get_etag(obj)[:-1]}-{state}"'

    def _shown(self, run: Run) -> Response:
        return Response(self.get_serializer(run).data)

    def destroy(self, request: Request, pk: str) -> Response:
        """A run that is under way stops."""
        services.delete_run(self.get_object(), actor=self.scope.actor)
        return Response(status=204)

    @extend_schema(request=None)
    @action(detail=True, methods=["post"])
    def cancel(self, request: Request, pk: str) -> Response:
        """Stops the run, and keeps the trials that have finished."""
        return self._shown(services.cancel_run(self.get_object(), actor=self.scope.actor))

    @extend_schema(request=requests.BudgetSerializer)
    @action(detail=True, methods=["post"])
    def resume(self, request: Request, pk: str) -> Response:
        """Goes on with the trials that are missing."""
        values = self.validated(requests.BudgetSerializer)
        return self._shown(services.resume_run(self.get_object(), **values, actor=self.scope.actor))

    @extend_schema(request=requests.BudgetSerializer)
    @action(detail=True, methods=["post"])
    def retry(self, request: Request, pk: str) -> Response:
        """Calls the target again where it failed, and scores again where a metric did."""
        values = self.validated(requests.BudgetSerializer)
        return self._shown(services.retry_run(self.get_object(), **values, actor=self.scope.actor))

    @extend_schema(request=requests.RescoreSerializer, responses={201: RunSerializer})
    @action(detail=True, methods=["post"])
    def rescore(self, request: Request, pk: str) -> Response:
        """A new run from the stored replies and a suite's present metrics. No target is called."""
        source, values = self.get_object(), self.validated(requests.RescoreSerializer)
        suite = values.pop("suite", source.suite)
        options = asked_options(suite, RunOptions(evaluators=evaluators_of(source)), values)
        return self.created(services.rescore_run(source, suite, options, actor=self.scope.actor))

    @extend_schema(request=requests.PairwiseSerializer, responses={201: RunSerializer})
    @action(detail=True, methods=["post"])
    def pairwise(self, request: Request, pk: str) -> Response:
        """A new run in which a judge compares these answers with another run's, in both orders."""
        source, values = self.get_object(), self.validated(requests.PairwiseSerializer)
        return self.created(judge_pairs(source, **values, actor=self.scope.actor))

    @extend_schema(request=requests.ConfiguredStartSerializer, responses={201: RunSerializer})
    @action(detail=True, methods=["post"])
    def rerun(self, request: Request, pk: str) -> Response:
        """A new run of the present cases, with this run's configuration and evaluators."""
        source, values = self.get_object(), self.validated(requests.ConfiguredStartSerializer)
        usual = rerun_options(source, () if "evaluators" in values else None)
        options = asked_options(source.suite, usual, values)
        return self.created(services.start_run(source.suite, options, actor=self.scope.actor))
