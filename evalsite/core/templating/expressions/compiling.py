"""Checks an expression once, and evaluates plain paths without the library."""

import re
from functools import lru_cache
from pathlib import Path
from typing import Any

from evalsite.core.sandbox import Sandbox
from evalsite.errors import InvalidInput

MAX_LENGTH = 20_000
_NAME = r"(?!(?:true|false|null|and|or|in|function)\b)[A-Za-z_][A-Za-z0-9_]*"
_STEP = rf"{_NAME}(?:\[-?(?:0|[1-9][0-9]{{0,8}})\])?"
_PLAIN_PATH = re.compile(rf"(?:\${_NAME}|{_STEP})(?:\.{_STEP})*")
_NOT_PLAIN = object()
sandbox = Sandbox(Path(__file__).with_name("child.py"), "expression")

Reads = frozenset[tuple[str, ...]]


class Expression:
    """A checked expression, safe to share between threads.

    `reads` has the first two names of each path that starts at the input or at a variable from
    outside, such as `("turn", "last")` or `("$data", "question")`.
    """

    def __init__(self, text: str, reads: Reads, steps: list[str | int] | None = None) -> None:
        self.text = text
        self.reads = reads
        self.variables = frozenset(path[0][1:] for path in reads if path[0].startswith("$"))
        self._steps = steps

    @property
    def is_plain(self) -> bool:
        """Whether this is a path of names and indexes, which takes microseconds."""
        return self._steps is not None

    def evaluate(self, data: Any, bindings: dict[str, Any] | None = None) -> Any:
        """The value, with None for no match. Blocks for up to a second: not for an event loop."""
        value = self._follow(data, bindings or {})
        if value is _NOT_PLAIN:
            return sandbox.call("evaluate", self.text, data, self._needed(bindings or {}))
        return value

    async def evaluate_async(self, data: Any, bindings: dict[str, Any] | None = None) -> Any:
        value = self._follow(data, bindings or {})
        if value is _NOT_PLAIN:
            return await sandbox.call_async(
                "evaluate", self.text, data, self._needed(bindings or {})
            )
        return value

    def _needed(self, bindings: dict[str, Any]) -> dict[str, Any]:
        if "$eval" in self.text:
            return bindings
        return {name: bindings[name] for name in self.variables if name in bindings}

    def _follow(self, value: Any, bindings: dict[str, Any]) -> Any:
        """Walks the path, unless it meets lists that JSONata would map over or flatten."""
        if self._steps is None:
            return _NOT_PLAIN
        if self.variables:
            value = bindings
        for step in self._steps:
            if isinstance(step, str):
                if isinstance(value, list):
                    return _NOT_PLAIN
                value = value.get(step) if isinstance(value, dict) else None
            elif isinstance(value, list):
                value = value[step] if -len(value) <= step < len(value) else None
                if isinstance(value, list):
                    return _NOT_PLAIN
            elif step not in (0, -1):  # a lone value counts as a list of one
                return None
        return value


@lru_cache(maxsize=512)
def compile_expression(text: str) -> Expression:
    text = text.strip()
    if not text:
        raise InvalidInput("The expression is empty.")
    if len(text) > MAX_LENGTH:
        raise InvalidInput(f"An expression may have at most {MAX_LENGTH:,} characters.")
    if _PLAIN_PATH.fullmatch(text):
        parts = re.findall(r"-?\w+", text)
        steps = [part if part.isidentifier() else int(part) for part in parts]
        names = re.sub(r"\[.*?\]", "", text).split(".")
        return Expression(text, frozenset({tuple(names[:2])}), steps)
    from evalsite.core.templating.expressions.syntax import find_reads

    return Expression(text, find_reads(text))
