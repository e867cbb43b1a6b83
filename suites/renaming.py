"""Makes every reference in a suite follow a new name."""

import json
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from msgspec import UNSET
from msgspec.structs import replace

from evalsite.core.cases.filters import Condition, Filter
from evalsite.core.checks.metrics import INDEX, NAME
from evalsite.core.metrics.inputs import obvious_source
from evalsite.core.metrics.schemas import properties_of
from evalsite.core.metrics.spec import SEPARATOR, MetricSpec, Source
from evalsite.core.requests import TEMPLATE_KEYS, CompiledRequest
from evalsite.core.spec import (
    MODEL_SETTINGS,
    Definition,
    RequestSpec,
    ToolSpec,
    UserSpec,
    Variant,
    column_origins,
)
from evalsite.core.templating.expressions import compile_expression
from evalsite.core.templating.placeholders import rewrite_placeholders
from evalsite.errors import InvalidInput
from metrics.lookup import resolve_metric
from suites.models import Suite

Names = Mapping[str, str]
# The renames under each start of a path.
Holders = Mapping[tuple[str, ...], Names]
Part = TypeVar("Part", RequestSpec, MetricSpec)

_BARE = re.compile(r"(?!(?:true|false|null|and|or|in|function)$)[^\W\d]\w*")
_NOT_IN_A_PLACEHOLDER = re.compile(r"[{}:|\"'\\]")


@dataclass(frozen=True)
class Renames:
    """From old names to new."""

    fields: Names = field(default_factory=dict)
    columns: Names = field(default_factory=dict)
    requests: Names = field(default_factory=dict)
    indexes: Mapping[int, int] = field(default_factory=dict)  # of requests that have moved
    metrics: Names = field(default_factory=dict)
    targets: Names = field(default_factory=dict)
    providers: Names = field(default_factory=dict)

    def source(self, source: Source) -> Source:
        if source.data is not UNSET:
            return replace(source, data=self.fields.get(source.data, source.data))
        if source.response is not UNSET:
            return replace(source, response=self.columns.get(source.response, source.response))
        if source.expression is not UNSET:
            return replace(source, expression=self.expression(source.expression))
        return source

    def expression(self, text: str) -> str:
        return _expression(text, {("data",): self.fields, ("response",): self.columns}, self)


def with_references_kept(suite: Suite, edited: Definition) -> Definition:
    """An edit of the stored suite, in which references follow the names that it changed."""
    renames = renames_between(suite.spec, edited)
    return edited if renames == Renames() else with_renames(suite, edited, renames)


def with_renames(
    suite: Suite, spec: Definition, renames: Renames, *, fields: list[str] | None = None
) -> Definition:
    """`fields` are the dataset's new names. An input that is bound by default keeps its source."""
    old_fields, stored = [each.name for each in suite.fields], suite.spec.metrics
    columns = [renames.columns.get(name, name) for name in column_origins(spec.requests)]

    def bound(metric: MetricSpec) -> MetricSpec:
        inputs = {}
        for name in _default_inputs(suite, metric) if metric in stored else ():
            old = obvious_source(name, old_fields, suite.columns)
            new = obvious_source(name, old_fields if fields is None else fields, columns)
            if old and renames.source(old) != new:
                inputs[name] = old
        return replace(metric, inputs=metric.inputs | inputs)

    return renamed(replace(spec, metrics=list(map(bound, spec.metrics))), renames, old_fields)


def _default_inputs(suite: Suite, metric: MetricSpec) -> list[str]:
    try:
        declaration = resolve_metric(suite.project, metric).declaration
    except InvalidInput:
        return []
    return [name for name in properties_of(declaration.input_schema) if name not in metric.inputs]


def renamed(spec: Definition, renames: Renames, fields: Collection[str]) -> Definition:
    """`fields` are the dataset's, under their old names. Only references change."""
    columns = {*column_origins(spec.requests), *renames.columns}
    weights = spec.score.weights and {
        _weight_key(key, renames.metrics): weight for key, weight in spec.score.weights.items()
    }
    return replace(
        spec,
        requests=[_request(each, renames, fields, columns) for each in spec.requests],
        variants={k: _variant(each, renames, fields, columns) for k, each in spec.variants.items()},
        tools=[_tool(each, renames, fields) for each in spec.tools],
        user=spec.user and _user(spec.user, renames, fields),
        filter=_filter(spec.filter, renames.fields),
        metrics=[_metric(each, renames) for each in spec.metrics],
        score=replace(spec.score, weights=weights),
    )


def changed_parts(before: Definition, after: Definition) -> list[str]:
    """In words, for two forms of a suite that differ only in their references."""
    requests = enumerate(zip(before.requests, after.requests, strict=True), start=1)
    metrics = zip(before.metrics, after.metrics, strict=True)
    return [
        *(f"request {number}" for number, (old, new) in requests if old != new),
        *(f"the variant '{k}'" for k, old in before.variants.items() if old != after.variants[k]),
        *(["the tools"] if before.tools != after.tools else []),
        *(["the simulated user"] if before.user != after.user else []),
        *(["the run condition"] if before.filter != after.filter else []),
        *(f"the metric '{old.name}'" for old, new in metrics if old != new),
    ]


def renames_between(before: Definition, after: Definition) -> Renames:
    """The requests, columns and metrics that an edit has kept under another name."""
    pairs = _same_parts(before.requests, after.requests)
    names = [request.name for request in after.requests]
    requests = {
        old: names[new]
        for at, new in pairs.items()
        if (old := before.requests[at].name) not in ("", names[new])
        and names.count(names[new]) == 1
    }
    columns: dict[str, str] = {}
    for old_index, new_index in pairs.items():
        columns |= _renamed_columns(before.requests[old_index], after.requests[new_index], after)
    metrics = {
        before.metrics[old].name: after.metrics[new].name
        for old, new in _same_parts(before.metrics, after.metrics).items()
        if before.metrics[old].type == after.metrics[new].type
    }
    indexes = {old: new for old, new in pairs.items() if old != new}
    # A name that still exists, in a part that was edited too, may have been brought up to date.
    if before.metrics != after.metrics:
        requests, indexes = {old: new for old, new in requests.items() if old not in names}, {}
        columns = {k: v for k, v in columns.items() if k not in column_origins(after.requests)}
    kept = {metric.name for metric in after.metrics}
    is_score_edited = before.score.weights != after.score.weights
    metrics = {k: v for k, v in metrics.items() if k != v and not (is_score_edited and k in kept)}
    return Renames(columns=columns, requests=requests, indexes=indexes, metrics=metrics)


def _same_parts(before: Sequence[Part], after: Sequence[Part]) -> dict[int, int]:
    """Old index to new: by all that a part holds, else by its name, else by its place."""
    tests: list[Callable[[int, int], bool]] = [
        lambda old, new: before[old] == after[new],
        lambda old, new: before[old] == replace(after[new], name=before[old].name),
        lambda old, new: before[old].name == after[new].name != "",
        lambda old, new: old == new and len(before) == len(after),
    ]
    pairs: dict[int, int] = {}
    for is_same in tests:
        for old in sorted(set(range(len(before))) - pairs.keys()):
            free = sorted(set(range(len(after))) - set(pairs.values()))
            if (new := next((each for each in free if is_same(old, each)), None)) is not None:
                pairs[old] = new
    return pairs


def _renamed_columns(old: RequestSpec, new: RequestSpec, after: Definition) -> Names:
    """A column is the same one if its expression is: any other might hold something else."""
    defined = {name for request in after.requests for name in request.columns}
    added = {
        column.expression.strip(): name
        for name, column in new.column_specs.items()
        if name not in old.columns
    }
    return {
        name: added[column.expression.strip()]
        for name, column in old.column_specs.items()
        if name not in defined and column.expression.strip() in added
    }


def _weight_key(key: str, metrics: Names) -> str:
    name, separator, output = key.partition(SEPARATOR)
    return f"{metrics.get(name, name)}{separator}{output}"


def _filter(filter: Filter | None, fields: Names) -> Any:
    if isinstance(filter, Condition):
        name = filter.field and fields.get(filter.field, filter.field)
        groups = {"all": _filter(filter.all, fields), "any": _filter(filter.any, fields)}
        return replace(filter, field=name, **groups)
    return filter and [_filter(each, fields) for each in filter]


def _metric(metric: MetricSpec, renames: Renames) -> MetricSpec:
    models = {
        key: renames.targets.get(name, name)
        for key in MODEL_SETTINGS
        if isinstance(name := metric.config.get(key), str) and metric.provider is None
    }
    config = metric.config
    if metric.type == "expression" and isinstance(config.get("value"), str):
        models["value"] = renames.expression(config["value"])
    if metric.type in ("llm_judge", "pairwise") and "prompt" in config:
        models["prompt"] = _template(config["prompt"], renames.fields, renames.fields)
    if metric.type == "pairwise" and isinstance(against := config.get("against"), str):
        for old, new in renames.targets.items():
            if against == old or against.startswith(f"{old}/"):
                models["against"] = new + against.removeprefix(old)
    return replace(
        metric,
        provider=metric.provider and renames.providers.get(metric.provider, metric.provider),
        condition=metric.condition and renames.expression(metric.condition),
        config=metric.config | models,
        inputs={name: renames.source(source) for name, source in metric.inputs.items()},
    )


def _variant(
    variant: Variant, renames: Renames, fields: Collection[str], columns: Collection[str]
) -> Variant:
    names = {**renames.columns, **renames.fields}
    texts = {
        key: _template(getattr(variant, key), names, {*fields, *columns})
        for key in ("system", "prompt")
    }
    requests = [_request(each, renames, fields, columns) for each in variant.requests]
    tools = variant.tools and [_tool(each, renames, fields) for each in variant.tools]
    return replace(variant, **texts, requests=requests, tools=tools)


def _tool(tool: ToolSpec, renames: Renames, fields: Collection[str]) -> ToolSpec:
    def template(value: Any) -> Any:
        return _template(value, renames.fields, fields)

    holders: Holders = {("$data",): renames.fields}
    return replace(
        tool,
        target=_helper(tool.target, renames),
        result=template(tool.result),
        jsonata=tool.jsonata and _expression(template(tool.jsonata), holders, renames, fields),
        fail=tool.fail and replace(tool.fail, times=template(tool.fail.times)),
    )


def _user(user: UserSpec, renames: Renames, fields: Collection[str]) -> UserSpec:
    goal, persona = (_template(each, renames.fields, fields) for each in (user.goal, user.persona))
    return replace(user, target=_helper(user.target, renames), goal=goal, persona=persona)


def _helper(target: Any, renames: Renames) -> Any:
    return renames.targets.get(target, target) if isinstance(target, str) else target


def _request(
    request: RequestSpec, renames: Renames, fields: Collection[str], columns: Collection[str]
) -> RequestSpec:
    """A variable takes the new name, unless that would mean something else: then it is bound."""
    if not renames.fields and not renames.columns:
        return request
    compiled = CompiledRequest(request, fields, columns)
    bindings = {name: renames.source(source) for name, source in request.bindings.items()}
    new_fields = {renames.fields.get(name, name) for name in fields}
    new_columns = {renames.columns.get(name, name) for name in columns}
    variables: dict[str, str] = {}
    for name in compiled.variables:
        if name in request.bindings or not (name in fields or name in columns):
            continue
        is_field = name in fields
        new = (renames.fields if is_field else renames.columns).get(name, name)
        was_clear = not (is_field and name in columns)
        clashes = new in new_fields and new in new_columns and (was_clear or new != name)
        if clashes or (new != name and (new in bindings or _NOT_IN_A_PLACEHOLDER.search(new))):
            bindings[name] = Source(data=new) if is_field else Source(response=new)
        else:
            variables[name] = new
    known = {*fields, *columns, *request.bindings}
    parts = {key: _template(getattr(request, key), variables, known) for key in TEMPLATE_KEYS}
    if compiled.jsonata and request.jsonata:
        dollars = {}
        for name in compiled.jsonata.variables & renames.columns.keys() - request.bindings.keys():
            if _BARE.fullmatch(new := renames.columns[name]) and new not in bindings:
                dollars[f"${name}"] = new
            else:
                bindings[name] = Source(response=new)
        holders = {("$data",): renames.fields, (): dollars}
        text = _expression(request.jsonata, holders, Renames(), known)
        parts["jsonata"] = _template(text, variables, known)
    return replace(request, **parts, bindings=bindings)


def _template(value: Any, names: Names, known: Collection[str]) -> Any:
    if isinstance(value, dict):
        return {_template(k, names, known): _template(v, names, known) for k, v in value.items()}
    if isinstance(value, list):
        return [_template(item, names, known) for item in value]
    if not isinstance(value, str):
        return value
    return rewrite_placeholders(
        value,
        known,
        lambda name, inside: "${{" + inside.replace(name, names.get(name, name), 1) + "}}",
    )


def _expression(
    text: str,
    holders: Holders,
    renames: Renames,
    known: Collection[str] | None = None,
) -> str:
    """With `known`, the text is a template."""
    if not (any(holders.values()) or renames.requests or renames.indexes):
        return text
    from evalsite.core.templating.expressions.mentions import Mentions

    readable = text
    if known is not None:  # variables of the same length keep every other token in its place
        readable = rewrite_placeholders(
            text, known, lambda _, inside: "$" + "_" * (len(inside) + 4)
        )
    try:
        compile_expression(readable)
    except InvalidInput:
        return text
    mentions, edits = Mentions(readable), {}
    for each in mentions.names:
        if (name := holders.get(each.route[:-1], {}).get(each.route[-1])) is not None:
            is_text = each.is_quoted or "`" in name
            edits[each] = _text(name) if is_text else name if _BARE.fullmatch(name) else f"`{name}`"
    in_tests = [each for test in mentions.tests if NAME in test.routes for each in test.literals]
    for each in (*mentions.operands, *in_tests):
        if each.route in (NAME, ()) and each.value in renames.requests:
            edits[each] = _text(renames.requests[each.value])
        elif each.route == INDEX and type(each.value) is int and each.value in renames.indexes:
            edits[each] = str(renames.indexes[each.value])
    for start, end, token in sorted({(e.start, e.end, t) for e, t in edits.items()}, reverse=True):
        text = f"{text[:start]}{token}{text[end:]}"
    return text


def _text(name: str) -> str:
    return json.dumps(name, ensure_ascii=False)
