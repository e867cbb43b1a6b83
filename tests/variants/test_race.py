import pytest

from evalsite.core.statistics.sequential import Race
from evalsite.errors import InvalidInput
from runs.results.summaries import summary_of
from runs.services import RunOptions, resume_run, start_run
from tests.fixtures.model_server import Answer
from tests.fixtures.workers import ended
from tests.sequential.races import measure
from tests.variants.conftest import graded_answer

UNEQUAL = {
    name: {"prompt": f"{skill} ${{{{q}}}}"} for name, skill in zip("abc", (1, 9, 4), strict=True)
}


def test_a_race_takes_a_third_of_the_calls_and_keeps_the_best():
    found = measure(60, [0.85, 0.80, 0.75, 0.70, 0.65, 0.60])
    assert found["calls"] <= 0.3
    assert found["best_dropped"] == 0


def test_equals_are_seldom_dropped():
    assert measure(20, [0.8] * 4)["best_dropped"] <= 0.05


def test_errors_drop_nobody():
    race = Race(2)
    assert not any(race.add([None, 1.0]) for _ in range(200))


def test_a_race_ends_with_a_winner_and_can_be_played_out(make_variants, play, model_server, web):
    run = play(make_variants(300, UNEQUAL, score={"threshold": 0.5}), race=True)
    summary = summary_of(run)

    assert (summary.ranking[0].name, summary.ranking[0].standing) == ("scripted/b", "best")
    assert [bool(each.dropped) for each in summary.targets] == [True, False, True]
    assert (run.status, summary.verdict, summary.exit_code) == ("completed", "pass", 0)
    assert len(model_server.requests) < 300
    assert summary.trials.skipped == summary.saved.trials == 900 - len(model_server.requests)
    assert "The race saved" in web.get(f"/p/default/runs/{run.pk}/").text

    summary = summary_of(play(resume_run(run, actor="tests", local=True)))
    assert [each.score for each in summary.targets] == [0.1, 0.9, 0.4]
    assert (len(model_server.requests), summary.partial, summary.verdict) == (900, False, "fail")


@pytest.mark.parametrize(("margin", "ends_early"), [(None, False), (0.2, True)])
def test_equals_play_on_unless_a_margin_ends_it(make_variants, play, margin, ends_early):
    summary = summary_of(play(make_variants(200), race=True, margin=margin))

    assert [each.standing for each in summary.ranking] == ["best", "tied", "worse"]
    assert (summary.targets[1].trials.scored < 200, summary.exit_code) == (ends_early, 0)
    assert summary.targets[0].trials.scored < 100
    assert (summary.trials.pending, summary.partial) == (0, True)


def test_a_race_needs_rivals(make_echo_suite, play):
    with pytest.raises(InvalidInput, match="several"):
        play(make_echo_suite(), race=True)


@pytest.mark.parametrize("worker", [2], indirect=True)
def test_real_workers_share_a_race(make_variants, model_server, worker):
    model_server.respond = lambda request: Answer(graded_answer(request).text, delay=0.01)
    run = ended(start_run(make_variants(400, UNEQUAL), RunOptions(race=True), actor="tests").pk)

    assert (run.status, set(run.dropped)) == ("completed", {"scripted/a", "scripted/c"})
    sent = [each.prompt for each in model_server.requests]
    assert len(set(sent)) == len(sent) < 400
