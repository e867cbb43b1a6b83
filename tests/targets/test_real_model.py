"""Against a real server of all three protocols, such as llama.cpp."""

import json
import os

import pytest

from tests.targets.calling import ask, each_chat_protocol, failure, streamed_or_not, with_client
from tests.targets.test_history import converse, transcript, user

pytestmark = pytest.mark.real_model

KEY = os.environ.get("EVALSITE_TEST_MODEL_KEY")


def target(protocol="chat", **params):
    return {
        "url": os.environ["EVALSITE_TEST_MODEL_URL"],
        "model": os.environ.get("EVALSITE_TEST_MODEL", "smol"),
        "protocol": protocol,
        "params": {"temperature": 0, "max_tokens": 6, **params},
    }


@each_chat_protocol
@streamed_or_not
def test_a_conversation_carries_its_history(protocol, stream):
    questions = ["Tell a story.", "Go on.", "Tell a long story."]

    reply = converse(
        {**target(protocol, stream=stream), "key": KEY}, [[user(q)] for q in questions]
    )

    said = transcript(reply.sent["body"])
    assert [text for role, text in said if role == "user"] == questions
    assert [role for role, text in said if text].count("assistant") == 2
    assert reply.text and reply.cut_off
    assert (reply.usage.output_tokens, reply.usage.input_tokens > 40) == (6, True)
    assert (reply.first_token_ms is not None) == stream


@each_chat_protocol
def test_a_wrong_key_is_fatal(protocol):
    assert failure(ask, target(protocol), key="not-the-key").fatal


def test_a_judge_gets_structured_output():
    city = {"type": "string", "enum": ["Paris", "Rome"]}
    schema = {"type": "object", "properties": {"city": city}, "required": ["city"]}

    reply = ask(
        target(max_tokens=40), [user("Capital of France?")], schema=schema, key=KEY, timeout=120
    )

    assert json.loads(reply.text)["city"] in city["enum"]


def test_embeddings():
    found = with_client(target(), lambda client: client.embed(["a cat", "a dog"]), key=KEY)

    assert len(found.vectors) == 2 and found.vectors[0] != found.vectors[1]
    assert found.usage.input_tokens > 0
