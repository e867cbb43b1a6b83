from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from statsmodels.stats.contingency_tables import mcnemar
from statsmodels.stats.multitest import multipletests

from evalsite.core.statistics.paired import holm, paired_difference, within_margin
from tests.statistics import experiments
from tests.statistics.worlds import WORLDS


def compare(base, candidate):
    return paired_difference(Counter(zip(base, candidate, strict=True)))


def flips(fixed, broke, cases):
    same = [1.0] * (cases - fixed - broke)
    return compare([0.0] * fixed + [1.0] * broke + same, [1.0] * fixed + [0.0] * broke + same)


@pytest.mark.parametrize(("fixed", "broke"), [(3, 15), (0, 5), (0, 6), (9, 9), (1, 0), (480, 560)])
def test_pass_fail_p_value_is_the_exact_mcnemar_tests(fixed, broke):
    expected = mcnemar([[0, fixed], [broke, 0]], exact=True).pvalue

    assert flips(fixed, broke, 2000).p_value == pytest.approx(expected)


def test_few_graded_cases_get_the_exact_permutation_test():
    base = [0.9, 0.8, 0.75, 0.6, 1.0, 0.55, 0.7, 0.95, 0.4]
    candidate = [0.7, 0.85, 0.5, 0.4, 0.9, 0.55, 0.35, 0.9, 0.5]
    expected = stats.permutation_test(
        (np.subtract(candidate, base).round(9),), np.sum, permutation_type="samples"
    )

    assert compare(base, candidate).p_value == pytest.approx(expected.pvalue)


def test_many_graded_cases_agree_with_the_paired_t_test():
    rng = np.random.default_rng(3)
    base = rng.beta(4, 2, 3000)
    candidate = (base + rng.normal(-0.006, 0.2, 3000)).clip(0, 1)
    expected = stats.ttest_rel(candidate, base)

    difference = compare(base.tolist(), candidate.tolist())

    # Far in the tail a p-value magnifies any gap, so the two are compared as z-scores.
    z_scores = stats.norm.isf([difference.p_value / 2, expected.pvalue / 2])
    assert z_scores[0] == pytest.approx(z_scores[1], abs=0.03)
    assert difference.interval == pytest.approx(tuple(expected.confidence_interval()), abs=5e-4)


def test_a_small_drop_in_every_case_is_worse():
    difference = compare([0.8] * 30, [0.75] * 30)

    assert difference.verdict == "worse"
    assert difference.interval[0] < -0.05 < difference.interval[1] < 0


def test_identical_runs_cannot_rule_out_a_rare_failure():
    few, many = flips(0, 0, 30), flips(0, 0, 300)

    assert few.interval[0] == pytest.approx(-stats.binomtest(0, 30).proportion_ci().high)
    assert (few.verdict, few.p_value, few.detectable) == ("undecided", 1.0, 0.2)
    assert within_margin(few.interval, 0.02) is None
    assert within_margin(many.interval, 0.02) is True
    assert within_margin(flips(0, 0, few.cases_needed(-0.02)).interval, 0.02) is True


def test_a_drop_beyond_the_margin_is_shown():
    assert within_margin(flips(2, 40, 200).interval, 0.02) is False


def test_the_cases_said_to_be_needed_would_settle_it():
    scale = flips(4, 8, 100).cases_needed() / 100

    assert flips(round(4 * scale), round(8 * scale), round(100 * scale)).verdict == "worse"


SCORE = st.sampled_from([0.0, 0.5, 1.0]) | st.floats(0, 1)


@given(st.dictionaries(st.tuples(SCORE, SCORE), st.integers(1, 20), min_size=1, max_size=12))
def test_interval_and_verdict_agree_and_swapping_runs_mirrors_them(pairs):
    forward = paired_difference(pairs)
    backward = paired_difference({(c, b): n for (b, c), n in pairs.items()})

    low, high = forward.interval
    assert low < high
    assert low - 1e-9 <= forward.value <= high + 1e-9
    assert (forward.verdict == "undecided") == (low <= 0 <= high)
    assert backward.interval == pytest.approx((-high, -low), abs=1e-6)


def test_holm_matches_statsmodels():
    p_values = [0.04, 0.001, 0.3, 0.02, 0.02]

    assert holm(p_values) == pytest.approx(multipletests(p_values, method="holm")[1].tolist())


@pytest.mark.parametrize("world", WORLDS)
def test_unchanged_systems_are_seldom_called(world):
    assert experiments.false_alarms(world, 30, 0.8, rounds=300) <= 0.07


def test_a_five_point_drop_is_caught_as_often_as_by_mcnemar():
    ours, exact = experiments.power(rounds=300)

    assert ours >= exact > 0.5
