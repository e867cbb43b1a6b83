"""Checks of numbers: an answer's, and a reply's time."""

from collections.abc import Iterator
from fractions import Fraction
from itertools import islice
from typing import Annotated, Literal

from evalsite.core.metrics.inputs import NumberText
from evalsite.core.metrics.interface import Metric, NotScorable, Output, Scores, Value, about
from evalsite.core.metrics.rules.numerals import Number, numbers_in

# A float can't spell 1/3 or √2, and comes this near to them.
FLOAT_ERROR = Fraction(1, 10**15)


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
        Literal[".", ","], about("Settles whether `1,234` or `1.234` is the one with decimals.")
    ] = "."

    def score(
        self,
        *,
        actual: Annotated[str, about("A number, or text that holds one.")],
        ground_truth: Annotated[str, about("The expected number.")],
    ) -> Scores:
        expected = self._expected(ground_truth)
        found = self._numbers(actual)
        numbers = list(found if self.pick == "only" else islice(found, 1))
        if len(numbers) != 1:
            return {"numeric_match": Value(0, {"numbers_found": len(numbers)})}
        number = numbers[0]
        if any(self._is_close(value, expected.value) for value in _readings(number, expected)):
            return {"numeric_match": 1}
        sign = "-" if number.value and number.value < 0 else ""
        return {"numeric_match": Value(0, {"number": sign + number.text[:100]})}

    def _is_close(self, value: Fraction, expected: Fraction | None) -> bool:
        assert expected is not None
        if value == expected:
            return True
        # In fractions: as floats, 1.1 - 1.0 is more than 0.1.
        share = Fraction(str(self.relative_tolerance))
        if not (_is_decimal(value) and _is_decimal(expected)):
            share = max(share, FLOAT_ERROR)
        return abs(value - expected) <= max(Fraction(str(self.tolerance)), share * abs(expected))

    def _expected(self, text: str) -> Number:
        numbers = list(self._numbers(text))
        if len(numbers) != 1 or numbers[0].value is None or numbers[0].is_aside:
            raise NotScorable(f"The expected value {text!r:.80} is not one number.")
        return numbers[0]

    def _numbers(self, text: str) -> Iterator[Number]:
        # A value of the type number has a point, whatever the texts use.
        point = "." if isinstance(text, NumberText) else self.decimal_separator
        return numbers_in(text, point, backwards=self.pick == "last")


def _readings(number: Number, expected: Number) -> list[Fraction]:
    """The number in the expected one's unit. Where only one has a percent sign, 35% is both 35
    and 0.35."""
    if number.value is None:
        return []
    if number.is_percent == expected.is_percent:
        return [number.value]
    return [number.value, number.value / 100 if number.is_percent else number.value * 100]


def _is_decimal(value: Fraction) -> bool:
    return (value * 10**30).denominator == 1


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
