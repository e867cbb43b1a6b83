"""Response columns: the values that JSONata takes out of a reply."""

from typing import Any

from evalsite.core.protocols import get_protocol
from evalsite.core.protocols.reasoning import split_reasoning
from evalsite.core.spec import ColumnSpec
from evalsite.core.templating.expressions import Expression, ExpressionError, compile_expression
from evalsite.core.templating.values import convert
from evalsite.core.transcript import PlayedStep

VARIABLES = ("_request", "_response", "answer", "tool_calls", "reasoning")


def column_bindings(step: PlayedStep) -> dict[str, Any]:
    """The variables that a column's expression can read."""
    sent, response, answer = step.sent or {}, step.body, step.answer
    if response is None and step.status is None:
        response = get_protocol(step.protocol).body_saying(answer.text)
    request = sent.get("body", sent.get("arguments"))
    values = (request, response, answer.content, step.tool_calls, answer.reasoning)
    return dict(zip(VARIABLES, values, strict=True))


class Column:
    """Gives a value and no warning, or null and the reason."""

    def __init__(self, name: str, spec: ColumnSpec) -> None:
        self.name = name
        self.type = spec.type
        self.expression: Expression = compile_expression(spec.expression)

    def read(self, bindings: dict[str, Any]) -> tuple[Any, str | None]:
        try:
            return self._typed(self.expression.evaluate(bindings["_response"], bindings))
        except ExpressionError as error:
            return None, f"Column '{self.name}': {error}"

    async def read_async(self, bindings: dict[str, Any]) -> tuple[Any, str | None]:
        try:
            return self._typed(
                await self.expression.evaluate_async(bindings["_response"], bindings)
            )
        except ExpressionError as error:
            return None, f"Column '{self.name}': {error}"

    def _typed(self, value: Any) -> tuple[Any, str | None]:
        if value is None:
            return None, f"Column '{self.name}': the expression found nothing in the reply."
        if self.name == "answer" and isinstance(value, str):
            value = split_reasoning(value).answer
        try:
            return (convert(value, self.type) if self.type else value), None
        except ValueError as error:
            return None, f"Column '{self.name}': {error}"
