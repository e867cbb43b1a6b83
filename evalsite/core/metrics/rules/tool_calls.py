"""Ragas' two measures of tool calls, which need no judge and so no library."""

import json
from functools import partial
from typing import Annotated, Any

from evalsite.core.metrics.interface import Metric, Output, Scores, Value, about
from evalsite.core.metrics.rules.call_shapes import ToolCall, read_calls

Calls = list[dict[str, Any] | str]
Called = Annotated[Calls, about("The calls that were made, each `{name, args}`.")]
Reference = Annotated[
    Calls, about("The expected calls, each `{name, args}`, or a name alone for any arguments.")
]


class ToolCallMetric(Metric, frozen=True):
    @classmethod
    def check_input(cls, name: str, value: Any) -> None:
        read_calls(value, is_reference=name == "reference_tool_calls")

    def score(self, *, tools_called: Called, reference_tool_calls: Reference) -> Scores:
        called = read_calls(tools_called, is_reference=False)
        reference = read_calls(reference_tool_calls, is_reference=True)
        score = self._compare(called, reference)
        details = {"called": _described(called), "expected": _described(reference)}
        return {"score": Value(score, details if score < 1 else {})}

    def _compare(self, called: list[ToolCall], reference: list[ToolCall]) -> float:
        raise NotImplementedError


class ToolCallAccuracy(ToolCallMetric, frozen=True):
    """Whether the expected tools were called, and what share of their arguments is right."""

    id = "ragas.tool_call_accuracy"
    title = "Ragas: Tool Call Accuracy"
    outputs = (Output("score", "The mean share of right arguments; 0 if the tools differ."),)

    strict_order: Annotated[bool, about("The calls must come in the expected order.")] = True

    def _compare(self, called: list[ToolCall], reference: list[ToolCall]) -> float:
        if not self.strict_order:
            called, reference = sorted(called, key=_order), sorted(reference, key=_order)
        if [call.name for call in called] != [call.name for call in reference]:
            return 0
        if not self.strict_order and any(each.args is None for each in reference):
            shares = _best_shares(called, reference)
        else:
            shares = [_share_right(*pair) for pair in zip(called, reference, strict=True)]
        return sum(shares) / len(shares) if shares else 1


class ToolCallF1(ToolCallMetric, frozen=True):
    """F1 of the calls made against the expected calls, in any order. A call counts only if all
    its arguments are right."""

    id = "ragas.tool_call_f1"
    title = "Ragas: Tool Call F1"
    outputs = (Output("score", "F1 of the two sets of calls, to four decimals."),)

    def _compare(self, called: list[ToolCall], reference: list[ToolCall]) -> float:
        expected = {_identity(call) for call in reference}
        # A call that is not expected with its arguments may be by its name alone.
        made = set()
        for name, args in map(_identity, called):
            is_by_name = (name, args) not in expected and (name, None) in expected
            made.add((name, None if is_by_name else args))
        total = len(made) + len(expected)
        return round(2 * len(made & expected) / total, 4) if total else 1


def _identity(call: ToolCall) -> tuple[str, str | None]:
    return call.name, None if call.args is None else _canonical(call.args)


def _described(calls: list[ToolCall]) -> list[str]:
    return [name if args is None else f"{name} {args:.500}" for name, args in map(_identity, calls)]


def _best_shares(called: list[ToolCall], reference: list[ToolCall]) -> list[float]:
    """Names alone have no place in a sorted order, so they take the calls that are left over."""
    left, shares = list(called), []
    for wanted in sorted(reference, key=lambda each: each.args is None):
        same_tool = (call for call in left if call.name == wanted.name)
        best = max(same_tool, key=partial(_share_right, reference=wanted))
        left.remove(best)
        shares.append(_share_right(best, wanted))
    return shares


def _share_right(call: ToolCall, reference: ToolCall) -> float:
    if reference.args is None:
        return 1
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
        for name, value in (call.args or {}).items()
    }


def _canonical(value: Any) -> str:
    """One spelling for equal JSON values: keys in order, and 5.0 as 5."""
    value = json.loads(json.dumps(value), parse_float=_plain_number)
    return json.dumps(value, sort_keys=True, ensure_ascii=False)


def _plain_number(text: str) -> float:
    number = float(text)
    return int(number) if number.is_integer() else number


METRICS = (ToolCallAccuracy, ToolCallF1)
