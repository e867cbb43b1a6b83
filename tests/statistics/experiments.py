"""Simulated experiments through the product's own statistics."""

from collections import Counter

import numpy as np
from scipy.stats import binom
from statsmodels.stats.proportion import proportion_confint

from runs.statistics.paired import paired_difference
from runs.statistics.scores import Moments, mean_interval
from tests.statistics.worlds import dropped, rows

SEED = 2026
DROP = 0.03


def _equal_weights(run):
    return dict.fromkeys(range(len(run[0])), 1.0)


def _difference(base, candidate):
    return paired_difference(Counter(zip(base, candidate, strict=True)), _equal_weights(base))


def coverage(world, cases, mean, rounds):
    """How often a score's interval holds the true score."""
    rng, held = np.random.default_rng(SEED), 0
    for _ in range(rounds):
        run = rows(world(rng, cases, mean)())
        moments = Moments(len(run[0]))
        moments.add(run)
        low, high = moments.interval(_equal_weights(run))
        held += low <= mean <= high
    return held / rounds


def difference_coverage(world, cases, mean, rounds):
    """How often a difference's interval holds the truth, when a few cases break outright."""
    rng, held = np.random.default_rng(SEED), 0
    for _ in range(rounds):
        run = world(rng, cases, mean)
        low, high = _difference(rows(run()), rows(dropped(rng, run(), DROP))).interval
        held += low <= -DROP * mean <= high
    return held / rounds


def false_alarms(world, cases, mean, rounds):
    """How often an unchanged system is called better or worse."""
    rng, called = np.random.default_rng(SEED), 0
    for _ in range(rounds):
        run = world(rng, cases, mean)
        called += _difference(rows(run()), rows(run())).verdict != "undecided"
    return called / rounds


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
    rng, ours, mcnemar = np.random.default_rng(SEED), 0, 0
    for _ in range(rounds):
        fixed, broke, same = rng.multinomial(cases, [flips / 2, flips / 2 + drop, 1 - flips - drop])
        base = [(0.0,)] * fixed + [(1.0,)] * (broke + same)
        candidate = [(1.0,)] * fixed + [(0.0,)] * broke + [(1.0,)] * same
        ours += _difference(base, candidate).verdict == "worse"
        mcnemar += 2 * binom.cdf(fixed, fixed + broke, 0.5) < 0.05
    return ours / rounds, mcnemar / rounds
