"""Mistakes in requests that no dataset or target could put right. These are never saved."""

from collections.abc import Collection, Iterator

from msgspec import UNSET

from evalsite.core.documents.source import file_named_in
from evalsite.core.requests import compile_chain
from evalsite.core.spec import MAX_COLUMNS, MAX_NAME_LENGTH, MAX_REQUESTS, METHODS, RequestSpec
from evalsite.core.targets.addresses import has_dot_segment
from evalsite.core.targets.credentials import (
    REQUEST_PARTS,
    check_for_credentials,
    reference,
    references,
)
from evalsite.core.targets.headers import header_problem
from evalsite.core.templating.expressions import compile_expression
from evalsite.errors import InvalidInput, Problem, under
from evalsite.jsontext import is_one_line


def check_syntax(requests: list[RequestSpec], fields: Collection[str]) -> list[Problem]:
    if not 1 <= len(requests) <= MAX_REQUESTS:
        message = f"A suite has 1 to {MAX_REQUESTS} requests, not {len(requests)}."
        return [Problem(message, ("requests",))]
    if (count := sum(len(request.columns) for request in requests)) > MAX_COLUMNS:
        message = f"A suite may have at most {MAX_COLUMNS} response columns, not {count}."
        last = max(index for index, request in enumerate(requests) if request.columns)
        return [Problem(message, ("requests", last, "columns"))]
    problems = []
    for index, compiled in enumerate(compile_chain(requests, fields)):
        request = compiled.spec
        found = [
            *_name(request, requests[:index]),
            *_body(request),
            *_address(request),
            *(
                Problem(
                    "An `expression` is for a metric's input. Use `jsonata`.", ("bindings", name)
                )
                for name, source in request.bindings.items()
                if source.expression is not UNSET
            ),
            *compiled.problems,
            *_columns(request, requests[:index], requests[index:]),
        ]
        problems += under(("requests", index), found)
    return problems


def _name(request: RequestSpec, earlier: list[RequestSpec]) -> Iterator[Problem]:
    if len(request.name) > MAX_NAME_LENGTH or not is_one_line(request.name):
        yield Problem(f"A name is one line of at most {MAX_NAME_LENGTH} characters.", ("name",))
    if request.name and any(request.name == other.name for other in earlier):
        yield Problem(f"Another request is already named '{request.name}'.", ("name",))


def _body(request: RequestSpec) -> Iterator[Problem]:
    kinds = request.body_kinds
    if len(kinds) > 1:
        yield Problem(f"A request has `{kinds[0]}` or `{kinds[1]}`, not both.", (kinds[1],))
    elif request.system is not None and kinds and kinds != ["prompt"]:
        yield Problem(f"`system` goes beside `prompt`, not `{kinds[0]}`.", ("system",))
    if request.prompt is not None and not request.prompt.strip():
        yield Problem("The prompt is empty.", ("prompt",))
    for key in ("system", "prompt"):
        yield from file_named_in(getattr(request, key), (key,))
    if request.tool is None and request.arguments is not None:
        yield Problem("`arguments` needs the name of a `tool`.", ("arguments",))
    if request.tool is not None:
        if not request.tool.strip():
            yield Problem("The tool has no name.", ("tool",))
        for key in ("method", "path", "query", "headers"):
            if getattr(request, key):
                yield Problem(f"A tool call has no `{key}`.", (key,))
    for key in ("body", "arguments"):
        value = getattr(request, key)
        if isinstance(value, str) and value.lstrip().startswith("{"):
            yield Problem("This is text. Write it as a mapping, without the outer quotes.", (key,))


def _address(request: RequestSpec) -> Iterator[Problem]:
    if request.method is not None and request.method.upper() not in METHODS:
        yield Problem(f"The method must be one of {', '.join(METHODS)}.", ("method",))
    route = (request.path or "").partition("?")[0]
    if route.lower().startswith(("http://", "https://")) or has_dot_segment(route):
        message = "A path is added to the target's address, so it can't hold a host, '.' or '..'."
        yield Problem(message, ("path",))
    written = {key: getattr(request, key) for key in REQUEST_PARTS}
    yield from check_for_credentials(written)
    for place, name in references(written):
        if not place.takes_any_secret:
            yield Problem(
                f"In a request, {reference(name)} goes in a header, or under a name such as "
                "`api_key` in the query or the body. Anywhere else, write it in the target.",
                place.path,
            )
    for name in request.headers:
        if "${{" not in name and (problem := header_problem(name)):
            yield Problem(problem, ("headers", name))


def _columns(
    request: RequestSpec, earlier: list[RequestSpec], readers: list[RequestSpec]
) -> Iterator[Problem]:
    for name, column in request.column_specs.items():
        path = ("columns", name)
        if not name.strip() or "::" in name or len(name) > MAX_NAME_LENGTH or not is_one_line(name):
            message = (
                f"A column's name is one line of 1 to {MAX_NAME_LENGTH} characters, without ::."
            )
            yield Problem(message, path, "PATTERN")
        elif any(name in other.columns for other in earlier):
            yield Problem(f"An earlier request already has a column named '{name}'.", path)
        elif any(other.jsonata for other in readers) and _is_reserved(name):
            yield Problem(f"${name} has a meaning in a JSONata body. Rename the column.", path)
        try:
            compile_expression(column.expression)
        except InvalidInput as error:
            yield from under(path, error.problems)


def _is_reserved(name: str) -> bool:
    from evalsite.core.templating.expressions.syntax import FUNCTIONS

    return name == "data" or name in FUNCTIONS
