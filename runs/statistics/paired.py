"""The difference between two scores on the same cases: its size, interval and p-value."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from math import ceil, copysign, floor, log, log10, sqrt
from operator import mul

from runs.statistics.distributions import ALPHA, TAIL, Z, beta_limit
from runs.statistics.scores import TOLERANCE, Interval, Weights
from runs.statistics.significance import sign_flip_test

# How many cases have each (base row, candidate row). Values run from 0 to 1, higher is better.
Pairs = Mapping[tuple[tuple[float | None, ...], tuple[float | None, ...]], int]

_Z_FOR_POWER = Z + 0.8416212335729143  # a real difference is then caught 80% of the time
_FEWEST_CHANGES = 6  # five cases that all move one way happen by chance 6.25% of the time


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
    def verdict(self) -> str:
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


def verdict_for(difference: float, p_value: float) -> str:
    if p_value >= ALPHA:
        return "undecided"
    return "better" if difference > 0 else "worse"


def within_margin(interval: Interval, margin: float) -> bool | None:
    """True if the interval rules out a drop larger than `margin`, False if it shows one."""
    low, high = interval
    if low >= -margin - TOLERANCE:
        return True
    return False if high < -margin - TOLERANCE else None


@dataclass(frozen=True)
class _Side:
    """One output in one run, over the distinct pairs."""

    values: list[float | None]
    weight: float  # negative for the base
    count: int
    total: float


def paired_difference(pairs: Pairs, weights: Weights) -> Difference | None:
    """Candidate minus base, each the weighted mean of its outputs' means. None with no data."""
    counts = list(pairs.values())
    outputs = _outputs(pairs, counts, weights)
    if not outputs:
        return None
    cases, changes = _changes(outputs, counts)
    base, candidate = (
        abs(sum(sides[run].weight * sides[run].total / sides[run].count for sides in outputs))
        for run in (0, 1)
    )
    p_value = sign_flip_test(changes)
    squares = sum(change * change * count for change, count in changes.items())
    moved = sum(abs(change) * count for change, count in changes.items())
    step, error = (squares / moved if moved else 1.0) / cases, sqrt(squares) / cases
    sides = [side for both in outputs for side in both]
    limits = _limit(sides, counts, upper=False), _limit(sides, counts, upper=True)
    interval = _agree_with_test(limits, candidate - base, error, p_value)
    detectable = min(1.0, max(Z * error + step, _FEWEST_CHANGES * step))
    return Difference(base, candidate, interval, p_value, cases, error, detectable)


def _outputs(pairs: Pairs, counts: list[int], weights: Weights) -> list[list[_Side]]:
    """The base and candidate sides of each output that both have, with weights that add to 1."""
    found = []
    for column, weight in weights.items():
        both = [[pair[run][column] for pair in pairs] for run in (0, 1)]
        sizes = [sum(n for x, n in zip(xs, counts, strict=True) if x is not None) for xs in both]
        if weight and all(sizes):
            totals = [sum(map(mul, (x or 0.0 for x in xs), counts)) for xs in both]
            found.append((weight, both, sizes, totals))
    whole = sum(weight for weight, *_ in found)
    return [
        [
            _Side(both[run], sign * weight / whole, sizes[run], totals[run])
            for run, sign in enumerate((-1, 1))
        ]
        for weight, both, sizes, totals in found
    ]


def _deviations(terms: list[tuple[_Side, float, float]]) -> list[float]:
    """For each pair, the sum over (side, centre, scale) of its scaled distance from the centre."""
    sums = [0.0] * len(terms[0][0].values)
    for side, centre, scale in terms:
        sums = [
            total if value is None else total + scale * (value - centre)
            for total, value in zip(sums, side.values, strict=True)
        ]
    return sums


def _changes(outputs: list[list[_Side]], counts: list[int]) -> tuple[int, Counter[float]]:
    """Each case's share of the difference, scaled so that the mean over `cases` is all of it.

    With no skipped metrics this is simply the case's change in score.
    """
    cases = max(side.count for sides in outputs for side in sides)
    terms = []
    for base, candidate in outputs:
        pooled = (base.total + candidate.total) / (base.count + candidate.count)
        terms += [(side, pooled, side.weight * cases / side.count) for side in (base, candidate)]
    changes: Counter[float] = Counter()
    for change, count in zip(_deviations(terms), counts, strict=True):
        changes[round(change, 10)] += count
    return cases, changes


def _limit(sides: list[_Side], counts: list[int], *, upper: bool) -> float:
    """One end: the Bayesian bootstrap with one more case, which moves all the way that way.

    A beta distribution with the same three moments stands in for the resampling.
    """
    terms, mean, extra_deviation = [], 0.0, 0.0
    for side in sides:
        extra = float(upper == (side.weight > 0))
        centre = (side.total + extra) / (side.count + 1)
        scale = side.weight / sqrt((side.count + 1) * (side.count + 2))
        terms.append((side, centre, scale))
        mean += side.weight * centre
        extra_deviation += scale * (extra - centre)
    deviations = [*_deviations(terms), extra_deviation]
    squares = [each * each * count for each, count in zip(deviations, [*counts, 1], strict=True)]
    if (variance := sum(squares)) < 1e-24:
        return mean
    size = max(side.count for side in sides) + 1
    skew = sqrt(size) * sum(map(mul, squares, deviations)) / variance**1.5
    share = (1 - skew / sqrt(4 + skew * skew)) / 2
    distance = beta_limit(size * share, size * (1 - share), upper=upper) - share
    return max(-1.0, min(1.0, mean + distance * sqrt(variance * (size + 1) / share / (1 - share))))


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
