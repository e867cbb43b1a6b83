"""The routes through which a pipeline fetches a suite and uploads its trials."""

from datetime import timedelta

import pytest
from django.utils import timezone

from runs.models import Run
from runs.services.control import end_abandoned_runs
from runs.workers.shift import runs_wanting_help


def trial(position, answer="", **step):
    return {"position": position, "steps": [{"columns": {"answer": answer}, **step}]}


@pytest.fixture
def open_upload(api):
    def open_upload(suite, **body):
        reply = api.post(f"/api/v1/suites/{suite.pk}/uploads", body)
        assert reply.status_code == 201, reply.json()
        return f"/api/v1/uploads/{reply.json()['id']}", reply.json()

    return open_upload


def test_an_upload_is_pinned_stored_once_and_scored(
    make_echo_suite, open_upload, api, play_started
):
    suite = make_echo_suite(20)
    address, opened = open_upload(suite, target_url="http://preview:8000/v1", name="abc123")
    assert opened["suite"]["targets"][0]["spec"]["url"] == "http://preview:8000/v1"
    assert opened["suite"]["metrics"] == []
    make_echo_suite([{"q": "edited", "a": "since"}], existing=suite)
    page = api.get(f"{address}/cases?page=2&page_size=7").json()
    assert page["count"] == 20
    assert [(c["position"], c["data"]["q"]) for c in page["results"]] == [
        (n, f"q{n}") for n in range(7, 14)
    ]

    api.post(f"{address}/trials", {"trials": [trial(n, f"q{n}") for n in range(15)]})
    assert api.post(f"{address}/finish", {}).status_code == 409
    assert not runs_wanting_help()
    state = api.post(f"{address}/trials", {"trials": [trial(n, "late") for n in range(10, 20)]})
    assert state.json()["trials_uploaded"] == 20
    assert [api.post(f"{address}/finish", {}).status_code for _ in range(2)] == [200, 200]
    assert api.post(f"{address}/trials", {"trials": []}).status_code == 409
    assert api.delete(address).status_code == 409
    assert len(runs_wanting_help()) == 1
    (run,) = play_started()
    assert (run.suite, run.name, run.origin, run.score) == (suite, "abc123", "imported", 0.75)


def test_trials_that_no_play_could_give_are_refused(make_echo_suite, open_upload, api):
    address, _ = open_upload(make_echo_suite(2))
    failure = {"cause": "timeout", "message": "slow"}
    mistakes = {
        "trials[1].position": trial(2),
        "trials[1].repeat": trial(1) | {"repeat": 1},
        "trials[1].target": trial(1) | {"target": 1},
        "$.trials[1].steps": trial(1) | {"steps": []},
        "steps[0].request": trial(1, request=1),
        "steps[1].turn": trial(1) | {"steps": [{}, {"turn": 1}]},
        "steps[0].cost": trial(1, cost=-1),
        "steps[0].status": trial(1, status=2**40),
        "steps[0].sent": trial(1, sent={"url": 3}),
        "steps[0].error: Its": trial(1, error=failure | {"cause": "\x00"}),
        "steps[0].error: Only": trial(1) | {"steps": [{"error": failure}, {}]},
    }
    for place, mistake in mistakes.items():
        reply = api.post(f"{address}/trials", {"trials": [trial(0), mistake]})
        assert reply.status_code == 400 and place in reply.json()["error"]["message"], place
    assert api.get(address).json()["trials_uploaded"] == 0


def test_bad_options_leave_no_run(make_echo_suite, model_server, api, open_upload):
    suite = make_echo_suite(targets=[model_server.target(name=name) for name in ("old", "new")])
    mistakes = [
        ({"target_url": "http://preview/v1"}, "name one of old, new"),
        ({"target": "neww"}, "Did you mean 'new'?"),
        ({"target": "new", "target_url": "http://me:secret@preview"}, "no user name"),
        ({"margin": 0.02}, "no pinned baseline"),
        ({"repeats": 0}, "repeats"),
    ]
    for body, message in mistakes:
        assert (
            message
            in api.post(f"/api/v1/suites/{suite.pk}/uploads", body).json()["error"]["message"]
        )
    address, opened = open_upload(suite, target="new", repeats=2)
    assert opened["trials_total"] == 8
    assert api.delete(address).status_code == 204
    assert not Run.objects.exists()


def test_an_upload_that_stops_short_keeps_its_replies(
    make_echo_suite, open_upload, api, play_started, model_server
):
    suite = make_echo_suite(3, score={"threshold": 0.1})
    (stopped, opened), (alive, _), (dead, _) = (open_upload(suite) for _ in range(3))
    api.post(f"{stopped}/trials", {"trials": [trial(0, "q0")]})
    api.post(f"{stopped}/finish", {"stop_reason": "target", "stop_message": "It went away."})
    Run.objects.update(updated_at=timezone.now() - timedelta(minutes=11))
    api.post(f"{alive}/trials", {"trials": []})
    end_abandoned_runs()
    statuses = [api.get(each).json()["status"] for each in (stopped, alive, dead)]
    assert statuses == ["failed", "pending", "cancelled"]

    api.delete(alive)
    api.post(f"/api/v1/runs/{opened['id']}/resume", {})
    (run,) = play_started()
    assert (run.score, run.verdict, run.summary["trials"]["pending"]) == (1, "incomplete", 2)
    assert not model_server.requests
