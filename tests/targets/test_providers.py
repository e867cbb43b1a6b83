"""Replies as particular providers write them."""

import json

import pytest

from evalsite.core.protocols import get_protocol
from evalsite.core.targets.calls import CallError
from evalsite.core.targets.prices import cost_of
from tests.targets.calling import ask, each_chat_protocol, failure, spec_of

GATEWAY = "https://gateway.example/v1"


def ended(protocol, reason):
    if protocol == "chat":
        return {"choices": [{"message": {"content": "Par"}, "finish_reason": reason}]}
    if protocol == "messages":
        return {"content": [text("Par")], "stop_reason": reason}
    details = {"reason": reason}
    return {"status": "incomplete", "incomplete_details": details, "output": [said("Par")]}


def text(words):
    return {"type": "text", "text": words}


def said(words):
    return {"type": "message", "content": [{"type": "output_text", "text": words}]}


def read(protocol, body):
    return get_protocol(protocol).read(body)


def streamed(*deltas):
    assembler = get_protocol("chat").assembler()
    for delta in deltas:
        assembler.feed(json.dumps({"choices": [{"delta": delta}]}).encode())
    return read("chat", assembler.body())


@each_chat_protocol
@pytest.mark.parametrize(
    "reason",
    ["error", "insufficient_system_resource", "abort", "network_error", "OTHER", "timeout", 7],
)
def test_an_unknown_reason_to_stop_is_a_failure(protocol, reason):
    error = failure(read, protocol, ended(protocol, reason))

    assert (error.cause, error.retryable) == ("server_error", True)
    assert str(reason) in error.message


@each_chat_protocol
def test_an_unfinished_answer_is_asked_for_again(model_server, protocol):
    model_server.queue(ended(protocol, "error"), "Paris")

    reply = ask(model_server.target(protocol=protocol), retries=1)

    assert (reply.text, reply.attempts) == ("Paris", 2)


@pytest.mark.parametrize(
    ("protocol", "body"),
    [
        ("chat", {"choices": [{"message": {"content": "Par"}, "error": {"code": 502}}]}),
        ("chat", {"choices": [{"finish_reason": "error"}]}),
        ("responses", {"status": "cancelled", "output": [said("Par")]}),
    ],
)
def test_other_signs_of_an_outage(protocol, body):
    with pytest.raises(CallError) as caught:
        read(protocol, body)

    assert caught.value.retryable


@pytest.mark.parametrize("protocol", ["chat", "messages"])
@pytest.mark.parametrize(
    ("reason", "refused", "cut_off"),
    [
        *((each, False, False) for each in (None, "", "STOP", "eos", "eos_token", "end_turn")),
        *((each, False, True) for each in ("model_length", "MAX_TOKENS")),
        *((each, True, False) for each in ("content_filter: PROHIBITED_CONTENT", "SAFETY")),
        *(
            (each, True, False)
            for each in ("sensitive", "guardrail_intervened", "IMAGE_RECITATION")
        ),
    ],
)
def test_known_reasons_to_stop(protocol, reason, refused, cut_off):
    reply = read(protocol, ended(protocol, reason))

    assert (reply.text, reply.refused, reply.cut_off) == ("Par", refused, cut_off)


@pytest.mark.parametrize("message", [{}, {"message": None}])
def test_a_filtered_reply_needs_no_message(message):
    choice = {"finish_reason": "content_filter: PROHIBITED_CONTENT", **message}

    assert read("chat", {"choices": [choice]}).refused


def chat(**message):
    return {"choices": [{"message": message}]}


@pytest.mark.parametrize(
    ("protocol", "body", "answer", "refused"),
    [
        ("chat", chat(content=None, audio={"transcript": "Paris"}), "Paris", False),
        ("chat", chat(content=[{"type": "output_text", "text": "Paris"}]), "Paris", False),
        ("chat", chat(content=[{"type": "refusal", "refusal": "No."}]), "No.", True),
        ("messages", {"stop_reason": "refusal"}, "", True),
        (
            "responses",
            {"output": [said("Hm.") | {"phase": "commentary"}, said("Oui")]},
            "Oui",
            False,
        ),
    ],
)
def test_an_answer_is_found_in_any_of_its_places(protocol, body, answer, refused):
    reply = read(protocol, body)

    assert (reply.text, reply.refused) == (answer, refused)


@pytest.mark.parametrize("protocol", ["chat", "responses", "http"])
@pytest.mark.parametrize(
    ("usage", "tokens"),
    [
        ({"prompt_tokens": 8, "completion_tokens": 43, "total_tokens": 501}, (8, 493)),
        ({"input_tokens": 8, "output_tokens": 43, "total_tokens": 501}, (8, 493)),
        ({"prompt_tokens": 8, "total_tokens": 501}, (8, 493)),
        ({"prompt_tokens": 8, "completion_tokens": 43, "total_tokens": 51}, (8, 43)),
        ({"prompt_tokens": 8, "completion_tokens": 43, "total_tokens": 0}, (8, 43)),
        (
            {"prompt_tokens": 8, "completion_tokens": 43, "total_tokens": 151}
            | {"prompt_tokens_details": {"cached_tokens": 100}},
            (108, 43),
        ),
    ],
)
def test_tokens_that_only_the_total_holds_are_counted(protocol, usage, tokens):
    found = read(protocol, ended(protocol, "length") | {"usage": usage}).usage

    assert (found.input_tokens, found.output_tokens) == tokens


THOUSANDS = {"input_tokens": 1000, "output_tokens": 1000}
SEARCH = {"type": "web_search_call", "id": "s", "action": {"type": "search", "query": "capital"}}
ONE_HOUR = {
    "cache_creation_input_tokens": 10_000,
    "cache_creation": {"ephemeral_1h_input_tokens": 10_000, "ephemeral_5m_input_tokens": 0},
}
COMPACTED = [{"type": "compaction", "input_tokens": 180_000, "output_tokens": 3000}, THOUSANDS]
ADVISED = [THOUSANDS, {"type": "advisor_message", "model": "claude-opus-4-6", **THOUSANDS}]
OWN_KEY = {"cost": 0.01, "is_byok": True, "cost_details": {"upstream_inference_cost": 0.2}}
SONNET = "claude-sonnet-4-5"


@pytest.mark.parametrize(
    ("protocol", "model", "body", "usage", "dollars"),
    [
        ("chat", "gpt-5", {"service_tier": "default"}, {}, 0.01125),
        ("chat", "gpt-5", {"service_tier": "flex"}, {}, 0.005625),
        ("responses", "gpt-5", {"service_tier": "priority"}, {}, 0.0225),
        ("responses", "gpt-5", {"output": [SEARCH, SEARCH]}, {}, 0.03125),
        ("chat", "gpt-4", {"model": "gpt-4o-mini-2024-07-18"}, {}, 0.00075),
        ("chat", "our-deployment", {"model": "gpt-4o-mini"}, {}, 0.00075),
        ("chat", "gpt-4o-mini", {"model": "our-deployment"}, {}, 0.00075),
        ("chat", "gpt-4o-mini", {}, {"prompt_cache_hit_tokens": 1000}, 0.000675),
        ("messages", SONNET, {}, ONE_HOUR, 0.078),
        ("messages", SONNET, {}, {"server_tool_use": {"web_search_requests": 3}}, 0.048),
        ("messages", SONNET, {}, {"iterations": COMPACTED}, 0.603),
        ("messages", SONNET, {}, {"iterations": ADVISED}, 0.048),
        ("messages", SONNET, {}, {"iterations": [None, {}]}, 0.018),
        ("chat", "gpt-5", {}, {"cost": 0.95}, 0.95),
        ("responses", "vendor/new", {}, {"cost": 0}, 0),
        ("messages", "vendor/new", {}, OWN_KEY, 0.21),
        ("chat", "sonar", {}, {"cost": {"total_cost": 0.006}}, 0.006),
        ("chat", "grok-4", {}, {"cost_in_usd_ticks": 25_000_000}, 0.0025),
        ("chat", "gpt-4o-mini", {}, {"cost": -1}, 0.00075),
        ("chat", "gpt-4o-mini", {}, {"cost": "free"}, 0.00075),
    ],
)
def test_the_cost_is_what_is_billed(protocol, model, body, usage, dollars):
    reply = read(protocol, ended(protocol, "max_tokens") | body | {"usage": THOUSANDS | usage})

    assert cost_of(spec_of(url=GATEWAY, model=model), reply.usage) == pytest.approx(dollars)


@pytest.mark.parametrize("model", ["gpt-4o-audio-preview", "gemini-2.5-flash", SONNET, "gpt-5"])
def test_every_kind_of_token_at_once_has_a_price(model):
    details = {"cached_tokens": 300, "cache_write_tokens": 200, "audio_tokens": 900}
    usage = THOUSANDS | {"input_tokens_details": details, "output_tokens_details": details}

    reply = read("chat", ended("chat", "stop") | {"usage": usage})

    assert cost_of(spec_of(url=GATEWAY, model=model), reply.usage) > 0


def test_an_own_price_counts_every_iteration_and_wins_over_the_bill():
    usage = THOUSANDS | {"iterations": COMPACTED, "cost": 9}
    spec = spec_of(url=GATEWAY, price={"input": 1, "output": 1})

    reply = read("messages", {"content": [], "usage": usage})

    assert cost_of(spec, reply.usage) == pytest.approx(0.185)


def thinking(words):
    return {"type": "thinking", "thinking": [text(words)]}


@pytest.mark.parametrize(
    "contents",
    [
        [[thinking("Hm, yes"), text("Par")], "is"],
        ["", [thinking("Hm,")], [thinking(" yes")], "Par", [text("is")], ""],
    ],
)
def test_a_stream_may_mix_parts_and_text(contents):
    reply = streamed(*({"content": each} for each in contents))

    assert (reply.text, reply.reasoning) == ("Paris", "Hm, yes")


def test_a_new_name_after_whole_arguments_is_a_new_call():
    reply = streamed(piece("{}", "f", index=0), piece("", "g", index=0), piece("{}", index=0))

    assert [(call["name"], call["args"]) for call in reply.tool_calls] == [("f", {}), ("g", {})]


def piece(arguments, name=None, **keys):
    return {"tool_calls": [{"function": {"name": name, "arguments": arguments}, **keys}]}


@pytest.mark.parametrize(
    "deltas",
    [
        [piece('{"x":1}', "f", index=0, id="a"), piece('{"x":2}', "f", index=0, id="b")],
        [piece('{"x":1}', "f", index=0, id=""), piece('{"x":2}', "f", index=0, id="")],
        [piece('{"x":', "f", id="a"), piece("1}"), piece("", "f", id="b"), piece('{"x":2}')],
        [
            *(piece('{"x":', "f", index=0, id=each) for each in "ab"),
            *(piece("1}", index=0, id="a"), piece("2}", index=0, id="b")),
        ],
        [
            *(piece('{"x":', "f", index=0, id="a"), piece("1}", "f", index=0, id="a")),
            *(piece('{"x":', "f", index=1, id="a"), piece("2}", index=1, id="new")),
        ],
    ],
)
def test_streamed_calls_are_told_apart(deltas):
    calls = streamed(*deltas).tool_calls

    assert [(call["name"], call["args"]) for call in calls] == [("f", {"x": 1}), ("f", {"x": 2})]


REAL, EMPTY = {"name": "f", "arguments": "{}"}, {"name": "", "arguments": ""}


@pytest.mark.parametrize(
    "message",
    [
        {"tool_calls": [{"function": REAL}], "function_call": EMPTY},
        {"tool_calls": [{"function": REAL}], "function_call": REAL},
        {"tool_calls": [{"function": EMPTY}, {"function": REAL}, {"id": None}]},
        {"tool_calls": [], "function_call": REAL},
    ],
)
def test_an_empty_or_repeated_call_is_no_call(message):
    for reply in (read("chat", {"choices": [{"message": message}]}), streamed(message)):
        assert [call["name"] for call in reply.tool_calls] == ["f"]


def test_the_answer_is_what_follows_a_hosted_search():
    search = {"type": "server_tool_use", "id": "s", "name": "web_search"}
    blocks = [search | {"input": {"query": "capital"}}, {"type": "web_search_tool_result"}]
    bodies = {
        "messages": {"content": [text("Let me search."), *blocks, text("Par"), text("is")]},
        "responses": {"output": [said("Let me search."), SEARCH, said("Paris")]},
    }

    for protocol, body in bodies.items():
        reply = read(protocol, body)
        assert reply.text == "Paris"
        assert reply.tool_calls == [{"id": "s", "name": "web_search", "args": {"query": "capital"}}]


@pytest.mark.parametrize(
    ("item", "name", "args"),
    [
        ({"type": "file_search_call", "queries": ["a"]}, "file_search", {"queries": ["a"]}),
        ({"type": "code_interpreter_call", "code": "1+1"}, "code_interpreter", {"code": "1+1"}),
        ({"type": "mcp_call", "name": "roll", "arguments": '{"d": 6}'}, "roll", {"d": 6}),
    ],
)
def test_every_hosted_tool_is_a_call(item, name, args):
    reply = read("responses", {"output": [said("Wait."), item, said("2")]})

    assert (reply.text, reply.tool_calls) == ("2", [{"id": None, "name": name, "args": args}])


@pytest.mark.parametrize(
    ("resource", "answer"),
    [
        ({"text": "Paris"}, "See:\nParis"),
        ({"blob": "UGFyaXM=", "mimeType": "text/plain; charset=utf-8"}, "See:\nParis"),
        ({"blob": "UGFyaXM=", "mimeType": "image/png"}, "See:"),
    ],
)
def test_an_embedded_text_resource_is_part_of_the_answer(resource, answer):
    embedded = {"type": "resource", "resource": {"uri": "note://1", **resource}}

    assert read("mcp", {"content": [text("See:"), embedded]}).text == answer


@pytest.mark.parametrize(
    ("protocol", "section", "setting"),
    [("messages", "output_config", "effort"), ("responses", "text", "verbosity")],
)
def test_a_judges_settings_are_sent_with_our_format(model_server, protocol, section, setting):
    params = {section: {setting: "low", "format": {"type": "text"}}}

    ask(model_server.target(protocol=protocol, params=params), schema={"type": "object"})

    sent = model_server.requests[0].json[section]
    assert (sent[setting], sent["format"]["type"]) == ("low", "json_schema")
