"""A judge's causes of a run's failures."""

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from evalsite.web.api.serializers import Serializer
from evalsite.web.api.structs import StructSerializer
from evalsite.web.api.views import ScopedViewSet
from runs.models import Run
from runs.results.api.queries import TargetQuery, asked
from runs.results.api.shapes import FailuresSerializer
from runs.results.failures import failures
from runs.results.listing import target_index
from runs.results.models import find_cause
from runs.services.explaining import Quote, quote, rename_cause, start_explaining
from suites.models import Suite

_JUDGE = "A stored target's name. Default: the suite's judge."


class QuoteQuery(TargetQuery):
    judge = serializers.CharField(default=None, help_text=_JUDGE)


class QuoteSerializer(StructSerializer):
    struct = Quote


class ExplainSerializer(Serializer):
    target = serializers.CharField(default=None, help_text="A name. Default: the first target.")
    judge = serializers.CharField(default=None, help_text=_JUDGE)
    budget = serializers.FloatField(default=None, allow_null=True, help_text="US dollars.")


class CauseSerializer(Serializer):
    id = serializers.UUIDField(read_only=True)
    name = serializers.CharField(
        help_text="The name of another cause merges the two. `other` drops it."
    )
    description = serializers.CharField(read_only=True)


class RunExplanation(ScopedViewSet):
    parent_model, parent_field = Run, "run"
    filter_backends = ()

    @extend_schema(parameters=[QuoteQuery], responses=QuoteSerializer)
    def price(self, request: Request, run_id: str) -> Response:
        """What it would take to have a judge explain the run's failures."""
        query = asked(request, QuoteQuery)
        target = target_index(self.parent, query["target"])
        return Response(quote(self.parent, target, query["judge"]).as_json())

    @extend_schema(request=ExplainSerializer, responses={202: FailuresSerializer})
    def start(self, request: Request, run_id: str) -> Response:
        """A worker has a judge give each failure a cause. Follow it at `failures`."""
        options = self.validated(ExplainSerializer)
        target = target_index(self.parent, options.pop("target"))
        start_explaining(self.parent, target, **options, actor=self.scope.actor)
        return Response(failures(self.parent, target).as_json(), status=202)


class SuiteCause(ScopedViewSet):
    parent_model, parent_field = Suite, "suite"
    filter_backends = ()

    @extend_schema(request=CauseSerializer, responses={200: CauseSerializer, 204: None})
    def rename(self, request: Request, suite_id: str, cause_id: str) -> Response:
        """Renames a cause that a judge named, or merges it into another."""
        name, cause = (
            self.validated(CauseSerializer)["name"],
            find_cause(self.parent, str(cause_id)),
        )
        kept = rename_cause(cause, name, actor=self.scope.actor)
        return Response(CauseSerializer(kept).data) if kept else Response(status=204)
