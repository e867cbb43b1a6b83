"""Checks a suite's metric, and freezes it for a run. Problems' paths start inside the metric."""

import hashlib
from collections.abc import Collection, Iterator, Sequence

import msgspec

from evalsite.accounts.models import Project
from evalsite.core.metrics.binding import bind_inputs, needed_inputs
from evalsite.core.metrics.catalog import (
    INSTALL_HINT,
    is_available,
    library_version,
    runs_in_service,
)
from evalsite.core.metrics.declarations import check_provider_config, configure
from evalsite.core.metrics.interface import JudgedMetric, Metric
from evalsite.core.metrics.spec import (
    MAX_NAME_LENGTH,
    NO_OUTPUT_YET,
    SEPARATOR,
    FrozenMetric,
    Input,
    MetricSpec,
    Output,
)
from evalsite.core.targets.spec import FrozenTarget
from evalsite.errors import InvalidInput, Problem, suggest
from evalsite.jsontext import is_one_line, to_json
from metrics.lookup import ResolvedMetric, find_embeddings, find_judge, refuse, resolve_metric
from metrics.models import Evaluator

# For estimates made before any case is read.
TYPICAL_CHUNKS = 3


def metric_for_evaluator(evaluator: Evaluator) -> MetricSpec:
    return MetricSpec(evaluator=evaluator.name)


def check_metric(
    project: Project,
    spec: MetricSpec,
    *,
    fields: Collection[str],
    columns: Collection[str],
    has_judge: bool,
    has_embeddings: bool = False,
) -> list[Problem]:
    """All that is wrong but the condition, which the suite's check reads."""
    problems = list(name_problems(spec.name)) if spec.type or spec.python else []
    try:
        definition = resolve_metric(project, spec)
    except InvalidInput as error:
        return problems + error.problems
    try:
        configured = _configure(definition, spec)
        outputs = _outputs(definition, configured, spec)
        if spec.threshold is not None and not any(each.bounded for each in outputs):
            message = f"{spec.type} has no output from 0 to 1 to hold against a threshold."
            problems.append(Problem(message, ("threshold",)))
        if isinstance(configured, JudgedMetric) and not has_judge:
            if not configured.only_embeds:
                _judge(project, definition, configured, None)
            elif not has_embeddings:
                _embedder(project, configured, None, None)
        if spec.signature and spec.signature.judged and not has_judge:
            find_judge(project, spec.config.get("model"), None)
        if definition.metric and not is_available(definition.metric):
            refuse(f"{spec.type} is not installed. {INSTALL_HINT}", "type")
    except InvalidInput as error:
        problems += error.problems
    try:
        bound_inputs(definition, spec, fields, columns)
    except InvalidInput as error:
        problems += error.problems
    return problems


def freeze_metric(
    project: Project,
    spec: MetricSpec,
    *,
    fields: Collection[str],
    columns: Collection[str],
    judge: FrozenTarget | None = None,
    embeddings: FrozenTarget | None = None,
) -> FrozenMetric:
    """`judge` and `embeddings` are the suite's defaults. Raises InvalidInput."""
    definition = resolve_metric(project, spec)
    configured = _configure(definition, spec)
    frozen = FrozenMetric(
        name=spec.name,
        type=spec.type or "python",
        python=spec.python,
        signature=spec.signature,
        outputs=_outputs(definition, configured, spec),
        judged=definition.metric is None or runs_in_service(definition.metric),
        scope=spec.scope or (definition.metric.scope if definition.metric else None),
        condition=(spec.condition or "").strip() or None,
        threshold=spec.threshold,
        config=definition.config | spec.config,
        inputs=bound_inputs(definition, spec, fields, columns),
        provider=definition.provider,
        evaluator=definition.evaluator.name if definition.evaluator else spec.evaluator,
    )
    if spec.signature:
        frozen.judged = spec.signature.judged
        if frozen.judged:
            frozen.judge = find_judge(project, spec.config.get("model"), judge)
            frozen.judge_calls = 1
    if spec.type == "checks" and not spec.provider and (judge or embeddings):
        frozen.judged, frozen.judge, frozen.judge_calls = True, judge, 1
        frozen.embeddings = embeddings or (judge and find_embeddings(project, None, None, judge))
    elif isinstance(configured, JudgedMetric) and configured.only_embeds:
        frozen.judged, frozen.judge_calls = True, 1
        frozen.judge = _embedder(project, configured, judge, embeddings)
    elif isinstance(configured, JudgedMetric):
        frozen.judged = True
        frozen.judge = _judge(project, definition, configured, judge)
        frozen.judge_calls = configured.judge_calls(TYPICAL_CHUNKS)
        if hasattr(configured, "embeddings_model"):
            name = configured.embeddings_model
            frozen.embeddings = find_embeddings(project, name, embeddings, frozen.judge)
    frozen.version = _version(frozen, configured)
    return frozen


def outputs_of(project: Project, spec: MetricSpec) -> list[Output]:
    """The outputs of a metric, valid or not, as far as they are known."""
    if spec.python and not (spec.signature and spec.signature.output_schema):
        return []
    try:
        definition = resolve_metric(project, spec)
    except InvalidInput:
        return []
    try:
        return _outputs(definition, _configure(definition, spec), spec)
    except InvalidInput:
        return definition.declaration.outputs


def bound_inputs(
    definition: ResolvedMetric, spec: MetricSpec, fields: Collection[str], columns: Collection[str]
) -> dict[str, Input]:
    whole = msgspec.structs.replace(spec, config=definition.config | spec.config)
    return bind_inputs(definition.declaration, definition.metric, whole, fields, columns)


def required_inputs(definition: ResolvedMetric, spec: MetricSpec) -> set[str]:
    whole = msgspec.structs.replace(spec, config=definition.config | spec.config)
    return needed_inputs(definition.declaration, definition.metric, whole)


def name_problems(name: str) -> Iterator[Problem]:
    if not name.strip():
        yield Problem("A metric needs a name.", ("name",), "REQUIRED")
    if SEPARATOR in name or name.endswith(":"):
        yield Problem(f"A name can't contain {SEPARATOR} or end in a colon.", ("name",), "PATTERN")
    if len(name) > MAX_NAME_LENGTH or not is_one_line(name):
        message = f"A name is one line of at most {MAX_NAME_LENGTH} characters."
        yield Problem(message, ("name",), "FORMAT")


def _configure(definition: ResolvedMetric, spec: MetricSpec) -> Metric | None:
    if spec.python:
        return None
    if definition.metric is None:
        check_provider_config(definition.declaration, spec.config)
        return None
    return configure(definition.metric, definition.config | spec.config)


def _judge(
    project: Project, definition: ResolvedMetric, metric: JudgedMetric, default: FrozenTarget | None
) -> FrozenTarget:
    if metric.model is None and definition.evaluator and definition.evaluator.judge:
        default = definition.evaluator.judge.freeze()
    return find_judge(project, metric.model, default)


def _embedder(
    project: Project, metric: JudgedMetric, judge: FrozenTarget | None, default: FrozenTarget | None
) -> FrozenTarget:
    """It stands in the judge's place, for a metric that asks nothing else."""
    if metric.model or judge:
        judge = find_judge(project, metric.model, judge)
    return find_embeddings(project, getattr(metric, "embeddings_model", None), default, judge)


def _outputs(
    definition: ResolvedMetric, configured: Metric | None, spec: MetricSpec
) -> list[Output]:
    declared: Sequence[Output] = (
        configured.configured_outputs() if configured else definition.declaration.outputs
    )
    outputs = {output.name: output for output in declared}
    if spec.signature and not spec.signature.output_schema:  # It may have any.
        outputs = {name: Output(name) for name in spec.outputs} or {"score": NO_OUTPUT_YET}
    for name, written in spec.outputs.items():
        if name not in outputs:
            refuse(f"There is no output '{name}'.{suggest(name, outputs)}", "outputs", name)
        outputs[name] = msgspec.structs.replace(outputs[name], **msgspec.to_builtins(written))
    return list(outputs.values())


def _version(frozen: FrozenMetric, configured: Metric | None) -> str:
    """Leaves out what changes no score: names, addresses, limits and prices."""
    config = msgspec.to_builtins(configured) if configured else dict(sorted(frozen.config.items()))
    if frozen.judge:
        config |= {"model": None, "embeddings_model": None}
    models = [(t.spec.model, t.spec.params) for t in (frozen.judge, frozen.embeddings) if t]
    outputs = [(each.name, each.lower_is_better, each.bounded) for each in frozen.outputs]
    provider = frozen.provider and (frozen.provider.name, frozen.provider.version)
    sources = {name: each.source for name, each in frozen.inputs.items()}
    release = library_version(type(configured)) if configured else None
    release = frozen.signature.digest if frozen.signature else release
    decisive = [frozen.type, config, sources, frozen.condition, outputs, models, provider, release]
    decisive += [frozen.scope] if frozen.scope else []
    return hashlib.sha256(to_json(decisive).encode()).hexdigest()[:12]
