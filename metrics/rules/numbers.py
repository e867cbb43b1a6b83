"""Checks of numbers: an answer's, and a reply's time."""

import re
from decimal import Decimal
from typing import Annotated, Literal

from metrics.interface import Metric, NotScorable, Output, Scores, Value, about

_NUMBER = r"""
    (?:(?<![\w)])(?P<sign>[-−])[$€£]?|(?<![\d{point}]))
    (?P<digits>(?:\d{{1,3}}(?:[{group}\u00a0\u202f]\d{{3}})+(?!\d)|\d+)(?:[{point}]\d+)?
        |(?<!\w)[{point}]\d+)
    (?P<exponent>[eE][-+]?\d{{1,3}}(?!\d))?
"""


class NumericMatch(Metric, frozen=True):
    """Whether the number in the answer is within a tolerance of the expected one. An answer
    without a number is wrong."""

    id = "numeric_match"
    title = "Numeric Match"
    outputs = (Output("numeric_match", "1 if the number is close enough.", binary=True),)

    tolerance: Annotated[float, about("The largest difference that matches.", ge=0)] = 0
    relative_tolerance: Annotated[
        float, about("The same as a share of the expected number: 0.01 is 1%.", ge=0)
    ] = 0
    pick: Annotated[
        Literal["last", "first", "only"],
        about("Which number of the answer counts. With `only`, several are wrong."),
    ] = "last"
    decimal_separator: Annotated[
        Literal[".", ","], about("The other one groups thousands, as in `1,234.5`.")
    ] = "."

    def score(
        self,
        *,
        actual: Annotated[str, about("A number, or text that holds one.")],
        ground_truth: Annotated[str, about("The expected number.")],
    ) -> Scores:
        expected = self._expected(ground_truth)
        numbers = self._numbers(actual, self.decimal_separator)
        if not numbers or (self.pick == "only" and len(numbers) > 1):
            return {"numeric_match": Value(0, {"numbers_found": len(numbers)})}
        number = numbers[0 if self.pick == "first" else -1]
        # In decimals: as floats, 1.1 - 1.0 is more than 0.1.
        relative = Decimal(str(self.relative_tolerance)) * abs(expected)
        close = abs(number - expected) <= max(Decimal(str(self.tolerance)), relative)
        return {"numeric_match": Value(close, {} if close else {"number": str(number)[:100]})}

    def _expected(self, text: str) -> Decimal:
        # A field of the type number arrives with a point, whatever the answers use.
        plain = re.fullmatch(r"-?\d+\.\d+(e[-+]?\d+)?", text)
        numbers = self._numbers(text, "." if plain else self.decimal_separator)
        if len(numbers) != 1:
            raise NotScorable(f"The expected value {text!r:.80} is not one number.")
        return numbers[0]

    @staticmethod
    def _numbers(text: str, point: str) -> list[Decimal]:
        pattern = _NUMBER.format(point=point, group="," if point == "." else ".")
        return [
            Decimal(
                ("-" if found["sign"] else "")
                + re.sub(rf"[^\d{point}]", "", found["digits"]).replace(",", ".")
                + (found["exponent"] or "")
            )
            for found in re.finditer(pattern, text, re.VERBOSE)
        ]


class LatencyLimit(Metric, frozen=True):
    """Whether the reply came in time."""

    id = "latency_limit"
    title = "Latency Limit"
    outputs = (
        Output("within_limit", "1 if the time is at most the limit.", binary=True),
        Output("latency_ms", "The time itself.", lower_is_better=True, bounded=False),
    )

    max_ms: Annotated[float, about("The limit, in milliseconds.", gt=0)]

    def score(self, *, latency_ms: Annotated[float, about("The time that it took.")]) -> Scores:
        return {"within_limit": latency_ms <= self.max_ms, "latency_ms": latency_ms}


METRICS = (NumericMatch, LatencyLimit)
