"""Estimates, held against what the run then takes."""

from datetime import timedelta

import pytest
from django.db.models import F
from django.utils import timezone

from runs.estimates.estimate import estimate_run
from runs.estimates.history import take_sample
from runs.models import Run, Step, Trial
from runs.progress import rough_time, seconds_left
from runs.services import RunOptions
from runs.services.options import options_of
from tests.fixtures.configs import DOLLAR_A_TOKEN
from tests.fixtures.model_server import Answer
from tests.fixtures.runs import echo_cases


@pytest.fixture(autouse=True)
def two_tokens_a_call(model_server):
    model_server.respond = lambda request: Answer(usage=(1, 1))


def test_with_nothing_to_go_by_calls_are_counted_and_the_rest_is_unknown(
    api, run_config, model_server
):
    estimate = api.post(f"/api/v1/run-configs/{run_config.pk}/estimate", {"repeats": 3}).json()

    assert (estimate["trials"], estimate["calls"]) == (24, 48)
    assert (estimate["cost"], estimate["seconds"], model_server.requests) == (None, None, [])
    assert estimate["judges"] == [
        {"name": "polite", "calls": 24, "cost": None, "priced": True, "basis": None}
    ]


def test_a_sample_and_a_past_run_both_foretell_the_cost_with_judges(
    run_config, model_server, judge_server, play
):
    suite, options = run_config.suite, options_of(run_config)

    sampled = estimate_run(suite, options, take_sample(suite, options, 1))
    assert (len(model_server.requests), len(judge_server.requests), Run.objects.count()) == (
        2,
        2,
        0,
    )
    run = play(suite, **vars(options))
    remembered = estimate_run(suite, options)

    assert sampled.cost == remembered.cost == run.cost == 8 * 2 + 8 * 5
    assert {part.basis for part in sampled.parts} == {"sample"}
    assert {part.basis for part in remembered.parts} == {"past runs"}
    assert sampled.seconds > 0
    assert remembered.seconds > 0


def test_turns_chains_and_the_run_condition_are_counted(api, make_echo_suite, model_server, play):
    talk = {"name": "talk", "a": "x", "turns": [{"q": "1"}, {"q": "2"}, {"q": "3"}]}
    suite = make_echo_suite(
        [*echo_cases(3), talk],
        prompt=None,
        requests=[{"prompt": "Log in"}, {"prompt": "${{q}}"}],
        filter=[{"field": "a", "op": "ne", "value": "q0"}],
    )

    estimate = api.post(f"/api/v1/suites/{suite.pk}/estimate").json()
    play(suite)

    assert estimate["cases"] == {"selected": 3, "invalid": 0, "filtered": 1}
    assert estimate["calls"] == len(model_server.requests) == 8


@pytest.mark.parametrize(
    ("limits", "seconds"),
    [({}, 5 * 2), ({"concurrency": 2}, 20 * 2), ({"requests_per_minute": 10}, 4 * 60)],
)
def test_time_follows_the_tightest_limit(make_echo_suite, model_server, play, limits, seconds):
    play(suite := make_echo_suite())
    Step.objects.update(latency_ms=2000)
    suite = make_echo_suite(40, existing=suite, target=model_server.target(limits=limits))

    assert estimate_run(suite).seconds == seconds


def test_a_slow_judge_decides_the_time(run_config, play):
    options = options_of(run_config)
    play(run_config.suite, **vars(options))
    Step.objects.update(latency_ms=1000)
    Trial.objects.update(latency_ms=1000)
    Run.objects.update(finished_at=F("started_at") + timedelta(seconds=11))

    tenfold = RunOptions(**vars(options) | {"repeats": 10})

    assert estimate_run(run_config.suite, tenfold).seconds == pytest.approx(10 * 10 + 1)


def test_past_tokens_are_priced_as_today_and_cached_replies_are_not_taken_as_free(
    make_echo_suite, model_server, play
):
    suite = make_echo_suite()
    for _ in range(2):
        play(suite, use_cache=True)
    assert estimate_run(suite).cost is None

    suite = make_echo_suite(existing=suite, target=model_server.target(price=DOLLAR_A_TOKEN))
    estimate = estimate_run(suite, RunOptions(budget=2))

    assert estimate.cost == 8
    assert estimate.notes == ["The budget will stop the run after about 25% of its trials."]


def test_another_models_past_says_nothing(make_echo_suite, model_server, play):
    play(suite := make_echo_suite(target=model_server.target(name="bot")))
    suite = make_echo_suite(existing=suite, target=model_server.target(name="bot", model="large"))

    assert estimate_run(suite).seconds is None


def test_a_sample_that_fails_says_why(api, make_echo_suite, model_server):
    model_server.key = "right"
    url = f"/api/v1/suites/{make_echo_suite().pk}/estimate"

    (note,) = api.post(url, {"sample": 2}).json()["notes"]

    assert note.startswith("A sample call to scripted failed.")
    assert api.post(url, {"sample": 21}).status_code == 400


def test_time_left_goes_by_the_pace_since_the_resume():
    resumed = timezone.now() - timedelta(hours=1)
    counts = {"trials_total": 100, "trials_before": 40, "trials_finished": 60}
    run = Run(
        status="running", started_at=resumed - timedelta(days=9), going_since=resumed, **counts
    )

    assert rough_time(seconds_left(run)) == "2 h"


def test_forecasts_are_rounded():
    times = [0.2, 12.4, 43, 58, 3590, 4000, 40_000, 400_000]

    assert (
        ", ".join(map(rough_time, times)) == "1 s, 12 s, 45 s, 1 min, 1 h, 1 h 7 min, 11 h, 5 days"
    )
