"""Adds, changes and removes one of a suite's metrics."""

from django.db import transaction

from evalsite.core.checks.metrics import check_steps_named
from evalsite.core.metrics.binding import check_condition
from evalsite.core.metrics.spec import MetricSpec
from evalsite.errors import NotFound, Problem
from metrics.resolving import check_metric
from suites.models import Suite
from suites.services import update_suite
from suites.services.catalogue import lock, weighing_new


def find_suite_metric(suite: Suite, name: str) -> MetricSpec:
    for metric in suite.spec.metrics:
        if metric.name == name:
            return metric
    raise NotFound(f"The suite '{suite}' has no metric '{name}'.")


def metric_problems(suite: Suite, metric: MetricSpec, *, replacing: str | None) -> list[Problem]:
    """What would be wrong with this metric in the suite. Paths start inside the metric."""
    fields, columns = [field.name for field in suite.fields], suite.columns
    has_judge = suite.model_for(metric, "model") is not None
    taken = any(each.name == metric.name != replacing for each in suite.spec.metrics)
    return [
        *([Problem("Another metric of the suite has this name.", ("name",))] if taken else []),
        *check_condition(metric.condition, fields=fields, columns=columns),
        *check_steps_named(metric.condition, suite.spec.requests),
        *check_metric(
            suite.project,
            metric,
            fields=fields,
            columns=columns,
            has_judge=has_judge,
            has_embeddings=suite.model_for(metric, "embeddings_model") is not None,
        ),
    ]


@transaction.atomic
def save_metric(suite: Suite, metric: MetricSpec, *, replacing: str | None, actor: str) -> None:
    """A metric that is renamed keeps its place and its weights, and a new one gets a weight."""
    lock(suite)
    metrics, score = suite.spec.metrics, suite.spec.score
    if replacing is None:
        metrics.append(metric)
        score = weighing_new(suite, metrics, score)
    else:
        metrics[metrics.index(find_suite_metric(suite, replacing))] = metric
    update_suite(suite, actor=actor, metrics=metrics, score=score)


@transaction.atomic
def remove_metric(suite: Suite, name: str, *, actor: str) -> None:
    lock(suite)
    gone = find_suite_metric(suite, name)
    update_suite(suite, actor=actor, metrics=[each for each in suite.spec.metrics if each != gone])
