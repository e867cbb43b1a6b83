import asyncio
import sys
from dataclasses import replace

import pytest

from evalsite.core.targets.calls import Call, CallError
from evalsite.core.targets.client import open_client
from evalsite.core.targets.endpoint import Endpoint
from tests.fixtures.mcp_server import McpServer
from tests.targets.calling import failure, send, spec_of, with_client

ADD = {"tool": "add", "arguments": {"a": 2, "b": 3}}

pytestmark = pytest.mark.usefixtures("short_waits")


def outcomes(calls):
    async def action(client):
        sending = (client.send(Call(**call)) for call in calls)
        return await asyncio.gather(*sending, return_exceptions=True)

    return action


def test_tools_are_listed_with_their_schemas(mcp_server):
    tools = with_client(mcp_server.target(), lambda client: client.list_tools())

    assert [tool.name for tool in tools] == ["add", "weather", "echo", "find_order"]
    assert tools[0].description == "Add two whole numbers."
    assert tools[0].input_schema["required"] == ["a", "b"]
    assert set(tools[1].output_schema["properties"]) == {"city", "celsius"}


@pytest.mark.parametrize("knows_discovery", [True, False], ids=["2026", "2025"])
def test_results_are_text_or_structured_and_an_error_is_a_result(mcp_server, knows_discovery):
    mcp_server.knows_discovery = knows_discovery
    calls = [
        ADD,
        {"tool": "weather", "arguments": {"city": 'Zü"rich'}},
        {"tool": "find_order", "arguments": {"order_id": "7"}},
        {"tool": "add", "arguments": {"a": "x"}},
    ]

    added, weather, missing, misused = with_client(mcp_server.target(), outcomes(calls))

    assert (added.text, added.sent, added.status, added.body["isError"]) == ("5", ADD, 200, False)
    assert weather.body["structuredContent"] == {"city": 'Zü"rich', "celsius": 21.5}
    assert missing.body["isError"] and "No such order" in missing.text
    assert misused.body["isError"]
    assert any("mcp-session-id" in each for each in mcp_server.headers) != knows_discovery


def test_the_key_and_headers_are_sent_and_an_echoed_key_is_hidden(mcp_server):
    mcp_server.key = key = "planted-mcp-key"
    target = mcp_server.target(headers={"X-Team": "blue"})

    reply = send(target, key=key, tool="echo", arguments={"text": key}, headers={"X-Case": "é"})

    assert reply.text == "[hidden]"
    assert (mcp_server.headers[-1]["x-team"], mcp_server.headers[-1]["x-case"]) == ("blue", "é")


def test_a_wrong_key_is_fatal_for_every_waiting_call(mcp_server):
    mcp_server.key = "the-right-key"

    errors = with_client(mcp_server.target(), outcomes([ADD] * 3), key="a-wrong-key", retries=3)

    assert [(e.cause, e.status, e.fatal, e.attempts) for e in errors] == [
        ("auth", 401, True, 1)
    ] * 3


def test_a_call_is_repeated_only_if_it_cannot_have_run(mcp_server):
    mcp_server.refusals.extend([429, 503])
    assert send(mcp_server.target(), retries=3, **ADD).attempts == 3

    mcp_server.refusals.append(500)
    error = failure(send, mcp_server.target(), retries=3, **ADD)
    assert (error.cause, error.status, error.attempts) == ("server_error", 500, 1)

    slow = {"tool": "echo", "arguments": {"text": "x", "delay": 30}}
    error = failure(send, mcp_server.target(), retries=3, timeout=0.5, **slow)
    assert (error.cause, error.attempts) == ("timeout", 1)


def test_a_lost_session_is_opened_again(mcp_server):
    mcp_server.knows_discovery = False

    async def action(client):
        await client.send(Call(**ADD))
        mcp_server.refusals.append(404)
        return await client.send(Call(**ADD))

    reply = with_client(mcp_server.target(), action, retries=1)

    assert (reply.text, reply.attempts) == ("5", 2)


@pytest.mark.parametrize("knows_discovery", [True, False], ids=["2026", "2025"])
def test_an_oversized_result_harms_only_its_own_call(mcp_server, monkeypatch, knows_discovery):
    monkeypatch.setenv("EVALSITE_MAX_REPLY_MB", "1")
    mcp_server.knows_discovery = knows_discovery
    calls = [
        {"tool": "echo", "arguments": {"text": "ab", "times": 2**20}},
        {"tool": "echo", "arguments": {"text": "a\x00", "delay": 0.1}},
    ]

    large, small = with_client(mcp_server.target(), outcomes(calls))

    assert (large.cause, small.text) == ("too_large", "a\ufffd")


def test_an_unreachable_server_says_so(refusing_url):
    async def action(client):
        return (await outcomes([ADD])(client))[0], client.reached

    error, reached = with_client({"protocol": "mcp", "url": refusing_url}, action, retries=1)

    assert (error.cause, error.attempts, reached) == ("unreachable", 2, False)
    assert "connection refused" in error.message


def test_a_server_of_another_kind_says_so(model_server):
    error = failure(send, {"protocol": "mcp", "url": model_server.url}, **ADD)

    assert error.cause == "bad_reply"
    assert "does not answer as an MCP server" in error.message


def test_a_command_gets_only_its_listed_variables_and_restarts_after_a_crash(monkeypatch):
    monkeypatch.setenv("UNLISTED", "private")
    spec = spec_of(protocol="mcp", command=McpServer.command, env=["LISTED"])
    endpoint = replace(Endpoint.from_spec(spec), environment={"LISTED": "yes"})

    async def main():
        async with open_client(endpoint) as client:
            with pytest.raises(CallError, match="went away"):
                await client.send(Call(tool="crash"))
            names = ("LISTED", "UNLISTED")
            return await outcomes({"tool": "variable", "arguments": {"name": n}} for n in names)(
                client
            )

    assert [reply.text for reply in asyncio.run(main())] == ["yes", "unset"]


@pytest.mark.parametrize(
    ("command", "words"),
    [
        (["./no-such-program"], "No such file"),
        ([sys.executable, "-c", "import no_such_module"], "No module named 'no_such_module'"),
    ],
)
def test_a_command_that_does_not_start_stops_the_run_and_says_why(command, words):
    error = failure(send, {"protocol": "mcp", "command": command}, retries=3, **ADD)

    assert (error.fatal, error.attempts) == (True, 1)
    assert words in error.message
