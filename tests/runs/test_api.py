"""Starting, listing and steering runs through the API."""

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from runs.models import Run
from runs.results.baselines import pin_baseline
from runs.services import create_run
from tests.fixtures.configs import DOLLAR_A_TOKEN
from tests.fixtures.model_server import Answer
from tests.fixtures.runs import EXACT


def start(api, suite, **body):
    return api.post(f"/api/v1/suites/{suite.pk}/runs", body)


def read(api, run_id):
    return api.get(f"/api/v1/runs/{run_id}").json()


def problem(response):
    (only,) = response.json()["error"]["problems"]
    return response.status_code, only["path"], only["message"]


def test_a_run_starts_with_no_body_and_is_read_and_deleted(api, make_echo_suite, play_started):
    suite = make_echo_suite(score={"threshold": 1})

    started = api.generic("POST", f"/api/v1/suites/{suite.pk}/runs")
    play_started()

    assert (started.status_code, started.json()["status"]) == (201, "pending")
    run = read(api, started.json()["id"])
    assert (run["status"], run["score"], run["verdict"]) == ("completed", 1.0, "pass")
    assert run["progress"] == {
        "total": 4,
        "played": 4,
        "finished": 4,
        "errored": 0,
        "seconds_left": None,
    }
    assert (run["targets"], run["metrics"], run["evaluation_job"]) == (
        ["scripted"],
        ["correct"],
        None,
    )
    assert api.delete(f"/api/v1/runs/{run['id']}").status_code == 204
    assert api.get(f"/api/v1/runs/{run['id']}").status_code == 404


def test_every_option_reaches_the_run(api, make_echo_suite, make_agent, make_evaluator, play):
    suite = make_echo_suite()
    pin_baseline(pinned := play(suite), actor="tests")
    make_agent("alpha", price=DOLLAR_A_TOKEN)
    polite = make_evaluator("polite")
    options = {
        "name": "v2",
        "repeats": 3,
        "budget": 50,
        "cache": True,
        "margin": 0.1,
        "until_decided": True,
    }

    run = start(
        api, suite, **options, concurrency=2, targets=["alpha"], evaluators=["polite"]
    ).json()

    assert {key: run[key] for key in options} == options
    assert (run["baseline"], run["evaluators"]) == (str(pinned.pk), [str(polite.pk)])
    assert (run["targets"], run["progress"]["total"]) == (["alpha"], 12)
    assert Run.objects.get(pk=run["id"]).frozen.run.concurrency == 2


def test_bad_options_are_refused_by_name(api, make_echo_suite, make_agent, other_project):
    suite = make_echo_suite()
    foreign = make_agent("foreign", into=other_project)
    inline = make_echo_suite(name="another").targets[0]

    for body, place, words in [
        ({"repeats": 0}, "repeats", ">= 1"),
        ({"repeat": 2}, "repeat", "repeats"),
        ({"budget": 5}, "budget", "price of 'scripted' is unknown"),
        ({"margin": 0.1}, "baseline", "no pinned baseline"),
        ({"baseline": "abc"}, "baseline", "no run 'abc'"),
        ({"targets": []}, "targets", "empty"),
        ({"targets": [str(foreign.pk)]}, "targets", "no target"),
        ({"targets": [str(inline.pk)]}, "targets", "inline in another suite"),
        ({"evaluators": ["kind"]}, "evaluators", "no evaluator 'kind'"),
    ]:
        status, path, message = problem(start(api, suite, **body))
        assert (status, path) == (400, place)
        assert words in message
    assert not Run.objects.exists()


def test_cancel_and_resume(api, make_echo_suite, play_started):
    url = f"/api/v1/runs/{start(api, make_echo_suite()).json()['id']}"

    assert api.post(f"{url}/resume").status_code == 409
    assert api.post(f"{url}/cancel").json()["status"] == "cancelled"
    assert api.post(f"{url}/cancel").status_code == 409
    assert api.post(f"{url}/resume").json()["status"] == "pending"
    assert [run.trials_finished for run in play_started()] == [4]


def test_a_run_out_of_budget_resumes_only_with_more(
    api, make_echo_suite, model_server, play_started
):
    model_server.respond = lambda request: Answer(usage=(1, 1))
    suite = make_echo_suite(20, target=model_server.target(price=DOLLAR_A_TOKEN))
    run_id = start(api, suite, budget=5, concurrency=1).json()["id"]
    play_started()

    assert read(api, run_id)["stop_reason"] == "budget"
    assert problem(api.post(f"/api/v1/runs/{run_id}/resume"))[:2] == (400, "budget")
    api.post(f"/api/v1/runs/{run_id}/resume", {"budget": 100})
    assert [(run.status, run.cost) for run in play_started()] == [("completed", 40)]


def test_retry_and_rescore_call_no_more_than_they_must(
    api, make_echo_suite, model_server, play, play_started
):
    model_server.queue(Answer(status=400))
    suite = make_echo_suite()
    url = f"/api/v1/runs/{play(suite).pk}"

    api.post(f"{url}/retry")
    (retried,) = play_started()
    make_echo_suite(existing=suite, metrics=[EXACT | {"name": "renamed"}])
    answer = api.post(f"{url}/rescore")
    (rescored,) = play_started()

    assert (retried.trials_errored, len(model_server.requests)) == (0, 5)
    assert (answer.status_code, answer.json()["source"]) == (201, str(retried.pk))
    assert (answer.json()["metrics"], rescored.score) == (["renamed"], 1.0)


def test_the_list_is_filtered_and_its_queries_do_not_grow(api, make_echo_suite, play):
    first, second = make_echo_suite(), make_echo_suite(name="second")
    done = play(first)
    with CaptureQueriesContext(connection) as for_one:
        api.get("/api/v1/runs")
    waiting = [start(api, second).json()["id"] for _ in range(3)][::-1]

    def listed(query):
        return [run["id"] for run in api.get(f"/api/v1/{query}").json()["results"]]

    with CaptureQueriesContext(connection) as for_four:
        assert listed("runs") == [*waiting, str(done.pk)]
    assert len(for_four) <= len(for_one)
    assert listed("runs?status=pending") == listed(f"suites/{second.pk}/runs") == waiting
    assert listed(f"runs?suite={first.pk}") == listed(f"runs?id={done.short_id}") == [str(done.pk)]
    assert listed("runs?suite_name=second&ordering=created_at") == waiting[::-1]
    assert listed("runs?id=nonsense") == listed("runs?created_before=2020-01-01T00:00Z") == []


@pytest.mark.parametrize("path", ["runs", "runs/{}"])
def test_the_run_of_a_killed_command_does_not_look_alive(api, make_echo_suite, path):
    run = create_run(make_echo_suite(), actor="tests")
    Run.objects.update(status="running")

    assert '"status":"cancelled"' in api.get(f"/api/v1/{path.format(run.pk)}").text
