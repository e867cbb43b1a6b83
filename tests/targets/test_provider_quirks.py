"""Servers that answer as their providers' documents say."""

import asyncio

import pytest

from evalsite.core.metrics.judging.embeddings import on_same_server
from evalsite.core.targets.calls import Call
from evalsite.targets.models import Target
from evalsite.targets.services import save_target
from suites.models import Suite
from tests.agents.conftest import FIND, steps_of
from tests.fixtures.model_server import Answer
from tests.targets import model_replies
from tests.targets.calling import ask, failure, spec_of, with_client

GOOGLE = "type.googleapis.com/google.rpc."


def google_error(status, **detail):
    return Answer(
        status=status, json=[{"error": {"code": status, "message": "No", "details": [detail]}}]
    )


def failed_response(code):
    return Answer(json={"status": "failed", "error": {"code": code, "message": "No"}, "output": []})


@pytest.mark.parametrize(
    ("protocol", "answer", "cause", "attempts"),
    [
        ("chat", Answer(status=402), "quota", 1),
        ("chat", Answer(status=402, headers={"Retry-After": "0"}), "rate_limited", 2),
        ("chat", google_error(400, reason="API_KEY_INVALID"), "auth", 1),
        ("gemini", google_error(400, reason="API_KEY_INVALID"), "auth", 1),
        ("gemini", google_error(429, retryDelay="0.01s"), "rate_limited", 2),
        ("chat", google_error(429, retryDelay="3600s"), "rate_limited", 1),
        ("gemini", Answer(json={"promptFeedback": {"blockReason": "SAFETY"}}), "content_filter", 1),
        (
            "bedrock",
            Answer(status=400, json={"message": "Input is too long."}),
            "context_length",
            1,
        ),
        *(
            ("responses", failed_response(code), "bad_request", 1)
            for code in ("invalid_image", "image_too_large", "failed_to_download_image")
        ),
        ("responses", failed_response("bio_policy"), "content_filter", 1),
        ("responses", failed_response("image_content_policy_violation"), "content_filter", 1),
        ("responses", failed_response("server_error"), "server_error", 2),
    ],
)
def test_the_cause_decides_the_attempts(
    model_server, short_waits, protocol, answer, cause, attempts
):
    model_server.respond = lambda request: answer
    error = failure(ask, model_server.target(protocol=protocol), retries=1)

    assert (error.cause, error.attempts) == (cause, attempts)


def test_flagged_prompts_stop_no_run(make_echo_suite, play, model_server):
    flagged = {"error": {"code": 403, "message": "Flagged", "metadata": {"reasons": ["violence"]}}}
    model_server.queue(*[Answer(status=403, json=flagged)] * 3)

    summary = play(make_echo_suite(10)).summary

    assert summary["trials"]["scored"] == 7
    assert [(e["cause"], e["count"]) for e in summary["targets"][0]["errors"]] == [
        ("content_filter", 3)
    ]


def test_a_chat_stream_may_end_without_its_marker(model_server):
    model_server.respond = lambda r: Answer(
        chunks=model_replies.events_for(r, Answer("Paris"))[:-1]
    )

    assert ask(model_server.target(params={"stream": True})).text == "Paris"


@pytest.mark.parametrize("tools", [[FIND], []])
def test_with_tools_all_reasoning_goes_back(make_echo_suite, play, model_server, tools):
    message = {"role": "assistant", "content": "Yes", "reasoning_content": "Hm"}
    model_server.respond = lambda request: {"choices": [{"message": message}]}
    case = {"status": "shipped", "turns": [{"q": "1"}, {"q": "2"}, {"q": "3"}]}

    play(make_echo_suite([case], prompt="${{q}}", tools=tools, metrics=[]))

    assert model_server.requests[2].raw.count(b"reasoning_content") == 2 * len(tools)


@pytest.mark.parametrize("store", [{}, {"store": False}])
def test_responses_are_stored_or_their_reasoning_is_asked_for(
    make_echo_suite, play, model_server, store
):
    target = model_server.target(protocol="responses", params=store)
    play(make_echo_suite([{"turns": [{"q": "1"}] * 3}], target=target, prompt="${{q}}", metrics=[]))

    for request in model_server.requests:
        assert request.json.get("store", True) or "encrypted" in request.json["include"][0]


def test_a_session_that_expires_loses_no_call_in_flight(mcp_server):
    mcp_server.knows_discovery = False

    async def action(client):
        await client.list_tools()
        mcp_server.refusals.extend([None, None, *[404] * 6])
        calls = (Call(tool="echo", arguments={"text": "x", "delay": 0.2}) for _ in range(8))
        return await asyncio.gather(*map(client.send, calls))

    replies = with_client(mcp_server.target(), action)

    assert [each.text for each in replies] == ["x"] * 8
    assert sorted(each.attempts for each in replies) == [1, 1, *[2] * 6]


def test_embeddings_go_to_their_own_deployment(model_server):
    judge = {"url": f"{model_server.origin}/openai/deployments/gpt-4o?api-version=1", "model": "m"}
    for target in (on_same_server(spec_of(**judge), "ada").document(), judge):
        with_client(target, lambda client: client.embed(["Hello"]))

    assert [each.target for each in model_server.requests] == [
        f"/openai/deployments/{name}/embeddings?api-version=1" for name in ("ada", "gpt-4o")
    ]
    assert model_server.requests[0].json == {"model": "ada", "input": ["Hello"]}


def test_a_service_says_where_its_answer_and_tokens_are(make_echo_suite, play, model_server):
    model_server.queue({"data": {"text": "Paris"}, "meta": {"in": 600, "out": "400"}})
    paths = {"answer": "data.text", "input_tokens": "meta.`in`", "output_tokens": "meta.out"}
    target = {"url": model_server.url, "protocol": "http", "reply": paths}
    target["price"] = {"input": 1, "output": 1}
    cases = [{"q": "?", "a": "Paris"}]

    run = play(
        make_echo_suite(cases, target=target, prompt=None, requests=[{"body": {"q": "${{q}}"}}])
    )

    assert (run.score, run.cost, steps_of(run)[0].columns["answer"]) == (1, 0.001, "Paris")


def create_suite(web, target, **method):
    url = "/p/default/suites/new/"
    form = {"name": "s", "target": str(target.pk)}
    page = web.post(url, form | {"next": 3}).content.decode()
    web.post(url, form | method | {"next": 4})
    suite = Suite.objects.get()
    return page, suite.targets[0], suite.spec.requests[0]


def test_the_method_step_offers_an_applications_routes(web, api, project, model_server):
    own = {"search": {"paths": ["/v1/search"], "methods": ["POST"]}}
    inherited = {"files": {"dial:paths": ["^/files/.*$"], "dial:methods": ["GET"]}}
    replies = {
        "/openai/applications/rag": {"routes": own, "application_type_schema_id": "t"},
        "/v1/application_type_schemas/schema": {"dial:applicationTypeRoutes": inherited},
    }
    model_server.respond = lambda request: replies[request.path]
    spec = spec_of(
        name="rag", kind="application", url=f"{model_server.origin}/openai/deployments/rag"
    )
    target = save_target(project, spec, credential="the-key", actor="t")

    page, chosen, request = create_suite(web, target, protocol="POST /v1/search", sends="prompt")

    assert "Chat Completions" in page and "GET /files/${{path}}" in page
    assert (chosen.url, chosen.has_credential) == (
        f"{model_server.origin}/v1/deployments/rag/route",
        True,
    )
    assert (request.method, request.path, Target.objects.count()) == ("POST", "/v1/search", 2)
    assert api.get(f"/api/v1/targets/{chosen.pk}/endpoints").json()["count"] == 2


def test_the_method_step_offers_a_services_paths(web, project, model_server):
    paths = {"/ask/{topic}": {"post": {"summary": "Ask <b>"}, "parameters": []}}
    model_server.respond = lambda request: {"paths": paths}
    target = save_target(project, spec_of(protocol="http", url=model_server.url), actor="t")

    page, chosen, request = create_suite(web, target, endpoint="POST /ask/${{topic}}", method="GET")

    assert "Ask &lt;b&gt;" in page
    assert (chosen, request.method, request.path) == (target, "POST", "/ask/${{topic}}")
