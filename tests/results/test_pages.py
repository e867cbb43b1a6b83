from html import unescape

import pytest
from django.utils.html import strip_tags

from runs.models import Step
from runs.results import analyses, comparisons, stability, summaries
from runs.results.baselines import pin_baseline
from runs.results.views.compare import answers_side_by_side, side_by_side
from tests.results.stored import ERROR, METRIC_ERROR, PENDING, metric, save_suite, stored_run

SCRIPT = "<script>alert(1)</script>"


def address(run, rest=""):
    return f"/p/default/runs/{run.pk}/{rest}"


def trends_of(suite):
    return f"/p/default/suites/{suite.pk}/trends/"


def words(reply):
    assert reply.status_code == 200
    return " ".join(unescape(strip_tags(reply.text.replace("<", " <"))).split())


def test_an_error_is_never_lost_in_the_mean(web, project):
    stored_run(project, [1, 0], score={"threshold": 0.5})
    run = stored_run(project, [1, ERROR], score={"threshold": 0.5})

    page, compared = words(web.get(address(run))), words(web.get(address(run, "compare/")))

    assert "Trials scored 1 of 2 1 target error" in page
    assert "1.000 Incomplete" in page
    assert "timeout No reply in 120 s." in page
    assert "The candidate has 1 error." in compared
    assert "Better" not in compared


def test_lists_carry_previews_and_a_whole_reply_loads_when_asked_for(web, project):
    stored_run(project, [1, 1])
    run, long = stored_run(project, [1, 0]), "word " * 600_000
    Step.objects.update(columns={"answer": long}, body={"text": long})
    lists = [address(run, rest) for rest in ("", "cases/1/", "compare/")]
    lists += [f"/api/v1/runs/{run.pk}/{rest}" for rest in ("trials", "cases")]

    replies = [web.get(each) for each in lists]

    assert {reply.status_code for reply in replies} == {200}
    assert max(len(reply.content) for reply in replies) < 100_000
    assert long in web.get(address(run, "trials/1/steps/0/")).text


def test_users_text_stays_text_on_every_page(web, project):
    cases = [{"name": SCRIPT, "q": SCRIPT, "a": SCRIPT, SCRIPT: SCRIPT}]
    stored_run(project, [1], cases=cases, targets=(SCRIPT,))
    run = stored_run(project, [0], cases=cases, targets=(SCRIPT,), prompt=SCRIPT + "${{q}}")
    rests = ("", "fields/", "setup/", "compare/", "export/", "cases/0/", "trials/0/steps/0/")

    for url in (*(address(run, rest) for rest in rests), trends_of(run.suite)):
        reply = web.get(url)
        assert SCRIPT in words(reply), url
        assert SCRIPT not in reply.text, url


@pytest.mark.parametrize(
    ("results", "suite"),
    [
        ([PENDING, PENDING], {}),
        ([ERROR, ERROR], {"score": {"threshold": 0.5}}),
        ([METRIC_ERROR, None], {}),
        ([1, 1], {"metrics": []}),
        ([250, 900], {"outputs": {"correct": {"bounded": False}}}),
    ],
)
def test_runs_with_no_score_have_all_their_pages(web, project, results, suite):
    stored_run(project, results, **suite)
    run = stored_run(project, results, **suite)
    rests = ("", "?sort=-score", "fields/", "setup/", "compare/", "export/?format=html")

    for url in (*(address(run, rest) for rest in rests), trends_of(run.suite)):
        reply = web.get(url)
        assert (reply.status_code, b"quiz" in reply.getvalue()) == (200, True), url


def test_the_targets_of_one_run_are_compared(web, project):
    run = stored_run(project, [0] * 10, [1] * 10, targets=("old", "new"))

    page = words(web.get(address(run, "compare/")))

    assert "100.0 points higher" in page
    assert "Target: model old new" in page


def test_a_mistyped_margin_is_explained_beside_the_comparison(web, project):
    stored_run(project, [1, 1])
    page = words(web.get(address(stored_run(project, [1, 0]), "compare/?margin=two")))

    assert "A margin is a number" in page
    assert "50.0 points lower" in page


def test_trends_with_no_run_and_with_one(web, project):
    suite = save_suite(project, 2)
    assert "No runs yet" in words(web.get(trends_of(suite)))

    stored_run(project, [1, 0], score={"threshold": 0.5})
    page = words(web.get(trends_of(suite)))

    assert "A trend can't be displayed with a single run" in page
    assert "Runs Passed Threshold 100%" in page


def test_a_large_runs_comparison_and_stability_are_ready_when_it_ends(
    web, project, monkeypatch, django_capture_on_commit_callbacks
):
    monkeypatch.setattr(analyses, "WORTH_KEEPING", 0)
    monkeypatch.setattr(summaries, "_WORTH_PREPARING", [2])
    stored_run(project, [1, 1])
    with django_capture_on_commit_callbacks(execute=True):
        run = stored_run(project, [1, 0])
    monkeypatch.delattr(comparisons, "PairedCases")
    monkeypatch.delattr(stability, "_work_out")

    assert "1 case broke" in words(web.get(address(run, "compare/")))
    assert "1 changed once" in words(web.get(trends_of(run.suite)))


def test_a_diff_marks_only_the_words_that_differ():
    assert side_by_side("Return it in 30 days <b>", "Return it in 14 days <b>") == (
        "Return it in <del>30</del> days &lt;b&gt;",
        "Return it in <ins>14</ins> days &lt;b&gt;",
    )


def test_answers_with_little_in_common_are_left_unmarked():
    assert answers_side_by_side("Within 30 days.", "Sorry <b>.") == (
        "Within 30 days.",
        "Sorry &lt;b&gt;.",
    )


def test_a_case_shows_what_was_expected_and_steps_through_its_kind(web, project):
    run = stored_run(project, [0, 1, 0, 1, 0, 1])

    reply = web.get(address(run, "cases/2/?kind=failing"))

    assert "ground_truth a2" in words(reply)
    assert [each["url"] for each in reply.context["neighbours"]] == [
        address(run, f"cases/{position}/?target=model&kind=failing") for position in (0, 4)
    ]


def test_a_missed_threshold_of_a_metric_is_named_where_the_score_is_enough(web, project):
    settings = {"metrics": [metric(threshold=0.9)], "score": {"threshold": 0.5}}
    run = stored_run(project, [1, 1, 1, 0], **settings)

    assert "Misses its threshold of 0.9" in words(web.get(address(run)))
    trends = words(web.get(trends_of(run.suite)))
    assert "0 of 1 run reached 0.5 and the metrics' thresholds" in trends


def test_the_pinned_baseline_is_not_offered_for_deletion(web, project):
    pin_baseline(run := stored_run(project, [1, 0]), actor="tests")

    for url in (address(run), "/p/default/runs/"):
        page = web.get(url).text
        assert "Delete (unpin it first)" in page and address(run, "delete/") not in page
