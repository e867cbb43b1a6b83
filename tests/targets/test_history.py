import pytest

from evalsite.core.protocols import get_protocol
from evalsite.core.targets.calls import Call
from tests.fixtures.model_server import Answer
from tests.targets.calling import ask, each_chat_protocol, streamed_or_not, with_client

SYSTEM = {"role": "system", "content": "Be brief"}
LOOK_UP = Answer("Looking", [{"name": "weather", "args": {"city": "Rome"}}])
RESULT = {"role": "tool", "tool_call_id": "call_0", "content": "Sunny"}


def user(text):
    return {"role": "user", "content": text}


def assistant(text):
    return {"role": "assistant", "content": text}


def converse(target, turns):
    """Send the turns, and give the last reply."""
    protocol = get_protocol(target.get("protocol", "chat"))

    async def action(client):
        reply = None
        for messages in turns:
            body = protocol.body_for(messages)
            if reply:
                earlier = protocol.asked(reply.sent) + reply.as_messages()
                body = protocol.with_history(body, earlier, client.spec)
            reply = await client.send(Call(json=body))
        return reply

    return with_client(target, action, key=target.pop("key", None), timeout=120)


def transcript(body):
    """Who said what, whatever the protocol."""
    system = body.get("system") or body.get("instructions")
    said = [("system", system)] if system else []
    for message in body.get("messages") or body["input"]:
        content = message["content"]
        text = content if isinstance(content, str) else "".join(p["text"] for p in content)
        said.append((message["role"], text))
    return said


@each_chat_protocol
@streamed_or_not
def test_the_last_turn_carries_the_whole_history_and_the_preamble_once(
    model_server, protocol, stream
):
    model_server.queue("A1", "A2")
    preamble = [SYSTEM, user("Example"), assistant("Like this")]
    target = model_server.target(protocol=protocol, params={"stream": stream})

    converse(target, [[*preamble, user(text)] for text in ("Q", "Q", "Q3")])

    assert [text for _, text in transcript(model_server.requests[-1].json)] == [
        *("Be brief", "Example", "Like this"),
        *("Q", "A1", "Q", "A2", "Q3"),
    ]


@each_chat_protocol
def test_a_system_prompt_lasts_until_a_turn_replaces_it(model_server, protocol):
    other = {"role": "system", "content": "Be wordy"}

    converse(
        model_server.target(protocol=protocol),
        [[SYSTEM, user("1")], [user("2")], [other, user("3")]],
    )

    prompts = [
        [t for role, t in transcript(r.json) if role == "system"] for r in model_server.requests
    ]
    assert prompts == [["Be brief"], ["Be brief"], ["Be wordy"]]


@each_chat_protocol
def test_a_body_that_holds_its_own_history_is_not_doubled(model_server, protocol):
    converse(
        model_server.target(protocol=protocol),
        [[user("1")], [user("1"), assistant("Scripted"), user("2")]],
    )

    assert [text for _, text in transcript(model_server.requests[-1].json)] == [
        "1",
        "Scripted",
        "2",
    ]


@each_chat_protocol
@pytest.mark.parametrize("text", ["Looking", ""])
@pytest.mark.parametrize(("second", "result"), [(RESULT, b"Sunny"), (user("So?"), b"not run")])
def test_a_tool_call_stays_in_the_history_with_a_result(
    model_server, protocol, text, second, result
):
    model_server.queue(Answer(text, LOOK_UP.tool_calls))

    converse(model_server.target(protocol=protocol), [[user("Weather?")], [second]])

    sent = model_server.requests[-1].raw
    assert (sent.count(b"call_0"), sent.count(result)) == (2, 1)
    assert text.encode() in sent and b"Rome" in sent and b'"content":""' not in sent


@pytest.mark.parametrize(
    ("protocol", "word"), [("responses", "function_call"), ("messages", "tool_use")]
)
def test_a_recorded_tool_exchange_is_translated(model_server, protocol, word):
    call = {"id": "call_0", "function": {"name": "weather", "arguments": '{"city": "Rome"}'}}
    messages = [user("Weather?"), {"role": "assistant", "tool_calls": [call]}, RESULT, user("So?")]

    ask(model_server.target(protocol=protocol), messages)

    sent = model_server.requests[0].raw.decode()
    assert f'"{word}"' in sent and sent.count("call_0") == 2 and "tool_calls" not in sent


def test_dial_state_goes_back_with_the_answer(model_server):
    message = {"content": "Hi", "custom_content": {"stages": [{}], "state": {"turn": 1}}}
    model_server.queue({"choices": [{"message": message}]})

    converse(model_server.target(), [[user("1")], [user("2")]])

    assert model_server.requests[1].messages[1]["custom_content"] == {"state": {"turn": 1}}
