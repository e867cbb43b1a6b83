"""What the tab shows of each metric."""

from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlencode

import msgspec

from evalsite.core.metrics.catalog import needs_judge
from evalsite.core.metrics.inputs import obvious_source, parameter_source
from evalsite.core.metrics.schemas import properties_of
from evalsite.core.metrics.spec import SEPARATOR, MetricSpec, Output, Source
from evalsite.core.spec import MODEL_SETTINGS
from evalsite.errors import InvalidInput, Problem
from evalsite.jsontext import as_text
from metrics.lookup import ResolvedMetric, resolve_metric
from metrics.models import ProviderMetric
from metrics.resolving import outputs_of
from suites.models import Suite
from suites.services.freezing import as_applied
from suites.views.metrics.services import metric_problems

NO_VALUE = "-"


@dataclass
class Card:
    spec: MetricSpec
    problems: list[Problem]
    outputs: list[Output]
    title: str = ""
    description: str = ""
    config: list[tuple[str, str]] = field(default_factory=list)
    inputs: list[tuple[str, str]] = field(default_factory=list)
    newer_version: int | None = None
    scores_last_request: bool = False
    lacks_weight: bool = False

    @property
    def query(self) -> str:
        return f"?{urlencode({'name': self.spec.name})}"

    @property
    def weighable(self) -> list[str]:
        return [f"{self.spec.name}{SEPARATOR}{each.name}" for each in self.outputs if each.bounded]


def card_for(suite: Suite, spec: MetricSpec) -> Card:
    problems = metric_problems(suite, spec, replacing=spec.name)
    card = Card(spec, problems, outputs_of(suite.project, spec))
    if spec.python and not card.outputs:
        card.outputs = _learned_outputs(suite, spec)
    weights = suite.spec.score.weights
    card.lacks_weight = bool(weights) and not any(key in (weights or ()) for key in card.weighable)
    try:
        definition = resolve_metric(suite.project, spec)
    except InvalidInput:
        return card
    declaration, fields = definition.declaration, [each.name for each in suite.fields]
    card.scores_last_request = as_applied(suite.project, spec, suite.spec, fields) != spec
    card.title = f"Evaluator: {spec.evaluator}" if spec.evaluator else declaration.display_name
    card.description = definition.description or declaration.description
    card.config = [
        (name, _shown(value)) for name, value in _config(suite, spec, definition).items()
    ]
    source_of = parameter_source if spec.python else obvious_source
    card.inputs = [
        (name, _origin(spec.inputs.get(name) or source_of(name, fields, suite.columns)))
        for name in properties_of(declaration.input_schema)
    ]
    if provider := definition.provider:
        card.title += f" ({provider.name}, version {provider.version})"
        newer = {"provider_id": provider.id, "name": spec.type, "version__gt": provider.version}
        card.newer_version = getattr(
            ProviderMetric.objects.filter(**newer).first(), "version", None
        )
    return card


def _learned_outputs(suite: Suite, spec: MetricSpec) -> list[Output]:
    """A function's outputs are those that it gave in the last run."""
    last = suite.runs.first()
    metrics = last.frozen.metrics if last else []
    return next((each.outputs for each in metrics if each.name == spec.name), [])


def _config(suite: Suite, spec: MetricSpec, definition: ResolvedMetric) -> dict[str, Any]:
    declared = {} if spec.evaluator else properties_of(definition.declaration.config_schema)
    config = {name: schema.get("default") for name, schema in declared.items()}
    if definition.metric and needs_judge(definition.metric):
        judge = (definition.evaluator and definition.evaluator.judge) or suite.judge
        config["model"] = judge.name if judge else None
    own = {
        key: target.name
        for key in MODEL_SETTINGS
        if key in spec.config and (target := suite.model_for(spec, key))
    }
    return config | spec.config | own


def _shown(value: Any) -> str:
    return NO_VALUE if value in (None, "", []) else as_text(value)[:300]


def _origin(source: Source | None) -> str:
    if source is None or source == Source(constant=None):
        return NO_VALUE
    kind, value = next(iter(msgspec.to_builtins(source).items()))
    if source.expression is not msgspec.UNSET:
        return source.expression[:300]
    if source.written is not msgspec.UNSET:
        return as_text(source.written)[:300]
    return msgspec.json.encode(value).decode()[:300] if kind == "constant" else f"{kind}.{value}"
