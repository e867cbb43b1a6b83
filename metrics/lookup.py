"""Finds what a suite's metric names: its type, its evaluator, its provider and its judge."""

from contextlib import suppress
from typing import Any, NoReturn

import msgspec
from msgspec import Struct

from evalsite.accounts.models import Project
from evalsite.core.functions.signature import Signature
from evalsite.core.metrics.catalog import all_metrics, find_metric
from evalsite.core.metrics.declarations import Declaration, declare, output_schema
from evalsite.core.metrics.interface import Metric
from evalsite.core.metrics.judging.embeddings import DEFAULT_EMBEDDINGS_MODEL, on_same_server
from evalsite.core.metrics.judging.ready import READY_EVALUATORS
from evalsite.core.metrics.spec import NO_OUTPUT_YET, FrozenProvider, MetricSpec
from evalsite.core.protocols import CHAT_PROTOCOLS
from evalsite.core.targets.spec import FrozenTarget
from evalsite.errors import EvalsiteError, InvalidInput, Path, Problem, suggest
from evalsite.targets.services import find_target
from metrics.models import Evaluator, Provider


class ResolvedMetric(Struct):
    """A metric of this installation, which has a class, or else a provider's or a function."""

    declaration: Declaration
    metric: type[Metric] | None = None
    provider: FrozenProvider | None = None
    # What an evaluator brings.
    description: str = ""
    config: dict[str, Any] = {}
    evaluator: Evaluator | None = None


def refuse(message: str, *path: str | int, code: str = "UNRESOLVED_REFERENCE") -> NoReturn:
    raise InvalidInput(Problem(message, path, code))


def resolve_metric(project: Project, spec: MetricSpec) -> ResolvedMetric:
    if spec.python:
        return _function(spec)
    if not spec.type:
        refuse("A metric needs a `type` or an `evaluator`.", code="REQUIRED")
    if spec.evaluator is not None and (spec.type != "llm_judge" or spec.provider):
        refuse("An evaluator is of the type llm_judge, and has no provider.", "evaluator")
    if spec.provider is not None:
        return _provided(project, spec.provider, spec.type, spec.version)
    if spec.version is not None:
        refuse("Only a provider's metrics have versions.", "version", code="ADDITIONAL")
    if (metric := find_metric(spec.type)) is None:
        refuse(f"There is no metric '{spec.type}'.{suggest(spec.type, all_metrics())}", "type")
    definition = ResolvedMetric(declare(metric), metric)
    if spec.evaluator is None:
        return definition
    evaluator = _stored_evaluator(project, spec.evaluator)
    if (source := evaluator or READY_EVALUATORS.get(spec.evaluator)) is None:
        stored = Evaluator.objects.filter(project=project).values_list("name", flat=True)
        hint = suggest(spec.evaluator, [*stored, *READY_EVALUATORS])
        refuse(f"There is no evaluator '{spec.evaluator}'.{hint}", "evaluator")
    description = evaluator.summary if evaluator else source.description
    return msgspec.structs.replace(
        definition, description=description, config=source.config, evaluator=evaluator
    )


def _function(spec: MetricSpec) -> ResolvedMetric:
    for key in ("evaluator", "type", "provider", "version"):
        if getattr(spec, key):
            refuse(f"A function has no `{key}`.", key, code="TYPE")
    signature = spec.signature or Signature()
    inputs = {
        "properties": {each.name: each.schema for each in signature.parameters},
        "required": [each.name for each in signature.parameters if not each.has_default],
    }
    outputs = signature.output_schema or output_schema([NO_OUTPUT_YET])
    about = signature.description
    return ResolvedMetric(Declaration(spec.name, "Python function", about, {}, inputs, outputs))


def _stored_evaluator(project: Project, name: str) -> Evaluator | None:
    evaluators = list(Evaluator.objects.filter(project=project))
    current = (each for each in evaluators if name in (each.name, str(each.id)))
    renamed = (each for each in evaluators if name in each.former_names)
    return next(current, None) or next(renamed, None)


def _provided(
    project: Project, provider_name: str, name: str, version: int | None
) -> ResolvedMetric:
    providers = {each.name: each for each in Provider.objects.filter(project=project)}
    if (provider := providers.get(provider_name)) is None:
        hint = suggest(provider_name, providers)
        refuse(f"There is no provider '{provider_name}'.{hint}", "provider")
    versions = [each for each in provider.metrics.all() if each.name == name]
    if not any(each.listed for each in versions):
        hint = suggest(name, provider.metrics.filter(listed=True).values_list("name", flat=True))
        refuse(f"The catalog of '{provider}' has no metric '{name}'.{hint}", "type")
    chosen = next((each for each in versions if version in (None, each.version)), None)
    if chosen is None:
        refuse(f"'{name}' has no version {version}; the last is {versions[0].version}.", "version")
    frozen = FrozenProvider(str(provider.id), provider.name, chosen.version)
    return ResolvedMetric(chosen.declaration, provider=frozen)


def pin_versions(project: Project, metrics: list[MetricSpec], earlier: list[MetricSpec]) -> None:
    """Gives each provider's metric that names no version the one that it had, or else the latest.

    A provider's new version then changes no suite's scores until someone asks for it.
    """
    known = {(each.provider, each.type, each.name): each.version for each in earlier}
    for metric in metrics:
        if metric.provider is not None and metric.version is None:
            metric.version = known.get((metric.provider, metric.type, metric.name))
            with suppress(InvalidInput):  # which the suite's check reports
                found = _provided(project, metric.provider, metric.type, metric.version).provider
                metric.version = found.version if found else None


def find_judge(project: Project, name: str | None, default: FrozenTarget | None) -> FrozenTarget:
    path = ("config", "model")
    if name is None and default is None:
        refuse(
            "This metric needs a judge. Give the suite a `judge`, or name a target as the "
            "metric's `model`.",
            code="REQUIRED",
        )
    judge = default if _is_called(default, name) else _stored_target(project, str(name), path)
    assert judge is not None
    if judge.spec.protocol not in CHAT_PROTOCOLS:
        refuse(f"'{judge.name}' can't be a judge: it is not a chat model.", *path, code="TYPE")
    return judge


def find_embeddings(
    project: Project, name: str | None, default: FrozenTarget | None, judge: FrozenTarget | None
) -> FrozenTarget:
    """The suite's, or a stored target, or else the model of that name on the judge's server."""
    if default is not None and _is_called(default, name):
        return default
    model = name or DEFAULT_EMBEDDINGS_MODEL
    try:
        return _stored_target(project, model, ())
    except InvalidInput:
        if judge is None:
            refuse("This metric needs embeddings. Give the suite `embeddings`.", code="REQUIRED")
        return msgspec.structs.replace(judge, spec=on_same_server(judge.spec, model))


def _is_called(target: FrozenTarget | None, name: str | None) -> bool:
    return target is not None and name in (None, target.name, target.spec.model)


def _stored_target(project: Project, name: str, path: Path) -> FrozenTarget:
    try:
        return find_target(project, name).freeze()
    except EvalsiteError as error:
        refuse(str(error), *path)
