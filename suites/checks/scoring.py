"""Whether the metrics can be applied, and the weights name their outputs."""

from collections.abc import Collection, Iterator

from msgspec import UNSET
from msgspec.structs import replace

from evalsite.accounts.models import Project
from evalsite.core.metric_inputs import check_condition
from evalsite.core.metrics.spec import SEPARATOR, MetricSpec
from evalsite.core.spec import Definition, column_origins
from evalsite.errors import InvalidInput, Problem, suggest
from metrics.lookup import find_definition
from metrics.resolving import bind_inputs, check_metric, outputs_of
from suites.checks.conditions import check_steps_named
from suites.checks.paths import under
from suites.models import Suite


def repeated_names(metrics: list[MetricSpec]) -> Iterator[Problem]:
    seen = set()
    for index, metric in enumerate(metrics):
        if metric.name and metric.name in seen:
            message = f"Another metric is already named '{metric.name}'. Give each its own `name`."
            yield Problem(message, ("metrics", index, "name"))
        seen.add(metric.name)


def check_metrics(suite: Suite, spec: Definition, fields: Collection[str] | None) -> list[Problem]:
    """`fields` is None while the suite has no dataset, which is then the one thing to mend."""
    columns, names = list(column_origins(spec.requests)), fields or ()
    project, problems = suite.project, list(repeated_names(spec.metrics))
    for index, metric in enumerate(spec.metrics):
        has_judge = suite.model_for(metric, "model") is not None
        found = [
            *check_metric(project, metric, fields=names, columns=columns, has_judge=has_judge),
            *check_condition(metric.condition, fields=names, columns=columns),
        ]
        if fields is None:
            found = [each for each in found if not _may_be_for_want_of_fields(each)]
        found += check_steps_named(metric.condition, spec.requests)
        problems += under(("metrics", index), found)
    return problems + list(check_weights(project, spec))


def as_applied(
    project: Project, metric: MetricSpec, spec: Definition, fields: Collection[str]
) -> MetricSpec:
    """In a chain only the last reply answers the case, so only that one is held to its fields."""
    is_built_in = not any("answer" in request.columns for request in spec.requests)
    if len(spec.requests) == 1 or (metric.condition or "").strip() or not is_built_in:
        return metric
    try:
        definition = find_definition(project, metric)
        inputs = bind_inputs(definition, metric, fields, list(column_origins(spec.requests)))
    except InvalidInput:
        return metric
    reads_answer = any(each.source.response == "answer" for each in inputs.values())
    reads_field = any(each.source.data is not UNSET for each in inputs.values())
    return replace(metric, condition="request.last") if reads_answer and reads_field else metric


def _may_be_for_want_of_fields(problem: Problem) -> bool:
    is_unbound = problem.code == "REQUIRED" and problem.path[:1] == ("inputs",)
    is_reference = problem.code == "UNRESOLVED_REFERENCE"
    return is_unbound or (is_reference and problem.path[-1:] in (("data",), ("condition",)))


def check_weights(project: Project, spec: Definition) -> Iterator[Problem]:
    weights, path = spec.score.weights, ("score", "weights")
    if weights is None:
        return
    if not weights:
        yield Problem("A weighted mean needs at least one weight.", path)
    by_metric = {metric.name: outputs_of(project, metric) for metric in spec.metrics}
    outputs = {f"{name}{SEPARATOR}{o.name}": o for name, each in by_metric.items() for o in each}
    for key in weights:
        if key not in outputs and by_metric.get(key.partition(SEPARATOR)[0]) != []:
            hint = suggest(key, outputs) or f" The outputs are: {', '.join(outputs) or 'none'}."
            message = f"No metric has the output '{key}'.{hint}"
            yield Problem(message, (*path, key), "UNRESOLVED_REFERENCE")
        elif key in outputs and not outputs[key].bounded:
            yield Problem(f"'{key}' is not between 0 and 1, so it can't be weighed.", (*path, key))
