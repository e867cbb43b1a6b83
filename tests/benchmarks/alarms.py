"""How often a monitor rings for nothing, and how soon it rings for a drop.

python -m tests.benchmarks.alarms [STREAMS]
"""

import sys
from statistics import median

import numpy as np

from evalsite.core.statistics.drops import REFERENCE_SIZE, Watch

SCORES = {
    "pass or fail": lambda rng, mean, n: (rng.random(n) < mean).astype(float),
    "ratings of 1 to 5": lambda rng, mean, n: rng.binomial(4, mean, n) / 4,
    "continuous": lambda rng, mean, n: rng.beta(2 * mean, 2 * (1 - mean), n),
}


def first_ring(scores):
    watch = Watch()
    for at, score in enumerate(scores.tolist(), start=1):
        watch.add(score)
        if watch.has_dropped:
            return at
    return None


def false_alarms(kind, mean, streams, length=20_000):
    rng = np.random.default_rng(1)
    return sum(bool(first_ring(SCORES[kind](rng, mean, length))) for _ in range(streams)) / streams


def delay(kind, streams, before=0.9, after=0.8):
    rng, steady, waits = np.random.default_rng(2), REFERENCE_SIZE + 500, []
    for _ in range(streams):
        scores = np.concatenate([SCORES[kind](rng, before, steady), SCORES[kind](rng, after, 3000)])
        if (rang := first_ring(scores) or len(scores)) > steady:
            waits.append(rang - steady)
    return median(waits)


if __name__ == "__main__":
    streams = int(sys.argv[1]) if sys.argv[1:] else 1000
    for kind in SCORES:
        rates = ", ".join(f"{false_alarms(kind, m, streams):.1%} at {m}" for m in (0.5, 0.9, 0.99))
        print(f"{kind}: false alarms {rates}; 0.9 to 0.8 after {delay(kind, streams):.0f}")
