"""Whether everything that a request reads is there to be read."""

import re
from collections.abc import Collection, Iterator, Mapping

from msgspec import UNSET

from evalsite.core.cases.values import Field
from evalsite.core.requests import TEMPLATE_KEYS, CompiledRequest, compile_chain
from evalsite.core.spec import YIELDING_COLUMNS, Definition, RequestSpec, column_origins
from evalsite.core.templating.columns import VARIABLES
from evalsite.core.templating.expressions import compile_expression
from evalsite.errors import InvalidInput, Problem, suggest, under
from evalsite.jsontext import to_json

# The code of a finding that leaves the suite valid.
NOTICE = "NOTICE"
_LOOKALIKE = re.compile(r"(?<!\$)\{\{ *([^{}\s][^{}]{0,300}?) *\}\}|(?<!\{)\$?\{([^{}]{1,300})\}")
_ANY_VARIABLE = re.compile(r"(?<!\$)\{\{ ?[\w.]+ ?\}\}")


def check_references(requests: list[RequestSpec], fields: list[Field]) -> list[Problem]:
    types = {field.name: field.type for field in fields}
    origins = column_origins(requests)
    problems = []
    for index, request in enumerate(compile_chain(requests, types)):
        earlier = [name for name, origin in origins.items() if origin < index]
        # A request's own columns have a value from its second turn on.
        readable = [name for name, origin in origins.items() if origin <= index]
        found = [
            *_placeholders(request, types, earlier, origins),
            *_ambiguous(request, ambiguous_names(requests, index, types)),
            *_bindings(request, types, readable),
            *_jsonata(request, types, readable),
            *_columns(request.spec),
        ]
        problems += under(("requests", index), dict.fromkeys(found))
    return problems


def no_such_field(name: str, fields: Collection[str]) -> str:
    if not fields:
        return f"There is no field '{name}': the suite has no cases, or they are empty."
    listed = f" Their fields are {', '.join(list(fields)[:20])}."
    return f"The cases have no field '{name}'.{suggest(name, fields) or listed}"


def _placeholders(
    request: CompiledRequest, types: Mapping[str, str], earlier: list[str], columns: Collection[str]
) -> Iterator[Problem]:
    for path, placeholder in request.placeholders:
        name = placeholder.name
        binding = request.spec.bindings.get(name)
        field = name if binding is None else binding.data
        if (
            placeholder.type == "file"
            and not placeholder.path
            and isinstance(field, str)
            and types.get(field, "file") != "file"
        ):
            yield Problem(
                f"'{name}' needs a file, but the field '{field}' holds none.", path, "TYPE"
            )
        if (
            placeholder.path
            and not binding
            and types.get(name) in ("integer", "number", "boolean", "file")
        ):
            yield Problem(
                f"'{name}' holds no object or list for {placeholder.written} to read.", path, "TYPE"
            )
        if binding or name in types or name in earlier or placeholder.default_text is not None:
            continue
        cause = no_such_field(name, types)
        if name in columns:
            cause = f"The column '{name}' has no value until a request has defined it."
        elif hint := suggest(name, earlier):
            cause = f"There is no such field or column.{hint}"
        yield Problem(f"The variable '{name}' is unbound. {cause}", path, "REQUIRED")


def ambiguous_names(requests: list[RequestSpec], index: int, fields: Collection[str]) -> list[str]:
    """Those that are both a field and an earlier request's column, as `answer` often is."""
    written = {name for request in requests for name in request.columns}
    return [
        name
        for name, origin in column_origins(requests).items()
        if origin < index and name in fields and (name in written or name not in YIELDING_COLUMNS)
    ]


def _ambiguous(request: CompiledRequest, names: Collection[str]) -> Iterator[Problem]:
    """The field is often the reference, which must not reach the model by accident."""
    for path, placeholder in request.placeholders:
        if (name := placeholder.name) in names and name not in request.spec.bindings:
            message = (
                f"The variable '{name}' is unbound: it could be the case's field or the earlier "
                f"column. Write `bindings: {{{name}: {{response: {name}}}}}` for the column, or "
                f"`{{data: {name}}}` for the field."
            )
            yield Problem(message, path, "REQUIRED")


def _bindings(
    request: CompiledRequest, fields: Collection[str], columns: list[str]
) -> Iterator[Problem]:
    variables = {*request.variables, *(request.jsonata.variables if request.jsonata else ())}
    for name, source in request.spec.bindings.items():
        path = ("bindings", name)
        if name not in variables and not request.problems:
            message = f"The request has no variable '{name}'.{suggest(name, variables)}"
            yield Problem(message, path, "ADDITIONAL")
        if source.data is not UNSET and source.data not in fields:
            yield Problem(no_such_field(source.data, fields), path, "UNKNOWN")
        if source.response is not UNSET and source.response not in columns:
            hint = suggest(source.response, columns)
            message = f"No earlier request has a column '{source.response}'.{hint}"
            yield Problem(message, path, "UNRESOLVED_REFERENCE")


def _jsonata(
    request: CompiledRequest, fields: Collection[str], columns: list[str]
) -> Iterator[Problem]:
    if request.jsonata is None:
        return
    path = ("jsonata",)
    for first, *rest in sorted(request.jsonata.expression.reads):
        if first == "$data" and rest and rest[0] not in fields:
            yield Problem(no_such_field(rest[0], fields), path, "UNKNOWN")
        elif not first.startswith("$"):
            message = (
                f"`{first}` reads nothing here. A field is $data.{first}, and text is in quotes."
            )
            yield Problem(message, path, "UNRESOLVED_REFERENCE")
    for name in sorted(request.jsonata.variables - {"data", *columns, *request.spec.bindings}):
        known = [*(f"${each}" for each in columns), "$data"]
        hint = f" The field is $data.{name}." if name in fields else suggest(f"${name}", known)
        message = f"No earlier request has a column for ${name}.{hint}"
        yield Problem(message, path, "UNRESOLVED_REFERENCE")


def _columns(request: RequestSpec) -> Iterator[Problem]:
    for name, column in request.column_specs.items():
        try:
            variables = compile_expression(column.expression).variables
        except InvalidInput:
            continue  # reported with the syntax
        for unknown in sorted(variables - set(VARIABLES)):
            message = f"A column reads the reply and ${', $'.join(VARIABLES)}, not ${unknown}."
            yield Problem(message, ("columns", name), "UNRESOLVED_REFERENCE")


def lookalikes(spec: Definition, fields: Collection[str]) -> list[Problem]:
    """Placeholders that would be sent as they stand, since they are other tools'."""
    names = [*column_origins(spec.requests), *fields]
    found = []
    for index, request in enumerate(spec.requests):
        written = to_json([getattr(request, key) for key in (*TEMPLATE_KEYS, "jsonata")])
        found += [
            Problem(each, ("requests", index), NOTICE) for each in _lookalikes_in(written, names)
        ]
    for name, variant in spec.variants.items():
        notices = list(_lookalikes_in(to_json(variant), names))
        found += [Problem(each, ("variants", name), NOTICE) for each in notices]
    for index, metric in enumerate(spec.metrics):
        prompt = metric.config.get("prompt") if metric.type in ("llm_judge", "pairwise") else None
        prompt = prompt if isinstance(prompt, str) else ""
        notices = [*_lookalikes_in(prompt, fields)] or [
            f"{each[0]} is sent as it stands. The judge is shown the conversation and the answer "
            "after its prompt, which can use ${{field}}."
            for each in _ANY_VARIABLE.finditer(prompt)
        ][:1]
        found += [Problem(message, ("metrics", index), NOTICE) for message in notices]
    if "checks" in fields and spec.metrics and all(each.type != "checks" for each in spec.metrics):
        message = "The cases have `checks`, which nothing applies. Add the metric `checks`."
        found.append(Problem(message, ("metrics",), NOTICE))
    return list(dict.fromkeys(found))


def _lookalikes_in(text: str, known: Collection[str]) -> Iterator[str]:
    names = {name.casefold(): name for name in known}
    for match in _LOOKALIKE.finditer(text):
        inside = (match[1] or match[2]).casefold()
        if name := names.get(inside) or names.get(inside.partition(".")[2]):
            yield f"{match[0]} is sent as it stands. For its value, write ${{{{{name}}}}}."
