"""Money is spent only as asked: budgets, retries, judges that fail, and what is said of costs."""

import json
import time
import uuid
from datetime import timedelta
from itertools import pairwise

import pytest
from django.db.models import F

from runs.engine import leases
from runs.engine.cache import reads_timing
from runs.estimates.history import cost_to_go_on, take_sample
from runs.models import Run
from runs.services import RunOptions, cancel_run, create_run, rescore_run, resume_run, retry_run
from runs.services.control import end_abandoned_runs
from runs.uploads.answers.importing import AnswerOptions, ListedAnswers, import_answers
from runs.workers.shift import runs_wanting_help
from suites.services import freeze
from tests.fixtures.model_server import Answer, ModelServer
from tests.fixtures.runs import EXACT

PASSED = json.dumps({"reason": "Fine.", "passed": True})
A_CENT = {"input": 10_000, "output": 0}  # for a reply that reports one token
POLITE = {"name": "polite", "type": "llm_judge", "config": {"prompt": "Is it polite?"}}
QUICK = {"name": "quick", "type": "latency_limit", "config": {"max_ms": 60_000}}


def passing(request):
    return Answer(PASSED, usage=(1, 0))


@pytest.fixture
def judge():
    with ModelServer() as server:
        server.respond = passing
        yield server


@pytest.fixture
def make_priced(make_echo_suite, model_server, judge):
    """A suite whose every reply and verdict costs a cent."""
    model_server.respond = lambda request: Answer(usage=(1, 0))

    def make(cases, *, judged=True, lanes=16, **changes):
        target = model_server.target(price=A_CENT)
        scoring = {"judge": judge.target(price=A_CENT), "metrics": [POLITE]} if judged else {}
        settings = {"concurrency": lanes, "retries": 0}
        return make_echo_suite(cases, **{"target": target, "run": settings, **scoring, **changes})

    return make


def talks(*lengths):
    turns = [
        [{"q": f"q{n}-{t}", "a": f"q{n}-{t}"} for t in range(k)] for n, k in enumerate(lengths)
    ]
    return [{"name": f"c{n}", "turns": each} for n, each in enumerate(turns)]


@pytest.mark.parametrize("limits", [{}, {"concurrency": 2}])
def test_a_budget_buys_as_many_scores_as_replies(make_priced, play, judge, model_server, limits):
    run = play(make_priced(100, judge=judge.target(price=A_CENT, limits=limits)), budget=0.6)

    assert (run.stop_reason, run.trials_played, run.trials_finished) == ("budget", 30, 30)
    assert (len(model_server.requests), len(judge.requests)) == (30, 30)
    assert run.spent == pytest.approx(0.6)


@pytest.mark.parametrize("lengths", [[10] * 40, [1, 1] + [10] * 40])
def test_a_budget_counts_the_trials_under_way(make_priced, play, lengths):
    run = play(make_priced(talks(*lengths), judged=False, lanes=32), budget=0.5)

    assert run.stop_reason == "budget"
    assert 0.499 < run.spent < 0.6


def test_an_ample_budget_leaves_the_lanes_open(make_priced, play, model_server):
    model_server.respond = lambda request: Answer(usage=(1, 0), delay=0.1)

    run = play(make_priced(33, judged=False), budget=100)

    assert (run.status, model_server.peak_in_flight > 4) == ("completed", True)


def test_cached_replies_do_not_hide_what_calls_cost(make_priced, play):
    suite = make_priced(5, judged=False)
    play(suite, use_cache=True)

    run = play(make_priced(60, judged=False, existing=suite), use_cache=True, budget=0.03)

    assert (run.trials_finished, run.spent) == (8, pytest.approx(0.03))


def test_a_run_with_a_budget_has_one_holder(make_priced):
    run = create_run(make_priced(100), RunOptions(budget=1), actor="tests", local=False)
    for _ in range(2):
        leases.take_lease(uuid.uuid4(), run.id, None)

    assert (run.leases.count(), runs_wanting_help()) == (1, [])


@pytest.mark.parametrize("status", [401, 402, 404, 500, None])
def test_a_failing_judge_stops_the_run_early(
    make_priced, play, judge, model_server, refusing_url, status
):
    judge.respond = lambda request: Answer(status=status)
    where = {} if status else {"url": refusing_url}

    run = play(make_priced(400, lanes=4, judge=judge.target(**where)))

    assert (run.status, run.stop_reason, run.trials_errored) == ("failed", "target", 0)
    assert run.stop_message.startswith("Metric 'polite': The judge 'scripted' failed")
    assert len(model_server.requests) < 80


def test_a_resume_scores_what_is_paid_for_first(make_priced, play, judge, model_server):
    brief = {**POLITE, "name": "brief", "config": {"prompt": "Is it brief?"}}
    judge.respond = lambda request: (
        Answer(status=401) if b"brief" in request.raw else passing(request)
    )
    run = play(make_priced(100, lanes=2, metrics=[POLITE, brief]))
    kept = sum(trial.scores.count() for trial in run.trials.all())
    played, judge.respond, judge.requests = run.trials_played, passing, []
    model_server.requests.clear()
    to_score = 2 * played - kept

    run = play(resume_run(run, actor="tests", budget=run.spent + to_score / 100))

    assert kept >= 3
    more = len(model_server.requests)
    assert (more <= 1, len(judge.requests)) == (True, to_score + 2 * more)
    assert (run.trials_finished, run.stop_reason) == (played + more, "budget")
    assert play(resume_run(run, actor="tests", budget=9)).trials_finished == 100


@pytest.mark.parametrize("failing", ["target", "judge"])
@pytest.mark.parametrize("budget", [None, 5])
def test_retry_leaves_what_a_stopped_run_never_got_to(
    make_priced, play, judge, model_server, failing, budget
):
    (judge if failing == "judge" else model_server).queue(Answer(status=429))
    run = play(make_priced(40, lanes=1), budget=0.03)
    Run.objects.filter(id=run.id).update(budget=budget)
    finished, judge.requests, model_server.requests = run.trials_finished, [], []
    assert run.trials_errored == 1

    run = retry_run(run, actor="tests")
    assert run.trials_to_go == 1
    run = play(run)

    assert (len(model_server.requests), len(judge.requests)) == (1 if failing == "target" else 0, 1)
    assert (run.status, run.trials_finished, run.trials_errored) == ("cancelled", finished, 0)
    run = play(resume_run(run, actor="tests"))
    assert (run.status, run.stop_reason, run.trials_finished) == ("completed", "", 40)


def test_a_target_that_is_not_called_needs_no_price(make_priced, play, model_server):
    suite = make_priced(6, lanes=1, target=model_server.target())
    answers = ListedAnswers([{"case": f"c{n}", "answer": "Hi"} for n in range(6)])
    imported, _ = import_answers(suite, answers, AnswerOptions(budget=0.02), actor="t", local=True)
    rescored = rescore_run(play(suite), None, RunOptions(budget=0.02), actor="t", local=True)

    for run in map(play, (imported, rescored)):
        assert (run.stop_reason, run.trials_finished) == ("budget", 2)
        assert cost_to_go_on(run) == pytest.approx(0.04)
        assert play(resume_run(run, actor="tests", budget=1)).status == "completed"


def test_a_rescore_costs_only_its_judges(make_priced, play):
    source = play(make_priced(5))

    run = play(rescore_run(source, actor="tests", local=True))

    assert (source.cost, run.cost, run.spent) == pytest.approx((0.1, 0.05, 0.05))
    assert run.summary["targets"][0]["costs"] == {"target": 0, "judges": 0.05, "user": 0}


def test_the_forecast_counts_replies_and_scores_apart(make_priced, play, judge):
    judge.queue(*[passing(None)] * 3)
    judge.respond = lambda request: Answer(status=402)

    run = play(make_priced(30, lanes=1))

    assert run.trials_played > run.trials_finished == 3
    assert run.spent + cost_to_go_on(run) == pytest.approx(0.6)


def test_a_sample_keeps_the_targets_rate(make_priced, model_server):
    times = []
    model_server.respond = lambda request: times.append(time.monotonic())
    target = model_server.target(limits={"requests_per_minute": 240})

    take_sample(make_priced(4, judged=False, target=target), RunOptions(), 4)

    assert sum(after - before for before, after in pairwise(times[1:])) > 0.25


def test_a_cached_reply_has_no_latency(make_priced, play, model_server):
    suite = make_priced(3, judged=False)
    first, second = (play(suite, use_cache=True) for _ in range(2))

    assert len(model_server.requests) == 3
    assert first.summary["targets"][0]["latency_ms"]["mean"] > 0
    assert second.summary["targets"][0]["latency_ms"] is None
    timed = make_priced(3, judged=False, existing=suite, metrics=[QUICK])
    assert play(rescore_run(second, timed, actor="t", local=True)).verdict == "incomplete"
    assert (play(timed, use_cache=True).score, len(model_server.requests)) == (1, 6)


@pytest.mark.parametrize(
    ("metric", "is_timed"),
    [
        (QUICK, True),
        ({**QUICK, "inputs": {"latency_ms": {"response": "first_token_ms"}}}, True),
        ({**EXACT, "condition": "response.latency_ms < 900"}, True),
        ({**EXACT, "condition": "$exists(response.`first_token_ms`)"}, True),
        ({**EXACT, "condition": "$lookup(response, 'latency' & '_ms') < 900"}, True),
        ({**EXACT, "condition": "$count(response.*) > 1"}, True),
        ({**EXACT, "condition": "$length(response.answer) * 2 > 1"}, False),
        (EXACT, False),
    ],
)
def test_which_suites_read_timing(make_echo_suite, metric, is_timed):
    assert reads_timing(freeze(make_echo_suite(metrics=[metric]))) is is_timed


def an_hour_passes(run):
    times = ("started_at", "going_since", "finished_at", "worked_until")
    Run.objects.filter(id=run.id).update(**{name: F(name) - timedelta(hours=1) for name in times})
    run.refresh_from_db()


@pytest.mark.parametrize("ending", ["stopped", "killed", "killed and found", "cancelled waiting"])
def test_a_duration_leaves_out_the_time_stopped(make_priced, play, web, ending):
    run = play(make_priced(6, judged=False, lanes=1), budget=0.02)
    worked = run.duration
    if ending.startswith("killed"):
        Run.objects.filter(id=run.id).update(status="running", stop_reason="", finished_at=None)
    an_hour_passes(run)
    if ending == "killed and found":
        end_abandoned_runs()
    run = resume_run(run, actor="tests", budget=1)
    assert run.duration < timedelta(minutes=1)

    run = cancel_run(run, actor="tests") if ending == "cancelled waiting" else play(run)

    assert worked <= run.duration < timedelta(minutes=1) < run.finished_at - run.started_at
    row = next(iter(web.get("/p/default/runs/").context["grid"].data))
    assert abs(row.elapsed - run.duration) < timedelta(seconds=0.01)
