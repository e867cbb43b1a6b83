import pytest

from runs.results.baselines import Baseline, compare_with
from runs.results.exports.markdown import markdown_comparison
from tests.benchmarks.slices import shares
from tests.results.stored import ERROR, numbered_cases, stored_run
from tests.results.test_pages import address, words

TOPICS = ["[refunds](x)", *"bcdefghij"]
CASES = [case | {"topic": TOPICS[n % 10]} for n, case in enumerate(numbered_cases(200))]


def compared(project, before, after):
    base, run = (
        stored_run(project, list(map(f, range(200))), cases=CASES) for f in (before, after)
    )
    return run, compare_with(Baseline(base), run)[0]


def test_a_drop_that_the_overall_score_hides_is_named_everywhere(project, web, api):
    run, comparison = compared(
        project, lambda n: n % 10 == 0 or n > 13, lambda n: n % 10 != 0 or n >= 120
    )

    (found,) = api.get(f"/api/v1/runs/{run.pk}/compare?base={comparison.base.run}").json()[
        "comparisons"
    ][0]["slices"]

    assert comparison.verdict == "undecided"
    assert found.pop("interval")[1] < 0
    assert found == {"field": "topic", "value": TOPICS[0], "difference": -0.6, "cases": 20}
    assert "Worse where topic is '[refunds](x)' (-60.0 points in 20 cases)." in comparison.sentence
    assert "topic is '[refunds](x)' 20 -60.0" in words(web.get(address(run, "compare/")))
    assert "Worse in part quiz" in words(web.get("/p/default/"))
    report = markdown_comparison(comparison)
    assert "Where it moved" in report
    assert "[refunds]" not in report


@pytest.mark.parametrize("after", [lambda n: 1, lambda n: n >= 120], ids=["same", "all drop"])
def test_no_slice_is_blamed_for_what_all_share(project, after):
    assert compared(project, lambda n: 1, after)[1].slices == []


def test_a_slice_is_not_called_better_while_results_are_missing(project):
    comparison = compared(project, lambda n: n % 10 != 0, lambda n: ERROR if n % 10 == 1 else 1)[1]

    assert comparison.slices == []


def test_the_search_is_seldom_wrong_and_seldom_blind():
    unchanged, everywhere, planted = shares(100).values()

    assert max(unchanged, everywhere) <= 0.05
    assert planted >= 0.9
