"""How many calls does a race save, and whom does it drop? `python -m tests.benchmarks.race`"""

from tests.sequential.races import measure

SPREAD = [0.85, 0.80, 0.75, 0.70, 0.65, 0.60]
# The true scores, the margin, and how many races: fewer where each plays all its cases.
SETTINGS = {
    "0.85, 0.80, 0.75, 0.70, 0.65, 0.60": (SPREAD, None, 2000),
    "All 0.80": ([0.8] * 6, None, 500),
    "All 0.80, margin 0.05": ([0.8] * 6, 0.05, 200),
}
COLUMNS = ("Races", "Median share of the calls", "A given best one is dropped", "Ended early")


def main():
    print(f"| True scores | {' | '.join(COLUMNS)} |\n{'|---' * 5}|")
    for name, (scores, margin, rounds) in SETTINGS.items():
        shares = (f"{share:.1%}" for share in measure(rounds, scores, margin).values())
        print(f"| {name} | {rounds:,} | {' | '.join(shares)} |", flush=True)


if __name__ == "__main__":
    main()
