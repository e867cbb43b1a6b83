"""Simulated systems whose true score is known.

A world draws rounds of two runs of the same cases, in which `drop` of the second run's cases break
outright. A round counts the cases by (row in one run, row in the next), and comes with how many
times it was drawn.
"""

from collections import Counter
from functools import wraps
from itertools import product
from math import comb, exp, lgamma

SKIPPED = 0.7


def draw(chances, rng, cases, rounds):
    """Given the chance of each pair of rows, a round of any size is one multinomial draw."""
    drawn = rng.multinomial(cases, list(chances.values()), rounds).tolist()
    for counts, times in Counter(map(tuple, drawn)).items():
        yield {pair: count for pair, count in zip(chances, counts, strict=True) if count}, times


def _tabled(chances_for):
    @wraps(chances_for)
    def world(rng, cases, mean, rounds, drop):
        chances = Counter()
        for (old, new), chance in chances_for(mean).items():
            chances[old, new] += chance * (1 - drop)
            chances[old, tuple(value and 0.0 for value in new)] += chance * drop
        return draw(+chances, rng, cases, rounds)

    return world


def _log_beta(a, b):
    return lgamma(a) + lgamma(b) - lgamma(a + b)


def _sequence(passes, tries, mean, concentration):
    """The chance of one sequence of tries of a case whose difficulty has a beta distribution."""
    a, b = mean * concentration, (1 - mean) * concentration
    return exp(_log_beta(a + passes, b + tries - passes) - _log_beta(a, b))


def _points(most, mean, concentration):
    return {
        ((old / most,), (new / most,)): comb(most, old)
        * comb(most, new)
        * _sequence(old + new, 2 * most, mean, concentration)
        for old, new in product(range(most + 1), repeat=2)
    }


@_tabled
def pass_fail(mean):
    return _points(1, mean, 1)


@_tabled
def graded(mean):
    """Marks out of 10, skewed as the mean nears 1."""
    return _points(10, mean, 6)


@_tabled
def rare_zero(mean):
    """High scores with little spread, and now and then a zero: what defeats Student's t."""
    usual = (1 + mean) / 2
    spread = min(0.04, 1 - usual)
    rows = {(usual + spread * step,): mean / usual / 4 for step in (-1.37, -0.11, 0.53, 0.95)}
    rows[0.0,] = 1 - mean / usual
    return {(old, new): rows[old] * rows[new] for old, new in product(rows, repeat=2)}


@_tabled
def repeats(mean):
    """Five pass/fail repeats of each case, correlated by 0.5."""
    return _points(5, mean, 1)


@_tabled
def skipping(mean):
    """Two pass/fail metrics. The second applies to 30% of the cases, and fails with the first."""
    chances = {
        ((*old, None), (*new, None)): SKIPPED * p for (old, new), p in _points(1, mean, 1).items()
    }
    for tries in product((0.0, 1.0), repeat=4):
        chances[tries[:2], tries[2:]] = (1 - SKIPPED) * _sequence(sum(tries), 4, mean, 1)
    return chances


@_tabled
def skipping_by_answer(mean):
    """Marks out of 3 that each run skips on other cases, beside a pass/fail metric."""
    chances, ways = Counter(), {True: SKIPPED, False: 1 - SKIPPED}
    for (first, p), (second, q) in product(
        _points(1, mean, 1).items(), _points(3, mean, 6).items()
    ):
        for skips in product(ways, repeat=2):
            pair = tuple((*first[run], None if skips[run] else second[run][0]) for run in (0, 1))
            chances[pair] += p * q * ways[skips[0]] * ways[skips[1]]
    return chances


def continuous(rng, cases, mean, rounds, drop):
    """No two cases score alike, so each is drawn, and the time grows with their number."""
    for _ in range(rounds):
        chance = rng.beta(mean * 6, (1 - mean) * 6, cases).clip(1e-9, 1 - 1e-9)
        old, new = rng.beta(chance * 20, (1 - chance) * 20, (2, cases))
        new *= rng.random(cases) >= drop
        yield Counter(zip(zip(old.tolist()), zip(new.tolist()), strict=True)), 1


WORLDS = [pass_fail, graded, rare_zero, repeats, skipping, skipping_by_answer, continuous]
