"""The pages and the API say of a suite what the command says, in the product's own words."""

import pytest

from suites.services import freeze, load_suite_file
from suites.services.transfer import suite_file
from tests.fixtures.model_server import Answer
from tests.fixtures.suites import add_target

URL = "http://127.0.0.1:9/v1"


def page(web, suite, ending=""):
    return web.get(f"/p/default/suites/{suite.pk}/{ending}")


@pytest.mark.parametrize(
    ("changes", "written", "tab"),
    [
        ({"prompt": "Of {{country}}?"}, "{{country}}", "method/"),
        ({"prompt": "Of {Country}?"}, "{Country}", "method/"),
        ({"prompt": "Of ${country}?"}, "${country}", "method/"),
        ({"prompt": "a", "system": "{{ vars.country }}"}, "{{ vars.country }}", "method/"),
        ({"requests": [{"prompt": "a"}, {"prompt": "{{answer}}"}]}, "{{answer}}", "method/"),
        (
            {
                "judge": {"url": URL},
                "metrics": [{"type": "llm_judge", "config": {"prompt": "Is {{output}} right?"}}],
            },
            "{{output}}",
            "metrics/",
        ),
    ],
)
def test_a_notice_is_everywhere(make_suite, web, api, project, tmp_path, changes, written, tab):
    suite = make_suite(**changes)
    (tmp_path / "suite.yaml").write_text(suite_file(suite))
    words = f"{written} is sent as it stands"

    (warning,) = load_suite_file(project, tmp_path / "suite.yaml", actor="tests")[1]
    shown = api.get(f"/api/v1/suites/{suite.pk}").json()

    assert warning.startswith(words)
    assert (shown["valid"], [each["message"] for each in shown["warnings"]]) == (True, [warning])
    assert words in page(web, suite, "run/").text
    assert words in (text := page(web, suite, tab).text)
    assert "1 warning" in text
    assert "Invalid" not in text


def test_json_and_real_placeholders_get_no_notice(make_suite, api):
    suite = make_suite(prompt='${{country}} ${{ country }} {"country": {"capital": 1}} {{other}}')

    assert api.get(f"/api/v1/suites/{suite.pk}").json()["warnings"] == []


def rpc(results):
    def respond(request):
        sent = request.json or {}
        if "id" not in sent:
            return Answer(status=202, text="")
        if (result := results.get(sent["method"])) is None:
            return {"jsonrpc": "2.0", "id": sent["id"], "error": {"code": -32601, "message": "No"}}
        return {"jsonrpc": "2.0", "id": sent["id"], "result": result}

    return respond


HELLO = {
    "protocolVersion": "2025-06-18",
    "capabilities": {"tools": {}},
    "serverInfo": {"name": "a", "version": "1"},
}


@pytest.mark.parametrize(
    ("respond", "words"),
    [
        (lambda request: {"choices": []}, "not a JSON-RPC message"),
        (rpc({"initialize": {"hello": 1}}), "is missing"),
        (
            rpc({"initialize": HELLO, "tools/list": {"tools": [{"name": "a"}]}}),
            "inputSchema` is missing",
        ),
        (rpc({"initialize": HELLO, "tools/list": {"tools": 3}}), "`tools` has the wrong type"),
    ],
)
def test_the_wizard_says_plainly_why_it_has_no_tools(web, project, model_server, respond, words):
    model_server.respond = respond
    target = add_target(project, {"name": "tools", "protocol": "mcp", "url": model_server.origin})

    text = web.post("/p/default/suites/new/", {"name": "a", "target": target.pk, "next": 3}).text

    assert words in text
    assert "pydantic" not in text


def test_try_out_takes_a_reference_with_own_values(make_suite, web, model_server):
    model_server.respond = lambda request: "Oslo"
    suite = make_suite(target=model_server.target())
    values = {"case": "own", "metrics": "on", "value_0": "Norway", "value_1": "Oslo"}

    tried = web.post(f"/p/default/suites/{suite.pk}/try/", values).context

    assert [field.label for field in tried["form"].value_fields] == ["country", "capital"]
    assert tried["result"].scores[0].outcome.values == {"exact_match": 1}


def test_the_metrics_tab_shows_a_broken_weight_and_a_missing_one(make_suite, web):
    suite = make_suite(score={"weights": {"correct::gone": 1}})

    text = page(web, suite, "metrics/").text.partition("metrics-tab")[2]

    assert "No metric has the output &#x27;correct::gone&#x27;" in text
    assert "correct::gone (not available)" in text
    assert "No weight: not in the score" in text


@pytest.mark.parametrize(("others", "judge"), [([], None), (["zeta"], "zeta")])
def test_the_judge_is_never_the_tested_model_by_default(make_suite, project, web, others, judge):
    for name, model in [("a twin", "small"), ("small", "small"), *zip(others, others, strict=True)]:
        add_target(project, {"name": name, "url": URL, "model": model})
    suite = make_suite(target="small")

    form = page(web, suite, "metrics/new/?type=llm_judge").context["form"]

    assert form.base.config.get("model") == judge


def test_a_request_that_is_read_is_not_removed_and_indexes_follow(make_suite, web):
    metrics = [{"type": "valid_json", "condition": "request.index = 2"}]
    suite = make_suite(requests=[{"prompt": each} for each in "abc"], metrics=metrics)
    url = f"/p/default/suites/{suite.pk}/method/remove/?request="

    refusal = web.post(f"{url}2", follow=True)
    web.post(f"{url}0")

    suite.refresh_from_db()
    assert "still used by: the metric &#x27;valid_json&#x27;" in refusal.text
    assert freeze(suite).metrics[0].condition == "request.index = 1"


def test_no_link_leads_to_a_baseline_that_was_deleted(make_echo_suite, play, web):
    suite = make_echo_suite()
    base = play(suite)
    run = play(suite, baseline=base)
    assert "See what changed" in web.get(url := f"/p/default/runs/{run.pk}/").text

    web.post(f"/p/default/runs/{base.pk}/delete/")

    assert f"base={base.pk}" not in web.get(url).text
