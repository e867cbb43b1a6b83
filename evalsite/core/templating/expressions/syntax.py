"""Parses JSONata with the library, to find mistakes and what an expression reads."""

import re
from collections.abc import Iterator
from typing import Any

from jsonata import JException, Jsonata

from evalsite.errors import InvalidInput, Problem, suggest

FUNCTIONS = frozenset(Jsonata.static_frame.bindings)
# The parts of a node that are evaluated against its own input, and against something else.
_SAME_INPUT = (
    *("lhs", "rhs", "expression", "expressions", "lhs_object", "procedure", "arguments"),
    *("body", "condition", "then", "_else"),
)
_OTHER_INPUT = ("stages", "predicate", "expr", "group", "terms", "pattern", "update", "delete")


def find_reads(text: str) -> frozenset[tuple[str, ...]]:
    try:
        nodes = list(_walk(Jsonata(text).ast, at_root=True))
    except JException as error:
        raise _mistake(text, str(error), error.location) from error
    except RecursionError as error:
        raise _mistake(text, "The expression is nested too deeply") from error
    except re.error as error:
        raise _mistake(text, f"Bad regular expression: {error.msg}") from error
    except Exception as error:  # the parser trips over some unfinished expressions
        raise _mistake(text, "The expression is incomplete or malformed") from error
    known = FUNCTIONS | {name for node, _ in nodes for name in _names_bound_by(node)}
    for node, _ in nodes:
        if node.type in ("function", "partial"):
            _check_call(text, node.procedure, known)
    reads = {path for node, at_root in nodes if (path := _path_read(node, at_root))}
    return frozenset(path for path in reads if path[0][0] != "$" or path[0][1:] not in known)


def is_test(text: str) -> bool:
    """Whether a sound expression can give only true or false."""
    node = Jsonata(text).ast
    while node.type == "block" and node.expressions:
        node = node.expressions[-1]
    if node.type == "function":
        return node.procedure.value in ("not", "exists", "boolean", "contains")
    return node.type == "binary" and node.value in (
        "=",
        "!=",
        "<",
        "<=",
        ">",
        ">=",
        "in",
        "and",
        "or",
    )


def written_keys(text: str) -> dict[str, str | None]:
    """The keys of the object that a sound expression ends in, each with its text if it is given."""
    return dict(_pairs(Jsonata(text).ast))


def _pairs(node: Any) -> Iterator[tuple[str, str | None]]:
    for name, value in node.lhs_object or ():
        if name.type == "string":
            yield name.value, value.value if value.type == "string" else None
    # The object may be a block's last value, a branch, or one of those that `$merge` joins.
    parts = node.expressions or [node.then, node._else]
    if node.type == "block":
        parts = parts[-1:]
    elif node.type == "function" and node.procedure.value == "merge":
        parts = node.arguments
    for part in filter(None, parts):
        yield from _pairs(part)


def _check_call(text: str, called: Any, known: frozenset[str]) -> None:
    if called.type == "path" and len(called.steps) == 1:
        called = called.steps[0]
    if called.type == "name" or (called.type == "variable" and called.value not in known):
        written = called.value if called.type == "name" else f"${called.value}"
        hint = suggest(written, [f"${name}" for name in known])
        raise _mistake(text, f"There is no function {written}.{hint}", called.position)


def _mistake(text: str, message: str, position: int = -1) -> InvalidInput:
    before = text[:position] if position > 0 else ""
    line, column = before.count("\n") + 1, len(before.rpartition("\n")[2])
    place = f"line {line}, character {column}" if "\n" in text else f"character {column}"
    where = f" at {place}" if before else ""
    ending = "" if message.endswith((".", "?")) else "."
    return InvalidInput(Problem(f"JSONata error{where}: {message}{ending}", code="FORMAT"))


def _walk(node: Any, *, at_root: bool, in_path: bool = False) -> Iterator[tuple[Any, bool]]:
    if isinstance(node, list):
        for item in node:
            yield from _walk(item, at_root=at_root)
        return
    if node is None:
        return
    if not (in_path and node.type == "variable"):  # its path tells more of what is read
        yield node, at_root
    if node.type == "path":
        for index, step in enumerate(node.steps):
            yield from _walk(step, at_root=at_root and index == 0, in_path=index == 0)
    for name in _SAME_INPUT:
        yield from _walk(getattr(node, name, None), at_root=at_root and node.type != "sort")
    for name in _OTHER_INPUT:
        yield from _walk(getattr(node, name, None), at_root=False)


def _names_bound_by(node: Any) -> list[str]:
    if node.type == "bind":
        return [node.lhs.value]
    if node.type == "lambda":
        return [argument.value for argument in node.arguments or []]
    steps = node.steps if node.type == "path" else []
    stages = [stage for step in steps for stage in step.stages or [] if stage.type == "index"]
    names = [name for step in steps for name in (step.focus, step.index)]
    return [name for name in (*names, *(stage.value for stage in stages)) if name]


def _path_read(node: Any, at_root: bool) -> tuple[str, ...]:
    first, *rest = node.steps if node.type == "path" else [node]
    second = [rest[0].value] if rest and rest[0].type == "name" else []
    if first.type == "variable" and first.value not in ("", "$"):
        # A filter such as `$data[x = 1].y` reads more than the path's next name.
        filtered = first.predicate or first.stages
        return (f"${first.value}", *([] if filtered else second))
    if node.type == "path" and first.type == "name" and at_root and first.value:
        return (first.value, *second)
    return ()
