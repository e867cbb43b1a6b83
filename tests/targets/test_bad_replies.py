"""Whatever a target sends, it harms at most its own call."""

import gzip
import json
import tracemalloc
from itertools import repeat

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evalsite.core.targets.calls import CallError
from tests.fixtures.model_server import Answer
from tests.targets.calling import HELLO, ask, each_chat_protocol, failure, with_client
from tests.targets.model_replies import event

MEGABYTE = 2**20


def chat_reply(content, rest=b""):
    return Answer(raw=b'{"choices": [{"message": {"content": "%s"}}]%s}' % (content, rest))


def chat_stream(*pieces):
    deltas = [event({"choices": [{"delta": {"content": piece}}]}) for piece in pieces]
    return Answer(chunks=[*deltas, event("[DONE]")])


def error_then_answer(server, **options):
    """The first call's error, once a second call on the same client has worked."""

    async def action(client):
        with pytest.raises(CallError) as caught:
            await client.ask(HELLO)
        assert (await client.ask(HELLO)).text == "Hello there"
        return caught.value

    return with_client(server.target(), action, connections=1, **options)


@pytest.mark.parametrize("content", [rb"a\u0000b", b"a\x00b", rb"a\ud800b", b"a\xffb"])
def test_text_that_cannot_be_stored_is_replaced(model_server, content):
    model_server.queue(chat_reply(content))

    reply = ask(model_server.target())

    assert reply.text == reply.body["choices"][0]["message"]["content"] == "a\ufffdb"


def test_a_stream_is_cleaned_after_its_pieces_are_joined(model_server):
    model_server.queue(chat_stream("\ud83d", "\ude00", "\x00", "\ud83d"))

    assert ask(model_server.target()).text == "😀\ufffd\ufffd"


@pytest.mark.parametrize(
    "number", [b"NaN", b"-Infinity", b"1e999", b"-5", b"9" * 30, b'"7"', b"true"]
)
def test_an_unbelievable_count_is_unknown(model_server, number):
    model_server.queue(chat_reply(b"ok", b', "usage": {"prompt_tokens": %s}' % number))

    reply = ask(model_server.target(price={"input": 1, "output": 0}))

    assert (reply.text, reply.usage.input_tokens, reply.cost) == ("ok", None, None)
    json.dumps(reply.body, allow_nan=False)


@pytest.mark.parametrize("depth", [101, 100_000])
def test_deep_nesting_is_refused(model_server, depth):
    model_server.queue(chat_reply(b"ok", b', "x": ' + b"[" * depth + b"]" * depth))

    assert "nested" in error_then_answer(model_server).message


@pytest.mark.parametrize("form", ["plain", "stream", "bomb", "error"])
def test_a_huge_reply_is_dropped_without_being_held(model_server, monkeypatch, form):
    monkeypatch.setenv("EVALSITE_MAX_REPLY_MB", "1")
    block = b" " * MEGABYTE
    headers = {"Content-Type": "text/event-stream" if form == "stream" else "application/json"}
    chunks = repeat(block, 100)
    if form == "bomb":
        headers["Content-Encoding"] = "gzip"
        chunks = [gzip.compress(block * 100, compresslevel=1)]
    model_server.queue(
        Answer(chunks=chunks, headers=headers, status=500 if form == "error" else 200)
    )

    tracemalloc.start()
    try:
        error = error_then_answer(model_server, retries=3)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()

    assert (error.cause, error.attempts) == ("too_large", 1)
    assert peak < 20 * MEGABYTE


def test_a_compressed_reply_is_read_and_a_corrupt_one_is_an_error(model_server):
    headers = {"Content-Encoding": "gzip"}
    good = gzip.compress(chat_reply(b"ok").raw)
    model_server.queue(Answer(raw=good, headers=headers), Answer(raw=b"not gzip", headers=headers))

    assert ask(model_server.target()).text == "ok"
    assert error_then_answer(model_server).cause == "connection"


@pytest.mark.parametrize("raw", [b"<html>Sign in</html>", b"", b"[]", b'{"choices": []}'])
@each_chat_protocol
def test_a_reply_of_another_shape_is_not_an_empty_answer(model_server, protocol, raw):
    model_server.queue(Answer(raw=raw))

    error = failure(ask, model_server.target(protocol=protocol), retries=3)

    assert (error.cause, error.status, error.attempts) == ("bad_reply", 200, 1)


def test_an_echoed_key_is_hidden_however_it_is_spelled(model_server):
    model_server.queue(chat_reply(rb"is sk\u002dsecret\/key"), chat_stream("is sk-sec", "ret/key"))

    for _ in range(2):
        reply = ask(model_server.target(), key="sk-secret/key")
        assert reply.text == "is [hidden]" and "secret" not in repr(reply)


def test_a_long_error_page_is_shortened(model_server):
    model_server.queue(Answer(status=502, raw=b"<p>Bad\x00gateway</p>\n" * 10_000))

    error = failure(ask, model_server.target())

    assert len(error.message) < 600 and len(error.body) < 600 and "\x00" not in error.message


VOCABULARY = """choices message delta content text type index tool_calls function name arguments
usage error output response response.completed message_start message_stop content_block status
content_block_start content_block_delta message_delta tool_use input code refusal partial_json"""
WORDS = st.sampled_from(VOCABULARY.split())
VALUES = st.recursive(
    st.none() | st.integers(-1, 1) | WORDS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS, inner, max_size=4),
    max_leaves=12,
)


@each_chat_protocol
@settings(max_examples=15)
@given(st.lists(st.dictionaries(WORDS, VALUES, max_size=3), min_size=1, max_size=3))
def test_any_json_gives_a_reply_or_a_call_error(model_server, protocol, values):
    ends = [event({"type": "message_stop"}), event("[DONE]")]
    for answer in (Answer(json=values[0]), Answer(chunks=[*map(event, values), *ends])):
        model_server.queue(answer)
        try:
            text = ask(model_server.target(protocol=protocol)).text
        except CallError as error:
            text = error.message
        assert isinstance(text, str)
