"""Percentiles of a stream of durations, in memory that does not grow."""

from collections import Counter
from collections.abc import Iterable
from math import ceil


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
