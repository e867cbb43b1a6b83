import pytest

from evalsite.core.protocols import get_protocol
from tests.fixtures.model_server import Answer
from tests.targets.calling import (
    ask,
    each_chat_protocol,
    failure,
    send,
    spec_of,
    streamed_or_not,
    with_client,
)

SYSTEM = {"role": "system", "content": "Be brief"}
USER = {"role": "user", "content": "Hi"}


@each_chat_protocol
@streamed_or_not
def test_every_protocol_gives_a_reply_of_one_shape(model_server, protocol, stream):
    calls = [{"name": "weather", "args": {"city": "Zürich"}}, {"name": "time", "args": {}}]
    model_server.queue(Answer("Let me look 👀", tool_calls=calls, usage=(1000, 500)))
    price = {"input": 1, "output": 4}

    reply = ask(model_server.target(protocol=protocol, params={"stream": stream}, price=price))

    assert reply.text == "Let me look 👀"
    assert reply.tool_calls == [{"id": "call_0", **calls[0]}, {"id": "call_1", **calls[1]}]
    assert (reply.usage.input_tokens, reply.usage.output_tokens, reply.cost) == (1000, 500, 0.003)
    assert (reply.status, reply.attempts, reply.refused, reply.cut_off) == (200, 1, False, False)
    assert (reply.first_token_ms is not None) == stream
    assert reply.sent["body"] == model_server.requests[0].json


@each_chat_protocol
@streamed_or_not
def test_refusals_and_cut_offs_are_flagged_answers(model_server, protocol, stream):
    model_server.queue(Answer("I can't help", refused=True), Answer("Once upon", cut_off=True))
    target = model_server.target(protocol=protocol, params={"stream": stream})

    refusal, cut = ask(target), ask(target)

    assert (refusal.text, refusal.refused, refusal.cut_off) == ("I can't help", True, False)
    assert (cut.text, cut.refused, cut.cut_off) == ("Once upon", False, True)


@each_chat_protocol
def test_a_stream_is_assembled_into_the_ordinary_body(model_server, protocol):
    model_server.respond = lambda _: Answer("Checking", [{"name": "add", "args": {"a": [1, 2]}}])

    whole = ask(model_server.target(protocol=protocol))
    streamed = ask(model_server.target(protocol=protocol, params={"stream": True}))

    assert streamed.body == whole.body


@pytest.mark.parametrize(
    ("protocol", "expected"),
    [
        ("chat", {"messages": [SYSTEM, USER]}),
        ("responses", {"instructions": "Be brief", "input": [{"type": "message", **USER}]}),
        ("messages", {"system": "Be brief", "messages": [USER], "max_tokens": 4096}),
    ],
)
def test_a_body_holds_only_what_was_written_and_what_is_required(model_server, protocol, expected):
    ask(model_server.target(protocol=protocol), [SYSTEM, USER])

    assert model_server.requests[0].json == {"model": "scripted", **expected}


def test_params_and_the_model_fill_only_the_gaps_of_a_body(model_server):
    target = model_server.target(params={"temperature": 0, "top_p": 0.5, "stream": True})
    body = {"messages": [USER], "temperature": 1, "model": "other"}

    send(target, json=body)

    options = {"top_p": 0.5, "stream": True, "stream_options": {"include_usage": True}}
    assert model_server.requests[0].json == body | options
    assert "top_p" not in body


def test_null_stream_options_are_left_out_for_servers_that_refuse_them(model_server):
    ask(model_server.target(params={"stream": True, "stream_options": None}))

    assert "stream_options" not in model_server.requests[0].json


def test_max_tokens_among_the_params_holds_for_responses_too(model_server):
    ask(model_server.target(protocol="responses", params={"max_tokens": 20}))

    assert model_server.requests[0].json["max_output_tokens"] == 20
    assert "max_tokens" not in model_server.requests[0].json


@pytest.mark.parametrize(
    ("fields", "header", "value"),
    [
        ({}, "Authorization", "Bearer the-secret"),
        ({"protocol": "responses"}, "Authorization", "Bearer the-secret"),
        ({"protocol": "messages"}, "x-api-key", "the-secret"),
        ({"api_key_header": "Api-Key"}, "Api-Key", "the-secret"),
    ],
)
def test_the_key_goes_in_its_header_and_is_not_recorded(model_server, fields, header, value):
    reply = ask(model_server.target(**fields), key=" the-secret\n")

    assert model_server.requests[0].headers[header] == value
    assert reply.sent["headers"][header.lower()] == "[hidden]"
    assert "the-secret" not in repr(reply)


@pytest.mark.parametrize("ending", ["", "/", "/chat/completions"])
def test_the_address_may_be_typed_in_several_ways(model_server, ending):
    ask({"url": f"{model_server.url}{ending}?api-version=2024-10-21"})

    assert model_server.requests[0].target == "/v1/chat/completions?api-version=2024-10-21"


def test_a_path_chooses_among_a_models_protocols(model_server):
    target = model_server.target(other_protocols=["responses"])

    assert send(target, path="/responses", json={"input": "Hi"}).text == "Hi"
    assert send(target, method="GET", path="/models").body["data"][0] == {"id": "scripted"}


@pytest.mark.parametrize(
    ("protocol", "keys"),
    [
        ("chat", ("response_format", "json_schema")),
        ("responses", ("text", "format")),
        ("messages", ("output_config", "format")),
    ],
)
def test_a_judge_asks_for_structured_output(model_server, protocol, keys):
    closed = {"type": "object", "properties": {}, "required": [], "additionalProperties": False}

    for schema in (closed, {"type": "object"}):
        ask(model_server.target(protocol=protocol), schema=schema)

    strict, loose = (request.json[keys[0]][keys[1]] for request in model_server.requests)
    assert strict["schema"] == closed
    assert strict.get("strict", True) and not loose.get("strict")


def test_embeddings_come_in_order_with_their_cost(model_server):
    target = model_server.target(price={"input": 1000, "output": 0}, params={"temperature": 0})
    texts = [f"word{number % 2}" for number in range(100)]

    found = with_client(target, lambda client: client.embed(texts))

    assert found.vectors == found.vectors[:2] * 50 and found.vectors[0] != found.vectors[1]
    assert (found.usage.input_tokens, found.cost) == (100, 0.1)
    assert set(model_server.requests[0].json) == {"model", "input"}


def test_missing_embeddings_are_an_error(model_server):
    model_server.queue({"data": [{"embedding": [0.5, None]}]})

    error = failure(with_client, model_server.target(), lambda client: client.embed(["a"]))

    assert error.cause == "bad_reply"


def test_the_final_answer_of_a_response_is_preferred_to_its_commentary(model_server):
    def message(phase, text):
        return {
            "type": "message",
            "phase": phase,
            "content": [{"type": "output_text", "text": text}],
        }

    output = [{"type": "reasoning"}, message("commentary", "Hm"), message("final_answer", "4")]
    model_server.queue({"status": "completed", "output": output})

    assert ask(model_server.target(protocol="responses")).text == "4"


def test_tool_arguments_that_are_not_json_are_kept_raw(model_server):
    call = {"id": "c", "function": {"name": "add", "arguments": '{"a": '}}
    model_server.queue({"choices": [{"message": {"tool_calls": [call]}}]})

    reply = ask(model_server.target())

    assert reply.tool_calls == [{"id": "c", "name": "add", "args": None, "raw_args": '{"a": '}]
    assert (reply.text, reply.usage.input_tokens, reply.cost) == ("", None, None)


@pytest.mark.parametrize(
    ("protocol", "body", "words"),
    [
        ("chat", {"messages": [USER]}, None),
        ("chat", {"messages": "${{history}}"}, None),
        ("chat", {"input": "Hi"}, "with `messages`"),
        ("chat", {"messages": []}, "at least one"),
        ("chat", {"messages": [USER, {"role": ["x"]}]}, "messages[1] needs a `role`"),
        ("responses", {"input": "${{question}}"}, None),
        ("responses", {"messages": [USER]}, "with `input`"),
        ("messages", {"messages": [SYSTEM, USER]}, "`system`, beside"),
        ("http", [1], None),
    ],
)
def test_a_body_that_does_not_fit_is_explained(protocol, body, words):
    problems = get_protocol(protocol).check_body(body, spec_of())

    assert [words in problem for problem in problems] == ([True] if words else [])
