"""The rows and the filters of the lists of runs and of configurations, in pages and the API."""

import re
from uuid import UUID

import django_filters
from django.db.models import OuterRef, Q, QuerySet, Subquery

from evalsite.storage import unless_busy
from runs.models import Run, RunConfig
from runs.services.control import end_abandoned_runs

VERDICTS = [(each, each.capitalize()) for each in ("pass", "fail", "incomplete")]


def listed_runs(runs: QuerySet[Run]) -> QuerySet[Run]:
    if runs.filter(~Run.FOR_WORKERS, status__in=Run.ACTIVE).exists():
        with unless_busy():
            end_abandoned_runs()
    return runs.filter(Run.LASTING).select_related("project", "suite").defer("suite__definition")


def listed_configs(configs: QuerySet[RunConfig]) -> QuerySet[RunConfig]:
    latest = Run.objects.filter(config=OuterRef("pk")).values("pk")[:1]
    return (
        configs.annotate(last_run_id=Subquery(latest))
        .select_related("project", "suite")
        .prefetch_related("targets", "evaluators")
    )


def id_starts_with(text: str) -> Q:
    digits = text.lower().replace("-", "")
    if not re.fullmatch("[0-9a-f]{1,32}", digits):
        return Q(pk__in=[])
    return Q(id__range=[UUID(digits.ljust(32, pad)) for pad in "0f"])


class RunFilter(django_filters.FilterSet):
    status = django_filters.ChoiceFilter(choices=Run.Status.choices, label="Status")
    verdict = django_filters.ChoiceFilter(choices=VERDICTS, label="Verdict")
