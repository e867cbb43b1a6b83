"""Other services that speak the provider protocol: syncing, versions and scoring."""

from ast import literal_eval
from importlib import import_module

import pytest
from django.apps import apps
from django.utils.module_loading import import_string
from django_q.models import Schedule

from evalsite.core.metrics.spec import MetricSpec
from metrics.models import Provider
from runs.results.baselines import Baseline, compare_with
from suites.services import check_suite, freeze, save_suite_document, update_suite
from suites.services.saving import state_of
from tests.fixtures.model_server import Answer, ModelServer

URL = "/api/v1/metric-providers"
TOKEN = "the-providers-token"
TOXICITY = {
    "name": "toxicity",
    "display_name": "Toxicity",
    "description": "How rude it is.",
    "config_schema": {"type": "object", "properties": {"level": {"type": "integer"}}},
    "input_schema": {"properties": {"actual": {"type": "string"}}, "required": ["actual"]},
    "output_schema": {"properties": {"rude": {}, "calm": {}}},
}
METRIC = {"type": "toxicity", "provider": "safety"}


def value(number):
    return {"type": "value", "value": number}


@pytest.fixture
def server():
    with ModelServer() as server:
        server.key, server.catalog = TOKEN, [TOXICITY]
        server.output = {"rude": value(0.25), "calm": value(1)}
        server.respond = lambda request: (
            {"metrics": server.catalog} if request.method == "GET" else {"output": server.output}
        )
        yield server


@pytest.fixture
def provider(api, server):
    """Its address in the API."""
    created = api.post(URL, {"name": "safety", "url": server.origin, "token": TOKEN})
    assert created.json()["sync_error"] == ""
    assert TOKEN not in created.text
    return f"{URL}/{created.json()['id']}"


def test_a_provider_scores_and_is_sent_no_judge(
    make_echo_suite, play, provider, server, judge_server
):
    from runs.results.summaries import summary_of

    metric = METRIC | {"config": {"level": 2}, "outputs": {"rude": {"lower_is_better": True}}}

    run = play(make_echo_suite(1, judge=judge_server.target(), metrics=[metric]))

    sent = {"metric_name": "toxicity", "config": {"level": 2}, "input": {"actual": "q0"}}
    assert (server.requests[-1].path, server.requests[-1].json) == ("/evaluate", sent)
    assert run.trials.get().outputs == {"toxicity::rude": 0.25, "toxicity::calm": 1}
    assert summary_of(run).targets[0].score == (0.75 + 1) / 2


@pytest.mark.parametrize(
    ("rude", "cause"),
    [
        ({"type": "error", "message": "No model."}, "No model."),
        (value(1.5), "outside 0 to 1"),
        (value("high"), "malformed"),
        (value(None), "no value"),
    ],
)
def test_an_output_fails_alone(make_echo_suite, play, provider, server, rude, cause):
    server.output["rude"] = rude

    trial = play(make_echo_suite(1, metrics=[METRIC])).trials.get()

    assert trial.outputs == {"toxicity::calm": 1}
    assert cause in trial.error


def test_a_changed_declaration_is_a_new_version_and_a_suite_keeps_its_own(
    api, provider, server, make_suite
):
    pinned = make_suite(metrics=[METRIC | {"version": 1}])
    unpinned = make_suite(name="unpinned", metrics=[METRIC])
    edited = update_suite(make_suite(name="edited"), actor="tests", metrics=[MetricSpec(**METRIC)])

    api.post(f"{provider}/sync")
    server.catalog = [TOXICITY | {"output_schema": {"properties": {"rude": {}}}}]
    api.post(f"{provider}/sync")

    assert api.get("/api/v1/metrics/toxicity?provider=safety").json()["version"] == 2
    assert [each.name for each in freeze(pinned).metrics[0].outputs] == ["rude", "calm"]
    saved_again = save_suite_document(
        unpinned.project, {"metrics": [METRIC]}, actor="tests", existing=unpinned, partial=True
    )
    later = make_suite(name="later", metrics=[METRIC])
    frozen = [freeze(each).metrics[0] for each in (pinned, saved_again, edited, later)]
    assert [each.provider.version for each in frozen] == [1, 1, 1, 2]
    assert frozen[0].version == frozen[1].version != frozen[3].version


def test_runs_with_different_versions_say_so(api, provider, server, make_echo_suite, play):
    first = play(make_echo_suite(2, metrics=[METRIC]))
    server.catalog = [TOXICITY | {"description": "How rude it is, by a new model."}]
    api.post(f"{provider}/sync")
    second = play(make_echo_suite(2, existing=first.suite, metrics=[METRIC | {"version": 2}]))

    (found,) = compare_with(Baseline(first), second)

    assert (found.same_rules, "metric" in found.changes) == (False, True)


def test_the_upgrade_pins_stored_metrics_and_they_still_follow_their_files(provider, make_suite):
    suite = make_suite(metrics=[METRIC | {"config": {"level": 2}}])
    pinned_state = state_of(suite)
    del suite.definition["metrics"][0]["version"]
    suite.file_state = state_of(suite)
    suite.save()

    import_module("suites.migrations.0002_pin_provider_versions").pin_versions(apps, None)

    suite.refresh_from_db()
    assert suite.spec.metrics[0].version == 1
    assert suite.file_state == state_of(suite) == pinned_state


def test_a_suite_is_invalid_once_its_metric_is_gone(api, provider, server, make_suite):
    suite = make_suite(metrics=[METRIC])

    server.catalog = []
    api.post(f"{provider}/sync")
    assert "has no metric 'toxicity'" in str(check_suite(suite))
    assert api.delete(provider).status_code == 409


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (Answer(status=500), "HTTP 500"),
        (Answer(json={"metrics": [{"name": "x"}]}), "not a catalog"),
        (Answer(json={"metrics": [TOXICITY, TOXICITY | {"name": ""}]}), "left out"),
    ],
)
def test_a_failed_sync_says_why_and_keeps_the_catalog(api, provider, server, answer, cause):
    server.queue(answer)

    assert cause in api.post(f"{provider}/sync").json()["sync_error"]
    assert api.get("/api/v1/metrics/toxicity?provider=safety").status_code == 200


def test_a_schedule_syncs_the_catalog_until_the_provider_is_deleted(api, provider, server):
    api.patch(provider, {"sync_minutes": 15})
    server.catalog = [TOXICITY, TOXICITY | {"name": "bias"}]

    schedule = Schedule.objects.get(minutes=15)
    import_string(schedule.func)(literal_eval(schedule.args))

    assert [each.name for each in Provider.objects.get().metrics.all()] == ["bias", "toxicity"]
    api.delete(provider)
    assert not Schedule.objects.filter(pk=schedule.pk).exists()


def test_a_token_does_not_follow_a_provider_to_a_new_address(api, provider, model_server):
    assert TOKEN not in Provider.objects.get().encrypted_token

    moved = api.patch(provider, {"url": model_server.origin}).json()

    assert not moved["has_token"]
    assert "authorization" not in model_server.requests[0].headers
