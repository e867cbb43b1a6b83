"""Whether an agent made the calls that it should, and none that it must not."""

from typing import Annotated, Any, Literal

from evalsite.core.metrics.interface import Metric, NotScorable, Output, Scores, Value, about
from evalsite.core.metrics.rules.call_shapes import ToolCall, read_calls
from evalsite.jsontext import as_text

Calls = list[dict[str, Any] | str]
MOST_EXPECTED = 200


class Trajectory(Metric, frozen=True):
    """Holds all the tool calls of a conversation against the expected ones, in order."""

    id = "trajectory"
    title = "Trajectory"
    outputs = (Output("match", "1 if the calls keep to every rule.", binary=True),)
    scope = "conversation"

    order: Annotated[
        Literal["exact", "subsequence", "any"],
        about("`exact` allows no other call. `subsequence` and `any` allow others between."),
    ] = "subsequence"
    arguments: Annotated[
        Literal["exact", "subset", "ignore"], about("`subset` allows further arguments.")
    ] = "subset"
    forbidden: Annotated[tuple[str, ...], about("Tools that must never be called.")] = ()
    max_calls: Annotated[int, about("The most calls in all.", ge=0)] | None = None

    def needed_inputs(self) -> tuple[str, ...]:
        return () if self.forbidden or self.max_calls is not None else ("expected",)

    @classmethod
    def check_input(cls, name: str, value: Any) -> None:
        if len(read_calls(value, is_reference=name == "expected")) > MOST_EXPECTED:
            raise NotScorable(f"At most {MOST_EXPECTED} calls can be expected.")

    def score(
        self,
        *,
        tools_called: Annotated[Calls, about("The calls that were made.")],
        expected: Annotated[
            Calls | None, about("Each `{name, args}`, or a name alone for any arguments.")
        ] = None,
    ) -> Scores:
        called = read_calls(tools_called, is_reference=False)
        if expected is None and self.needed_inputs():
            raise NotScorable("This case has no expected calls.")
        fault = self._broken_rule(called)
        if not fault and expected is not None:
            self.check_input("expected", expected)
            compare = {
                "exact": self._exact,
                "subsequence": self._in_order,
                "any": self._in_any_order,
            }
            fault = compare[self.order](called, read_calls(expected, is_reference=True))
        return {"match": Value(not fault, {"reason": fault} if fault else {})}

    def _broken_rule(self, called: list[ToolCall]) -> str | None:
        for number, call in enumerate(called, start=1):
            if call.name in self.forbidden:
                return f"Call {number}, {_spelled(call)}, is forbidden."
        if self.max_calls is not None and len(called) > self.max_calls:
            return f"It made {len(called)} calls, and may make {self.max_calls}."
        return None

    def _exact(self, called: list[ToolCall], expected: list[ToolCall]) -> str | None:
        for number, (call, wanted) in enumerate(zip(called, expected, strict=False), start=1):
            if not self._fits(call, wanted):
                return f"Call {number} is {_spelled(call)}, not {_spelled(wanted)}."
        if len(called) > len(expected):
            return f"Call {len(expected) + 1}, {_spelled(called[len(expected)])}, is one too many."
        if len(called) < len(expected):
            return f"Call {len(called) + 1}, {_spelled(expected[len(called)])}, was not made."
        return None

    def _in_order(self, called: list[ToolCall], expected: list[ToolCall]) -> str | None:
        start = 0
        for wanted in expected:
            fitting = (at for at in range(start, len(called)) if self._fits(called[at], wanted))
            if (found := next(fitting, None)) is None:
                after = f" after call {start}, {called[start - 1].name}" if start else ""
                return self._missing(wanted, called, start, after)
            start = found + 1
        return None

    def _in_any_order(self, called: list[ToolCall], expected: list[ToolCall]) -> str | None:
        """A loose expectation must not take the one call that a strict one fits."""
        fitting = [[at for at, c in enumerate(called) if self._fits(c, each)] for each in expected]
        taken: dict[int, int] = {}

        def place(wanted: int, tried: set[int]) -> bool:
            for at in fitting[wanted]:
                if at not in tried:
                    tried.add(at)
                    if at not in taken or place(taken[at], tried):
                        taken[at] = wanted
                        return True
            return False

        for index, wanted in enumerate(expected):
            if not place(index, set()):
                return self._missing(wanted, called, 0, " often enough" * bool(fitting[index]))
        return None

    def _missing(self, wanted: ToolCall, called: list[ToolCall], start: int, when: str) -> str:
        reason = f"{_spelled(wanted)} was not called{when}."
        for number, call in enumerate(called[start:], start=start + 1):
            if call.name == wanted.name and not self._fits(call, wanted):
                return f"{reason} Call {number} is {_spelled(call)}."
        return reason

    def _fits(self, call: ToolCall, wanted: ToolCall) -> bool:
        by_name = wanted.args is None or self.arguments == "ignore"
        return call.name == wanted.name and (by_name or self._equal(call.args, wanted.args))

    def _equal(self, given: Any, wanted: Any) -> bool:
        match wanted:
            case {"any_of": list(options)} if len(wanted) == 1:
                return any(self._equal(given, each) for each in options)
            case {"optional": value} if len(wanted) == 1 and not _is_like(given, wanted):
                return given is None or self._equal(given, value)
            case dict():
                return (
                    isinstance(given, dict)
                    and (self.arguments == "subset" or given.keys() <= wanted.keys())
                    and all(self._equal(given.get(key), each) for key, each in wanted.items())
                )
            case list():
                is_as_long = isinstance(given, list) and len(given) == len(wanted)
                return is_as_long and all(map(self._equal, given, wanted))
        return bool(given == wanted and isinstance(given, bool) == isinstance(wanted, bool))


def _is_like(given: Any, wanted: dict[str, Any]) -> bool:
    """A tool may have an argument of that very name."""
    return isinstance(given, dict) and wanted.keys() <= given.keys()


def _spelled(call: ToolCall) -> str:
    return call.name if call.args is None else f"{call.name}({as_text(call.args):.400})"


METRICS = (Trajectory,)
