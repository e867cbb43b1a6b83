"""A score and its interval, from a stream of cases, in memory that does not grow."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from math import ceil, comb, sqrt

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

    def __init__(self, count: int = 0, total: float = 0.0, squares: float = 0.0) -> None:
        self.count, self._total, self._squares = count, total, squares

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


class Percentiles:
    """Counts values to three significant digits (whole numbers below 1,000)."""

    def __init__(self) -> None:
        self._counts: Counter[int] = Counter()
        self.count = 0
        self.total = 0.0

    def add(self, values: Iterable[float | None]) -> None:
        known = [value for value in values if value is not None]
        self.count += len(known)
        self.total += sum(known)
        for whole, count in Counter(map(round, known)).items():
            self._counts[round(whole, min(0, 3 - len(str(whole))))] += count

    def at(self, percent: float) -> int:
        """The nearest-rank percentile."""
        remaining = ceil(self.count * percent / 100)
        for value in sorted(self._counts):
            remaining -= self._counts[value]
            if remaining <= 0:
                return value
        return 0


def pass_at(k: int, passes: int, tries: int) -> float:
    """pass@k: the unbiased estimate of the chance that at least one of k tries passes."""
    return 1 - comb(tries - passes, k) / comb(tries, k)


def pass_all(k: int, passes: int, tries: int) -> float:
    """pass^k: the unbiased estimate of the chance that all of k tries pass."""
    return comb(passes, k) / comb(tries, k)
