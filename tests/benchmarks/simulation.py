"""Do the intervals cover, and are false alarms rare? `python -m tests.benchmarks.simulation`"""

import argparse
from itertools import product

from tests.statistics import experiments
from tests.statistics.worlds import WORLDS

# The rounds for each number of cases. Small runs are where methods fail, and are quick to draw.
ROUNDS = {30: 2000, 100: 1000, 400: 400, 2000: 200}
MOST_ROUNDS = 3000
MEANS = (0.5, 0.8, 0.95, 0.99)
LEAST_COVERAGE, MOST_FALSE_ALARMS = 0.93, 0.055


def extreme(measure, pick, world, effort):
    """The worst figure over all sizes and means, where it was, and from how many rounds.

    The worst of 16 noisy figures is mostly noise, so one that misses its target is measured again
    with four times the rounds, until there are `MOST_ROUNDS` or more.
    """
    figures = []
    for cases, mean in product(ROUNDS, MEANS):
        rounds = ROUNDS[cases] * effort
        figure = measure(world, cases, mean, rounds)
        while MOST_FALSE_ALARMS < figure < LEAST_COVERAGE and rounds < MOST_ROUNDS * effort:
            rounds *= 4
            figure = measure(world, cases, mean, rounds)
        figures.append((figure, cases, mean, rounds))
    figure, cases, mean, rounds = pick(figures)
    return f"{figure:.1%} ({cases:,}; {mean}; {rounds:,})"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--effort", type=int, default=1, help="multiplies the rounds")
    worlds = {world.__name__: world for world in WORLDS}
    parser.add_argument("--worlds", nargs="*", choices=worlds, default=worlds)
    options = parser.parse_args()
    effort = options.effort
    print("| Scores | Lowest coverage, score | Lowest coverage, difference | Most false alarms |")
    print("|---|---|---|---|")
    for world in map(worlds.get, options.worlds):
        figures = (
            extreme(experiments.coverage, min, world, effort),
            extreme(experiments.difference_coverage, min, world, effort),
            extreme(experiments.false_alarms, max, world, effort),
        )
        print(f"| {world.__name__} | {' | '.join(figures)} |", flush=True)
    print(f"Widest against Wilson: {max(map(experiments.width_against_wilson, ROUNDS)):.3f}")
    ours, mcnemar = experiments.power(2000 * effort)
    print(f"A 5-point drop in 200 cases is caught: {ours:.1%}; by exact McNemar: {mcnemar:.1%}")


if __name__ == "__main__":
    main()
