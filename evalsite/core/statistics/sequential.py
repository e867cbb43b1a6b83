"""Tests and intervals that stay valid however often a run looks at them, and wherever it stops.

`docs/stop-when-decided.md` has the method.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import permutations
from math import exp, floor, log
from operator import add
from statistics import NormalDist

from evalsite.core.statistics.distributions import ALPHA, TAIL, Z
from evalsite.core.statistics.paired import Difference, Pairs, changes_of, paired_difference
from evalsite.core.statistics.scores import Interval, Moments

# The share of the 5% of false alarms that all early looks have. The last look has the rest.
EARLY_SHARE = 0.5
# The part of its wealth that each gambler stakes on each case. Bold ones find large changes soon,
# and timid ones find small changes at all.
STAKES = (0.06, 0.25, 0.45, 0.65, 0.85)

_ENOUGH = log(2 / (ALPHA * EARLY_SHARE))
_PRECISION = 1e-6
_STEPS = 1000
_RICH = 100  # a log of wealth beyond any threshold, and far from overflow
_LAST_SHARE = 1 - EARLY_SHARE


@lru_cache(maxsize=4096)
def _gains(change: float, mean: float) -> tuple[float, ...]:
    """Each gambler's log gain. The bet is fair if changes, from -1 to 1, average `mean`."""
    payout = (1 + change) / max(1 + mean, 1e-9)
    return tuple(log(1 - stake + stake * payout) for stake in STAKES)


def _log_mean(logs: list[float]) -> float:
    top = max(logs)
    return top + log(sum(exp(each - top) for each in logs) / len(logs))


def _wealth(changes: Mapping[float, int], mean: float) -> float:
    """The log of the gamblers' mean wealth. The order of the cases makes no difference to it."""
    logs = [0.0] * len(STAKES)
    for change, count in changes.items():
        logs = [a + count * b for a, b in zip(logs, _gains(change, mean), strict=True)]
    return _log_mean(logs)


def _lower_limit(changes: Mapping[float, int], low: float = -1.0) -> float:
    """Had they bet against any lower mean, they would have won."""
    high = 1.0
    while high - low > _PRECISION:
        middle = (low + high) / 2
        low, high = (middle, high) if _wealth(changes, middle) >= _ENOUGH else (low, middle)
    return low


def _p_value(wealth: float) -> float:
    return min(1.0, 2 * exp(-max(0.0, wealth)) / EARLY_SHARE)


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
        return _lower_limit(self._changes, self._boundary + _PRECISION if self.have_won else -1.0)


class SequentialTest:
    """Is the mean of changes, each from -1 to 1, above `boundary` or below it?"""

    def __init__(self, boundary: float = 0.0) -> None:
        self._boundary = boundary
        self._up, self._down = _Gamblers(boundary), _Gamblers(-boundary)
        self._when_decided: Interval | None = None

    @property
    def is_decided(self) -> bool:
        return self._when_decided is not None

    @property
    def is_below(self) -> bool:
        return self._when_decided is not None and self._when_decided[1] < self._boundary

    def add(self, change: float | None, at_worst: float) -> None:
        """An error leaves `change` None. Good news must hold even so: it rests on `at_worst`."""
        self._up.add(at_worst)
        if change is not None:
            self._down.add(-change)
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
        return _p_value(max(self._up.peak, self._down.peak))

    def _limits(self) -> Interval:
        return self._up.lower_limit(), -self._down.lower_limit()


def as_change(score: float) -> float:
    """A score on the scale of the bets."""
    return 2 * score - 1


def _bets(changes: Mapping[float, int], sign: int) -> Counter[float]:
    """What one side bets on, rounded against it, so that the work does not grow with the cases."""
    rounded: Counter[float] = Counter()
    for change, count in changes.items():
        rounded[floor(sign * change * _STEPS + 1e-6) / _STEPS] += count
    return rounded


class StoppedMoments(Moments):
    """For the cases of a run that stopped early, which may have stopped at a lucky moment."""

    def __init__(self) -> None:
        super().__init__()
        self._changes: Counter[float] = Counter()

    def add(self, cases: Mapping[float | None, int]) -> None:
        super().add(cases)
        self._changes.update({as_change(x): count for x, count in cases.items() if x is not None})

    def interval(self) -> Interval | None:
        if not self.count:
            return None
        low, high = (sign * _lower_limit(_bets(self._changes, sign)) for sign in (1, -1))
        return (low + 1) / 2, (high + 1) / 2

    def unbounded_interval(self) -> None:
        """No bet is fair on a value without bounds."""


def stopped_difference(pairs: Pairs) -> Difference:
    """The difference, where one of the runs stopped early."""
    up, down = (_bets(changes_of(pairs), sign) for sign in (1, -1))
    return replace(
        paired_difference(pairs),
        interval=(_lower_limit(up), -_lower_limit(down)),
        p_value=_p_value(max(_wealth(up, 0.0), _wealth(down, 0.0))),
    )


def last_look_difference(pairs: Pairs) -> Difference:
    """For a run that could have stopped early, and didn't.

    It is the ordinary paired test, held to the part of the 5% that the early looks left.
    """
    difference, wider = paired_difference(pairs), NormalDist().inv_cdf(1 - TAIL * _LAST_SHARE) / Z
    value, p_value = difference.value, min(1.0, difference.p_value / _LAST_SHARE)
    low, high = (max(-1.0, min(1.0, value + (end - value) * wider)) for end in difference.interval)
    if p_value >= ALPHA:
        low, high = min(low, 0.0), max(high, 0.0)
    elif low <= 0 <= high:  # the interval must agree with the test
        near = difference.interval[value < 0] / 2
        low, high = (near, high) if value > 0 else (low, near)
    detectable = min(1.0, difference.detectable * wider)
    return replace(difference, interval=(low, high), p_value=p_value, detectable=detectable)


class Race:
    """Drops each of several runners once it is shown to be worse than another.

    For each pair there are gamblers who bet that the one is better. A runner that is no worse than
    any other makes all bets against it fair, so their mean wealth reaches 1 / ALPHA with a chance
    of at most ALPHA, however often it is looked at.
    """

    def __init__(self, runners: int, margin: float | None = None) -> None:
        self.running = list(range(runners))
        self.dropped: dict[int, int] = {}  # and who was furthest ahead of each
        self._margin = margin
        self._enough = (runners - 1) / ALPHA
        pairs = list(permutations(self.running, 2))
        self._better = {pair: [0.0] * len(STAKES) for pair in pairs}
        self._wealth = dict.fromkeys(pairs, 1.0)
        self._not_far_behind = {pair: [0.0] * len(STAKES) for pair in pairs}
        self._within_margin: set[tuple[int, int]] = set()

    @property
    def is_over(self) -> bool:
        """One is left, or one is shown to be at most the margin behind every other that is."""
        return any(
            all((one, other) in self._within_margin for other in self.running if other != one)
            for one in self.running
        )

    def add(self, scores: Sequence[float | None]) -> list[int]:
        """Takes the next case's scores, with None for an error. Returns those that it drops."""
        for pair in permutations(self.running, 2):
            own, other = scores[pair[0]], scores[pair[1]]
            if other is None:
                continue
            if own is not None and own != other:
                logs = self._better[pair] = list(
                    map(add, self._better[pair], _gains(own - other, 0.0))
                )
                self._wealth[pair] = exp(min(_log_mean(logs), _RICH))
            if self._margin and pair not in self._within_margin:
                gains = _gains((own or 0.0) - other, -self._margin)
                logs = self._not_far_behind[pair] = list(
                    map(add, self._not_far_behind[pair], gains)
                )
                if _log_mean(logs) >= log(self._enough):
                    self._within_margin.add(pair)
        against = {one: self._bets_against(one) for one in self.running}
        beaten = [one for one, bets in against.items() if sum(bets.values()) >= self._enough]
        # One must stay, even where the bets of those that are gone have beaten it.
        beaten = sorted(beaten, key=lambda one: -sum(against[one].values()))[
            : len(self.running) - 1
        ]
        for one in beaten:
            self.drop(one, max(against[one], key=against[one].__getitem__))
        return beaten

    def drop(self, runner: int, by: int) -> None:
        self.running.remove(runner)
        self.dropped[runner] = by

    def _bets_against(self, runner: int) -> dict[int, float]:
        others = (each for each in (*self.running, *self.dropped) if each != runner)
        return {other: self._wealth[other, runner] for other in others}
