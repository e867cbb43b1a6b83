"""Run configurations, reruns and schedules."""

from datetime import timedelta

import pytest
from django.utils import timezone
from django_q.models import Schedule
from django_q.scheduler import scheduler

from metrics.evaluators import delete_evaluator
from runs.models import Run, RunConfig
from runs.services.configs import save_config
from runs.services.schedules import run_on_schedule
from suites.services import delete_suite
from tests.fixtures.runs import echo_cases
from tests.fixtures.waiting import wait_until
from tests.fixtures.workers import ended
from tests.runs.test_api import problem, read

CONFIGS = "/api/v1/run-configs"


def test_a_configuration_is_created_changed_and_deleted(api, make_echo_suite, make_agent):
    suite, alpha, beta = make_echo_suite(), make_agent("alpha"), make_agent("beta")
    body = {"suite": str(suite.pk), "name": "pair", "targets": ["alpha", str(beta.pk)]}

    created = api.post(CONFIGS, body | {"schedule": " 0  3 * * MON"})
    url = f"{CONFIGS}/{created.json()['id']}"

    assert (created.status_code, created.json()["targets"]) == (201, [str(alpha.pk), str(beta.pk)])
    assert "T03:00:00" in created.json()["next_due_at"]
    assert Schedule.objects.get().cron == "0 3 * * mon"
    assert api.post(CONFIGS, body).status_code == 409
    assert api.put(url, api.get(url).json() | {"repeats": 2}).json()["repeats"] == 2
    assert api.patch(url, {"targets": ["beta"], "schedule": ""}).json()["targets"] == [str(beta.pk)]
    assert not Schedule.objects.exists()
    assert api.get(f"{CONFIGS}?target={alpha.pk}").json()["count"] == 0
    run_id = api.post(f"{url}/run").json()["id"]
    assert api.delete(url).status_code == 204
    assert (read(api, run_id)["config"], read(api, run_id)["repeats"]) == (None, 2)


def test_a_configuration_that_could_not_run_is_refused(api, make_echo_suite, make_agent):
    make_agent("alpha")
    body = {"suite": str(make_echo_suite().pk), "name": "one", "targets": ["alpha"]}
    schedules = ["daily", "* * * * * *", "0 3 31 2 *", "61 * * * *"]

    for change in [
        {"targets": []},
        {"repeats": 0},
        {"budget": 1},
        *({"schedule": s} for s in schedules),
    ]:
        assert problem(api.post(CONFIGS, body | change))[:2] == (400, *change)
    assert not RunConfig.objects.exists()


def test_what_a_configuration_uses_is_not_deleted(api, run_config):
    agent, evaluator = run_config.targets.first(), run_config.evaluators.get()
    urls = [f"/api/v1/targets/{agent.pk}", f"/api/v1/evaluators/{evaluator.pk}"]

    for refusal in map(api.delete, urls):
        assert refusal.status_code == 409
        assert "used by: run configuration 'nightly'" in refusal.json()["error"]["message"]
    api.delete(f"{CONFIGS}/{run_config.pk}")
    assert [api.delete(url).status_code for url in urls] == [204, 204]


def test_every_case_meets_every_agent_and_evaluator(
    api, run_config, play_started, model_server, judge_server
):
    started = api.post(f"{CONFIGS}/{run_config.pk}/run").json()
    play_started()

    asked = sorted((each.json["model"], each.prompt) for each in model_server.requests)
    assert asked == [(agent, f"q{n}") for agent in ("alpha", "beta") for n in range(4)]
    assert (started["name"], len(judge_server.requests)) == ("nightly", 8)
    job = {"status": "pending", "metrics": ["polite"], "total": 8, "done": 0, "waiting": 0}
    assert started["evaluation_job"] == job
    assert read(api, started["id"])["evaluation_job"] == job | {"status": "completed", "done": 8}


def test_a_rerun_has_the_present_cases_and_the_sources_evaluators(
    api, web, run_config, make_echo_suite, make_evaluator
):
    source = api.post(f"{CONFIGS}/{run_config.pk}/run").json()
    polite, url = run_config.evaluators.get(), f"/api/v1/runs/{source['id']}/rerun"
    make_echo_suite(echo_cases(7)[1:], existing=run_config.suite)
    save_config(run_config, evaluators=[make_evaluator("brief")], actor="tests")

    rerun = api.post(url).json()

    assert (rerun["source"], rerun["config"]) == (source["id"], source["config"])
    assert (rerun["name"], rerun["targets"]) == ("nightly", ["alpha", "beta"])
    assert (rerun["cases"]["selected"], rerun["metrics"]) == (6, ["correct", "polite"])
    dialog = f"/p/default/runs/{source['id']}/rerun/"
    assert "has been deleted" not in web.get(dialog).text
    delete_evaluator(polite, actor="tests")
    assert "has been deleted" in web.get(dialog).text
    assert "has been deleted" in api.post(url).json()["error"]["message"]
    assert api.post(url, {"evaluators": ["brief"]}).json()["metrics"] == ["correct", "brief"]
    assert api.post(url, {"evaluators": []}).json()["metrics"] == ["correct"]


def test_a_run_without_a_configuration_cannot_be_rerun(api, make_echo_suite, play):
    refusal = api.post(f"/api/v1/runs/{play(make_echo_suite()).pk}/rerun")

    assert refusal.status_code == 409
    assert "run its suite instead" in refusal.json()["error"]["message"]


def test_a_rescore_keeps_the_evaluators(api, run_config, play_started):
    source = api.post(f"{CONFIGS}/{run_config.pk}/run").json()
    play_started()

    assert api.post(f"/api/v1/runs/{source['id']}/rescore").json()["metrics"] == source["metrics"]


@pytest.fixture
def scheduled(run_config):
    return save_config(run_config, schedule="0 3 1 1 *", actor="tests")


def test_a_worker_starts_the_run_that_is_due(scheduled, worker):
    Schedule.objects.update(next_run=timezone.now() - timedelta(days=800))
    scheduler()  # the worker's own turn comes only every 30 s

    run = ended(wait_until(Run.objects.first, 120).pk)

    assert (run.config, run.created_by, run.status, run.score) == (
        scheduled,
        "schedule",
        "completed",
        1,
    )
    assert Run.objects.count() == 1
    assert Schedule.objects.get().next_run > timezone.now()


def test_a_schedule_starts_one_run_at_a_time_and_says_why_not(scheduled, play_started):
    def comes_due(year):
        run_on_schedule(str(scheduled.pk), f"{year}-01-01T03:00:00+00:00")
        return Run.objects.count(), RunConfig.objects.get().schedule_error

    assert comes_due(2030) == comes_due(2030) == (1, "")
    assert comes_due(2031) == (
        1,
        f"The run before, {Run.objects.get().short_id}, was still pending.",
    )
    play_started()
    assert comes_due(2032) == (2, "")
    play_started()
    scheduled.targets.clear()
    assert comes_due(2033) == (2, "The run configuration 'nightly' has no agent left. Give it one.")


def test_the_schedule_of_a_deleted_suite_removes_itself(scheduled):
    delete_suite(scheduled.suite, actor="tests")

    run_on_schedule(str(scheduled.pk), timezone.now().isoformat())

    assert not Schedule.objects.exists()
