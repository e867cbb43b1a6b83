"""Checks a suite's metric, and freezes it for a run. Problems' paths start inside the metric."""

import hashlib
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress

import msgspec
from msgspec import UNSET

from evalsite.accounts.models import Project
from evalsite.core.functions.signature import Parameter, Signature
from evalsite.core.metrics.catalog import (
    INSTALL_HINT,
    is_available,
    library_version,
    runs_in_service,
)
from evalsite.core.metrics.declarations import build, check_provider_config, configure
from evalsite.core.metrics.inputs import STEP_COLUMNS, input_value, obvious_source, parameter_source
from evalsite.core.metrics.interface import JudgedMetric, Metric, NotScorable
from evalsite.core.metrics.schemas import kind_of, properties_of, required_of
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
            _judge(project, definition, configured, None)
        if spec.signature and spec.signature.judged and not has_judge:
            find_judge(project, spec.config.get("model"), None)
        if definition.metric and not is_available(definition.metric):
            refuse(f"{spec.type} is not installed. {INSTALL_HINT}", "type")
    except InvalidInput as error:
        problems += error.problems
    try:
        bind_inputs(definition, spec, fields, columns)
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
        condition=(spec.condition or "").strip() or None,
        threshold=spec.threshold,
        config=definition.config | spec.config,
        inputs=bind_inputs(definition, spec, fields, columns),
        provider=definition.provider,
        evaluator=definition.evaluator.name if definition.evaluator else spec.evaluator,
    )
    if spec.signature:
        frozen.judged = spec.signature.judged
        if frozen.judged:
            frozen.judge = find_judge(project, spec.config.get("model"), judge)
            frozen.judge_calls = 1
    if isinstance(configured, JudgedMetric):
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


def bind_inputs(
    definition: ResolvedMetric,
    spec: MetricSpec,
    fields: Collection[str],
    columns: Collection[str],
) -> dict[str, Input]:
    """The inputs as the suite binds them, and the obvious sources for those that it leaves out."""
    if spec.signature:
        return _bind_parameters(spec, spec.signature, fields, columns)
    declared = properties_of(definition.declaration.input_schema)
    required = needed_inputs(definition, spec)
    problems = [
        Problem(
            f"{spec.type} has no input '{name}'.{suggest(name, declared)}",
            ("inputs", name),
            "ADDITIONAL",
        )
        for name in spec.inputs
        if name not in declared
    ]
    inputs = {}
    for name, each in declared.items():
        if source := spec.inputs.get(name) or obvious_source(name, fields, columns):
            inputs[name] = Input(source, kind_of(each), name in required)
            problems += _source_problems(name, inputs[name], fields, columns)
            problems += _constant_problems(definition, name, inputs[name])
        elif name in required:
            problems.append(unbound_input(name))
    if problems:
        raise InvalidInput(*problems)
    return inputs


def _bind_parameters(
    spec: MetricSpec, signature: Signature, fields: Collection[str], columns: Collection[str]
) -> dict[str, Input]:
    parameters = {each.name: each for each in signature.parameters}
    for name in ("actual", *fields, *spec.inputs) if signature.takes_all else ():
        parameters.setdefault(name, Parameter(name, has_default=True))
    inputs, problems = {}, []
    for name in spec.inputs.keys() - parameters.keys():
        message = f"The function has no parameter '{name}'.{suggest(name, parameters)}"
        problems.append(Problem(message, ("inputs", name), "ADDITIONAL"))
    for name, each in parameters.items():
        if source := spec.inputs.get(name) or parameter_source(name, fields, columns):
            # A field that a case leaves empty is None. A column that no reply has is a mistake.
            is_optional = each.has_default or (each.takes_none and source.response is UNSET)
            inputs[name] = Input(source, kind_of(each.schema), not is_optional)
            problems += _source_problems(name, inputs[name], fields, columns)
        elif not each.has_default:
            known = ["actual", "transcript", *fields, *columns]
            hint = suggest(name, known) or f" The cases have: {', '.join(fields) or 'none'}."
            message = f"'{spec.name}' has the parameter '{name}', which is no field or column."
            problems.append(Problem(message + hint, ("inputs", name), "REQUIRED"))
    is_read = any(each.source.response is not UNSET for each in inputs.values())
    if "answer" in inputs and "answer" not in spec.inputs and not is_read:
        message = (
            f"In '{spec.name}', 'answer' would be the cases' field. Call the parameter `actual` "
            "for the target's answer."
        )
        problems.append(Problem(message, ("inputs", "answer")))
    if problems:
        raise InvalidInput(*problems)
    return inputs


def needed_inputs(definition: ResolvedMetric, spec: MetricSpec) -> set[str]:
    """Those that the schema requires, and those that this configuration does."""
    needed = set(required_of(definition.declaration.input_schema))
    with suppress(InvalidInput):
        if definition.metric:
            needed.update(build(definition.metric, definition.config | spec.config).needed_inputs())
    return needed


def unbound_input(name: str) -> Problem:
    message = f"The input '{name}' needs a field, a response column or a constant."
    return Problem(message, ("inputs", name), "REQUIRED")


def name_problems(name: str) -> Iterator[Problem]:
    if not name.strip():
        yield Problem("A metric needs a name.", ("name",), "REQUIRED")
    if SEPARATOR in name or name.endswith(":"):
        yield Problem(f"A name can't contain {SEPARATOR} or end in a colon.", ("name",), "PATTERN")
    if len(name) > MAX_NAME_LENGTH or not is_one_line(name):
        message = f"A name is one line of at most {MAX_NAME_LENGTH} characters."
        yield Problem(message, ("name",), "FORMAT")


def _source_problems(
    name: str, bound: Input, fields: Collection[str], columns: Collection[str]
) -> Iterator[Problem]:
    source, known_columns = bound.source, [*columns, *STEP_COLUMNS]
    if source.data is not UNSET and source.data not in fields:
        message = f"The cases have no field '{source.data}'.{suggest(source.data, fields)}"
        yield Problem(message, ("inputs", name, "data"), "UNRESOLVED_REFERENCE")
    if source.response is not UNSET and source.response not in known_columns:
        hint = suggest(source.response, known_columns)
        message = f"There is no response column '{source.response}'.{hint}"
        yield Problem(message, ("inputs", name, "response"), "UNRESOLVED_REFERENCE")
    if source.constant is None and bound.required and bound.kind != "any":
        yield Problem(f"The input '{name}' can't be null.", ("inputs", name, "constant"), "TYPE")


def _constant_problems(definition: ResolvedMetric, name: str, bound: Input) -> Iterator[Problem]:
    if (constant := bound.source.constant) in (UNSET, None):
        return
    try:
        value = input_value(definition.declaration.name, name, bound, constant)
        if definition.metric:
            definition.metric.check_input(name, value)
    except NotScorable as error:
        yield Problem(str(error), ("inputs", name, "constant"), "TYPE")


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
    return hashlib.sha256(to_json(decisive).encode()).hexdigest()[:12]
