"""A score and its interval, from a stream of cases, in memory that does not grow."""

from collections.abc import Mapping, Sequence
from math import sqrt
from operator import mul

from runs.statistics.distributions import beta_limit, student_limit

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
    """Sums over cases from which any weighted mean of column means, and its interval, follow."""

    def __init__(self, width: int) -> None:
        self.width = width
        # Each [j][k] is over the cases that have both columns; `sums` adds up column j.
        self._counts = [[0] * width for _ in range(width)]
        self._sums = [[0.0] * width for _ in range(width)]
        self._products = [[0.0] * width for _ in range(width)]

    def add(self, rows: Sequence[Row], counts: Sequence[int] | None = None) -> None:
        """Take a batch of cases, each row as many times as `counts` says, or once.

        Whole columns at a time keep the loops out of Python.
        """
        columns = list(zip(*rows, strict=True))
        present = [[value is not None for value in column] for column in columns]
        values = [[value or 0.0 for value in column] for column in columns]
        for j in range(len(columns)):
            cases = list(map(mul, present[j], counts)) if counts else present[j]
            totals = list(map(mul, values[j], counts)) if counts else values[j]
            for k in range(len(columns)):
                self._counts[j][k] += sum(map(mul, cases, present[k]))
                self._sums[j][k] += sum(map(mul, totals, present[k]))
                self._products[j][k] += sum(map(mul, totals, values[k]))

    def count(self, column: int) -> int:
        return self._counts[column][column]

    def mean(self, column: int) -> float | None:
        count = self.count(column)
        return self._sums[column][column] / count if count else None

    def score(self, weights: Weights) -> float | None:
        return weighted_mean([self.mean(column) for column in range(self.width)], weights)

    def interval(self, weights: Weights) -> Interval | None:
        """The 95% interval of `score`, for values from 0 to 1. Clopper-Pearson on pass/fail."""
        used = {column: weight for column, weight in weights.items() if self.count(column)}
        if not (total := sum(used.values())):
            return None
        shares = {column: weight / total for column, weight in used.items()}
        return self._limit(shares, upper=False), self._limit(shares, upper=True)

    def unbounded_interval(self, column: int) -> Interval | None:
        """Student's interval for a column such as latency. None where no spread was seen."""
        count, mean = self.count(column), self.mean(column) or 0.0
        squares = self._products[column][column]
        spread = squares - count * mean * mean
        if count < 2 or spread <= squares * 1e-12:
            return None
        half = student_limit(count - 1) * sqrt(spread / (count - 1) / count)
        return mean - half, mean + half

    def _limit(self, shares: Weights, *, upper: bool) -> float:
        """One end: the Bayesian bootstrap with one more case, as far that way as a case can be."""
        extra = float(upper)
        means = {j: (self._sums[j][j] + extra) / (self.count(j) + 1) for j in shares}
        scales = {j: shares[j] / sqrt((self.count(j) + 1) * (self.count(j) + 2)) for j in shares}
        variance = sum(
            scales[j] * scales[k] * self._co_spread(j, k, means, extra)
            for j in shares
            for k in shares
        )
        mean = sum(shares[j] * means[j] for j in shares)
        if variance <= 0 or not 1e-12 < mean < 1 - 1e-12:
            return extra
        size = mean * (1 - mean) / variance - 1
        return beta_limit(size * mean, size * (1 - mean), upper=upper)

    def _co_spread(self, j: int, k: int, means: Mapping[int, float], extra: float) -> float:
        return (
            self._products[j][k]
            - means[k] * self._sums[j][k]
            - means[j] * self._sums[k][j]
            + means[j] * means[k] * self._counts[j][k]
            + (extra - means[j]) * (extra - means[k])
        )


def mean_interval(values: Sequence[float]) -> Interval | None:
    """The 95% interval for the mean of independent values from 0 to 1."""
    moments = Moments(1)
    moments.add([(value,) for value in values])
    return moments.interval({0: 1.0})
