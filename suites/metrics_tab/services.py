"""Adds, changes and removes one of a suite's metrics."""

import msgspec
from django.db import transaction

from evalsite.errors import NotFound, Problem
from metrics.resolving import check_metric
from metrics.spec import SEPARATOR, MetricSpec
from suites.checks.conditions import check_steps_named
from suites.metric_inputs import check_condition
from suites.models import Suite
from suites.services import update_suite
from suites.services.catalogue import lock


def find_suite_metric(suite: Suite, name: str) -> MetricSpec:
    for metric in suite.spec.metrics:
        if metric.name == name:
            return metric
    raise NotFound(f"The suite '{suite}' has no metric '{name}'.")


def metric_problems(suite: Suite, metric: MetricSpec, *, replacing: str | None) -> list[Problem]:
    """What would be wrong with this metric in the suite. Paths start inside the metric."""
    fields, columns = [field.name for field in suite.fields], suite.columns
    has_judge = suite.judge is not None
    taken = any(each.name == metric.name != replacing for each in suite.spec.metrics)
    return [
        *([Problem("Another metric of the suite has this name.", ("name",))] if taken else []),
        *check_condition(metric.condition, fields=fields, columns=columns),
        *check_steps_named(metric.condition, suite.spec.requests),
        *check_metric(suite.project, metric, fields=fields, columns=columns, has_judge=has_judge),
    ]


@transaction.atomic
def save_metric(suite: Suite, metric: MetricSpec, *, replacing: str | None, actor: str) -> None:
    """A metric that is renamed keeps its place and its weights."""
    lock(suite)
    metrics, score = suite.spec.metrics, suite.spec.score
    if replacing is None:
        metrics.append(metric)
    else:
        metrics[metrics.index(find_suite_metric(suite, replacing))] = metric
        weights = {_renamed(k, replacing, metric.name): w for k, w in (score.weights or {}).items()}
        score = msgspec.structs.replace(score, weights=weights or None)
    update_suite(suite, actor=actor, metrics=metrics, score=score)


@transaction.atomic
def remove_metric(suite: Suite, name: str, *, actor: str) -> None:
    lock(suite)
    gone = find_suite_metric(suite, name)
    update_suite(suite, actor=actor, metrics=[each for each in suite.spec.metrics if each != gone])


def _renamed(key: str, old: str, new: str) -> str:
    name, _, output = key.partition(SEPARATOR)
    return f"{new}{SEPARATOR}{output}" if name == old else key
