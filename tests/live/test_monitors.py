import base64
import hmac
import json
from datetime import timedelta

import numpy as np
import pytest
from django.utils import timezone

from evalsite.accounts.models import AuditEntry
from evalsite.core.statistics.drops import unpaired_difference
from evalsite.core.statistics.scores import Moments
from evalsite.errors import Conflict, InvalidInput
from evalsite.operations.exporter import _scores
from evalsite.targets.services import delete_target, save_target
from runs.live import chores, webhooks
from runs.live.models import Delivery, Monitor, Rating
from runs.live.receiving import receive_conversations
from runs.models import Run, RunConfig
from runs.services.schedules import run_on_schedule
from tests.benchmarks import alarms
from tests.fixtures.model_server import Answer, ModelServer
from tests.fixtures.waiting import wait_until
from tests.live.conftest import EXPORTS, JUDGED, POLITE, export, talk, work_off
from tests.targets.calling import spec_of

URL = "/api/v1/monitors"
PASSED = Answer('{"reason": "It helps.", "passed": true}', usage=(1, 0))


def traffic(release, count, bad_every):
    answers = ("Gladly." if n % bad_every else "No." for n in range(count))
    return [talk(f"{release}{n}", a, release=release, user=n) for n, a in enumerate(answers)]


@pytest.fixture
def judge(project, model_server):
    model_server.respond = lambda request: PASSED
    spec = spec_of(**model_server.target(name="judge", price={"input": 10_000, "output": 0}))
    return save_target(project, spec, actor="t")


@pytest.fixture
def hook():
    with ModelServer() as server:
        server.respond = lambda request: {}
        yield server


def test_a_drop_rings_names_its_conversations_and_ends(api, web, project, make_monitor, hook):
    monitor = make_monitor(webhook={"url": hook.url})
    receive_conversations(project, traffic("a", 1100, 10))
    assert (work_off(monitor).status, Delivery.objects.count()) == ("steady", 0)

    receive_conversations(project, traffic("b", 100, 2))
    work_off(monitor)

    found = api.get(f"{URL}/{monitor.pk}").json()
    assert (found["status"], found["scored"], found["alarm"]["conversations"]) == (
        "dropped",
        1200,
        100,
    )
    assert (found["alarm"]["reference"], found["alarm"]["score"]) == (0.9, 0.5)
    behind = api.get(f"/api/v1/conversations?alarm={monitor.pk}").json()
    assert {each["metadata"]["release"] for each in behind["results"]} == {"b"}
    compared = api.get(f"{URL}/{monitor.pk}/compare?by=release&base=a&candidate=b").json()
    assert compared["verdict"] == "worse" and "traffic may differ" in compared["sentence"]
    assert "too many" in api.get(f"{URL}/{monitor.pk}/trend?by=user").json()["error"]["message"]
    page = web.get(f"/p/default/live/monitors/{monitor.pk}/?by=release").content.decode()
    assert "from 0.900 to 0.500" in page and "b is worse than a" in page
    gauges = {each.name: [sample.value for sample in each.samples] for each in _scores()}
    assert (gauges["evalsite_monitor_dropped"], gauges["evalsite_monitor_score"]) == ([1], [0.7])
    assert not Run.objects.exists() and not AuditEntry.objects.filter(action="start").exists()

    receive_conversations(project, traffic("c", 300, 100))
    assert work_off(monitor).status == "steady"
    events = [json.loads(each.body)["event"] for each in Delivery.objects.order_by("pk")]
    assert events == ["monitor.dropped", "monitor.recovered"]


def test_the_sample_the_filter_and_the_quiet_time(project, make_monitor):
    receive_conversations(project, [*traffic("a", 200, 2), *traffic("b", 20, 2)])
    reads = {"type": "expression", "config": {"value": "data.user < 5"}}
    monitors = [
        make_monitor(name="half", sample=0.5),
        make_monitor(name="b", filter={"release": "b"}, metrics=[reads]),
        make_monitor(name="patient", settle_seconds=300),
    ]

    half, filtered, patient = (work_off(work_off(each)) for each in monitors)

    assert 70 < half.scored < 150
    assert (filtered.scored, filtered.score, patient.scored) == (20, 0.25, 0)


def test_the_daily_budget_holds(project, make_monitor, judge, model_server):
    monitor = make_monitor(metrics=[JUDGED], judge="judge", daily_budget=0.1)
    for release in "ab":
        receive_conversations(project, traffic(release, 40, 2))
        work_off(monitor)

    assert 8 <= monitor.scored == len(model_server.requests) == Rating.objects.count() <= 11
    assert "budget" in monitor.problem
    assert Rating.objects.first().reasons == {"goal_reached": "It helps."}


def test_a_judges_outage_is_no_drop_and_is_made_up_for(project, make_monitor, judge, model_server):
    monitor = make_monitor(metrics=[JUDGED, POLITE], judge="judge")
    model_server.respond = lambda request: Answer(status=401)
    receive_conversations(project, [talk(n) for n in range(5)])
    assert (work_off(monitor).scored, monitor.recent, bool(monitor.problem)) == (0, [], True)

    model_server.respond = lambda request: PASSED
    Rating.objects.update(retry_at=timezone.now())

    assert (work_off(monitor).recent, monitor.problem) == ([1] * 5, "")


def test_another_judge_starts_a_new_reference(api, project, make_monitor, judge):
    monitor = make_monitor(metrics=[JUDGED], judge="judge")
    receive_conversations(project, traffic("a", 3, 2))
    work_off(monitor)
    api.patch(f"{URL}/{monitor.pk}", {"name": "renamed", "daily_budget": 5}, format="json")
    assert work_off(monitor).watch.count == 3

    api.patch(f"/api/v1/targets/{judge.pk}", {"model": "another"}, format="json")
    receive_conversations(project, traffic("b", 2, 2))

    assert (work_off(monitor).watch.count, monitor.scored, monitor.edition) == (2, 5, 2)
    with pytest.raises(Conflict, match="renamed"):
        delete_target(judge, actor="t")
    assert api.delete(f"{URL}/{monitor.pk}").status_code == 204


@pytest.mark.parametrize(
    ("values", "place"),
    [
        ({"metrics": []}, "metrics"),
        ({"metrics": [{"type": "exact_match"}]}, "metrics"),
        ({"metrics": [JUDGED]}, "judge"),
        ({"sample": 50}, "sample"),
        ({"webhook": {"url": "ftp://hooks.example.com"}}, "webhook"),
        ({"filter": [{"field": "a", "op": "near"}]}, "filter"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_kept(make_monitor, values, place):
    with pytest.raises(InvalidInput, match=place):
        make_monitor(**values)
    assert not Monitor.objects.exists()


def test_workers_score_what_is_exported(api, worker):
    asked = {"name": "m", "metrics": [POLITE], "settle_seconds": 0, "filter": None}
    made = api.post(URL, asked, format="json").json()
    export(api, EXPORTS / "openllmetry.1.pb")

    wait_until(lambda: Monitor.objects.filter(pk=made["id"], scored=1).exists(), 60)
    assert api.get("/api/v1/conversations/conv-1").json()["scores"][0]["score"] == 0


def do_chores():
    Delivery.objects.update(due_at=timezone.now())
    for path, *arguments in chores.Chores().due():
        if path.endswith(("deliver", "tell_of_runs")):
            (webhooks.deliver if path.endswith("deliver") else chores.tell_of_runs)(*arguments)


def test_a_message_is_signed_and_sent_again(api, transactional_db, hook):
    asked = {"name": "<!here>", "metrics": [POLITE], "webhook": {"url": f"{hook.origin}/T0/token"}}
    made = api.post(URL, asked, format="json").json()
    read = api.get(f"{URL}/{made['id']}").json()
    assert read["webhook"] == {"url": f"{hook.origin}/…", "error": None}
    api.patch(f"{URL}/{made['id']}", {"webhook": read["webhook"]}, format="json")
    webhooks.notify(Monitor.objects.get(), "monitor.dropped", "<!here> fell", "", {})
    hook.queue(Answer(status=503), Answer(drop=True))

    for _ in range(4):
        do_chores()

    first, _, last = hook.requests
    assert (last.path, last.json["text"]) == ("/T0/token", "&lt;!here&gt; fell")
    assert last.headers["webhook-id"] == first.headers["webhook-id"]
    signed = (
        f"{last.headers['webhook-id']}.{last.headers['webhook-timestamp']}.".encode() + last.raw
    )
    key = base64.b64decode(made["webhook"]["secret"].removeprefix("whsec_"))
    assert base64.b64decode(last.headers["webhook-signature"][3:]) == hmac.digest(
        key, signed, "sha256"
    )


def test_a_private_webhook_needs_consent_on_a_shared_server(make_monitor, hook, monkeypatch):
    monkeypatch.setenv("EVALSITE_HOST", "0.0.0.0")
    with pytest.raises(InvalidInput, match="evalsite target allow"):
        make_monitor(webhook={"url": hook.url})


def test_a_schedule_tells_of_bad_news_alone(api, make_echo_suite, model_server, play_started, hook):
    suite = make_echo_suite(20)
    asked = {"name": "nightly", "suite": "echo", "targets": [str(suite.targets[0].pk)]}
    api.post(
        "/api/v1/run-configs",
        asked | {"schedule": "0 3 * * *", "webhook": {"url": hook.url}},
        format="json",
    )

    for day, answer in enumerate([None, None, "Wrong", Answer(status=401)]):
        model_server.respond = lambda request, answer=answer: answer
        run_on_schedule(RunConfig.objects.get().pk, (timezone.now() + timedelta(day)).isoformat())
        play_started()
        do_chores()
        do_chores()

    assert [each.json["event"] for each in hook.requests] == ["run.worse", "run.failed"]


@pytest.mark.parametrize("kind", ["pass or fail", "ratings of 1 to 5"])
def test_the_alarm_is_quick_and_rarely_false(kind):
    assert alarms.delay(kind, 200) <= 300
    assert alarms.false_alarms(kind, 0.9, 40) <= 0.05


def test_equal_groups_rarely_differ():
    def group(size):
        passes = rng.binomial(size, 0.9)
        return Moments(size, passes, passes)

    rng = np.random.default_rng(0)
    intervals = [unpaired_difference(group(300), group(40))[1] for _ in range(500)]
    assert sum(not low <= 0 <= high for low, high in intervals) <= 25
