"""A score and its interval, from a stream of cases, in memory that does not grow."""

from collections import Counter
from collections.abc import Mapping, Sequence
from math import sqrt

from evalsite.core.statistics.distributions import beta_limit, student_limit

# A case's value for each output, or None where it has none.
Row = Sequence[float | None]
# The weight of each column of the rows that counts.
Weights = Mapping[int, float]
Interval = tuple[float, float]

# Rounding never decides a verdict: values this close are equal.
TOLERANCE = 1e-9


def reaches(score: float, threshold: float) -> bool:
    return score >= threshold - TOLERANCE


def weighted_mean(row: Row, weights: Weights) -> float | None:
    """The mean of the values that are there."""
    total = weight_sum = 0.0
    for column, weight in weights.items():
        if (value := row[column]) is not None:
            total += weight * value
            weight_sum += weight
    return total / weight_sum if weight_sum else None


class Moments:
    """Sums over cases from which their mean, and its interval, follow."""

    def __init__(self) -> None:
        self.count = 0
        self._total = self._squares = 0.0

    def add(self, cases: Mapping[float | None, int]) -> None:
        """`cases` counts them by value. Those with none are left out."""
        for value, count in cases.items():
            if value is not None:
                self.count += count
                self._total += value * count
                self._squares += value * value * count

    @property
    def mean(self) -> float | None:
        return self._total / self.count if self.count else None

    def interval(self) -> Interval | None:
        """The 95% interval for values from 0 to 1. Clopper-Pearson on pass/fail."""
        return (self._limit(upper=False), self._limit(upper=True)) if self.count else None

    def unbounded_interval(self) -> Interval | None:
        """Student's interval for values such as latencies. None where no spread was seen."""
        count, mean = self.count, self.mean or 0.0
        spread = self._squares - count * mean * mean
        if count < 2 or not spread > self._squares * 1e-12:  # NaN too, where the squares overflow
            return None
        half = student_limit(count - 1) * sqrt(spread / (count - 1) / count)
        return mean - half, mean + half

    def _limit(self, *, upper: bool) -> float:
        """One end: the Bayesian bootstrap with one more case, as far that way as a case can be."""
        extra, count = float(upper), self.count + 1
        mean = (self._total + extra) / count
        variance = ((self._squares + extra) / count - mean * mean) / (count + 1)
        if variance <= 0 or not 1e-12 < mean < 1 - 1e-12:
            return extra
        size = mean * (1 - mean) / variance - 1
        return beta_limit(size * mean, size * (1 - mean), upper=upper)


def mean_interval(values: Sequence[float]) -> Interval | None:
    """The 95% interval for the mean of independent values from 0 to 1."""
    moments = Moments()
    moments.add(Counter[float | None](values))
    return moments.interval()
