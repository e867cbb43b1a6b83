"""The metrics that a project can choose from, as the pages, the API and the CLI list them."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from django.utils.html import escape
from django.utils.safestring import mark_safe

from evalsite.core.metrics.catalog import INSTALL_HINT, all_metrics, is_available, needs_judge
from evalsite.core.metrics.declarations import Declaration, build, declare
from evalsite.core.metrics.judging.llm_judge import LlmJudge
from evalsite.core.metrics.judging.ready import READY_EVALUATORS
from evalsite.core.metrics.schemas import Schema, kind_of, properties_of, required_of
from evalsite.core.metrics.spec import Output
from evalsite.errors import InvalidInput, NotFound, suggest
from evalsite.jsontext import as_text
from metrics.models import Evaluator, ProviderMetric

KINDS = {
    "text": "text",
    "texts": "list of texts",
    "list": "list",
    "number": "number",
    "boolean": "true or false",
    "object": "object",
    "any": "any value",
}


@dataclass(frozen=True)
class Parameter:
    """A setting or an input."""

    name: str
    type: str
    required: bool
    default: str
    description: str

    @property
    def description_html(self) -> str:
        return with_code(self.description)


@dataclass(frozen=True)
class Entry:
    id: str
    display_name: str
    description: str
    declaration: Declaration
    outputs: list[Output]
    needs_judge: bool = False
    install_hint: str | None = None
    provider: str | None = None
    version: int | None = None
    evaluator: str | None = None

    @property
    def kind(self) -> str:
        if self.provider or self.evaluator:
            return "Provider" if self.provider else "Evaluator"
        return "LLM" if self.needs_judge else "Rule-based"

    @property
    def reference(self) -> dict[str, str]:
        """The keys by which a suite names it."""
        if self.evaluator:
            return {"evaluator": self.evaluator}
        return {"type": self.id} | ({"provider": self.provider} if self.provider else {})

    @property
    def settings(self) -> list[Parameter]:
        return _parameters(self.declaration.config_schema)

    @property
    def inputs(self) -> list[Parameter]:
        return _parameters(self.declaration.input_schema)


def with_code(text: str) -> str:
    """A description as HTML, with what it has in backticks as code."""
    return mark_safe(re.sub(r"`([^`]+)`", r"<code>\1</code>", escape(text)))


def local_entries() -> list[Entry]:
    return [
        _entry(
            declare(metric),
            needs_judge=needs_judge(metric),
            install_hint=None if is_available(metric) else INSTALL_HINT,
        )
        for metric in all_metrics().values()
    ]


def catalog_entries(provided: Any) -> list[Entry]:
    """`provided` is a queryset of the providers' metrics that the caller may see."""
    rows: Iterable[ProviderMetric] = provided.filter(listed=True).select_related("provider")
    return local_entries() + [
        _entry(each.declaration, provider=each.provider.name, version=each.version) for each in rows
    ]


def evaluator_entries(stored: Iterable[Evaluator]) -> list[Entry]:
    """The project's own, and the ready ones that they don't replace."""
    own: dict[str, Any] = {each.name: each for each in stored}
    ready = {name: each for name, each in READY_EVALUATORS.items() if name not in own}
    return [
        replace(
            _entry(declare(LlmJudge), needs_judge=True, evaluator=name),
            display_name=name,
            description=own[name].summary if name in own else each.description,
            outputs=evaluator_outputs(each.config),
        )
        for name, each in (own | ready).items()
    ]


def evaluator_outputs(config: dict[str, Any]) -> list[Output]:
    try:
        return list(build(LlmJudge, config).configured_outputs())
    except InvalidInput:
        return []


def find_entry(entries: list[Entry], id: str, provider: str | None = None) -> Entry:
    for entry in entries:
        if (entry.id, entry.provider) == (id, provider or None):
            return entry
    raise NotFound(f"There is no metric '{id}'.{suggest(id, (each.id for each in entries))}")


def _entry(declaration: Declaration, **facts: Any) -> Entry:
    title = declaration.display_name or declaration.name
    return Entry(
        declaration.name, title, declaration.description, declaration, declaration.outputs, **facts
    )


def _parameters(schema: Schema) -> list[Parameter]:
    required = required_of(schema)
    return [
        Parameter(
            name,
            _type_of(each),
            name in required,
            "" if each.get("default") in (None, "", []) else as_text(each["default"]),
            str(each.get("description", "")),
        )
        for name, each in properties_of(schema).items()
    ]


def _type_of(schema: Schema) -> str:
    if choices := schema.get("enum"):
        return " or ".join(map(as_text, choices))
    items = schema.get("items")
    if isinstance(items, dict) and items.get("enum"):
        return f"list of {', '.join(map(as_text, items['enum']))}"
    return KINDS[kind_of(schema)]
