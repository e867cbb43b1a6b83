"""Do the intervals cover, and are false alarms rare? `python -m tests.benchmarks.simulation`"""

import argparse
from itertools import product
from math import sqrt
from time import process_time

from tests.statistics import experiments
from tests.statistics.worlds import WORLDS, continuous

ROUNDS = 5000
SIZES = (30, 100, 400, 2000)
MEANS = (0.5, 0.8, 0.95, 0.99)


def with_error(share, rounds):
    return f"{share:.2%} ± {100 * sqrt(share * (1 - share) / rounds):.2f}"


def worst(measure, pick, world, rounds):
    """The worst figure over all sizes and means, and where it was. Each is measured once."""
    # Continuous scores of 2,000 cases would take longer than all the rest together.
    sizes = SIZES[:-1] if world is continuous else SIZES
    settings = product(sizes, MEANS)
    share, cases, mean = pick((measure(world, *each, rounds), *each) for each in settings)
    return f"{with_error(share, rounds)} ({cases:,}; {mean})"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=ROUNDS, help="in every setting")
    worlds = {world.__name__: world for world in WORLDS}
    parser.add_argument("--worlds", nargs="*", choices=worlds, default=worlds)
    options = parser.parse_args()
    rounds = options.rounds
    print("| Scores | Lowest coverage, score | Lowest coverage, difference | Most false alarms |")
    print("|---|---|---|---|")
    for world in map(worlds.get, options.worlds):
        figures = (
            worst(experiments.coverage, min, world, rounds),
            worst(experiments.difference_coverage, min, world, rounds),
            worst(experiments.false_alarms, max, world, rounds),
        )
        print(f"| {world.__name__} | {' | '.join(figures)} |", flush=True)
    print(f"Widest against Wilson: {max(map(experiments.width_against_wilson, SIZES)):.3f}")
    ours, mcnemar = (with_error(share, rounds) for share in experiments.power(rounds))
    print(f"A 5-point drop in 200 cases is caught: {ours}; by exact McNemar: {mcnemar}")
    print(f"{process_time():.0f} s of CPU")


if __name__ == "__main__":
    main()
