"""The same conversations, tools, streams and faults give the same transcript in every protocol.

What goes to Gemini and Bedrock, and what they are scripted to answer, must also pass their SDKs.
"""

import base64
import json
from functools import cache

import pytest

from evalsite.core.agents.recorded import read_conversation
from evalsite.core.protocols import CHAT_PROTOCOLS, get_protocol
from evalsite.core.targets.prices import cost_of
from evalsite.core.transcript import whole_transcript
from tests.agents.conftest import FIND, calling, steps_of
from tests.fixtures.model_server import Answer, Request
from tests.targets import model_replies
from tests.targets.calling import ask, failure, spec_of, streamed_or_not

each_protocol = pytest.mark.parametrize("protocol", CHAT_PROTOCOLS)
IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,cG5n"}}
PDF = {"type": "file", "file": {"file_data": "data:application/pdf;base64,cGRm"}}
CALL = {"id": "call_0", "type": "function", "function": {"name": "find", "arguments": '{"id":"7"}'}}
HISTORY = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": [{"type": "text", "text": "Look"}, IMAGE, PDF, PDF]},
    {"role": "assistant", "content": "", "tool_calls": [CALL]},
    {"role": "tool", "content": "shipped", "tool_call_id": "call_0"},
    {"role": "assistant", "content": "It has shipped."},
    {"role": "user", "content": "Thanks"},
]
SCHEMA = {"type": "object", "properties": {"ok": {"type": "boolean"}}}


@cache
def converse(operation="Converse"):
    import botocore.session

    model = botocore.session.Session().get_service_model("bedrock-runtime")
    return model.operation_model(operation)


def assert_sdk_takes(request):
    body = request.json
    if "/converse" in request.path:
        from botocore.validate import validate_parameters

        validate_parameters(body | {"modelId": "m"}, converse().input_shape)
        roles = [each["role"] for each in body["messages"]]
        assert roles == ["user", "assistant"] * (len(roles) // 2) + ["user"]
        assert (b"toolUse" in request.raw) <= ("toolConfig" in body)
    elif "enerateContent" in request.path:
        from google.genai import types

        kinds = {"contents": types.Content, "tools": types.Tool}
        kinds |= {"systemInstruction": types.Content, "generationConfig": types.GenerationConfig}
        for key, value in body.items():
            for each in value if isinstance(value, list) else [value]:
                kinds[key].model_validate_json(json.dumps(each))


def said(messages):
    return [(m.role, m.text, [(c["name"], c["args"]) for c in m.tool_calls]) for m in messages]


@streamed_or_not
@each_protocol
def test_a_conversation_with_tools(make_echo_suite, play, model_server, protocol, stream):
    model_server.queue(calling("find", "find"), "<think>Hm</think>Shipped ✓", "Bye")
    params = {"stream": stream, "temperature": "0.5", "max_tokens": 50}
    target = model_server.target(protocol=protocol, params=params, price={"input": 1, "output": 1})
    case = {"status": "shipped", "turns": [{"q": "Where is 7?"}, {"q": "Thanks"}]}

    suite = make_echo_suite([case], target=target, tools=[FIND], system="Be brief.", metrics=[])
    steps = steps_of(play(suite))

    result = ("tool", '{"id": "7", "is": "shipped"}', [])
    assert said(whole_transcript(steps)) == [
        ("system", "Be brief.", []),
        ("user", "Where is 7?", []),
        ("assistant", "", [("find", {"id": "7"})] * 2),
        *(result, result),
        ("assistant", "Shipped ✓", []),
        ("user", "Thanks", []),
        ("assistant", "Bye", []),
    ]
    assert (steps[1].input_tokens, steps[1].output_tokens, steps[1].cost) == (1, 1, 2e-6)
    assert (steps[1].first_token_ms is not None) == stream
    for request in model_server.requests:
        assert b'"temperature":0.5' in request.raw and b"Hm" not in request.raw
        assert_sdk_takes(request)


@each_protocol
def test_a_written_history_with_files_and_a_schema(model_server, protocol):
    reply = ask(model_server.target(protocol=protocol), HISTORY, schema=SCHEMA)

    asked = get_protocol(protocol).asked(reply.sent)
    assert said(asked) == said(read_conversation(HISTORY))
    assert asked[1].content == HISTORY[1]["content"]
    assert b"boolean" in model_server.requests[0].raw
    assert_sdk_takes(model_server.requests[0])
    wire = get_protocol(protocol)
    assert said(read_conversation(wire.items_in(reply.sent["body"])))[-5:] == said(asked)[-5:]


@streamed_or_not
@each_protocol
@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        (Answer("Par", cut_off=True), ("Par", True, False)),
        (Answer("No", refused=True), ("No", False, True)),
        (Answer(""), ("", False, False)),
        (Answer(status=400), ("bad_request", 1, False)),
        (Answer(status=401), ("auth", 1, True)),
        (Answer(status=404), ("not_found", 1, False)),
        (Answer(status=429, headers={"Retry-After": "0"}), ("rate_limited", 2, False)),
        (Answer(status=503), ("server_error", 2, False)),
        (Answer(raw=b"<html>"), ("bad_reply", 1, False)),
        (Answer(json={"hello": 1}), ("bad_reply", 1, False)),
        (Answer(drop=True), ("connection", 2, False)),
    ],
)
def test_endings_and_faults(model_server, short_waits, protocol, stream, answer, expected):
    model_server.respond = lambda request: answer
    target = model_server.target(protocol=protocol, params={"stream": stream})
    if answer.text is None:
        error = failure(ask, target, retries=1)
        assert (error.cause, error.attempts, error.fatal) == expected
    else:
        reply = ask(target)
        assert (reply.text, reply.cut_off, reply.refused) == expected


@each_protocol
def test_a_stream_that_stops_early_is_never_an_answer(model_server, protocol):
    model_server.respond = lambda r: Answer(
        chunks=model_replies.events_for(r, Answer("x" * 40))[:4]
    )
    target = model_server.target(protocol=protocol, params={"stream": True})

    assert failure(ask, target).cause == "connection"


def scripted(path):
    request = Request("POST", path, None, b"{}")
    answer = Answer("Yes", tool_calls=[{"name": "find", "args": {"id": "7"}}], usage=(3, 4))
    return model_replies.body_for(request, answer), model_replies.events_for(request, answer)


def test_the_sdks_read_the_scripted_replies_as_we_do():
    from botocore.eventstream import EventStreamBuffer
    from botocore.parsers import EventStreamJSONParser
    from botocore.validate import validate_parameters
    from google.genai import types

    body, _ = scripted("/m:generateContent")
    theirs = types.GenerateContentResponse.model_validate_json(json.dumps(body))
    ours = get_protocol("gemini").read(body)
    assert (ours.text, ours.tool_calls[0]["args"]) == (theirs.text, theirs.function_calls[0].args)

    body, frames = scripted("/converse-stream")
    validate_parameters(body, converse().output_shape)
    shape, buffer = converse("ConverseStream").output_shape.members["stream"], EventStreamBuffer()
    buffer.add_data(b"".join(frames))
    events = [EventStreamJSONParser().parse(each.to_response_dict(), shape) for each in buffer]
    assert events[1]["contentBlockDelta"]["delta"] == {"text": "Yes"}
    assert events[-1]["metadata"]["usage"] == body["usage"]


def test_gemini_keeps_thoughts_and_signatures_apart_and_bills_them(model_server):
    signed = {"text": "is.", "thoughtSignature": "c2ln"}
    thoughts = [{"text": text, "thought": True} for text in ("H", "m")]
    events = [
        {"candidates": [{"content": {"parts": [p]}}]} for p in (*thoughts, {"text": "Par"}, signed)
    ]
    counts = {"promptTokenCount": 1000, "candidatesTokenCount": 100, "thoughtsTokenCount": 900}
    events.append({"candidates": [{"finishReason": "STOP"}], "usageMetadata": counts})
    model_server.queue(Answer(chunks=map(model_replies.event, events)))
    target = {"protocol": "gemini", "model": "gemini-2.5-flash", "params": {"stream": True}}

    reply = ask(model_server.target(**target), key="a-gemini-key")

    assert (reply.text, reply.reasoning, reply.cost) == ("Paris.", "Hm", pytest.approx(0.0028))
    assert reply.native[0]["parts"] == [{"text": "Hm", "thought": True}, {"text": "Par"}, signed]
    (request,) = model_server.requests
    assert request.target == "/v1/models/gemini-2.5-flash:streamGenerateContent?alt=sse"
    assert request.headers["x-goog-api-key"] == "a-gemini-key"


def test_bedrock_streams_signed_reasoning_and_errors_and_has_a_price(model_server):
    frame, sealed = model_replies.frame, base64.b64encode(b"sealed").decode()
    pieces = [(0, {"text": "Hm"}), (0, {"signature": "s"}), (1, {"redactedContent": sealed})]
    deltas = [(index, {"reasoningContent": each}) for index, each in pieces] + [(2, {"text": "A"})]
    start = [frame("contentBlockDelta", {"contentBlockIndex": i, "delta": d}) for i, d in deltas]
    counts = {"inputTokens": 1000, "outputTokens": 0, "cacheReadInputTokens": 1000}
    end = frame("messageStop", {"stopReason": "end_turn"}) + frame("metadata", {"usage": counts})
    whole = b"".join(start) + end
    throttled = frame("throttlingException", {"message": "Slow down"}, "exception")
    streams = ([whole[:50], whole[50:]], [*start, throttled], [whole[:-1] + b"?"])
    model_server.queue(*(Answer(chunks=each) for each in streams))
    target = model_server.target(protocol="bedrock", params={"stream": True})

    reply = ask(target)

    assert [each.get("reasoningContent") for each in reply.native[0]["content"]] == [
        {"reasoningText": {"text": "Hm", "signature": "s"}},
        {"redactedContent": sealed},
        None,
    ]
    assert [failure(ask, target).cause for _ in range(2)] == ["rate_limited", "bad_reply"]
    url = "https://bedrock-runtime.us-east-1.amazonaws.com"
    spec = spec_of(protocol="bedrock", url=url, model="us.anthropic.claude-sonnet-4-20250514-v1:0")
    assert cost_of(spec, reply.usage) == pytest.approx(0.0033)


@pytest.mark.parametrize(
    ("protocol", "body"),
    [
        ("gemini", {"contents": [{"role": "user", "parts": [{"text": "${{n}}"}]}]}),
        ("bedrock", {"messages": [{"role": "user", "content": [{"text": "${{n}}"}]}]}),
        ("bedrock", {"system": "Hi", "messages": [{"role": "user", "content": "${{n}}"}]}),
    ],
)
def test_a_body_in_the_providers_own_shape(make_echo_suite, play, model_server, protocol, body):
    cases, target = [{"turns": [{"n": 1}, {"n": 2}]}], model_server.target(protocol=protocol)
    play(make_echo_suite(cases, target=target, prompt=None, requests=[{"body": body}], metrics=[]))

    assert [request.prompt for request in model_server.requests] == ["1", "2"]
    assert len(model_server.requests[1].messages) == 3
    assert_sdk_takes(model_server.requests[1])
