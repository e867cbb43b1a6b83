import pytest

from evalsite.core.protocols import get_protocol
from evalsite.core.protocols.reasoning import split_reasoning
from evalsite.core.targets.spec import TargetSpec
from tests.fixtures.model_server import Answer
from tests.targets.calling import HELLO, each_chat_protocol, send, streamed_or_not

THOUGHT = "<think>Maybe Oslo? No.</think>Bergen"


@pytest.mark.parametrize(
    ("text", "answer", "reasoning"),
    [
        (THOUGHT, "Bergen", "Maybe Oslo? No."),
        ('\n<reasoning>\nOslo?\n</reasoning>\n\n{"a": 1}', '{"a": 1}', "Oslo?"),
        ("<THINKING>Oslo?</THINKING> Bergen", "Bergen", "Oslo?"),
        ("<think>\n\n</think>\n\nBergen", "Bergen", ""),
        ("<think>It must be Oslo, or", "", "It must be Oslo, or"),
        ("<think> maybe Oslo", "", "maybe Oslo"),
        ("Maybe Oslo? No.</think>Bergen", "Bergen", "Maybe Oslo? No."),
        ("Oslo? No. </think> bergen", "bergen", "Oslo? No."),
        ('Not "Oslo"</think>"Bergen"', '"Bergen"', 'Not "Oslo"'),
        ("Try `a`:\n```\nb\n```\n</think>\nBergen", "Bergen", "Try `a`:\n```\nb\n```"),
        ("<think>a</think><think>b</think>Bergen", "Bergen", "a\n\nb"),
        ("<think>a</think>b</think>Bergen", "Bergen", "a\n\nb"),
        ("<thinking>a<reflection>b</reflection></thinking>c", "c", "a<reflection>b</reflection>"),
        ("Bergen\n<reasoning>Not Oslo.</reasoning>", "Bergen", "Not Oslo."),
        ("Sure. <think>Oslo?</think>Bergen", "Sure. Bergen", "Oslo?"),
        ("Bergen.\n<think>Or Oslo", "Bergen.", "Or Oslo"),
        ("<think>Is it `</think>`?</think>Yes", "Yes", "Is it `</think>`?"),
        ("<think>Use `a`</think>```\na\n```", "```\na\n```", "Use `a`"),
        ("<think>a</think>End it with `</think>`.", "End it with `</think>`.", "a"),
        ('<think>a</think>{"b": "c.</think>d"}', '{"b": "c.</think>d"}', "a"),
        ("<think>a</think><answer>4</answer>", "<answer>4</answer>", "a"),
        ("Bergen<think>Oslo?</think>", "Bergen", "Oslo?"),
        ("Bergen <think>Oslo?</think>\n", "Bergen", "Oslo?"),
        ("Bergen <think>Or Oslo, as", "Bergen", "Or Oslo, as"),
        ("Answer: <think>Oslo?</think>Bergen", "Answer: Bergen", "Oslo?"),
        ("Let me see:\n<think>\nOslo?\n</think>Bergen", "Let me see:\nBergen", "Oslo?"),
        ("<think>a</think>Ber<think>b</think>gen", "Bergen", "a\n\nb"),
        ("<think> is it Oslo?</think>Bergen", "Bergen", "is it Oslo?"),
        ("\ufeff<think>Oslo?</think>\nBergen", "Bergen", "Oslo?"),
        ("[THINK]Oslo?[/THINK]Bergen", "Bergen", "Oslo?"),
        ("◁think▷奥斯陆？◁/think▷卑尔根", "卑尔根", "奥斯陆？"),
        ("<seed:think>Oslo?</seed:think>Bergen", "Bergen", "Oslo?"),
        (
            "<|channel|>analysis<|message|>Oslo?<|end|><|start|>assistant"
            "<|channel|>final<|message|>Bergen",
            "Bergen",
            "Oslo?",
        ),
    ],
)
def test_reasoning_is_parted_from_the_answer(text, answer, reasoning):
    assert split_reasoning(text) == (answer, reasoning)


@pytest.mark.parametrize(
    "text",
    [
        "  Bergen \n",
        "Wrap it in <think>…</think> tags.",
        "Use <think>these</think> tags.",
        "It writes <think>its reasoning</think>, and then answers.",
        "The pair is <think>…</think>",
        'reply = "<think>a</think>b"',
        "Models write `<think>` first and `</think>` last.",
        "```xml\n<think>a</think>\nb\n```",
        "```python\nanswer = text.split('</think>')",
        'answer = text.split("</think>")[-1]',
        're.sub(r"<think>.*?</think>", "", text)',
        "The closing tag is </think>.",
        "Put </think> after the reasoning.",
        "<think> is the tag that opens it.",
        "<think> and </think> enclose it.",
        "Like this:\n<think>a</think>b",
        "List<Thought> thoughts = new ArrayList<>();",
        '{"reply": "Yes. <think>a</think>b", "reasoning": "c"}',
        "<verdict>\n<reasoning>a</reasoning>\n<score>1</score>\n</verdict>",
        "<thinker>Rodin</thinker>",
    ],
)
def test_an_answer_that_mentions_a_mark_stays_whole(text):
    assert split_reasoning(text) == (text, "")


@each_chat_protocol
@streamed_or_not
def test_no_protocol_answers_with_reasoning_or_sends_it_back(model_server, protocol, stream):
    model_server.queue(Answer(THOUGHT))
    wire = get_protocol(protocol)

    reply = send(
        model_server.target(protocol=protocol), json=wire.body_for(HELLO) | {"stream": stream}
    )
    earlier = wire.asked(reply.sent) + reply.as_messages()
    following = str(wire.with_history(wire.body_for(HELLO), earlier, TargetSpec()))

    assert (reply.text, reply.reasoning) == ("Bergen", "Maybe Oslo? No.")
    assert "Bergen" in following
    assert "Oslo" not in following


def chat(**message):
    return {"choices": [{"message": {"content": "4", **message}}]}


def response(**item):
    message = {"type": "message", "content": [{"type": "output_text", "text": "4"}]}
    return {"output": [{"type": "reasoning", **item}, message]}


FOUR, HM = {"type": "text", "text": "4"}, {"type": "text", "text": "Hm"}


@pytest.mark.parametrize(
    ("protocol", "body", "answer"),
    [
        ("chat", chat(reasoning_content="Hm", reasoning="Hm"), "4"),
        ("chat", chat(reasoning="Hm", content=None), ""),
        ("chat", chat(reasoning_details=[{"type": "reasoning.text", "text": "Hm"}]), "4"),
        ("chat", chat(content=[{"type": "thinking", "thinking": [HM]}, FOUR]), "4"),
        ("messages", {"content": [{"type": "thinking", "thinking": "Hm"}, FOUR]}, "4"),
        ("responses", response(summary=[{"type": "summary_text", "text": "Hm"}]), "4"),
        (
            "responses",
            response(summary=[], content=[{"type": "reasoning_text", "text": "Hm"}]),
            "4",
        ),
        ("http", "<think>Hm</think>4", "4"),
        ("http", {"reply": ["<think>Hm</think>4"]}, '{"reply":["4"]}'),
        ("mcp", {"content": [{"type": "text", "text": "Hm</think>4"}]}, "4"),
    ],
)
def test_reasoning_is_read_wherever_a_provider_puts_it(protocol, body, answer):
    reply = get_protocol(protocol).read(body)

    assert (reply.text, reply.reasoning) == (answer, "Hm")
