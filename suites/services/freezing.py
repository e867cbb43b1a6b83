"""Whether a suite can be run, and the snapshot that a run takes of it."""

from collections.abc import Sequence

from django.db import transaction
from django.db.models import prefetch_related_objects
from msgspec.structs import replace

from evalsite.core.cases.filters import check_filter
from evalsite.core.metric_inputs import fields_read_by
from evalsite.core.metrics.spec import FrozenMetric, MetricSpec
from evalsite.core.protocols import protocol_for
from evalsite.core.requests import compile_chain
from evalsite.core.snapshot import Snapshot
from evalsite.core.spec import MAX_REQUESTS, MODEL_SETTINGS, Definition, column_origins
from evalsite.errors import InvalidInput, Problem
from evalsite.targets.models import Target
from metrics.resolving import freeze_metric
from suites.checks.fit import check_fit, check_models_differ, check_secrets
from suites.checks.paths import under
from suites.checks.references import check_references, lookalikes
from suites.checks.scoring import as_applied, check_metrics
from suites.checks.syntax import check_syntax
from suites.models import Suite
from suites.services.catalogue import lock

NO_TARGET = Problem("The suite has no target.", ("target",), "REQUIRED")
NO_DATASET = Problem(
    "No dataset linked: the suite needs a `dataset` or its own `cases`.", ("dataset",), "REQUIRED"
)


def check_suite(suite: Suite) -> list[Problem]:
    """The warnings that make a suite invalid. Any one of them keeps it from being run."""
    return _check(suite, suite.spec, suite.targets)


def findings(suite: Suite) -> list[Problem]:
    """All that the command, the pages and the API say of a suite. Only a NOTICE blocks no run."""
    return check_suite(suite) + notices(suite)


def notices(suite: Suite) -> list[Problem]:
    """What is valid, but may not be what was meant."""
    return lookalikes(suite.spec, [field.name for field in suite.fields])


def _check(suite: Suite, spec: Definition, targets: list[Target]) -> list[Problem]:
    fields = suite.fields
    names = [field.name for field in fields] if suite.dataset else None
    problems = [] if targets else [NO_TARGET]
    problems += check_syntax(spec.requests, names or ())
    if len(spec.requests) > MAX_REQUESTS:
        return problems
    if names is None:
        problems.append(NO_DATASET)
    else:
        problems += check_references(spec.requests, fields)
        problems += under(("filter",), check_filter(spec.filter, fields))
    for target in targets:
        problems += check_fit(spec.requests, target.spec, names)
        problems += check_secrets(spec.requests, target)
    problems += check_models_differ(spec.requests, [each.spec for each in targets], names or ())
    problems += check_metrics(suite, spec, names)
    return list(dict.fromkeys(problems))


def pin(suite: Suite) -> Suite:
    """Keep this object's parts as they are, whatever others store later. Call it under the lock
    that the suite was saved or read with."""
    prefetch_related_objects([suite], "target_links", "dataset", "judge", "embeddings")
    suite.pinned_models = suite.own_models
    suite.is_pinned = True
    return suite


def pinned(suite: Suite) -> Suite:
    """The suite at one moment: read in steps, it could mix two files that share its name."""
    if suite.is_pinned:
        return suite
    with transaction.atomic():
        present = Suite(pk=suite.pk, name=suite.name)
        lock(present)
        present._state.adding = False
        return pin(present)


def freeze(
    suite: Suite, *, targets: list[Target] | None = None, extra_metrics: Sequence[MetricSpec] = ()
) -> Snapshot:
    """`targets` replace the suite's own, and `extra_metrics` are applied besides its own."""
    spec, targets = suite.spec, targets or suite.targets
    spec.metrics += [metric for metric in extra_metrics if metric not in spec.metrics]
    if suite.dataset and not suite.is_pinned:
        suite.dataset.refresh_from_db()
    if problems := _check(suite, spec, targets) + repeated_targets(targets):
        raise InvalidInput(*problems)
    return snapshot_of(suite, spec, targets, [frozen_metric(suite, spec, m) for m in spec.metrics])


def repeated_targets(targets: list[Target]) -> list[Problem]:
    names = [target.name for target in targets]
    return [
        Problem(f"Two targets are named '{name}'. Give each its own `name`.", ("targets", index))
        for index, name in enumerate(names)
        if name in names[:index]
    ]


def frozen_metric(suite: Suite, spec: Definition, metric: MetricSpec) -> FrozenMetric:
    fields = [field.name for field in suite.fields]
    own = {key: target for key in MODEL_SETTINGS if (target := suite.model_for(metric, key))}
    names = {key: own[key].name for key in own if metric.config.get(key) == str(own[key].pk)}
    return freeze_metric(
        suite.project,
        replace(as_applied(suite.project, metric, spec, fields), config=metric.config | names),
        fields=fields,
        columns=list(column_origins(spec.requests)),
        judge=own["model"].freeze() if "model" in own else None,
        embeddings=own["embeddings_model"].freeze() if "embeddings_model" in own else None,
    )


def snapshot_of(
    suite: Suite, spec: Definition, targets: list[Target], metrics: list[FrozenMetric]
) -> Snapshot:
    frozen_targets = [target.freeze() for target in targets]
    names = [field.name for field in suite.fields]
    by_requests = {
        name
        for request in compile_chain(spec.requests, names)
        for target in frozen_targets
        for name in request.fields_read(protocol_for(target.spec, request.spec.path).name)
    }
    by_all = by_requests.union(*(fields_read_by(metric, names) for metric in metrics))
    return Snapshot(
        name=suite.name,
        requests=spec.requests,
        targets=frozen_targets,
        dataset_id=str(suite.dataset.pk) if suite.dataset else "",
        dataset_version=suite.dataset.version if suite.dataset else 0,
        fields=suite.fields,
        fields_read=[name for name in names if name in by_all],
        request_fields=[name for name in names if name in by_requests],
        filter=spec.filter,
        metrics=metrics,
        score=spec.score,
        run=spec.run,
    )
