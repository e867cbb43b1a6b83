"""The Method tab's lists: pairs, response columns, and the bindings of variables."""

from dataclasses import dataclass
from typing import Any

import msgspec
from msgspec import UNSET

from evalsite.core.checks.references import ambiguous_names
from evalsite.core.metrics.spec import Source
from evalsite.core.requests import CompiledRequest, compile_chain
from evalsite.core.spec import RequestSpec, column_origins
from evalsite.core.templating.values import fingerprint
from evalsite.jsontext import as_text, storable


def pair_rows(mapping: dict[str, Any] | None) -> list[tuple[str, str]]:
    """As one-line inputs hold them."""
    return [
        (name, as_text(value).replace("\r", "").replace("\n", ""))
        for name, value in (mapping or {}).items()
    ]


def posted_pairs(data: Any, key: str) -> list[tuple[str, str]]:
    rows = zip(data.getlist(f"{key}_name"), data.getlist(f"{key}_value"), strict=False)
    return [
        (storable(name.strip()), storable(value)) for name, value in rows if name.strip() or value
    ]


def column_rows(request: RequestSpec) -> list[tuple[str, str, str]]:
    return [(name, each.expression, each.type or "") for name, each in request.column_specs.items()]


def posted_columns(data: Any) -> list[tuple[str, str, str]]:
    lists = (data.getlist(f"column_{key}") for key in ("name", "expression", "type"))
    return [
        (storable(name.strip()), storable(expression.replace("\r\n", "\n")), kind)
        for name, expression, kind in zip(*lists, strict=False)
        if name.strip() or expression.strip()
    ]


def read_value(text: str) -> Any:
    """JSON, if the text is JSON; else the text."""
    try:
        return msgspec.json.decode(storable(text))
    except (msgspec.DecodeError, RecursionError):
        return text


def written_value(value: Any) -> str:
    """What `read_value` turns back into the value."""
    is_plain = isinstance(value, str) and value.isprintable() and read_value(value) == value
    return value if is_plain else msgspec.json.encode(value).decode()


def binding_from(source: str, constant: str, saved: Source | None) -> dict[str, Any] | None:
    """One that was not touched stays as it is, also where only a file could spell it."""
    if saved and _shown(saved) == (source, constant):
        return msgspec.to_builtins(saved)
    kind, _, name = source.partition(":")
    if kind == "constant":
        value, text = read_value(constant), constant.strip()
        is_spelled = isinstance(value, int | float) and as_text(value) != text
        return {kind: value, "written": text} if is_spelled else {kind: value}
    return {kind: name} if kind in ("data", "response") else None


def posted_new_fields(data: Any) -> set[str]:
    """The variables for which the user asked for a field to be added."""
    rows = zip(data.getlist("variable_name"), data.getlist("variable_source"), strict=False)
    return {name for name, source in rows if source == "new"}


@dataclass(frozen=True)
class Variable:
    """A row of the dynamic configuration."""

    name: str
    source: str
    constant: str
    fallback: str  # what it is with no binding; empty if nothing
    choices: dict[str, dict[str, str]]

    @property
    def html_id(self) -> str:
        return f"variable-{fingerprint(self.name)}"


def variable_rows(
    requests: list[RequestSpec], index: int, fields: list[str] | None
) -> list[Variable]:
    """`fields` is None while the suite has no dataset."""
    has_dataset, fields = fields is not None, fields or []
    compiled = compile_chain(requests, fields)[index]
    earlier = [name for name, origin in column_origins(requests).items() if origin < index]
    defaults = {each.name: each.default_text for _, each in reversed(compiled.placeholders)}
    rows = []
    for name in dict.fromkeys([*compiled.variables, *bindings_in_use(requests[index], compiled)]):
        source, constant = _shown(requests[index].bindings.get(name))
        choices = {
            "Test case field": {f"data:{each}": each for each in fields},
            "Response column": {f"response:{each}": each for each in earlier},
        }
        if ":" in source and not any(source in group for group in choices.values()):
            choices["Missing"] = {source: source.partition(":")[2]}
        fallback = _fallback(name, defaults.get(name), fields, earlier)
        if name in ambiguous_names(requests, index, fields):
            fallback = ""
        elif not has_dataset:
            fallback = fallback or f"The field {name}, once there are cases"
        rows.append(Variable(name, source, constant, fallback, choices))
    return rows


def bindings_in_use(request: RequestSpec, compiled: CompiledRequest) -> list[str]:
    used = {*compiled.variables, *(compiled.jsonata.variables if compiled.jsonata else ())}
    # While the template can't be read, nothing tells which variables it has.
    return [name for name in request.bindings if name in used or compiled.problems]


def _shown(binding: Source | None) -> tuple[str, str]:
    if binding is None:
        return "", ""
    if isinstance(binding.written, str):
        return "constant", binding.written
    if binding.constant is not UNSET:
        return "constant", written_value(binding.constant)
    return f"response:{binding.response}" if binding.data is UNSET else f"data:{binding.data}", ""


def _fallback(name: str, default: str | None, fields: list[str], columns: list[str]) -> str:
    if name in fields or name in columns:
        return f"The {'field' if name in fields else 'column'} {name}"
    if default is None:
        return ""
    return f"Its default, {default}" if default else "Nothing, by default"
