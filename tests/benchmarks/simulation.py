"""Do the intervals cover, and are false alarms rare? `python -m tests.benchmarks.simulation`"""

import argparse
from itertools import product

from tests.statistics import experiments
from tests.statistics.worlds import WORLDS

SIZES = (30, 100, 400, 2000)
MEANS = (0.5, 0.8, 0.95, 0.99)


def extreme(measure, pick, world, rounds):
    """The worst figure over all sizes and means, and where it was.

    The worst of 16 noisy figures is mostly noise, so one that is worse than the nominal 5% or 95%
    is measured again with five times the rounds.
    """
    figures = []
    for cases, mean in product(SIZES, MEANS):
        figure = measure(world, cases, mean, rounds)
        if 0.05 < figure < 0.95:
            figure = measure(world, cases, mean, rounds * 5)
        figures.append((figure, cases, mean))
    figure, cases, mean = pick(figures)
    return f"{figure:.1%} ({cases}, {mean})"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=2000, help="for each setting")
    rounds = parser.parse_args().rounds
    print("| Scores | Lowest coverage, score | Lowest coverage, difference | Most false alarms |")
    print("|---|---|---|---|")
    for world in WORLDS:
        figures = (
            extreme(experiments.coverage, min, world, rounds),
            extreme(experiments.difference_coverage, min, world, rounds // 2),
            extreme(experiments.false_alarms, max, world, rounds),
        )
        print(f"| {world.__name__} | {' | '.join(figures)} |", flush=True)
    print(f"Widest against Wilson: {max(map(experiments.width_against_wilson, SIZES)):.3f}")
    ours, mcnemar = experiments.power(rounds * 5)
    print(f"A 5-point drop in 200 cases is caught: {ours:.1%}; by exact McNemar: {mcnemar:.1%}")


if __name__ == "__main__":
    main()
