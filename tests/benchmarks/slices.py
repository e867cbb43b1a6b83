"""How often a comparison names a slice for nothing, and how often it names the right one first.

python -m tests.benchmarks.slices [ROUNDS]
"""

import sys
from collections import Counter

import numpy as np

from evalsite.core.statistics.slices import moved_slices

PLANTED = ("field0", "0")


def named(rng, *, in_slice=0.0, everywhere=0.0, cases=1000):
    """1,000 cases at 0.85, of which 4% flip, with five fields of ten values. Worst first."""
    values = rng.integers(10, size=(cases, 5))
    before = rng.random(cases) < 0.85
    after = before ^ (rng.random(cases) < np.where(before, 0.02 / 0.85, 0.02 / 0.15))
    after &= rng.random(cases) >= np.where(values[:, 0] == 0, in_slice, 0) + everywhere
    rows = [
        ((float(old), float(new)), [(f"field{at}", str(value)) for at, value in enumerate(own)])
        for old, new, own in zip(before, after, values.tolist(), strict=True)
    ]
    moved, still = ([row for row in rows if (row[0][0] == row[0][1]) == s] for s in (False, True))
    found = moved_slices(Counter(scores for scores, _ in rows), moved, lambda: still)
    return sorted(found, key=lambda label: found[label].value)


def shares(rounds):
    rng = np.random.default_rng(1)
    return {
        "unchanged, and one is named": np.mean([bool(named(rng)) for _ in range(rounds)]),
        "30% break everywhere, and one is named": np.mean(
            [bool(named(rng, everywhere=0.3)) for _ in range(rounds)]
        ),
        "30% break in one, and it is named first": np.mean(
            [named(rng, in_slice=0.3)[:1] == [PLANTED] for _ in range(rounds)]
        ),
    }


if __name__ == "__main__":
    for name, share in shares(int(sys.argv[1]) if sys.argv[1:] else 2000).items():
        print(f"{name}: {share:.1%}")
