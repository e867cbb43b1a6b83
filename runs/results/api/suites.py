"""A suite's results over time: its trends, its cases' stability and its pinned baseline."""

from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.response import Response

from evalsite.errors import InvalidInput, NotFound, Problem
from evalsite.web.api.views import ScopedViewSet
from runs.results.api import queries, shapes
from runs.results.api.queries import asked
from runs.results.baselines import pin_baseline, unpin_baseline
from runs.results.models import PinnedBaseline
from runs.results.references import resolve_run
from runs.results.stability import stability
from runs.results.suspects import suspects
from runs.results.trends import recent_runs, trends
from suites.models import Suite


class SuiteResults(ScopedViewSet):
    parent_model, parent_field = Suite, "suite"
    filter_backends = ()

    @extend_schema(parameters=[queries.TrendsQuery], responses=shapes.TrendsSerializer)
    def trends(self, request: Request, suite_id: str) -> Response:
        """The scores of the latest completed runs, and what changed between them."""
        runs = recent_runs(self.parent, asked(request, queries.TrendsQuery)["runs"])
        return Response(trends(self.parent, runs))

    @extend_schema(parameters=[queries.TargetQuery], responses=shapes.StabilitySerializer)
    def stability(self, request: Request, suite_id: str) -> Response:
        """How consistently each case passes, flakiest first."""
        target = asked(request, queries.TargetQuery)["target"]
        return Response(stability(recent_runs(self.parent), target))

    @extend_schema(responses=shapes.SuspectsSerializer)
    def suspects(self, request: Request, suite_id: str) -> Response:
        """The cases whose reference may be wrong."""
        return Response(suspects(recent_runs(self.parent)).as_json())

    @extend_schema(responses=shapes.BaselineSerializer)
    def baseline(self, request: Request, suite_id: str) -> Response:
        """The run that `pinned` names."""
        if pin := PinnedBaseline.objects.filter(suite=self.parent).first():
            return Response(pin.described())
        raise NotFound(f"Suite '{self.parent.name}' has no pinned baseline.")

    @extend_schema(request=queries.PinSerializer, responses=shapes.BaselineSerializer)
    def pin(self, request: Request, suite_id: str) -> Response:
        """Makes a completed run the baseline, in place of any other."""
        reference = self.validated(queries.PinSerializer)["run"]
        run = resolve_run(self.scope.project, reference, suite=self.parent)
        if run.suite_id != self.parent.pk:
            message = f"Run {run.short_id} is of suite '{run.suite.name}', not of this one."
            raise InvalidInput(Problem(message, ("run",)))
        return Response(pin_baseline(run, actor=self.scope.actor).described())

    @extend_schema(responses={204: None})
    def unpin(self, request: Request, suite_id: str) -> Response:
        """Leaves the suite with no baseline."""
        unpin_baseline(self.parent, actor=self.scope.actor)
        return Response(status=204)
