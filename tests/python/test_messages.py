"""Each framework runs the same exchange against the scripted model, and is read alike."""

import asyncio
import json

import pytest

from evalsite.python.messages import read_messages
from tests.fixtures.model_server import Answer

QUESTION, ANSWER = "Where is order 7?", "It has shipped."
EXCHANGE = [
    ("user", QUESTION, []),
    ("assistant", "", [("find_order", {"number": 7})]),
    ("tool", "shipped", []),
    ("assistant", ANSWER, []),
]


def find_order(number: int) -> str:
    """Looks an order up."""
    return "shipped"


@pytest.fixture
def model(model_server):
    call = {"name": "find_order", "args": {"number": 7}}
    model_server.queue(Answer("", [call], usage=(10, 3)), Answer(ANSWER, usage=(20, 4)))
    return model_server


def outline(recorded):
    def calls(message):
        made = (each["function"] for each in message.get("tool_calls", []))
        return [(each["name"], json.loads(each["arguments"])) for each in made]

    return [(each["role"], each["content"], calls(each)) for each in recorded.messages]


def tokens(recorded):
    return recorded.input_tokens, recorded.output_tokens


def pydantic_agent(model, **options):
    from pydantic_ai import Agent
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    provider = OpenAIProvider(base_url=model.url, api_key="none")
    return Agent(OpenAIChatModel("m", provider=provider), tools=[find_order], **options)


def test_pydantic_ai(model):
    result = asyncio.run(pydantic_agent(model).run(QUESTION))

    for given in (result, result.all_messages()):
        recorded = read_messages(given)
        assert (outline(recorded), tokens(recorded)) == (EXCHANGE, (30, 7))
    asking, answered = recorded.messages[1:3]
    assert asking["tool_calls"][0]["id"] == answered["tool_call_id"] != ""


def test_the_turns_that_an_agent_remembers_count_once(model):
    model.queue(Answer("Tomorrow.", usage=(40, 2)))

    async def converse(agent):
        first = await agent.run(QUESTION)
        return await agent.run("When does it come?", message_history=first.all_messages())

    second = asyncio.run(converse(pydantic_agent(model)))

    for given in (second.all_messages(), second.new_messages()):
        recorded = read_messages(given, earlier_turns=1)
        assert outline(recorded) == [
            ("user", "When does it come?", []),
            ("assistant", "Tomorrow.", []),
        ]
        assert tokens(recorded) == (40, 2)


def test_a_structured_output_is_the_answer_and_not_a_call(model_server):
    model_server.queue(
        *(Answer("", [{"name": "final_result", "args": {"response": n}}]) for n in ("many", 7))
    )

    result = asyncio.run(pydantic_agent(model_server, output_type=int).run(QUESTION))

    said = outline(read_messages(result))
    assert [role for role, _, _ in said] == ["user", "assistant", "system", "assistant"]
    assert json.loads(said[-1][1]) == {"response": 7}
    assert not any(calls for _, _, calls in said)


@pytest.mark.parametrize("protocol", ["OpenAIChatCompletionsModel", "OpenAIResponsesModel"])
def test_the_agents_sdk(model, protocol):
    import agents
    from openai import AsyncOpenAI

    served = getattr(agents, protocol)("m", AsyncOpenAI(base_url=model.url, api_key="none"))
    agent = agents.Agent("shop", model=served, tools=[agents.function_tool(find_order)])
    agents.set_tracing_disabled(True)

    result = asyncio.run(agents.Runner.run(agent, QUESTION))

    whole, replies = read_messages(result), read_messages(result.raw_responses)
    assert (outline(whole), tokens(whole)) == (EXCHANGE, (30, 7))
    assert (outline(replies), tokens(replies)) == (EXCHANGE[1::2], (30, 7))
    assert outline(read_messages(result.to_input_list())) == EXCHANGE
    assert outline(read_messages(result.new_items)) == EXCHANGE[1:]


def test_langchain():
    from langchain_core.messages import AIMessage, AIMessageChunk, HumanMessage, ToolMessage

    def used(read, written):
        return {"input_tokens": read, "output_tokens": written, "total_tokens": read + written}

    call = {"id": "1", "name": "find_order", "args": {"number": 7}}
    thought = [{"type": "reasoning", "reasoning": "Easy."}, {"type": "text", "text": ANSWER}]
    messages = [
        HumanMessage(QUESTION),
        AIMessage("", tool_calls=[call], usage_metadata=used(10, 3)),
        ToolMessage("shipped", tool_call_id="1"),
        AIMessageChunk(thought, usage_metadata=used(20, 4)),
    ]

    for given in (messages, {"messages": messages}):
        recorded = read_messages(given)
        assert (outline(recorded), tokens(recorded)) == (EXCHANGE, (30, 7))
    assert recorded.messages[-1]["reasoning_content"] == "Easy."


def test_chat_completions(model):
    from openai import OpenAI

    create = OpenAI(base_url=model.url, api_key="none").chat.completions.create
    asked = {"role": "user", "content": [{"type": "text", "text": QUESTION}]}
    first, second = (create(model="m", messages=[asked]) for _ in range(2))
    found = {"role": "tool", "tool_call_id": "1", "content": "shipped"}

    replies = read_messages([asked, first, found, second])
    plain = read_messages([asked, first.choices[0].message, found, second.choices[0].message])

    assert (outline(replies), tokens(replies)) == (EXCHANGE, (30, 7))
    assert (outline(plain), tokens(plain)) == (EXCHANGE, (None, None))
    assert read_messages(plain.messages) == plain


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("Paris", "not a text"),
        (["Paris"], "holds a str"),
        ([{"content": "Paris"}], "`role` must be one of"),
        ([{"type": "ai", "content": "Paris"}], "Give the objects"),
        ([{"role": "assistant", "tool_calls": [{"function": {}}]}], "has no name"),
        ([{"role": "assistant", "content": [{"type": "tool_use"}]}], "as `tool_calls`"),
    ],
)
def test_what_is_no_message_is_refused(given, message):
    with pytest.raises(TypeError, match=message):
        read_messages(given)
