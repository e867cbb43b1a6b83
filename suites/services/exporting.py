"""A stored suite as a document again."""

import re
from contextlib import suppress
from typing import Any

from django.db.models import Sum
from django.db.models.functions import Length
from msgspec import convert
from msgspec.structs import replace

from datasets.models import Dataset
from datasets.reading import is_file_name
from datasets.services import inline_cases
from evalsite.core.documents.source import MAX_FILE_BYTES
from evalsite.core.metrics.spec import MetricSpec
from evalsite.core.spec import MODEL_SETTINGS, SHORT_FORM_KEYS, Definition, SuiteSpec, as_document
from evalsite.core.targets.spec import TargetSpec
from evalsite.errors import InvalidInput, NotFound
from evalsite.jsontext import to_json
from evalsite.targets.models import Target
from evalsite.targets.services import find_target
from metrics.lookup import resolve_metric
from metrics.models import Evaluator
from suites.models import Suite

# So that the file, with its indentation and escapes, can be read back.
MAX_INLINE_BYTES = MAX_FILE_BYTES // 4


def suite_document(suite: Suite, *, standalone: bool = False) -> dict[str, Any]:
    """The suite file's JSON form, without cases: a private dataset is named by its id.

    `standalone` writes shared targets, judges and evaluators out too,
    so that another installation can run it.
    """
    targets = [_target(target, standalone) for target in suite.targets]
    parts = {
        "name": suite.name,
        "description": suite.description,
        **({"target": targets[0]} if len(targets) == 1 else {"targets": targets}),
        "judge": suite.judge and _target(suite.judge, standalone),
        "embeddings": suite.embeddings and _target(suite.embeddings, standalone),
        "agents": [agent.name for agent in suite.agents.all()],
        "dataset": suite.dataset and _dataset_reference(suite.dataset),
        **as_document(written_definition(suite, standalone=standalone)),
    }
    requests = parts.get("requests", [])
    if len(requests) == 1 and set(requests[0]) <= set(SHORT_FORM_KEYS):
        parts |= parts.pop("requests")[0]
    return {key: parts[key] for key in SuiteSpec.__struct_fields__ if parts.get(key)}


def written_definition(suite: Suite, *, standalone: bool) -> Definition:
    spec = replace(suite.spec, metrics=written_metrics(suite, standalone=standalone))
    for tool in spec.all_tools.values():
        tool.signature = None
    for part in spec.helpers.values():
        target = suite.helper(part.target)
        if target and (part.target != target.name or (standalone and not target.private)):
            part.target = convert(written_target(target), TargetSpec)
    return spec


def written_metrics(suite: Suite, *, standalone: bool) -> list[MetricSpec]:
    own, metrics = suite.own_models, []
    for metric in suite.spec.metrics:
        models = shared_models(suite, metric) if standalone else {}
        if standalone and (evaluator := stored_evaluator(suite, metric)):
            metric = replace(metric, evaluator=None, config=evaluator.config | metric.config)
        models |= {
            key: own[name] for key in MODEL_SETTINGS if (name := str(metric.config.get(key))) in own
        }
        written = {key: written_target(target) for key, target in models.items()}
        metrics.append(replace(metric, config=metric.config | written, signature=None))
    return metrics


def stored_evaluator(suite: Suite, metric: MetricSpec) -> Evaluator | None:
    with suppress(InvalidInput):
        return resolve_metric(suite.project, metric).evaluator if metric.evaluator else None
    return None


def shared_models(suite: Suite, metric: MetricSpec) -> dict[str, Target]:
    """The project's targets that the metric or its evaluator names, by setting."""
    models = {}
    if (evaluator := stored_evaluator(suite, metric)) and evaluator.judge:
        models = {} if metric.config.get("model") else {"model": evaluator.judge}
    for key in MODEL_SETTINGS if metric.provider is None else ():
        if isinstance(name := metric.config.get(key), str) and not suite.model_for(metric, key):
            with suppress(NotFound):
                models[key] = find_target(suite.project, name)
    return models


def _target(target: Target, standalone: bool) -> str | dict[str, Any]:
    if not target.private and not standalone:
        return str(target.pk) if "://" in target.name else target.name
    return written_target(target) if standalone else as_document(_as_written(target))


def _as_written(target: Target) -> TargetSpec:
    return replace(target.spec, signature=None)


def written_target(target: Target) -> dict[str, Any]:
    """With a variable for each stored secret, since those never leave the database."""
    # Names in other scripts would all come to one variable, and so to one key.
    stem = target.name if target.name.isascii() else f"{target.name}_K{target.pk.hex[:6]}"

    def variable(name: str) -> str:
        return re.sub(r"[^A-Z0-9]+", "_", f"{stem}_{name}".upper()).lstrip("0123456789_")[-200:]

    spec = _as_written(target)
    if target.has_credential and spec.auth:
        spec = replace(spec, auth=replace(spec.auth, client_secret_env=variable("CLIENT_SECRET")))
    elif target.has_credential:
        spec = replace(spec, api_key_env=variable("API_KEY"))
    stored = {name: variable(f"SECRET_{name}") for name in target.secret_names}
    return as_document(replace(spec, secrets_env=spec.secrets_env | stored))


def _dataset_reference(dataset: Dataset) -> str:
    return str(dataset.pk) if dataset.private or is_file_name(dataset.name) else dataset.name


def cases_that_fit(dataset: Dataset) -> list[dict[str, Any]] | None:
    lengths = {f"{key}_size": Sum(Length(key)) for key in ("name", "data", "turns")}
    sizes = dataset.cases_at().aggregate(**lengths)
    if sum(size or 0 for size in sizes.values()) > MAX_INLINE_BYTES:
        return None
    cases = inline_cases(dataset)
    return cases if len(to_json(cases)) <= MAX_INLINE_BYTES else None  # files count too
