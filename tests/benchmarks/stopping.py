"""How soon does a run stop, and how often wrongly? `python -m tests.benchmarks.stopping`"""

import argparse
import os

import django

SETTINGS = [
    ("10 points worse", 0.10, {}),
    ("10 points worse, sorted by difficulty", 0.10, {"by_difficulty": True}),
    ("5 points worse", 0.05, {}),
    ("2 points worse", 0.02, {}),
    ("Unchanged", 0.0, {}),
    ("Unchanged, sorted by difficulty", 0.0, {"by_difficulty": True}),
    ("Unchanged, margin 0.05", 0.0, {"margin": 0.05}),
    ("5 points worse, margin 0.05", 0.05, {"margin": 0.05}),
]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=1000, help="for each setting")
    rounds = parser.parse_args().rounds
    os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
    django.setup()
    from tests.sequential.experiments import measure

    print("| The candidate | Median cases | Worse | Better | Inside the margin | Truth covered |")
    print("|---|---|---|---|---|---|")
    for name, drop, options in SETTINGS:
        found = measure(rounds, drop, **options)
        hidden = ("worse", "better") if "margin" in options else ("inside_margin",)
        cases = found.pop("median_cases")
        shares = ("" if key in hidden else f"{share:.1%}" for key, share in found.items())
        print(f"| {name} | {cases:,.0f} | {' | '.join(shares)} |", flush=True)


if __name__ == "__main__":
    main()
