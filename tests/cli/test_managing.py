"""`delete`, `evaluator` and `metric-provider`."""

import pytest

from tests.cli.in_process import evalsite, printed

pytestmark = pytest.mark.usefixtures("in_project")


def test_runs_are_deleted_only_when_all_are_found_and_the_user_agrees(make_echo_suite, play):
    suite = make_echo_suite(1)
    first, kept, last = (play(suite).short_id for _ in range(3))

    evalsite("delete", first, "nothing", "--yes", exit_code=2)
    asked = evalsite("delete", "latest", stdin="n\n", exit_code=1).stderr
    assert f"Delete run {last}?" in asked and len(printed("runs")) == 3

    evalsite("delete", "latest", first, last, "--yes")
    assert [run["id"][:8] for run in printed("runs")] == [kept]


def test_an_evaluator_is_added_changed_and_deleted(api, model_server):
    judge = printed("target", "add", "judge", "--url", model_server.url, "--model", "m")
    add = ("evaluator", "add", "tone")
    criteria = '{"field": "passed", "operator": "=", "value": true}'

    assert "prompt" in evalsite(*add, exit_code=2).stderr
    assert "'--schema': This is not valid" in evalsite(*add, "--schema", "{", exit_code=2).stderr
    evalsite(*add, "--prompt", "Is it polite?", "--required-input", "expected_output")
    changed = printed(*add, "--update", "--judge", "judge", "--pass-criteria", criteria)

    assert (changed["prompt"], changed["judge"]) == ("Is it polite?", judge["id"])
    assert changed["required_inputs"] == ["expected_output"]
    assert changed["pass_criteria"]["field"] == "passed"
    assert printed("evaluator", "list") == api.get("/api/v1/evaluators").json()["results"]
    assert "tone  judge  Is it polite?" in evalsite("evaluator", "list").stdout
    evalsite("evaluator", "delete", "tone")
    assert printed("evaluator", "list") == []


def test_a_provider_is_added_synced_and_deleted(model_server):
    from tests.metrics.test_providers import TOXICITY

    model_server.key = "planted-token"
    model_server.respond = lambda request: {"metrics": [TOXICITY]}
    add = ("metric-provider", "add", "safety")

    assert "401" in printed(*add, "--url", model_server.origin, exit_code=1)["sync_error"]
    added = printed(*add, "--update", "--store-token", stdin="planted-token\n")

    assert (added["has_token"], added["sync_error"]) == (True, "") and "planted" not in str(added)
    assert printed("metrics", "toxicity", "--provider", "safety")["version"] == 1
    for command in (["sync", "safety"], ["list"]):
        row = evalsite("metric-provider", *command).stdout.splitlines()[1]
        assert row.split() == ["safety", model_server.origin, "1", "-"]
    evalsite("metric-provider", "delete", "safety")
    assert printed("metric-provider", "list") == []
