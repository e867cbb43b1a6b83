"""Real servers' replies, played back over a socket."""

import json
from itertools import pairwise
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalsite.core.targets.decoding import EventParser
from tests.fixtures.model_server import Answer
from tests.targets.calling import each_chat_protocol, failure, send

CAPTURES = Path(__file__).parent / "captures"
INDEX = json.loads((CAPTURES / "index.json").read_text())

both_forms = pytest.mark.parametrize("form", ["json", "sse"])


def replay(server, name):
    entry, raw = INDEX[name], (CAPTURES / name).read_bytes()
    headers = {"Content-Type": entry["content_type"]}
    server.queue(Answer(status=entry["status"], headers=headers, raw=raw))
    protocol = name.partition("/")[0].replace("dial", "chat")
    return send(server.target(protocol=protocol), json=entry["request"])


@each_chat_protocol
@both_forms
def test_text_and_usage(model_server, protocol, form):
    reply = replay(model_server, f"{protocol}/text.{form}")

    assert (reply.text, reply.tool_calls, reply.cut_off) == ("2 + 2 = 4", [], False)
    assert (reply.usage.input_tokens, reply.usage.output_tokens) == (42, 8)
    assert 0 < reply.usage.cached_tokens < 42


@each_chat_protocol
@both_forms
def test_a_tool_call(model_server, protocol, form):
    (call,) = replay(model_server, f"{protocol}/tool-call.{form}").tool_calls

    assert (call["name"], call["args"]) == ("get_weather", {"city": "Paris"})
    assert call["id"]


@each_chat_protocol
@both_forms
def test_a_cut_off(model_server, protocol, form):
    reply = replay(model_server, f"{protocol}/max-tokens.{form}")

    assert (reply.text, reply.cut_off) == ("Once upon a", True)


@each_chat_protocol
@pytest.mark.parametrize(
    ("name", "cause"), [("400", "bad_request"), ("401", "auth"), ("context", "context_length")]
)
def test_errors(model_server, protocol, name, cause):
    error = failure(replay, model_server, f"{protocol}/error-{name}.json")

    assert (error.cause, error.fatal, error.retryable) == (cause, cause == "auth", False)
    assert error.body["error"]["message"] in error.message


def test_a_dial_stream_keeps_its_stages_attachments_and_state(model_server):
    whole, streamed = (replay(model_server, f"dial/text.{form}") for form in ("json", "sse"))

    assert streamed.body["choices"] == whole.body["choices"]
    assert (streamed.text, streamed.usage) == ("Paris", whole.usage)


def test_an_error_in_a_stream_fails_the_call_in_spite_of_the_end_marker(model_server):
    error = failure(replay, model_server, "dial/error-mid-stream.sse")

    assert (error.cause, error.retryable) == ("server_error", True)
    assert "Upstream failed" in error.message


@given(st.sampled_from([b"\n", b"\r\n", b"\r"]), st.sets(st.integers(0, 70)))
def test_events_do_not_depend_on_line_ends_or_on_where_the_stream_is_cut(line_end, cuts):
    stream = "\ufeffdata: é\n\n: ping\n\nevent: x\ndata:a\ndata: b\n\ndata: [DONE]".encode()
    stream = stream.replace(b"\n", line_end)
    edges, parser = [0, *sorted(cuts), 99], EventParser()

    pieces = filter(None, (stream[start:end] for start, end in pairwise(edges)))
    events = [data for piece in pieces for data in parser.feed(piece)] + parser.close()

    assert events == ["é".encode(), b"a\nb", b"[DONE]"]
