"""Where a JSONata expression spells a name, and what it compares the named values with."""

import json
import re
from dataclasses import dataclass, replace
from typing import Any

from jsonata import Jsonata

# From the input, as `("data", "question")`, or from a variable, as `("$data", "question")`.
Route = tuple[str, ...]

_EQUALITIES = ("=", "!=", "in")
_ORDERS = ("<", "<=", ">", ">=")
_SEARCHES = ("contains", "match")
_LITERALS = ("string", "number", "value")
_CHILDREN = (
    *("lhs", "rhs", "expression", "expressions", "lhs_object", "procedure", "arguments"),
    *("body", "condition", "then", "_else"),
)


@dataclass(frozen=True)
class Mention:
    """A token: the last name of `route` or, as a comparison's operand, a literal."""

    route: Route
    value: Any
    start: int
    end: int
    is_quoted: bool = False


@dataclass(frozen=True)
class Test:
    """A comparison that is more than `path = literal`, as an expression that stands alone."""

    text: str
    routes: frozenset[Route]
    literals: tuple[Mention, ...]


@dataclass(frozen=True)
class _Scope:
    context: Route | None  # None where the input is some computed value
    variables: dict[str, Route | None]


class Mentions:
    """Of an expression that has been checked."""

    def __init__(self, text: str) -> None:
        self.names: list[Mention] = []
        self.operands: list[Mention] = []  # of `=`, `!=` and `in`
        self.tests: list[Test] = []
        self._text = text
        self._visit(Jsonata(text).ast, _Scope((), {}))

    def _visit(self, node: Any, scope: _Scope) -> Route | None:
        """Notes what the node mentions, and gives the route of its value if it has one."""
        if node is None or isinstance(node, list):
            for item in node or ():
                self._visit(item, scope)
            return None
        route = self._visit_bare(node, scope)
        inside = replace(scope, context=route)
        for stage in (*(node.stages or ()), *(node.predicate or ())):
            self._visit(stage.expr, inside)
        return route

    def _visit_bare(self, node: Any, scope: _Scope) -> Route | None:
        route = None
        if node.type == "path":
            route = scope.context
            for step in node.steps:
                route = self._visit(step, replace(scope, context=route))
        elif node.type in ("name", "variable"):
            route = _route(node, scope)
            if route and (node.type == "name" or route == (f"${node.value}",)):
                self.names.append(self._token(node, route))
        elif node.type == "block":
            inner = replace(scope, variables=dict(scope.variables))
            for each in node.expressions:
                route = self._visit(each, inner)
        elif node.type == "bind":
            scope.variables[node.lhs.value] = self._visit(node.rhs, scope)
        elif node.type == "lambda":
            own = dict.fromkeys(argument.value for argument in node.arguments or ())
            self._visit(node.body, replace(scope, variables=scope.variables | own))
        elif _calls(node, "lookup") and [each.type for each in node.arguments[1:]] == ["string"]:
            if holder := self._visit(node.arguments[0], scope):
                route = (*holder, node.arguments[1].value)
                self.names.append(self._token(node.arguments[1], route))
        else:
            self._note_comparison(node, scope)
            for name in _CHILDREN:
                self._visit(getattr(node, name, None), scope)
        return route

    def _note_comparison(self, node: Any, scope: _Scope) -> None:
        if node.type == "binary" and node.value in _EQUALITIES:
            for one, other in ((node.lhs, node.rhs), (node.rhs, node.lhs)):
                if (route := _route(one, scope)) and (literals := _literals(other)):
                    self.operands += [self._token(each, route) for each in literals]
                    return
        if _is_test(node):
            routes: set[Route] = set()
            strings: list[Any] = []
            if text := _alone(node, scope, routes, strings):
                literals = [self._token(each, ()) for each in strings]
                self.tests.append(Test(text, frozenset(routes), tuple(literals)))

    def _token(self, node: Any, route: Route) -> Mention:
        """The parser tells only where a token ends."""
        end = node.position
        last = self._text[end - 1]
        is_quoted = last in "\"'"
        if node.type == "number":
            start = len(self._text[:end].rstrip("0123456789."))
        elif last == "`":
            start = self._text.rfind("`", 0, end - 1)
        elif is_quoted:
            openings = re.finditer(rf"(?<!\\)(?:\\\\)*{last}", self._text[: end - 1])
            start = max((each.end() - 1 for each in openings), default=0)
        else:
            start = end - len(str(node.value))
        return Mention(route, node.value, start, end, is_quoted)


def _route(node: Any, scope: _Scope) -> Route | None:
    """Of a name, a variable, or a path of them."""
    steps = node.steps if node.type == "path" else [node]
    route = scope.context
    for step in steps:
        if step.type == "name":
            route = None if route is None else (*route, step.value)
        elif step.type == "block" and len(step.expressions) == 1:
            route = _route(step.expressions[0], replace(scope, context=route))
        elif step.type != "variable":
            return None
        elif step.value:  # `$` alone is the context, and `$$` the input
            route = (
                () if step.value == "$" else scope.variables.get(step.value, (f"${step.value}",))
            )
    return route


def _literals(node: Any) -> list[Any]:
    items = node.expressions if node.type == "unary" and node.value == "[" else [node]
    return [each for each in items if each.type in _LITERALS]


def _calls(node: Any, *names: str) -> bool:
    return node.type == "function" and node.procedure.value in names


def _is_test(node: Any) -> bool:
    if node.type == "apply":
        return node.rhs.type == "regex" or _calls(node.rhs, *_SEARCHES)
    is_comparison = node.type == "binary" and node.value in (*_EQUALITIES, *_ORDERS)
    return is_comparison or _calls(node, *_SEARCHES)


def _alone(test: Any, scope: _Scope, routes: set[Route], strings: list[Any]) -> str | None:
    """The test written out, with `=` for `!=`, unless it needs more than the input."""

    def written(node: Any) -> str:
        if any(each.stages or each.predicate for each in (node, *(node.steps or ()))):
            raise LookupError
        if (route := _route(node, scope)) and not route[0].startswith("$"):
            routes.add(route)
            return ".".join(f"`{name}`" for name in route)
        if node.type in _LITERALS:
            if node.type == "string":
                strings.append(node)
            return json.dumps(node.value, ensure_ascii=False)
        if node.type == "regex":
            return f"/{node.value.pattern}/{'i' if node.value.flags & re.IGNORECASE else ''}"
        if node.type in ("binary", "apply"):
            operator = "=" if node is test and node.value == "!=" else node.value
            return f"({written(node.lhs)} {operator} {written(node.rhs)})"
        if node.type == "function" and node.procedure.value not in scope.variables:
            return f"${node.procedure.value}({', '.join(map(written, node.arguments))})"
        if node.type == "block" and len(node.expressions) == 1:
            return written(node.expressions[0])
        if node.type == "unary" and node.value == "[":
            return f"[{', '.join(map(written, node.expressions))}]"
        raise LookupError

    try:
        return written(test)
    except LookupError:
        return None
