from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from evalsite.core.statistics.distributions import beta_cdf, student_limit
from evalsite.core.statistics.scores import (
    Moments,
    Percentiles,
    mean_interval,
    pass_all,
    pass_at,
    reaches,
)
from tests.statistics import experiments
from tests.statistics.worlds import WORLDS


def moments_of(values):
    moments = Moments()
    moments.add(Counter(values))
    return moments


@pytest.mark.parametrize(
    ("passes", "cases"), [(0, 1), (1, 1), (0, 30), (30, 30), (86, 100), (1, 2000), (4000, 50_000)]
)
def test_pass_fail_interval_is_clopper_pearson(passes, cases):
    expected = stats.binomtest(passes, cases).proportion_ci(method="exact")

    assert mean_interval([1.0] * passes + [0.0] * (cases - passes)) == pytest.approx(
        tuple(expected), abs=1e-8
    )


def test_graded_interval_nears_students_with_many_cases():
    values = stats.beta(4, 2).rvs(5000, random_state=1).tolist()

    expected = stats.ttest_1samp(values, 0).confidence_interval()

    assert mean_interval(values) == pytest.approx(tuple(expected), abs=3e-4)


def test_unbounded_interval_is_students():
    values = [120.0, 340.0, 95.0, 210.0, 180.0]

    interval = moments_of(values).unbounded_interval()

    assert interval == pytest.approx(tuple(stats.ttest_1samp(values, 0).confidence_interval()))


@pytest.mark.parametrize(("x", "a", "b"), [(0.5, 3, 16), (0.01, 0.3, 40), (0.5001, 2e5, 2e5)])
def test_beta_cdf_matches_scipy(x, a, b):
    assert beta_cdf(x, a, b) == pytest.approx(stats.beta.cdf(x, a, b), rel=1e-7)


@pytest.mark.parametrize("degrees", [1, 4, 99, 100_000])
def test_student_limit_matches_scipy(degrees):
    assert student_limit(degrees) == pytest.approx(stats.t.ppf(0.975, degrees), rel=1e-6)


def test_no_values_give_no_score_and_no_interval():
    moments = moments_of([None])

    assert (moments.mean, moments.interval()) == (None, None)


@given(st.lists(st.floats(0, 1), min_size=1, max_size=40))
def test_interval_holds_the_score_and_never_has_zero_width(values):
    moments = moments_of([*values, None])

    low, high = moments.interval()

    assert 0 <= low < high <= 1
    assert low - 1e-9 <= moments.mean <= high + 1e-9


def test_a_score_at_the_threshold_passes_whatever_floating_point_does():
    assert reaches(sum([0.1] * 8), 0.8)
    assert not reaches(0.7999, 0.8)


@pytest.mark.parametrize("world", WORLDS)
def test_intervals_cover_with_few_cases_and_a_high_score(world):
    assert experiments.coverage(world, 30, 0.95, rounds=300) >= 0.93


def test_pass_fail_intervals_are_at_most_a_quarter_wider_than_wilsons():
    assert experiments.width_against_wilson(30) <= 1.25


def test_pass_at_k_and_pass_all_k():
    assert (pass_at(1, 8, 10), pass_all(1, 8, 10)) == pytest.approx((0.8, 0.8))
    assert (pass_at(2, 8, 10), pass_all(2, 8, 10)) == pytest.approx((44 / 45, 28 / 45))
    assert (pass_at(10, 8, 10), pass_all(10, 8, 10)) == (1, 0)


def test_percentiles_keep_three_digits():
    durations = Percentiles()
    durations.add([*range(1, 100), 12_345.6, None])

    assert [durations.at(percent) for percent in (50, 95, 100)] == [50, 95, 12_300]
