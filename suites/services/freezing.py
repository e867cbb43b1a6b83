"""Whether a suite can be run, and the snapshot that a run takes of it."""

from collections.abc import Collection, Sequence

from django.db import transaction
from django.db.models import prefetch_related_objects
from msgspec.structs import replace

from evalsite.accounts.models import Project
from evalsite.core.cases.filters import check_filter
from evalsite.core.checks.agents import (
    as_played,
    check_callers,
    check_tools,
    check_user,
    fields_played,
    user_prompt,
)
from evalsite.core.checks.fit import (
    check_fields_given,
    check_fit,
    check_models_differ,
    check_secrets,
)
from evalsite.core.checks.metrics import check_steps_named, check_weights, repeated_names
from evalsite.core.checks.references import check_references, lookalikes
from evalsite.core.checks.syntax import check_syntax
from evalsite.core.checks.variants import check_against, check_variants, in_variant, with_params
from evalsite.core.metric_inputs import fields_read_by, reads_of
from evalsite.core.metrics.binding import check_condition
from evalsite.core.metrics.judging.ready import READY_EVALUATORS
from evalsite.core.metrics.spec import SEPARATOR, FrozenMetric, MetricSpec, OutputSpec, Source
from evalsite.core.requests import compile_chain
from evalsite.core.snapshot import Snapshot
from evalsite.core.spec import (
    MAX_REQUESTS,
    MAX_TARGETS,
    MODEL_SETTINGS,
    Definition,
    Variant,
    column_name,
    column_origins,
)
from evalsite.core.targets.spec import TargetSpec
from evalsite.errors import InvalidInput, Problem, under
from evalsite.targets.models import Target
from metrics.lookup import resolve_metric
from metrics.resolving import bound_inputs, check_metric, freeze_metric, outputs_of
from suites.models import Suite
from suites.services.catalogue import lock

NO_TARGET = Problem("The suite has no target.", ("target",), "REQUIRED")
NO_DATASET = Problem(
    "No dataset linked: the suite needs a `dataset` or its own `cases`.", ("dataset",), "REQUIRED"
)


def findings(suite: Suite) -> list[Problem]:
    """All that the command, the pages and the API say of a suite. Only a NOTICE blocks no run."""
    return check_suite(suite) + notices(suite)


def notices(suite: Suite) -> list[Problem]:
    """What is valid, but may not be what was meant."""
    return lookalikes(suite.spec, [field.name for field in suite.fields])


def check_suite(
    suite: Suite, spec: Definition | None = None, targets: list[Target] | None = None
) -> list[Problem]:
    """All that keeps a suite, stored or drafted, from being run. It writes nothing.

    `spec` and `targets` are checked in place of the suite's own.
    """
    spec, problems = spec or suite.spec, list[Problem]()
    if not targets:
        targets = suite.targets
        problems += check_against(spec, [each.name for each in targets], suite.has_run_named)
    fields = suite.fields
    names = [field.name for field in fields] if suite.dataset else None
    problems = [*([] if targets else [NO_TARGET]), *problems]
    problems += check_variants(spec.variants, [each.spec for each in targets])
    if len(spec.variants) > MAX_TARGETS:
        return problems
    for name, requests in spec.chains.items():
        variant, tools = spec.variants.get(name), spec.tools_of(name)
        own = replace(spec, requests=requests, tools=tools, variants={})
        found = _check_chain(suite, own, targets, variant, names)
        problems += (in_variant(each, name, variant) for each in found)
    return list(dict.fromkeys(problems))


def _check_chain(
    suite: Suite,
    spec: Definition,
    targets: list[Target],
    variant: Variant | None,
    names: list[str] | None,
) -> list[Problem]:
    """`names` are the fields', or None while the suite has no dataset."""
    specs = [with_params(each.spec, variant) for each in targets]
    problems = check_syntax(spec.requests, names or ())
    if len(spec.requests) > MAX_REQUESTS:
        return problems
    problems += check_agent(suite, spec, specs)
    if names is None:
        problems.append(NO_DATASET)
    else:
        requests, fields = as_played(spec, specs[0] if specs else TargetSpec(), suite.fields)
        problems += check_references(requests, fields)
        problems += check_fields_given(requests, specs, [each.name for each in fields])
        problems += under(("filter",), check_filter(spec.filter, suite.fields))
    for target, own in zip(targets, specs, strict=True):
        requests, fields = as_played(spec, own, suite.fields)
        problems += check_fit(requests, own, None if names is None else [f.name for f in fields])
        problems += check_secrets(spec.requests, own, target.secrets)
    problems += check_models_differ(spec.requests, specs, names or ())
    return problems + check_metrics(suite, spec, names)


def check_agent(suite: Suite, spec: Definition, targets: list[TargetSpec]) -> list[Problem]:
    """The tools and the simulated user of a suite with no variants."""
    fields = [each.name for each in suite.fields] if suite.dataset else None
    helpers = {name: target.spec for name, target in _helpers(suite, spec).items()}
    return [
        *check_tools(spec.tools, helpers, fields),
        *(check_callers(spec.requests, targets) if spec.tools else ()),
        *check_user(spec, targets, helpers, fields),
    ]


def _helpers(suite: Suite, spec: Definition) -> dict[str, Target]:
    names = dict.fromkeys(str(each.target) for each in spec.helpers.values())
    return {name: target for name in names if (target := suite.helper(name))}


def pin(suite: Suite) -> Suite:
    """Keep this object's parts as they are, whatever others store later. Call it under the lock
    that the suite was saved or read with."""
    prefetch_related_objects([suite], "dataset", "judge", "embeddings")
    suite.pinned_targets, suite.pinned_models = suite.targets, suite.own_models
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
    if problems := check_suite(suite, spec, targets) + repeated_targets(targets):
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
    if metric.signature and not metric.signature.output_schema:
        # An output that has a weight must be there, or a slip in its name would go unnoticed.
        keys = (key.partition(SEPARATOR) for key in spec.score.weights or ())
        weighed = {output: OutputSpec() for name, _, output in keys if name == metric.name}
        metric = replace(metric, outputs=weighed | metric.outputs)
    return freeze_metric(
        suite.project,
        replace(as_applied(suite.project, metric, spec, fields), config=metric.config | names),
        fields=fields,
        columns=suite.columns_under(spec),
        judge=own["model"].freeze() if "model" in own else None,
        embeddings=own["embeddings_model"].freeze() if "embeddings_model" in own else None,
    )


def snapshot_of(
    suite: Suite, spec: Definition, targets: list[Target], metrics: list[FrozenMetric]
) -> Snapshot:
    chains = spec.chains
    frozen_targets = [
        replace(
            target,
            name=column_name(target.name, name),
            spec=with_params(target.spec, spec.variants.get(name)),
            variant=name,
        )
        for target in (each.freeze() for each in targets)
        for name in chains
    ]
    names = [field.name for field in suite.fields]
    by_requests = {
        name
        for target in frozen_targets
        for request in compile_chain(chains[target.variant], names)
        for name in request.fields_read(target.spec)
    }
    tools = {name: own for name in chains if (own := spec.tools_of(name))}
    by_requests |= fields_played(tools, spec.user, names)
    by_all = by_requests.union(*(fields_read_by(metric, names) for metric in metrics))
    return Snapshot(
        name=suite.name,
        requests=next(iter(chains.values())),
        variants={name: chain for name, chain in chains.items() if name},
        targets=frozen_targets,
        tools=tools,
        max_steps=spec.max_steps,
        user=spec.user,
        user_prompt=user_prompt(spec.user),
        helpers={name: target.freeze() for name, target in _helpers(suite, spec).items()},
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


def check_metrics(suite: Suite, spec: Definition, fields: Collection[str] | None) -> list[Problem]:
    """`fields` is None while the suite has no dataset, which is then the one thing to mend."""
    columns, names = suite.columns_under(spec), fields or ()
    project, problems = suite.project, list(repeated_names(spec.metrics))
    for index, metric in enumerate(spec.metrics):
        has_judge = suite.model_for(metric, "model") is not None
        found = [
            *check_metric(
                project,
                metric,
                fields=names,
                columns=columns,
                has_judge=has_judge,
                has_embeddings=suite.model_for(metric, "embeddings_model") is not None,
            ),
            *check_condition(metric.condition, fields=names, columns=columns),
        ]
        if fields is None:
            found = [each for each in found if not _may_be_for_want_of_fields(each)]
        found += check_steps_named(metric.condition, spec.requests)
        problems += under(("metrics", index), found)
    if spec.score.weights is not None:
        outputs = {metric.name: outputs_of(project, metric) for metric in spec.metrics}
        problems += check_weights(spec.score.weights, outputs)
    return problems


def as_applied(
    project: Project, metric: MetricSpec, spec: Definition, fields: Collection[str]
) -> MetricSpec:
    """In a chain only the last reply answers the case, so only that one is held to its fields."""
    metric = _with_rubric(project, metric, spec, fields)
    requests = max(spec.chains.values(), key=len)
    is_built_in = not any("answer" in request.columns for request in requests)
    if len(requests) == 1 or (metric.condition or "").strip() or not is_built_in:
        return metric
    try:
        definition = resolve_metric(project, metric)
        inputs = bound_inputs(definition, metric, fields, list(column_origins(requests)))
    except InvalidInput:
        return metric
    reads = {path for each in inputs.values() for path in reads_of(each.source)}
    compares = ("response", "answer") in reads and any(path[0] == "data" for path in reads)
    is_for_the_last = compares or metric.type in ("checks", "pairwise")
    return replace(metric, condition="request.last") if is_for_the_last else metric


def _with_rubric(
    project: Project, metric: MetricSpec, spec: Definition, fields: Collection[str]
) -> MetricSpec:
    """A ready judge of whole conversations is told the goal or the policy, where one is known."""
    ready = READY_EVALUATORS.get(metric.evaluator or "")
    if not (ready and ready.rubric_field) or resolve_metric(project, metric).evaluator:
        return metric
    rubric = {"rubric": Source(data=ready.rubric_field)} if ready.rubric_field in fields else {}
    if spec.user and ready.rubric_field == "goal":
        rubric = {"rubric": Source(response="user_goal")}
    return replace(metric, scope=metric.scope or "conversation", inputs=rubric | metric.inputs)


def _may_be_for_want_of_fields(problem: Problem) -> bool:
    is_unbound = problem.code == "REQUIRED" and problem.path[:1] == ("inputs",)
    is_reference = problem.code == "UNRESOLVED_REFERENCE"
    return is_unbound or (is_reference and problem.path[-1:] in (("data",), ("condition",)))
