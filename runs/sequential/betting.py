"""A test that stays valid however often it looks. `docs/stop-when-decided.md` has the method."""

from collections import Counter
from functools import lru_cache
from math import exp, log
from operator import add

from runs.statistics.distributions import ALPHA
from runs.statistics.scores import Interval

# The share of the 5% of false alarms that all early looks have. The last look has the rest.
EARLY_SHARE = 0.5
# The part of its wealth that each gambler stakes on each case. Bold ones find large changes soon,
# and timid ones find small changes at all.
STAKES = (0.06, 0.25, 0.45, 0.65, 0.85)

_ENOUGH = log(2 / (ALPHA * EARLY_SHARE))
_PRECISION = 1e-6


@lru_cache(maxsize=4096)
def _gains(change: float, mean: float) -> tuple[float, ...]:
    """Each gambler's log gain. The bet is fair if changes, from -1 to 1, average `mean`."""
    payout = (1 + change) / max(1 + mean, 1e-9)
    return tuple(log(1 - stake + stake * payout) for stake in STAKES)


def _log_mean(logs: list[float]) -> float:
    top = max(logs)
    return top + log(sum(exp(each - top) for each in logs) / len(logs))


class _Gamblers:
    """They bet that the mean change is above `boundary`, and get rich only if it is."""

    def __init__(self, boundary: float) -> None:
        self._boundary = boundary
        self._logs = [0.0] * len(STAKES)
        self._changes: Counter[float] = Counter()
        self.peak = 0.0  # the log of their greatest mean wealth so far

    @property
    def have_won(self) -> bool:
        return self.peak >= _ENOUGH

    def add(self, change: float) -> None:
        self._changes[change] += 1
        self._logs = list(map(add, self._logs, _gains(change, self._boundary)))
        if max(self._logs) > self.peak:
            self.peak = max(self.peak, _log_mean(self._logs))

    def lower_limit(self) -> float:
        """Had they bet against any lower mean, they would have won."""
        low, high = (self._boundary + _PRECISION if self.have_won else -1.0), 1.0
        while high - low > _PRECISION:
            middle = (low + high) / 2
            low, high = (middle, high) if self._wealth(middle) >= _ENOUGH else (low, middle)
        return low

    def _wealth(self, mean: float) -> float:
        logs = [0.0] * len(STAKES)
        for change, count in self._changes.items():
            logs = [a + count * b for a, b in zip(logs, _gains(change, mean), strict=True)]
        return _log_mean(logs)


class SequentialTest:
    """Is the mean of changes, each at most `reach` in size, above `boundary` or below it?"""

    def __init__(self, boundary: float = 0.0, reach: float = 1.0) -> None:
        self._reach = reach
        self._up, self._down = _Gamblers(boundary / reach), _Gamblers(-boundary / reach)
        self._when_decided: Interval | None = None

    @property
    def is_decided(self) -> bool:
        return self._when_decided is not None

    def add(self, change: float | None, at_worst: float) -> None:
        """An error leaves `change` None. Good news must hold even so: it rests on `at_worst`."""
        self._up.add(self._scaled(at_worst))
        if change is not None:
            self._down.add(self._scaled(-change))
        if not self.is_decided and (self._up.have_won or self._down.have_won):
            self._when_decided = self._limits()

    @property
    def interval(self) -> Interval:
        """Limits hold for ever once they are reached, so later cases can only narrow them."""
        now = self._limits()
        first = self._when_decided or now
        low, high = max(first[0], now[0]), min(first[1], now[1])
        return (low, high) if low < high else first

    @property
    def p_value(self) -> float:
        return min(1.0, 2 * exp(-max(self._up.peak, self._down.peak)) / EARLY_SHARE)

    def _limits(self) -> Interval:
        low, high = self._up.lower_limit(), -self._down.lower_limit()
        return max(low * self._reach, -1.0), min(high * self._reach, 1.0)

    def _scaled(self, change: float) -> float:
        return max(-1.0, min(1.0, change / self._reach))
