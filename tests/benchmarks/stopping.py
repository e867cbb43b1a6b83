"""How soon does a run stop, and how often wrongly? `python -m tests.benchmarks.stopping`"""

import argparse
import os

import django

# The drop, the options, and how many runs: fewer where each plays all its cases.
SETTINGS = {
    "10 points worse": (0.10, {}, 1000),
    "10 points worse, sorted by difficulty": (0.10, {"by_difficulty": True}, 1000),
    "5 points worse": (0.05, {}, 1000),
    "Unchanged": (0.0, {}, 500),
    "Unchanged, sorted by difficulty": (0.0, {"by_difficulty": True}, 500),
    "Unchanged, margin 0.05": (0.0, {"margin": 0.05}, 200),
    "5 points worse, margin 0.05": (0.05, {"margin": 0.05}, 200),
}
COLUMNS = ("Runs", "Median cases", "Worse", "Better", "Inside the margin", "Truth covered")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=SETTINGS, default=list(SETTINGS))
    names = parser.parse_args().only
    os.environ["DJANGO_SETTINGS_MODULE"] = "evalsite.settings.core"
    django.setup()
    from tests.sequential.experiments import measure

    print(f"| The candidate | {' | '.join(COLUMNS)} |\n{'|---' * 7}|")
    for name in names:
        drop, options, rounds = SETTINGS[name]
        found = measure(rounds, drop, **options)
        hidden = ("worse", "better") if "margin" in options else ("inside_margin",)
        cases = found.pop("median_cases")
        shares = ("" if key in hidden else f"{share:.1%}" for key, share in found.items())
        print(f"| {name} | {rounds:,} | {cases:,.0f} | {' | '.join(shares)} |", flush=True)


if __name__ == "__main__":
    main()
