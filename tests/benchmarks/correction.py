"""Does the corrected score cover the truth? `python -m tests.benchmarks.correction`"""

import argparse

from tests.review.experiments import measure

SETTINGS = {
    "Agrees 88%, 8 points generous; truth 0.7": {},
    "The same; truth 0.5": {"truth": 0.5},
    "The same; truth 0.85": {"truth": 0.85},
    "The same; truth 0.7, 20 labels": {"labels": 20},
    "The same; truth 0.7, 500 labels": {"labels": 500},
    "Agrees 98%, 2 points generous; truth 0.7": {"missed": 0.02, "false_alarms": 0},
    "A coin toss; truth 0.7": {"missed": 0.15, "false_alarms": 0.35},
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=4000, help="for each setting")
    rounds = parser.parse_args().rounds
    print("| The judge | Raw error | Corrected error | Covered | Width | Labels alone | Wilson |")
    print("|---|---|---|---|---|---|---|")
    for name, setting in SETTINGS.items():
        found = measure(rounds, **setting)
        errors = (f"{found[key] * 100:+.1f}" for key in ("raw_error", "error"))
        widths = (f"{found[key] * 100:.1f}" for key in ("width", "labels_width", "wilson_width"))
        cells = [name, *errors, f"{found['covered']:.1%}", *widths]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
