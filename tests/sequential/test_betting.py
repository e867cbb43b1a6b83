"""The sequential test, with no database. `tests.benchmarks.stopping` runs the long forms."""

import random
from collections import Counter

import pytest

from evalsite.core.statistics.paired import paired_difference
from evalsite.core.statistics.scores import Moments
from evalsite.core.statistics.sequential import (
    SequentialTest,
    StoppedMoments,
    last_look_difference,
    stopped_difference,
)
from runs.sequential.decisions import BaselineTest, ThresholdTest
from tests.sequential.experiments import case, measure, rules_for, shared


@pytest.mark.parametrize("by_difficulty", [False, True])
def test_a_ten_point_drop_is_called_within_a_tenth_of_the_cases(by_difficulty):
    found = measure(100, 0.10, by_difficulty=by_difficulty)
    assert found["median_cases"] <= 200
    assert found["worse"] == 1
    assert found["covered"] >= 0.95


@pytest.mark.parametrize("by_difficulty", [False, True])
def test_an_unchanged_system_is_seldom_called_better_or_worse(by_difficulty):
    found = measure(60, 0.0, by_difficulty=by_difficulty)
    assert found["worse"] + found["better"] <= 0.05
    assert found["median_cases"] == 2000


def test_a_margin_is_settled_early_for_an_unchanged_system():
    found = measure(30, 0.0, margin=0.05)
    assert found["inside_margin"] == 1
    assert found["median_cases"] < 600


def test_the_interval_and_the_p_value_agree_with_the_decision():
    luck, test = random.Random(3), SequentialTest()
    while not test.is_decided:
        assert test.p_value >= 0.05
        change = luck.gauss(0.1, 0.2)
        test.add(change, change)
    low, high = test.interval
    assert 0 < low < 0.1 < high
    assert test.p_value <= 0.05
    for _ in range(500):
        test.add(change := luck.gauss(0.1, 0.2), change)
    assert low < test.interval[0] < 0.1 < test.interval[1] < high


def test_later_cases_never_turn_a_decision_around():
    test = SequentialTest()
    for change in [-1.0] * 20 + [1.0] * 300:
        test.add(change, change)
    assert test.interval[1] < 0


@pytest.mark.parametrize("boundary", [-1.0, 0.0])
def test_the_widest_margin_and_the_largest_changes_are_no_fault(boundary):
    test = SequentialTest(boundary)
    for _ in range(30):
        test.add(1.0, 1.0)
    assert test.is_decided
    assert 0 < test.interval[0] < test.interval[1] == 1


def test_a_candidate_that_errs_on_its_hard_cases_is_not_called_better():
    def decided(lost):
        comparison = BaselineTest((case(n, n % 2 * 1.0) for n in range(400)), shared())
        for n in range(400):
            comparison.add(case(n, None, lost=1) if lost and n % 2 else case(n, 1.0))
        return comparison.decided_after

    assert decided(lost=False) < 30
    assert decided(lost=True) is None


def test_errors_are_not_called_worse():
    comparison = BaselineTest((case(n, 1.0) for n in range(200)), shared())
    for n in range(200):
        comparison.add(case(n, None, lost=1))
    assert comparison.decided_after is None


def test_the_test_is_about_the_runs_score_when_a_metric_skips_cases():
    """The first output gains 10 points on all cases; the second loses 60 on a fifth of them."""
    comparison = BaselineTest(
        (case(n, 0.5, None if n % 5 else 1.0) for n in range(3000)), shared(2)
    )
    for n in range(3000):
        comparison.add(case(n, 0.6, None if n % 5 else 0.4))
    low, high = comparison.result()["interval"]
    assert 0 < low < 0.8 * 0.1 + 0.2 * (0.1 - 0.6) / 2 < high


def test_renamed_cases_pair_by_content_and_changed_ones_not_at_all():
    def decided(change):
        comparison = BaselineTest((case(n, 1.0) for n in range(50)), shared())
        for n in range(50):
            after = case(n, 0.0)
            setattr(after, change, f"new {n}")
            comparison.add(after)
        return comparison.decided_after

    assert decided("name") < 20
    assert decided("fingerprint") is None


@pytest.mark.parametrize(("broke", "verdict"), [(16, "undecided"), (20, "worse")])
def test_the_last_look_is_stricter_than_an_only_look(broke, verdict):
    pairs = Counter({(1.0, 0.0): broke, (0.0, 1.0): 5, (1.0, 1.0): 200})
    only = paired_difference(pairs)
    last = last_look_difference(pairs)
    assert (only.verdict, last.verdict) == ("worse", verdict)
    assert last.interval[0] < only.interval[0] < only.interval[1] < last.interval[1]
    assert (last.interval[1] < 0) == (verdict == "worse")


def stopped_when_it_looks_low(luck):
    """Cases that pass half of the time, until the ordinary interval says that they don't."""
    seen, ordinary = Counter(), Moments()
    for _ in range(40):
        batch = Counter(float(luck.random() < 0.5) for _ in range(5))
        seen += batch
        ordinary.add(batch)
        if ordinary.interval()[1] < 0.5:
            break
    return seen, ordinary


def test_intervals_hold_at_a_stop_that_defeats_the_ordinary_ones():
    luck, misses = random.Random(1), Counter()
    for _ in range(100):
        seen, ordinary = stopped_when_it_looks_low(luck)
        stopped = StoppedMoments()
        stopped.add(seen)
        misses["ordinary"] += ordinary.interval()[1] < 0.5
        misses["score"] += stopped.interval()[1] < 0.5
        pairs = {(1.0, 0.0): seen[0.0], (0.0, 1.0): seen[1.0]}
        misses["difference"] += stopped_difference(pairs).verdict == "worse"
    assert misses["ordinary"] > 5
    assert max(misses["score"], misses["difference"]) <= 2


@pytest.mark.parametrize(
    ("own", "threshold", "values", "is_settled"),
    [
        ([None], None, lambda n: [1.0], True),
        ([None], 0.0, lambda n: [0.0], True),
        ([None], 0.8, lambda n: [1.0], True),
        ([None], 0.9, lambda n: [n % 2 * 1.0], True),
        ([None], 0.5, lambda n: [n % 2 * 1.0], False),
        ([None], 1.0, lambda n: [1.0], False),
        ([None, 1.0], 0.5, lambda n: [1.0, 1.0], False),
        ([None, 1.0], 0.5, lambda n: [0.5, float(n != 50)], True),
        ([None, None], 0.5, lambda n: [1.0, None], False),
    ],
)
def test_thresholds_are_settled_only_by_evidence(own, threshold, values, is_settled):
    thresholds = ThresholdTest(rules_for(*own, threshold=threshold))
    for n in range(100):
        thresholds.add(case(n, *values(n)))
    assert (thresholds.settled_after is not None) == is_settled
