"""A case's own checks. Each is a metric of this installation, which passes or fails."""

from collections.abc import Collection
from contextlib import suppress
from functools import lru_cache
from typing import Annotated, Any

import msgspec
from msgspec import UNSET, Meta, Struct

from evalsite.core.cases.cells import from_text
from evalsite.core.documents.shape import convert_document
from evalsite.core.documents.source import json_spellings
from evalsite.core.documents.spelling import with_texts
from evalsite.core.metrics.binding import bind_inputs, check_expression
from evalsite.core.metrics.catalog import (
    INSTALL_HINT,
    all_metrics,
    find_metric,
    is_available,
    runs_in_service,
)
from evalsite.core.metrics.declarations import configure, declare
from evalsite.core.metrics.inputs import is_reference
from evalsite.core.metrics.interface import JudgedMetric
from evalsite.core.metrics.judging.ready import READY_EVALUATORS
from evalsite.core.metrics.schemas import properties_of
from evalsite.core.metrics.spec import FrozenMetric, MetricSpec, Outcome, Scope, Source
from evalsite.core.statistics.scores import reaches
from evalsite.errors import InvalidInput, Problem, suggest, under
from evalsite.jsontext import as_text, to_json

MAX_CHECKS = 50
NOT_A_CHECK = ("checks", "pairwise")


class Check(Struct, forbid_unknown_fields=True, omit_defaults=True, kw_only=True):
    type: str = ""
    name: str = ""
    evaluator: str | None = None
    expected: Any = UNSET
    config: dict[str, Any] = {}
    inputs: dict[str, Source] = {}
    scope: Scope | None = None
    condition: str | None = None
    threshold: Annotated[float, Meta(ge=0, le=1)] | None = None


class CheckReader:
    """Freezes the checks of a run's cases. `parent` is the `checks` metric, which has the judge."""

    def __init__(
        self, parent: FrozenMetric, fields: Collection[str], columns: Collection[str]
    ) -> None:
        self._parent = parent
        self._fields, self._columns = fields, columns
        # Cases often share their checks.
        self._known = lru_cache(maxsize=1024)(self._from_json)

    def read(self, value: Any, written: str | None = None) -> list[FrozenMetric]:
        """Raises InvalidInput, with paths that start at a check's index."""
        if isinstance(value, str):
            value, written = from_text(value, "array") if value.strip() else None, value
        items = [value] if isinstance(value, dict) else value or []
        if not isinstance(items, list) or len(items) > MAX_CHECKS:
            example = '[{"type": "contains", "expected": "Lima"}]'
            raise InvalidInput(f"Expected a list of up to {MAX_CHECKS} checks, such as {example}.")
        texts = items
        with suppress(ValueError):
            texts = with_texts(items, (), json_spellings(written)) if written else items
        frozen, problems = [], []
        for index, (item, spelled) in enumerate(zip(items, texts, strict=True)):
            try:
                frozen.append(self._known(to_json([item, spelled])))
            except InvalidInput as error:
                problems += under((index,), error.problems)
        if problems:
            raise InvalidInput(*problems)
        return frozen

    def _from_json(self, text: str) -> FrozenMetric:
        item, spelled = msgspec.json.decode(text)
        check: Check = convert_document(item, Check)
        spec = _as_metric(check, spelled.get("expected"))
        kind = find_metric(spec.type)
        assert kind
        metric = configure(kind, spec.config)
        if problems := check_expression(
            spec.condition, self._fields, self._columns, ("condition",)
        ):
            raise InvalidInput(*problems)
        frozen = FrozenMetric(
            name=spec.name,
            type=spec.type,
            outputs=list(metric.configured_outputs()),
            judged=runs_in_service(kind) or isinstance(metric, JudgedMetric),
            scope=spec.scope or kind.scope,
            condition=spec.condition,
            threshold=spec.threshold,
            config=spec.config,
            inputs=bind_inputs(declare(kind), kind, spec, self._fields, self._columns),
        )
        if not any(each.bounded for each in frozen.outputs):
            raise InvalidInput("It has no output from 0 to 1, so it can't pass or fail.")
        if isinstance(metric, JudgedMetric):
            self._give_models(frozen, metric)
        return frozen

    def _give_models(self, frozen: FrozenMetric, metric: JudgedMetric) -> None:
        parent = self._parent
        if metric.model or getattr(metric, "embeddings_model", None):
            raise InvalidInput(Problem("A check uses the suite's models.", ("config",)))
        frozen.judge = parent.embeddings if metric.only_embeds else parent.judge
        if hasattr(metric, "embeddings_model") and not metric.only_embeds:
            frozen.embeddings = parent.embeddings
        if frozen.judge is None:
            needed = "`embeddings`" if metric.only_embeds else "a `judge`"
            raise InvalidInput(f"{frozen.type} asks a model, so the suite needs {needed}.")


def _as_metric(check: Check, written: Any) -> MetricSpec:
    spec = MetricSpec(
        **{key: getattr(check, key) for key in Check.__struct_fields__ if key != "expected"}
    )
    if check.evaluator is not None:
        if check.evaluator not in READY_EVALUATORS:
            message = f"A check can name only a ready evaluator: {', '.join(READY_EVALUATORS)}."
            raise InvalidInput(Problem(message, ("evaluator",)))
        spec.config = READY_EVALUATORS[check.evaluator].config | spec.config
    kind = None if spec.type in NOT_A_CHECK else find_metric(spec.type)
    if kind is None:
        hint = suggest(spec.type, all_metrics().keys() - NOT_A_CHECK)
        message = f"There is no check '{spec.type}'.{hint}" if spec.type else "It needs a `type`."
        raise InvalidInput(Problem(message, ("type",)))
    if not is_available(kind):
        raise InvalidInput(Problem(f"{spec.type} is not installed. {INSTALL_HINT}", ("type",)))
    if check.expected is not UNSET:
        name = next(filter(is_reference, properties_of(declare(kind).input_schema)), None)
        if name is None:
            settings = ", ".join(properties_of(declare(kind).config_schema)) or "nothing"
            message = f"{spec.type} compares with no reference. Its `config` takes {settings}."
            raise InvalidInput(Problem(message, ("expected",)))
        spelled = UNSET if written == check.expected else written
        spec.inputs = {name: Source(constant=check.expected, written=spelled)} | spec.inputs
        if not check.name:
            spec.name += f" {as_text(written):.60}"
    return spec


def combined(results: list[tuple[FrozenMetric, Outcome]]) -> Outcome:
    """All checks as one outcome. If one has an error, nothing is known of the case."""
    outcome, lines = Outcome(), list[dict[str, Any]]()
    for name in ("input_tokens", "output_tokens", "cost"):
        parts = [getattr(each, name) for check, each in results if check.judge]
        if parts:
            setattr(outcome, name, None if None in parts else sum(parts))
    for check, each in results:
        if each.error:
            outcome.error = outcome.error or f"{check.name}: {each.error}"
            outcome.cause, outcome.fatal = outcome.cause or each.cause, outcome.fatal or each.fatal
        else:
            lines.append({"check": check.name, **each.values, "passed": _passes(check, each)})
            if reason := each.details.get("reason"):
                lines[-1]["reason"] = reason
    failed = [str(line["check"]) for line in lines if not line["passed"]]
    outcome.details = {"checks": lines}
    if failed:
        outcome.details["reason"] = f"Failed: {'; '.join(failed)}"
    if not outcome.error:
        outcome.values = {"passed": float(not failed), "share": 1 - len(failed) / len(lines)}
    return outcome


def _passes(check: FrozenMetric, outcome: Outcome) -> bool:
    """With no threshold, a graded output must reach a half."""
    least = 0.5 if check.threshold is None else check.threshold
    values = ((each, outcome.values[each.name]) for each in check.outputs if each.bounded)
    return all(reaches(1 - v if each.lower_is_better else v, least) for each, v in values)
