"""The rows and the filters of the list of suites, in the pages and the API."""

import django_filters
from django.db.models import Case, OuterRef, QuerySet, Subquery, Value, When

from evalsite.targets.models import Target
from suites.models import Suite, SuiteTarget

SUITE_TYPES = {"DEPLOYMENT": "Model or app", "MCP_TOOL": "MCP tool"}


def listed_suites(suites: QuerySet[Suite]) -> QuerySet[Suite]:
    first = SuiteTarget.objects.filter(suite=OuterRef("pk"), position=0)
    return (
        suites.annotate(
            application=Subquery(first.values("target__name")[:1]),
            kind=Subquery(first.values("target__kind")[:1]),
            suite_type=Case(
                When(kind="toolset", then=Value("MCP_TOOL")), default=Value("DEPLOYMENT")
            ),
        )
        .select_related("project", "dataset", "judge", "embeddings")
        .prefetch_related("target_links", "agents")
    )


class SuiteFilter(django_filters.FilterSet):
    type = django_filters.ChoiceFilter(
        "suite_type",
        label="Suite type",
        choices=list(SUITE_TYPES.items()),
    )
    target_id = django_filters.ModelChoiceFilter(
        "target_links__target",
        label="Application",
        queryset=Target.objects.filter(private=False),
        distinct=True,
    )
    agent_id = django_filters.ModelChoiceFilter(
        "agents", label="Linked agent", queryset=Target.objects.exclude(linked_suites=None)
    )
