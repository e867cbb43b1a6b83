"""Simulated systems whose true score is known. Each draws one run of the same cases at a time."""

import numpy as np

REPEATS = 5
SKIPPED = 0.7


def _chances(rng, cases, mean, concentration):
    return rng.beta(mean * concentration, (1 - mean) * concentration, cases)


def pass_fail(rng, cases, mean):
    chance = _chances(rng, cases, mean, 1)
    return lambda: [(rng.random(cases) < chance) * 1.0]


def graded(rng, cases, mean):
    """A continuous score, skewed as the mean nears 1."""
    chance = _chances(rng, cases, mean, 6).clip(1e-9, 1 - 1e-9)
    return lambda: [rng.beta(chance * 20, (1 - chance) * 20)]


def rare_zero(rng, cases, mean):
    """High scores with little spread, and now and then a zero: what defeats Student's t."""
    usual = (1 + mean) / 2
    return lambda: [_chances(rng, cases, usual, 200) * (rng.random(cases) < mean / usual)]


def repeats(rng, cases, mean):
    """Five pass/fail repeats of each case, correlated by 0.5."""
    chance = _chances(rng, cases, mean, 1)
    return lambda: [rng.binomial(REPEATS, chance) / REPEATS]


def skipping(rng, cases, mean):
    """Two pass/fail metrics. The second applies to 30% of the cases, and fails with the first."""
    chance = _chances(rng, cases, mean, 1)
    skipped = rng.random(cases) < SKIPPED

    def run():
        second = (rng.random(cases) < chance) * 1.0
        return [(rng.random(cases) < chance) * 1.0, np.where(skipped, None, second)]

    return run


def skipping_by_answer(rng, cases, mean):
    """A graded metric that each run skips on other cases, beside a pass/fail one."""
    first, second = pass_fail(rng, cases, mean), graded(rng, cases, mean)
    return lambda: [*first(), np.where(rng.random(cases) < SKIPPED, None, second()[0])]


WORLDS = [pass_fail, graded, rare_zero, repeats, skipping, skipping_by_answer]


def rows(columns):
    return list(zip(*(column.tolist() for column in columns), strict=True))


def dropped(rng, columns, share):
    """The same run with a share of its cases broken outright."""
    kept = rng.random(len(columns[0])) >= share
    return [
        np.array([x and x * k for x, k in zip(column.tolist(), kept.tolist(), strict=True)])
        for column in columns
    ]
