import json

import pytest

from evalsite.core.protocols import CHAT_PROTOCOLS
from evalsite.errors import InvalidInput
from runs.estimates.estimate import estimate_run
from runs.results.summaries import summary_of
from runs.services import rescore_run, resume_run
from suites.services import check_suite, duplicate_suite
from suites.services.exporting import suite_document
from tests.agents.conftest import CASE, FIND, ORDER, calling, steps_of
from tests.fixtures.model_server import Answer

TRAJECTORY = {"type": "trajectory", "inputs": {"expected": {"constant": ["find"]}}}


def results(run):
    return [(m.content, m.error) for step in steps_of(run) for m in step.reply if m.role == "tool"]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("protocol", CHAT_PROTOCOLS)
def test_calls_are_answered_until_the_model_answers(
    make_agent, play, model_server, protocol, stream
):
    model_server.queue(calling("find", "double"), calling("find", id="8"), "Done", "Bye")
    double = {"name": "double", "parameters": ORDER, "jsonata": "$number($args.id) * 2"}
    case = {"status": "shipped", "turns": [{"q": "Refund 7"}, {"q": "Thanks"}]}
    target = model_server.target(protocol=protocol, params={"stream": stream})
    run = play(make_agent([case], target=target, tools=[FIND, double], metrics=[TRAJECTORY]))
    first, second = steps_of(run)

    assert [text for text, _ in results(run)] == [
        '{"id": "7", "is": "shipped"}',
        "14",
        '{"id": "8", "is": "shipped"}',
    ]
    assert (first.columns["answer"], len(first.columns["tool_calls"])) == ("Done", 3)
    said = [(each.role, each.text, len(each.tool_calls)) for each in second.messages]
    assert said[:-1] == [(each.role, each.text, len(each.tool_calls)) for each in first.transcript]
    calls = [call["id"] for each in second.messages for call in each.tool_calls]
    assert calls == [each.tool_call_id for each in second.messages if each.role == "tool"]
    assert all(b"double" in each.raw for each in model_server.requests)
    assert (run.score, run.trials.get().scores.count()) == (1, 1)
    activity = summary_of(run).targets[0].activity
    assert (activity.turns, activity.steps, activity.tool_calls) == (2, 4, 3)


CALL = {"id": "1", "type": "function", "function": {"name": "find", "arguments": '{"id":"7"}'}}
THOUGHT = {"type": "thinking", "thinking": "", "signature": "signed"}
USE = {"type": "tool_use", "id": "1", "name": "find", "input": {"id": "7"}}
REASONING = {"type": "reasoning", "id": "r", "summary": [], "encrypted_content": "sealed"}
ITEM = {"type": "function_call", "call_id": "1", **CALL["function"]}
ASSISTANT = {"role": "assistant", "content": None, "reasoning_content": "Hm", "tool_calls": [CALL]}


@pytest.mark.parametrize(
    ("protocol", "reply", "sent_back"),
    [
        ("chat", {"choices": [{"message": ASSISTANT}]}, [ASSISTANT]),
        (
            "messages",
            {"content": [THOUGHT, USE]},
            [{"role": "assistant", "content": [THOUGHT, USE]}],
        ),
        ("responses", {"output": [REASONING, ITEM]}, [REASONING, ITEM]),
    ],
)
def test_reasoning_goes_back_unchanged(make_agent, play, model_server, protocol, reply, sent_back):
    model_server.queue(reply, "Done")
    play(make_agent(target=model_server.target(protocol=protocol), tools=[FIND]))
    assert model_server.requests[1].messages[1:-1] == sent_back


def test_mistakes_and_scripted_failures_go_back_to_the_model(make_agent, play, model_server, web):
    broken = ASSISTANT | {"tool_calls": [CALL | {"function": {"name": "find", "arguments": "{id"}}]}
    model_server.queue(calling("fnid"), calling("find", id=7), {"choices": [{"message": broken}]})
    model_server.queue(calling("find"), calling("find"), "Done")
    run = play(make_agent(tools=[FIND | {"fail": {"error": "Try <b>later", "times": 1}}]))

    causes = ["unknown_tool", "bad_arguments", "bad_arguments", "scripted", ""]
    assert [error for _, error in results(run)] == causes
    assert "7 is not of type 'string'" in model_server.requests[2].messages[-1]["content"]
    counted = summary_of(run).targets[0].activity.tool_errors
    assert counted == {"bad_arguments": 2, "unknown_tool": 1, "scripted": 1}
    assert "Error: Try &lt;b&gt;later" in web.get(f"/p/default/runs/{run.pk}/cases/0/").text


def test_an_endless_loop_is_cut_off(make_agent, play, model_server):
    model_server.respond = lambda request: calling("find")
    suite = make_agent(tools=[FIND], max_steps=4, metrics=[TRAJECTORY])
    summary = summary_of(play(suite))

    assert (len(model_server.requests), summary.targets[0].cut_off) == (4, 1)
    assert summary.trials.scored == 1
    assert estimate_run(suite).calls == 4


def test_the_budget_stops_a_loop_and_a_resume_starts_it_again(make_agent, play, model_server):
    model_server.respond = lambda request: Answer(
        tool_calls=[{"name": "find", "args": {}}], usage=(10**6, 0)
    )
    target = model_server.target(price={"input": 1, "output": 1})
    run = play(make_agent(target=target, tools=[FIND], max_steps=100), budget=3)
    assert (run.stop_reason, run.spent, len(model_server.requests)) == ("budget", 3, 3)
    assert summary_of(run).trials.target_errors == 0

    model_server.queue("Done")
    run = play(resume_run(run, budget=5, actor="tests", local=True))
    assert (summary_of(run).trials.scored, len(model_server.requests[-1].messages)) == (1, 1)


def test_a_failure_in_the_loop_keeps_what_was_done_and_paid(make_agent, play, model_server):
    model_server.queue(
        Answer(tool_calls=calling("find").tool_calls, usage=(10**6, 0)), Answer(status=400)
    )
    run = play(
        make_agent(target=model_server.target(price={"input": 1, "output": 1}), tools=[FIND])
    )
    assert (run.trials.get().status, run.spent, len(results(run))) == ("target_error", 1, 1)


def test_a_toolset_answers_its_own_tools(make_agent, play, model_server, mcp_server):
    toolset = {"name": "tools", "protocol": "mcp", "url": mcp_server.url}
    suite = make_agent(tools=[{"target": toolset, "only": ["add"]}])
    model_server.queue(calling("add", a=2, b=3), "Five")
    run = play(duplicate_suite(suite, actor="tests"))

    assert results(run) == [("5", "")]
    assert [each["function"]["name"] for each in model_server.requests[0].json["tools"]] == ["add"]
    assert suite_document(suite)["tools"][0]["target"] == toolset
    assert results(play(rescore_run(run, actor="tests", local=True))) == [("5", "")]


def test_a_toolset_that_is_away_stops_the_run(make_agent, play, model_server):
    toolset = {"name": "tools", "protocol": "mcp", "url": "http://127.0.0.1:9/mcp"}
    run = play(make_agent(tools=[{"target": toolset}]))
    assert (run.status, model_server.requests) == ("failed", [])
    assert run.stop_message.startswith("The toolset 'tools'")


def test_a_variant_has_tools_of_its_own(make_agent, play, model_server):
    play(make_agent(tools=[FIND], variants={"with": {}, "without": {"tools": []}}))
    assert sorted("tools" in each.json for each in model_server.requests) == [False, True]


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"tools": [{"name": "find"}]}, "tools[0]: A tool is answered by one of"),
        ({"tools": [FIND, FIND]}, "Two tools are named"),
        ({"tools": [FIND | {"name": "find it"}]}, "1 to 64 letters"),
        ({"tools": [FIND | {"result": "${{statos}}"}]}, "Did you mean 'status'"),
        ({"tools": [FIND | {"parameters": {"type": "string"}}]}, "must be object"),
        ({"tools": [{"target": "nobody"}]}, "no target 'nobody'"),
        ({"tools": [{"python": "shop.py:refund"}]}, "A server never runs one"),
        ({"tools": [FIND], "max_steps": 101}, "max_steps"),
    ],
)
def test_a_mistake_costs_no_call(make_agent, changes, words):
    try:
        problems = check_suite(make_agent(**changes))
    except InvalidInput as error:
        problems = error.problems
    assert words in " ".join(map(str, problems))


SHOP = '''
def refund(id: str, amount: int, state: dict) -> str:
    """Pays an order back."""
    if id in state["refunded"]:
        raise ValueError("It is refunded already.")
    state["refunded"].append(id)
    return "Done"

def once(state):
    return state["refunded"] == ["7"]
'''


def test_python_tools_change_the_trials_own_state(cli, model_server):
    model_server.respond = lambda r: (
        "Done" if r.messages[1:] else calling("refund", "refund", id="7", amount=5)
    )
    cli.write("shop.py", SHOP)
    suite = {
        "name": "refunds",
        "target": model_server.target(),
        "cases": [CASE | {"state": {"refunded": []}}],
        "prompt": "${{q}}",
        "tools": [{"python": "shop.py:refund"}],
        "metrics": [
            {"python": "shop.py:once"},
            {"type": "expression", "config": {"value": "$count(data.state.refunded) = 0"}},
        ],
    }
    summary = cli.json("run", cli.write("suite.json", json.dumps(suite)), "--repeats", 3)

    assert (summary["score"], summary["targets"][0]["activity"]["tool_errors"]) == (
        1,
        {"failed": 3},
    )
    assert model_server.requests[0].json["tools"][0]["function"] == {
        "name": "refund",
        "description": "Pays an order back.",
        "parameters": {
            "type": "object",
            "properties": {"id": {"type": "string"}, "amount": {"type": "integer"}},
            "required": ["id", "amount"],
        },
    }
