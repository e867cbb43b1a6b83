"""Whether paired changes lean one way by more than chance, and the correction for many tests."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from math import comb, sqrt

from evalsite.core.statistics.distributions import beta_cdf, normal_tails

_MOST_OUTCOMES = 4096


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
