"""Placeholders in a JSONata body become variables, so no value is ever pasted into its text."""

import re
from collections.abc import Container
from typing import Any

from evalsite.core.templating.expressions import compile_expression
from evalsite.core.templating.placeholders import (
    LEFT_OUT,
    Placeholder,
    read_placeholder,
    split_text,
)
from evalsite.core.templating.values import as_json

_TOKEN = re.compile(r"""/\*.*?\*/|`[^`]*`|"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|\$\{\{""", re.DOTALL)
_PREFIX = "__placeholder_"


class JsonataTemplate:
    def __init__(self, text: str, known: Container[str]) -> None:
        self._known = known
        self._slots: list[tuple[Placeholder, bool]] = []  # and whether it stands among text
        self.expression = compile_expression(self._rewrite(text) if "${{" in text else text)
        self.placeholders = [placeholder for placeholder, _ in self._slots]
        self.variables = {
            name for name in self.expression.variables if not name.startswith(_PREFIX)
        }

    def _rewrite(self, text: str) -> str:
        pieces, position = [], 0
        while token := _TOKEN.search(text, position):
            pieces.append(text[position : token.start()])
            position = token.end()
            if token[0] == "${{":
                placeholder, position = read_placeholder(text, position, self._known)
                pieces.append(self._variable(placeholder, as_text=False))
            elif token[0][0] in "\"'" and "${{" in token[0]:
                pieces.append(self._rewrite_string(token[0]))
            else:
                pieces.append(token[0])
        return "".join([*pieces, text[position:]])

    def _rewrite_string(self, literal: str) -> str:
        quote, parts = literal[0], split_text(literal[1:-1], self._known)
        terms = [
            f"{quote}{part}{quote}"
            if isinstance(part, str)
            else self._variable(part, as_text=len(parts) > 1)
            for part in parts
        ]
        return f"({' & '.join(terms)})"

    def _variable(self, placeholder: Placeholder, *, as_text: bool) -> str:
        self._slots.append((placeholder, as_text))
        return f"(${_PREFIX}{len(self._slots)})"

    async def render(self, values: dict[str, Any], bindings: dict[str, Any]) -> Any:
        for number, (placeholder, as_text) in enumerate(self._slots, start=1):
            value = placeholder.text(values) if as_text else placeholder.value(values)
            if value is not LEFT_OUT:
                bindings[f"{_PREFIX}{number}"] = as_json(value)
        return await self.expression.evaluate_async(None, bindings)
