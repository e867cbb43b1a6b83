"""Races on 1,000 pass/fail cases, by the product's own test, with no database."""

import random
from math import sqrt
from statistics import NormalDist, median

from evalsite.core.statistics.sequential import Race

CASES = 1000
CORRELATION = 0.7  # A case that is hard for one variant tends to be hard for all.


def race(seed, scores, margin=None):
    """The calls that it took, and the finished race."""
    gauss, limits = random.Random(seed).gauss, [NormalDist().inv_cdf(each) for each in scores]
    shared, own = sqrt(CORRELATION), sqrt(1 - CORRELATION)
    state, calls = Race(len(scores), margin), 0
    for _ in range(CASES):
        hardness, results = shared * gauss(), [None] * len(scores)
        for runner in state.running:
            results[runner] = float(hardness + own * gauss() < limits[runner])
        calls += len(state.running)
        state.add(results)
        if state.is_over:
            break
    return calls, state


def measure(rounds, scores, margin=None):
    races = [race(seed, scores, margin) for seed in range(rounds)]
    best = [at for at, each in enumerate(scores) if each == max(scores)]
    dropped = sum(runner in state.dropped for _, state in races for runner in best)
    return {
        "calls": median(calls for calls, _ in races) / CASES / len(scores),
        "best_dropped": dropped / rounds / len(best),
        "ended_early": sum(state.is_over for _, state in races) / rounds,
    }
