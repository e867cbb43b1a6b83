"""The difference between two scores on the same cases: its size, interval and p-value."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import ceil, comb, copysign, floor, log, log10, sqrt

from evalsite.core.statistics.distributions import (
    ALPHA,
    TAIL,
    Z,
    beta_cdf,
    beta_limit,
    normal_tails,
)
from evalsite.core.statistics.scores import TOLERANCE, Interval
from evalsite.core.summary import ComparisonVerdict

# How many cases have each (base value, candidate value). Values run from 0 to 1.
Pairs = Mapping[tuple[float, float], int]

_Z_FOR_POWER = Z + 0.8416212335729143  # a real difference is then caught 80% of the time
_FEWEST_CHANGES = 6  # five cases that all move one way happen by chance 6.25% of the time
_MOST_OUTCOMES = 4096


@dataclass(frozen=True)
class Difference:
    base: float
    candidate: float
    interval: Interval
    p_value: float
    cases: int
    standard_error: float
    detectable: float  # the smallest difference that this many cases, this noisy, could show

    @property
    def value(self) -> float:
        difference = self.candidate - self.base
        return difference if abs(difference) > TOLERANCE**1.5 else 0.0

    @property
    def verdict(self) -> ComparisonVerdict:
        return verdict_for(self.value, self.p_value)

    def cases_needed(self, boundary: float = 0.0) -> int | None:
        """About how many cases would tell the difference from `boundary`, if it stays as it is."""
        gap = abs(self.value - boundary)
        if gap < TOLERANCE:
            return None
        needed = self.cases * (_Z_FOR_POWER * self.standard_error / gap) ** 2
        if boundary:
            needed -= log(TAIL) / gap  # what it takes to rule out a rare failure not yet seen
        needed = max(needed, self.cases + 1)
        unit = 10 ** max(0, floor(log10(needed)) - 1)
        return ceil(needed / unit) * unit


def verdict_for(difference: float, p_value: float) -> ComparisonVerdict:
    if p_value >= ALPHA:
        return "undecided"
    return "better" if difference > 0 else "worse"


def within_margin(interval: Interval, margin: float) -> bool | None:
    """True if the interval rules out a drop larger than `margin`, False if it shows one."""
    low, high = interval
    if low >= -margin - TOLERANCE:
        return True
    return False if high < -margin - TOLERANCE else None


def paired_difference(pairs: Pairs) -> Difference:
    """Candidate minus base. There must be a pair."""
    cases, changes = sum(pairs.values()), changes_of(pairs)
    base = sum(old * count for (old, _), count in pairs.items()) / cases
    candidate = sum(new * count for (_, new), count in pairs.items()) / cases
    p_value = sign_flip_test(changes)
    squares = sum(change * change * count for change, count in changes.items())
    moved = sum(abs(change) * count for change, count in changes.items())
    step, error = (squares / moved if moved else 1.0) / cases, sqrt(squares) / cases
    limits = _limit(changes, upper=False), _limit(changes, upper=True)
    interval = _agree_with_test(limits, candidate - base, error, p_value)
    detectable = min(1.0, max(Z * error + step, _FEWEST_CHANGES * step))
    return Difference(base, candidate, interval, p_value, cases, error, detectable)


def changes_of(pairs: Pairs) -> Counter[float]:
    changes: Counter[float] = Counter()
    for (old, new), count in pairs.items():
        changes[round(new - old, 10)] += count
    return changes


def _limit(changes: Counter[float], *, upper: bool) -> float:
    """One end: the Bayesian bootstrap with one more case, which moves all the way that way.

    A beta distribution with the same three moments stands in for the resampling.
    """
    counted = [*changes.items(), (1.0 if upper else -1.0, 1)]
    size = changes.total() + 1
    mean = sum(change * count for change, count in counted) / size
    second, third = (
        sum((change - mean) ** power * count for change, count in counted) / size
        for power in (2, 3)
    )
    if second < 1e-22:
        return mean
    skew = third / second**1.5
    share = (1 - skew / sqrt(4 + skew * skew)) / 2
    distance = beta_limit(size * share, size * (1 - share), upper=upper) - share
    return max(-1.0, min(1.0, mean + distance * sqrt(second / share / (1 - share))))


def _agree_with_test(limits: Interval, difference: float, error: float, p_value: float) -> Interval:
    """Make the interval leave zero out exactly when the test rejects it.

    The limits allow for a rare case that swings fully, so they can hold zero although every case
    moved a little the same way. The end nearest zero then follows the test, at half its distance.
    """
    low, high = limits
    if p_value >= ALPHA:
        return min(low, 0.0), max(high, 0.0)
    clear = copysign(max(abs(difference) - Z * error, abs(difference) / 100) / 2, difference)
    return (max(low, clear), high) if difference > 0 else (low, min(high, clear))


def sign_flip_test(changes: Mapping[float, int]) -> float:
    """The two-sided p-value of the paired permutation test; `changes` counts cases by change.

    If nothing changed, each case was as likely to move one way as the other. On pass/fail
    data this is the exact McNemar test.
    """
    sizes: Counter[float] = Counter()
    for change, count in changes.items():
        sizes[abs(change)] += count
    del sizes[0.0]
    lean = abs(sum(change * count for change, count in changes.items()))
    if not sizes or lean < 1e-9:
        return 1.0
    if len(sizes) == 1:
        ((size, moved),) = sizes.items()
        majority = round((moved + lean / size) / 2)
        return min(1.0, 2 * beta_cdf(0.5, majority, moved - majority + 1))
    if _can_enumerate(sizes):
        return _enumerate(sizes, lean)
    spread = sqrt(sum(size * size * count for size, count in sizes.items()))
    continuity = sum(size * count for size, count in sizes.items()) / sizes.total()
    return normal_tails(max(0.0, lean - continuity) / spread)


def _can_enumerate(sizes: Mapping[float, int]) -> bool:
    outcomes = 1
    for count in sizes.values():
        outcomes *= count + 1
        if outcomes > _MOST_OUTCOMES:
            return False
    return True


def _enumerate(sizes: Mapping[float, int], lean: float) -> float:
    chances = {0.0: 1.0}
    for size, count in sizes.items():
        moves = [(size * (2 * up - count), comb(count, up) / 2**count) for up in range(count + 1)]
        following: dict[float, float] = defaultdict(float)
        for total, chance in chances.items():
            for move, move_chance in moves:
                following[total + move] += chance * move_chance
        chances = following
    # The sizes were rounded, so sums that should tie may differ in their last digits.
    return min(1.0, sum(chance for total, chance in chances.items() if abs(total) >= lean - 1e-6))


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's adjusted p-values, in the order given."""
    adjusted = [1.0] * len(p_values)
    highest = 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        highest = max(highest, min(1.0, (len(p_values) - rank) * p_values[index]))
        adjusted[index] = highest
    return adjusted
