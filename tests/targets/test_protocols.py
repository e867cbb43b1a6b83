from tests.fixtures.model_server import Answer
from tests.targets.calling import ask, each_chat_protocol, streamed_or_not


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
