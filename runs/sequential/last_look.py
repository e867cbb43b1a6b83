"""A run that could have stopped early, and didn't, has had chances of a false alarm already."""

from dataclasses import replace
from statistics import NormalDist

from runs.sequential.betting import EARLY_SHARE
from runs.statistics.distributions import ALPHA, TAIL, Z
from runs.statistics.paired import Difference

_SHARE = 1 - EARLY_SHARE
_WIDER = NormalDist().inv_cdf(1 - TAIL * _SHARE) / Z


def after_early_looks(difference: Difference) -> Difference:
    """The ordinary paired test, held to the part of the 5% that the early looks left."""
    value, p_value = difference.value, min(1.0, difference.p_value / _SHARE)
    low, high = (max(-1.0, min(1.0, value + (end - value) * _WIDER)) for end in difference.interval)
    if p_value >= ALPHA:
        low, high = min(low, 0.0), max(high, 0.0)
    elif low <= 0 <= high:  # the interval must agree with the test
        near = difference.interval[value < 0] / 2
        low, high = (near, high) if value > 0 else (low, near)
    detectable = min(1.0, difference.detectable * _WIDER)
    return replace(difference, interval=(low, high), p_value=p_value, detectable=detectable)
