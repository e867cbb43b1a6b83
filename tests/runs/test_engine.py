import json
import threading

import pytest
from django.db import connection

from evalsite.errors import Conflict, InvalidInput
from runs.models import CachedReply, Lease, Run, Score, Share, Slice, Step, Trial
from runs.services import RunOptions, cancel_run, create_run, delete_run, resume_run, retry_run
from tests.fixtures.model_server import Answer
from tests.fixtures.runs import echo_cases
from tests.fixtures.waiting import wait_until

NO_RETRIES = {"retries": 0}
PRICE = {"input": 1_000_000, "output": 0}  # a dollar for each one-word question


@pytest.fixture
def in_background(play):
    """Plays a run in a thread. Calling the result waits for the run's end."""

    def start(run):
        def work():
            play(run)
            connection.close()

        thread = threading.Thread(target=work)
        thread.start()
        return lambda: thread.join() or Run.objects.get(id=run.id)

    return start


def test_every_case_target_and_repeat_is_played_once(make_echo_suite, play, model_server):
    targets = [model_server.target(name=name, model=name) for name in ("a", "b")]

    run = play(make_echo_suite(echo_cases(30, wrong=[3]), targets=targets), repeats=3)

    asked = sorted((each.json["model"], each.prompt) for each in model_server.requests)
    assert asked == sorted([(model, f"q{n}") for model in "ab" for n in range(30)] * 3)
    places = run.trials.order_by("number").values_list("case_name", "target", "repeat")
    assert list(places) == [(f"c{n}", t, r) for n in range(30) for t in (0, 1) for r in range(3)]
    assert (run.status, run.trials_finished) == ("completed", 180)
    assert run.score == pytest.approx(29 / 30)
    assert (Step.objects.count(), Score.objects.count()) == (180, 180)
    assert not Lease.objects.exists() and not Share.objects.exists()


def test_no_more_calls_are_open_than_the_run_allows(make_echo_suite, play, model_server):
    all_three = threading.Barrier(3, timeout=30)

    def answer_three_at_a_time(request):
        all_three.wait()
        return Answer(delay=0.01)

    model_server.respond = answer_three_at_a_time

    play(make_echo_suite(30, run={"concurrency": 3}))

    assert model_server.peak_in_flight == 3


def test_results_are_stored_while_the_run_goes_on(make_echo_suite, in_background, model_server):
    release = threading.Event()

    def hold_the_last(request):
        if request.prompt == "q4":
            release.wait(60)

    model_server.respond = hold_the_last
    run = create_run(make_echo_suite(5), actor="tests")

    finish = in_background(run)
    wait_until(lambda: run.trials.count() == 4)
    run.refresh_from_db()
    assert (run.status, run.trials_finished) == ("running", 4)
    release.set()

    assert finish().trials_finished == 5


@pytest.mark.parametrize(("retries", "calls"), [(2, 3), (0, 1)])
def test_retries_are_limited(make_echo_suite, play, model_server, retries, calls):
    model_server.respond = lambda request: Answer(status=429, headers={"Retry-After": "0"})

    run = play(make_echo_suite(1, run={"retries": retries}))

    assert len(model_server.requests) == calls
    assert run.trials.get().error_cause == "rate_limited"
    assert (run.status, run.verdict) == ("completed", "incomplete")


def chat_reply(content, extra=""):
    return b'{"choices": [{"message": {"content": %s}}]%s}' % (content, extra.encode())


@pytest.mark.parametrize(
    "raw",
    [
        chat_reply(rb'"a\u0000b"'),
        chat_reply(rb'"a\ud800b"'),
        chat_reply(b'"a"', ', "logprob": NaN'),
        chat_reply(b'"a"', f', "usage": {json.dumps({"prompt_tokens": 10**30})}'),
        chat_reply(b'"a"', ', "deep": ' + "[" * 5000 + "]" * 5000),
        b"\xff\xfe not text",
        "huge",
    ],
    ids=["NUL", "surrogate", "NaN", "usage", "nesting", "bytes", "100 MB"],
)
def test_a_poisonous_reply_harms_only_its_own_trial(make_echo_suite, play, model_server, raw):
    raw = chat_reply(b'"%s"' % (b"x" * 100_000_000)) if raw == "huge" else raw
    model_server.respond = lambda request: Answer(raw=raw) if request.prompt == "q2" else None

    run = play(make_echo_suite(6, run=NO_RETRIES))

    others = run.trials.exclude(case_name="c2")
    assert [trial.outputs for trial in others] == [{"correct::exact_match": 1.0}] * 5
    assert (run.status, run.trials_finished) == ("completed", 6)


def test_a_wrong_key_stops_the_run_and_resuming_loses_nothing(make_echo_suite, play, model_server):
    model_server.key = "another"

    run = play(make_echo_suite(500))

    assert (run.status, run.trials.count()) == ("failed", 0)
    assert "refused the key" in run.stop_message
    assert len(model_server.requests) < 30
    model_server.key = None
    run = play(resume_run(run, actor="tests"))
    assert (run.status, run.score, run.trials.count()) == ("completed", 1.0, 500)


def test_one_forbidden_case_does_not_stop_the_run(make_echo_suite, play, model_server):
    model_server.respond = lambda request: Answer(status=403) if request.prompt == "q0" else None

    run = play(make_echo_suite(10, run={"concurrency": 1}))

    assert (run.status, run.trials_finished, run.trials_errored) == ("completed", 10, 1)


def test_an_unreachable_target_stops_the_run(make_echo_suite, play, refusing_url):
    run = play(make_echo_suite(500, target={"url": refusing_url, "model": "gone"}, run=NO_RETRIES))

    assert (run.status, run.summary["trials"]["pending"]) == ("failed", 500)
    assert run.stop_message.startswith("Target 'gone': ")


def test_a_spent_quota_stops_the_run(make_echo_suite, play, model_server):
    spent = Answer(status=429, json={"error": {"type": "insufficient_quota", "message": "Pay."}})
    model_server.queue(None, None, spent)

    run = play(make_echo_suite(10, run={"concurrency": 1}))

    assert (run.status, run.trials_finished, len(model_server.requests)) == ("failed", 2, 3)
    assert "quota" in run.stop_message


def test_cancel_reaches_a_back_off_and_keeps_what_finished(
    make_echo_suite, in_background, model_server
):
    model_server.queue(None, None, Answer(status=429, headers={"Retry-After": "110"}))
    run = create_run(make_echo_suite(10, run={"concurrency": 1}), actor="tests")
    finish = in_background(run)
    wait_until(lambda: len(model_server.requests) == 3)

    cancel_run(run, actor="tests")
    wait_until(lambda: Run.objects.get(id=run.id).status == "cancelled")

    assert (finish().summary["trials"]["scored"], len(model_server.requests)) == (2, 3)
    with pytest.raises(Conflict, match="has ended"):
        cancel_run(run, actor="tests")


def test_a_run_that_nobody_holds_is_cancelled_at_once(make_echo_suite):
    run = cancel_run(create_run(make_echo_suite(), actor="tests"), actor="tests")

    assert (run.status, run.summary["trials"]["pending"]) == ("cancelled", 4)


def test_deleting_a_run_stops_it_and_leaves_nothing(make_echo_suite, play, model_server):
    run = create_run(make_echo_suite(50, run={"concurrency": 1}), actor="tests")

    def delete_midway(request):
        if request.prompt == "q9":
            wait_until(lambda: run.trials.count() == 9)
            delete_run(Run.objects.get(id=run.id), actor="tests")
            connection.close()
            return Answer(delay=60)
        return None

    model_server.respond = delete_midway
    with pytest.raises(Conflict, match="deleted"):
        play(run)

    assert [model.objects.count() for model in (Trial, Step, Score, Slice)] == [0, 0, 0, 0]


def test_retry_calls_the_target_only_for_what_failed(make_echo_suite, play, model_server):
    failing = {"q3", "q17", "q39"}
    model_server.respond = lambda request: Answer(status=500) if request.prompt in failing else None
    run = play(make_echo_suite(40, run=NO_RETRIES))
    assert (run.trials_errored, run.verdict) == (3, "incomplete")
    model_server.respond, model_server.requests = lambda request: None, []

    run = play(retry_run(run, actor="tests"))

    assert {request.prompt for request in model_server.requests} == failing
    assert (run.trials_errored, run.trials_finished, run.score) == (0, 40, 1.0)


def test_each_repeat_is_its_own_entry_in_the_cache(make_echo_suite, play, model_server):
    answers = iter("abcdefghijk")
    model_server.respond = lambda request: next(answers)
    suite = make_echo_suite(1, target=model_server.target(price=PRICE))

    first = play(suite, repeats=5, use_cache=True)
    second = play(suite, repeats=5, use_cache=True)

    assert (len(model_server.requests), CachedReply.objects.count()) == (5, 5)
    first_said, second_said = (
        list(run.trials.order_by("number").values_list("preview")) for run in (first, second)
    )
    assert first_said == second_said
    assert (first.cost, second.cost) == (5, 0)
    play(suite)
    assert len(model_server.requests) == 6


def test_a_budget_stops_a_run_which_goes_on_with_more(make_echo_suite, play, model_server):
    suite = make_echo_suite(60, target=model_server.target(price=PRICE), run={"concurrency": 4})

    run = play(suite, budget=10)

    assert (run.status, run.stop_reason) == ("cancelled", "budget")
    assert 10 <= run.cost == len(model_server.requests) < 10 + 4
    with pytest.raises(InvalidInput, match="larger budget"):
        resume_run(run, actor="tests")
    run = play(resume_run(run, actor="tests", budget=60))
    assert (run.status, run.cost, len(model_server.requests)) == ("completed", 60, 60)


def test_a_budget_needs_a_price(make_echo_suite):
    with pytest.raises(InvalidInput, match="price of 'scripted' is unknown"):
        create_run(make_echo_suite(), RunOptions(budget=1), actor="tests")


def test_a_budget_is_not_run_past_blindly(make_echo_suite, play, model_server):
    model_server.respond = lambda request: Answer(raw=chat_reply(b'"no usage"'))
    suite = make_echo_suite(20, target=model_server.target(price=PRICE), run={"concurrency": 1})

    run = play(suite, budget=10)

    assert (run.stop_reason, len(model_server.requests)) == ("budget", 1)


def test_a_targets_limit_holds_across_runs(make_echo_suite, in_background, model_server):
    model_server.respond = lambda request: Answer(delay=0.02)
    suite = make_echo_suite(40, target=model_server.target(limits={"concurrency": 3}))

    running = [in_background(create_run(suite, actor="tests")) for _ in range(2)]

    assert [finish().trials_finished for finish in running] == [40, 40]
    assert model_server.peak_in_flight <= 3


def test_later_edits_do_not_change_a_run(make_echo_suite, play, model_server):
    suite = make_echo_suite(3)
    run = create_run(suite, actor="tests")
    make_echo_suite(echo_cases(9, wrong=[0]), existing=suite, prompt="changed ${{q}}")

    run = play(run)

    assert sorted(request.prompt for request in model_server.requests) == ["q0", "q1", "q2"]
    assert run.score == 1.0


def test_a_run_that_cannot_be_summed_up_still_ends(make_echo_suite, play, monkeypatch):
    monkeypatch.setattr("runs.engine.lifecycle.store_summary", lambda run: 1 / 0)

    run = play(make_echo_suite(3))

    assert (run.status, run.trials.count()) == ("failed", 3)
    assert "ZeroDivisionError" in run.stop_message
