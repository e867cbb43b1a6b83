"""Conversations that took place elsewhere."""

import csv
import io
import json

import pytest

from evalsite.core.agents.recorded import read_conversation, steps_of

CALL = {"id": "1", "type": "function", "function": {"name": "find", "arguments": '{"id": "7"}'}}
USE = {"type": "tool_use", "id": "1", "name": "find", "input": {"id": "7"}}
ASKED, DONE = {"role": "user", "content": "Refund 7"}, {"role": "assistant", "content": "Done"}
SHAPES = {
    "chat": [
        {"role": "assistant", "content": None, "tool_calls": [CALL]},
        {"role": "tool", "tool_call_id": "1", "content": "shipped"},
    ],
    "messages": [
        {"role": "assistant", "content": [USE]},
        {
            "role": "user",
            "content": [{"type": "tool_result", "tool_use_id": "1", "content": "shipped"}],
        },
    ],
    "responses": [
        {"type": "function_call", "call_id": "1", **CALL["function"]},
        {"type": "function_call_output", "call_id": "1", "output": "shipped"},
    ],
}
THANKS = {"role": "Human", "content": "Thanks"}


@pytest.mark.parametrize("shape", SHAPES)
def test_each_shape_gives_the_same_turns(shape):
    first, last = steps_of(read_conversation([ASKED, *SHAPES[shape], DONE, ASKED, DONE, THANKS]))

    assert [(each.role, each.text) for each in first.reply] == [
        ("assistant", ""),
        ("tool", "shipped"),
        ("assistant", "Done"),
    ]
    assert first.tool_calls == [{"id": "1", "name": "find", "args": {"id": "7"}}]
    assert (last.answer.text, last.transcript[-1].text, len(last.messages)) == ("Done", "Thanks", 5)


@pytest.mark.parametrize(
    ("messages", "words"),
    [
        ("Hello", "must be a list"),
        ([ASKED], "no message of the assistant"),
        ([ASKED, {"content": "Done"}], "Message 2 needs a `role`"),
        ([ASKED, DONE] * 201, "200 turns"),
    ],
)
def test_what_is_no_conversation_is_refused(messages, words):
    with pytest.raises(ValueError, match=words):
        steps_of(read_conversation(messages))


@pytest.mark.parametrize("kind", ["jsonl", "csv"])
def test_a_suite_with_no_target_scores_them(cli, kind):
    suite = {
        "name": "recorded",
        "cases": [
            {"name": "7", "expected": "Done", "calls": [{"name": "find", "kwargs": {"id": "7"}}]}
        ],
        "metrics": [{"type": "trajectory"}, {"type": "contains"}],
    }
    chatter = [ASKED, {"role": "assistant", "content": "Which?"}] * 30
    conversations = [[*chatter, ASKED, *SHAPES["chat"], DONE, THANKS], [ASKED, DONE]]
    text = "\n".join(json.dumps({"case": 7, "messages": each}) for each in conversations)
    if kind == "csv":
        rows = [("Case", "Messages"), *((7, json.dumps(each)) for each in conversations)]
        csv.writer(file := io.StringIO()).writerows(rows)
        text = file.getvalue()
    cli.write("suite.json", json.dumps(suite))

    summary = cli.json("score", cli.write(f"talks.{kind}", text), "--suite", "suite.json")

    target = summary["targets"][0]
    assert [each["mean"] for each in target["outputs"].values()] == [0.5, 1]
    assert (target["activity"]["turns"], target["pass_rates"][-1]["pass_all_k"]) == (16, 0)
    assert cli.json("rescore", "latest")["score"] == summary["score"]
