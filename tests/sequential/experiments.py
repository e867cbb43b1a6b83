"""Runs of 2,000 pass/fail cases, judged by the product's own tests, with no database."""

import random
from collections import Counter
from statistics import median
from typing import NamedTuple

from evalsite.core.metrics.spec import FrozenMetric, Output
from evalsite.core.snapshot import Snapshot
from evalsite.core.spec import ScoreSettings
from evalsite.core.statistics.paired import within_margin
from evalsite.core.statistics.sequential import last_look_difference
from runs.results.differences import SharedRules
from runs.results.rules import Rules
from runs.results.trials import CaseResult
from runs.sequential.decisions import BaselineTest

CASES = 2000


def rules_for(*own_thresholds, threshold=None):
    metrics = [
        FrozenMetric(name=f"m{n}", type="rule", outputs=[Output("o")], threshold=own)
        for n, own in enumerate(own_thresholds)
    ]
    suite = {"name": "", "requests": [], "targets": [], "dataset_id": "", "dataset_version": 1}
    return Rules(Snapshot(**suite, metrics=metrics, score=ScoreSettings(threshold=threshold)))


def shared(metrics=1):
    rules = rules_for(*[None] * metrics)
    return SharedRules(rules, rules, rules.keys)


class Ending(NamedTuple):
    cases: int
    interval: tuple[float, float]

    @property
    def verdict(self):
        low, high = self.interval
        return "better" if low > 0 else "worse" if high < 0 else "undecided"


def case(name, *values, lost=0):
    known = [value for value in values if value is not None]
    score = sum(known) / len(known) if known else None
    return CaseResult(0, 0, str(name), str(name), values, score, False, 0, 1, lost, lost)


def chances(drop):
    """Each case's chance to pass before and after, the easiest first.

    A fifth are a coin toss, so a tenth flip by chance. The drop takes the hardest sure passes.
    """
    broken = round(drop * CASES)
    sure, tosses = CASES * 7 // 10, CASES // 5
    hopeless = CASES - sure - tosses
    return (
        [(1, 1)] * (sure - broken) + [(1, 0)] * broken + [(0.5, 0.5)] * tosses + [(0, 0)] * hopeless
    )


def play(seed, drop, *, by_difficulty=False, margin=None):
    luck = random.Random(seed)
    dataset = chances(drop)
    if not by_difficulty:
        luck.shuffle(dataset)
    results = [[float(luck.random() < chance) for chance in both] for both in dataset]
    comparison = BaselineTest(
        (case(n, old) for n, (old, _) in enumerate(results)), shared(), margin
    )
    order = list(range(CASES))
    random.Random(luck.getrandbits(128)).shuffle(order)  # as a run does, by its id
    for n in order:
        comparison.add(case(n, results[n][1]))
        if comparison.decided_after:
            return Ending(comparison.decided_after, comparison.result()["interval"])
    return Ending(CASES, last_look_difference(Counter(map(tuple, results))).interval)


def measure(rounds, drop, **options):
    endings = [play(seed, drop, **options) for seed in range(rounds)]
    verdicts = Counter(each.verdict for each in endings)
    inside = [within_margin(each.interval, options.get("margin") or 0) for each in endings]
    return {
        "median_cases": median(each.cases for each in endings),
        "worse": verdicts["worse"] / rounds,
        "better": verdicts["better"] / rounds,
        "inside_margin": inside.count(True) / rounds,
        "covered": sum(low <= -drop <= high for _, (low, high) in endings) / rounds,
    }
