"""Ragas' two measures of tool calls, which need no judge and so no library."""

import json
from typing import Annotated, Any

from msgspec import Struct

from metrics.interface import Metric, Output, Scores, about


class ToolCall(Struct):
    name: str
    # Text, where a model wrote arguments that are not JSON: a wrong call, not a metric error.
    args: dict[str, Any] | str | None = {}

    @property
    def arguments(self) -> dict[str, Any]:
        return {"": self.args} if isinstance(self.args, str) else self.args or {}


Called = Annotated[list[ToolCall], about("The calls that were made, each `{name, args}`.")]
Reference = Annotated[list[ToolCall], about("The expected calls, each `{name, args}`.")]


class ToolCallAccuracy(Metric, frozen=True):
    """Whether the expected tools were called, and what share of their arguments is right."""

    id = "ragas.tool_call_accuracy"
    title = "Ragas: Tool Call Accuracy"
    outputs = (Output("score", "The mean share of right arguments; 0 if the tools differ."),)

    strict_order: Annotated[bool, about("The calls must come in the expected order.")] = True

    def score(self, *, tools_called: Called, reference_tool_calls: Reference) -> Scores:
        called, reference = tools_called, reference_tool_calls
        if not self.strict_order:
            called, reference = sorted(called, key=_order), sorted(reference, key=_order)
        if [call.name for call in called] != [call.name for call in reference]:
            return {"score": 0}
        shares = [_share_right(*pair) for pair in zip(called, reference, strict=True)]
        return {"score": sum(shares) / len(shares) if shares else 1}


class ToolCallF1(Metric, frozen=True):
    """F1 of the calls made against the expected calls, in any order. A call counts only if all
    its arguments are right."""

    id = "ragas.tool_call_f1"
    title = "Ragas: Tool Call F1"
    outputs = (Output("score", "F1 of the two sets of calls, to four decimals."),)

    def score(self, *, tools_called: Called, reference_tool_calls: Reference) -> Scores:
        called = {(call.name, _canonical(call.arguments)) for call in tools_called}
        reference = {(call.name, _canonical(call.arguments)) for call in reference_tool_calls}
        total = len(called) + len(reference)
        return {"score": round(2 * len(called & reference) / total, 4) if total else 1}


def _share_right(call: ToolCall, reference: ToolCall) -> float:
    given, expected = _as_texts(call), _as_texts(reference)
    if not expected:
        return float(not given)
    return sum(given.get(name) == value for name, value in expected.items()) / len(expected)


def _order(call: ToolCall) -> tuple[str, list[tuple[str, str]]]:
    return call.name, sorted(_as_texts(call).items())


def _as_texts(call: ToolCall) -> dict[str, str]:
    """Accuracy compares arguments as text, so "2" equals 2."""
    return {
        name: value if isinstance(value, str) else _canonical(value)
        for name, value in call.arguments.items()
    }


def _canonical(value: Any) -> str:
    """One spelling for equal JSON values: keys in order, and 5.0 as 5."""
    return json.dumps(json.loads(json.dumps(value), parse_float=_plain_number), sort_keys=True)


def _plain_number(text: str) -> float:
    number = float(text)
    return int(number) if number.is_integer() else number


METRICS = (ToolCallAccuracy, ToolCallF1)
