"""Runs whose scores come later than their replies, and runs that score old replies again."""

import json
import threading

import pytest

from evalsite.errors import Conflict
from runs.services import create_run, rescore_run, resume_run, retry_run
from tests.fixtures.model_server import Answer, ModelServer
from tests.fixtures.runs import EXACT, echo_cases
from tests.fixtures.waiting import wait_until

PASSED = json.dumps({"reason": "Fine.", "passed": True})


def judged(name):
    return {"name": name, "type": "llm_judge", "config": {"prompt": f"Is it {name}?"}}


@pytest.fixture
def judge():
    with ModelServer() as server:
        server.respond = lambda request: PASSED
        yield server


def test_replies_are_stored_without_waiting_for_the_judge(make_echo_suite, play, judge):
    suite = make_echo_suite(40, judge=judge.target(), metrics=[EXACT, judged("polite")])
    run = create_run(suite, actor="tests")
    all_stored = threading.Event()
    judge.respond = lambda request: all_stored.wait(60) and PASSED
    seen = []

    def watch():
        wait_until(lambda: run.trials.filter(status="played").count() == 40)
        run.refresh_from_db()
        seen.append((run.status, run.trials_played, run.trials_finished))
        all_stored.set()

    threading.Thread(target=watch).start()
    finished = play(run)

    assert seen == [("running", 40, 0)]
    assert (finished.status, finished.trials_finished, finished.score) == ("completed", 40, 1.0)


def test_retry_asks_only_the_judge_that_failed(make_echo_suite, play, judge, model_server):
    metrics = [EXACT, judged("polite"), judged("brief")]
    judge.respond = lambda request: Answer(status=500) if b"brief" in request.raw else PASSED
    run = play(make_echo_suite(5, judge=judge.target(), metrics=metrics, run={"retries": 0}))
    assert run.summary["trials"]["metric_errors"] == 5
    assert run.trials.first().outputs == {"correct::exact_match": 1.0, "polite::passed": 1.0}
    judge.respond, judge.requests = lambda request: PASSED, []

    run = play(retry_run(run, actor="tests"))

    assert (len(model_server.requests), len(judge.requests)) == (5, 5)
    assert (run.summary["trials"]["scored"], run.trials_errored) == (5, 0)
    assert len(run.trials.first().outputs) == 3


def test_a_judges_spent_quota_stops_the_run_and_keeps_the_replies(make_echo_suite, play, judge):
    judge.respond = lambda request: Answer(status=402)
    run = play(make_echo_suite(4, judge=judge.target(), metrics=[judged("polite")]))
    assert (run.status, run.trials_played, run.trials_finished) == ("failed", 4, 0)

    judge.respond = lambda request: PASSED
    run = play(resume_run(run, actor="tests"))

    assert (run.status, run.score) == ("completed", 1.0)


def test_a_budget_covers_the_judge(make_echo_suite, play, judge, model_server):
    judge.respond = lambda request: Answer(PASSED, usage=(1, 0))
    suite = make_echo_suite(
        30,
        target=model_server.target(price={"input": 0, "output": 0}),
        judge=judge.target(price={"input": 1_000_000, "output": 0}),
        metrics=[judged("polite")],
        run={"concurrency": 2},
    )

    run = play(suite, budget=5)

    assert run.stop_reason == "budget"
    assert 5 <= len(judge.requests) == run.spent < 5 + 2


def test_rescore_uses_corrected_answers_and_new_columns(make_echo_suite, play, model_server):
    suite = make_echo_suite(echo_cases(20, wrong=[1, 2]))
    source = play(suite, repeats=2)
    model_server.requests.clear()
    # c0 now asks something else, c1 is corrected, c2 is still wrong, and c20 is new.
    cases = echo_cases(21, wrong=[2])
    cases[0]["q"] = "never asked"
    request = {"prompt": "${{q}}", "columns": {"said": "choices[0].message.content"}}
    metric = {**EXACT, "inputs": {**EXACT["inputs"], "actual": {"response": "said"}}}
    suite = make_echo_suite(
        cases, existing=suite, prompt=None, requests=[request], metrics=[metric]
    )

    run = play(rescore_run(source, suite, actor="tests", local=True))

    assert model_server.requests == []
    assert run.summary["cases"] == {"selected": 19, "invalid": 0, "filtered": 2}
    assert (run.trials_finished, run.score) == (38, pytest.approx(18 / 19))
    source.refresh_from_db()
    assert (source.score, run.source) == (pytest.approx(0.9), source)


def test_rescore_refuses_a_suite_of_other_cases(make_echo_suite, play):
    source = play(make_echo_suite(2))
    other = make_echo_suite([{"q": "new", "a": "new"}], name="other")

    with pytest.raises(Conflict, match="answered none"):
        rescore_run(source, other, actor="tests", local=True)
