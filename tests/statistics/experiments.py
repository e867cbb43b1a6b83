"""Simulated experiments through the product's own statistics."""

from collections import Counter

import numpy as np
from scipy.stats import binom
from statsmodels.stats.proportion import proportion_confint

from evalsite.core.statistics.paired import paired_difference
from evalsite.core.statistics.scores import Moments, mean_interval, weighted_mean
from tests.statistics.worlds import draw

SEED = 2026
DROP = 0.03
PASSED, FAILED = (1.0,), (0.0,)


def _share(holds, world, cases, mean, rounds, drop=0.0):
    """The share of rounds for which `holds`. Each setting has random numbers of its own."""
    setting = repr((holds.__name__, world.__name__, cases, mean)).encode()
    rng = np.random.default_rng([SEED, *setting])
    drawn = world(rng, cases, mean, rounds, drop)
    return sum(times for pairs, times in drawn if holds(pairs)) / rounds


def _score(row):
    return weighted_mean(row, dict.fromkeys(range(len(row)), 1.0))


def _difference(pairs):
    scores = Counter()
    for (old, new), count in pairs.items():
        scores[_score(old), _score(new)] += count
    return paired_difference(scores)


def coverage(world, cases, mean, rounds):
    """How often a score's interval holds the true score."""

    def holds_score(pairs):
        moments = Moments()
        for (row, _), count in pairs.items():
            moments.add({_score(row): count})
        low, high = moments.interval()
        return low <= mean <= high

    return _share(holds_score, world, cases, mean, rounds)


def difference_coverage(world, cases, mean, rounds):
    """How often a difference's interval holds the truth, when a few cases break outright."""

    def holds_difference(pairs):
        low, high = _difference(pairs).interval
        return low <= -DROP * mean <= high

    return _share(holds_difference, world, cases, mean, rounds, DROP)


def false_alarms(world, cases, mean, rounds):
    """How often an unchanged system is called better or worse."""

    def is_called(pairs):
        return _difference(pairs).verdict != "undecided"

    return _share(is_called, world, cases, mean, rounds)


def width_against_wilson(cases):
    """The largest ratio of our interval's width to Wilson's, over every possible result."""
    ratios = []
    for passes in range(cases + 1):
        low, high = mean_interval([1.0] * passes + [0.0] * (cases - passes))
        wilson_low, wilson_high = proportion_confint(passes, cases, method="wilson")
        ratios.append((high - low) / (wilson_high - wilson_low))
    return max(ratios)


def power(rounds, cases=200, flips=0.04, drop=0.05):
    """How often we, and the exact McNemar test, catch a drop among cases that flip by chance."""
    fixed, broke = (FAILED, PASSED), (PASSED, FAILED)
    chances = {fixed: flips / 2, broke: flips / 2 + drop, (PASSED, PASSED): 1 - flips - drop}
    ours = mcnemar = 0
    for pairs, times in draw(chances, np.random.default_rng(SEED), cases, rounds):
        up, down = pairs.get(fixed, 0), pairs.get(broke, 0)
        ours += times * (_difference(pairs).verdict == "worse")
        mcnemar += times * (2 * binom.cdf(up, up + down, 0.5) < 0.05)
    return ours / rounds, mcnemar / rounds
