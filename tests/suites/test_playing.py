"""Chains, conversations and MCP tools."""

import json
import os

import pytest

from evalsite.errors import InvalidInput
from suites.services import load_suite_file
from suites.services.trying import case_to_try, prepare_try_out
from tests.fixtures.model_server import Answer
from tests.targets.calling import each_chat_protocol, streamed_or_not
from tests.targets.test_history import transcript

QUESTIONS = ["Name a city.", "Name another.", "Which is larger?"]
TRIP = [{"name": "trip", "tone": "Be brief.", "turns": [{"q": q, "a": q} for q in QUESTIONS]}]
CHAIN = [
    {"name": "create", "path": "/items", "body": {"t": "${{title}}"}, "columns": {"item": "id"}},
    {"name": "verify", "method": "GET", "path": "/items/${{item}}", "columns": {"stored": "t"}},
]


def exact(column, source, **more):
    inputs = {"actual": {"response": column}, "ground_truth": source}
    return {"name": "same", "type": "exact_match", "inputs": inputs, **more}


def tried(suite):
    return prepare_try_out(suite, case_to_try(suite, None))()


def scores(result):
    return [(each.step, each.outcome.values.get("exact_match")) for each in result.scores]


def test_a_later_request_reads_earlier_columns(make_suite, item_store):
    metrics = [exact("stored", {"data": "title"})]
    suite = make_suite(
        target=item_store, cases=[{"title": "Lamp"}], requests=CHAIN, metrics=metrics
    )

    result = tried(suite)

    create, verify = result.steps
    assert verify.sent["url"].endswith(f"/items/{create.columns['item']}")
    assert (verify.columns["item"], verify.columns["stored"]) == (create.columns["item"], "Lamp")
    assert scores(result) == [(1, 1.0)]


def test_the_long_form_reads_a_column_in_jsonata(make_suite, play_suite, model_server):
    model_server.queue("Created item 42.")
    requests = [
        {
            "body": {"messages": [{"role": "user", "content": "${{country}}"}]},
            "columns": {"item_id": "$match(choices[0].message.content, /[0-9]+/)[0].match"},
        },
        {
            "jsonata": '{"messages": [{"role": "user", "content": "Show item " & $item_id}]}',
            "columns": {"shown": {"expression": "choices[0].message.content", "type": "string"}},
        },
    ]

    steps, _ = play_suite(make_suite(target=model_server.target(), requests=requests))

    assert steps[1].columns["shown"] == "Show item 42"
    assert len(model_server.requests[1].messages) == 1


def test_nothing_is_sent_after_a_failure(make_suite, item_store, model_server):
    model_server.queue(Answer(status=400, text="No"))
    suite = make_suite(target=item_store, cases=[{"title": "Lamp"}], requests=CHAIN, metrics=[])

    (step,) = tried(suite).steps

    assert (step.status, len(model_server.requests)) == (400, 1)


def test_a_column_that_found_nothing_fails_the_request_that_needs_it(
    make_suite, item_store, model_server
):
    model_server.queue({"key": 1})
    suite = make_suite(target=item_store, cases=[{"title": "Lamp"}], requests=CHAIN, metrics=[])

    create, verify = tried(suite).steps

    assert create.warnings == ["Column 'item': the expression found nothing in the reply."]
    assert "'item' has no value" in verify.error.message


def test_eleven_requests_are_sent_in_order(make_suite, play_suite, model_server):
    requests = [{"prompt": "0"}, *[{"prompt": "${{answer}}+"}] * 10]

    steps, _ = play_suite(make_suite(target=model_server.target(), requests=requests))

    assert [step.columns["answer"] for step in steps] == ["0" + "+" * n for n in range(11)]


@pytest.mark.parametrize(
    ("requests", "cause"),
    [
        ([{"prompt": "a"}] * 12, "1 to 11 requests"),
        ([{"prompt": "a", "columns": {f"c{n}": "id" for n in range(51)}}], "at most 50"),
        ([{"prompt": "a", "columns": {"c": "id"}}] * 2, "already has a column named 'c'"),
        ([{"prompt": "a", "name": "one"}] * 2, "already named 'one'"),
        ([{"prompt": "a", "columns": {"a::b": "id"}}], "without ::"),
        ([{"prompt": "a", "columns": {"count": "id"}}, {"jsonata": "{}"}], "Rename the column"),
        ([{"prompt": "a", "body": {}}], "not both"),
        ([{"prompt": "a", "path": "/../admin"}], "can't hold a host"),
    ],
)
def test_the_limits_of_a_chain(make_suite, requests, cause):
    with pytest.raises(InvalidInput, match=cause):
        make_suite(requests=requests)


def whole_history(steps):
    pairs = [
        (("user", q), ("assistant", s.columns["answer"]))
        for q, s in zip(QUESTIONS, steps, strict=True)
    ]
    return [message for pair in pairs for message in pair][:-1]


def said(step):
    return [each for each in transcript(step.sent["body"]) if each[0] != "system"]


@each_chat_protocol
@streamed_or_not
def test_history_is_carried_and_each_turn_is_scored(make_suite, model_server, protocol, stream):
    model_server.queue(None, "Wrong")
    suite = make_suite(
        target=model_server.target(protocol=protocol, params={"stream": stream}),
        cases=TRIP,
        system="${{tone}}",
        prompt="${{q}}",
        metrics=[exact("answer", {"data": "a"})],
    )

    result = tried(suite)

    assert [step.error for step in result.steps] == [None] * 3
    assert said(result.steps[2]) == whole_history(result.steps)
    assert model_server.requests[-1].raw.count(b"Be brief.") == 1
    assert scores(result) == [(0, 1.0), (1, 0.0), (2, 1.0)]


@pytest.mark.real_model
@each_chat_protocol
def test_a_real_model_gets_the_whole_history(project, tmp_path, protocol):
    document = {
        "name": "trip",
        "target": {
            "url": os.environ["EVALSITE_TEST_MODEL_URL"],
            "model": os.environ.get("EVALSITE_TEST_MODEL", "smol"),
            "protocol": protocol,
            "api_key_env": "EVALSITE_TEST_MODEL_KEY",
            "params": {"temperature": 0, "max_tokens": 8},
        },
        "cases": TRIP,
        "prompt": "${{q}}",
    }
    (file := tmp_path / "trip.json").write_text(json.dumps(document))

    steps = tried(load_suite_file(project, file, actor="tests")[0]).steps

    assert all(step.columns["answer"] for step in steps)
    assert said(steps[2]) == whole_history(steps)


def test_history_can_be_switched_off(make_suite, model_server):
    requests = [{"prompt": "${{q}}", "history": False}]

    tried(make_suite(target=model_server.target(), cases=TRIP, requests=requests, metrics=[]))

    assert [len(request.messages) for request in model_server.requests] == [1, 1, 1]


@pytest.mark.parametrize(
    ("condition", "graded"),
    [
        (None, [0, 1, 2, 3, 4, 5, 6]),
        ("turn.last", [0, 3, 6]),
        ("turn.last and request.last", [6]),
        ("request.name = 'talk' and turn.index > 0", [2, 3]),
        ("turn.total = 1 and request.total = 3 and request.index = 0", [0]),
        ("data.q = 'Name another.'", [2, 5]),
        ("$exists(response.late)", [4, 5, 6]),
    ],
)
def test_chains_and_turns_combine_and_conditions_pick_steps(
    make_suite, model_server, condition, graded
):
    requests = [
        {"prompt": "${{tone}}"},
        {"name": "talk", "prompt": "${{q}}"},
        {"prompt": "Again: ${{q}}", "columns": {"late": "$answer"}},
    ]
    metrics = [exact("answer", {"constant": "x"}, condition=condition)]

    result = tried(
        make_suite(target=model_server.target(), cases=TRIP, requests=requests, metrics=metrics)
    )

    assert [len(request.messages) for request in model_server.requests] == [1, 1, 3, 5, 1, 3, 5]
    assert [each.step for each in result.scores] == graded


@each_chat_protocol
def test_an_item_is_sent_as_it_is(make_suite, model_server, protocol):
    roles = ["system", "user", "assistant", "user"]
    messages = [{"role": role, "content": f"${{{{x}}}} {n}"} for n, role in enumerate(roles)]
    target, cases = model_server.target(protocol=protocol), [{"input": {"messages": messages}}]

    tried(make_suite(target=target, cases=cases, prompt=None, metrics=[]))

    (request,) = model_server.requests
    if protocol == "messages":
        assert (request.json["system"], request.messages) == ("${{x}} 0", messages[1:])
    elif protocol == "responses":
        assert request.json["instructions"] == "${{x}} 0"
        assert transcript(request.json)[-3:] == [tuple(each.values()) for each in messages[1:]]
    else:
        assert request.messages == messages


def test_a_tool_gives_a_structured_result(make_suite, mcp_server):
    request = {
        "tool": "add",
        "arguments": {"a": "${{a|integer}}", "b": "${{b}}"},
        "columns": {"total": "structuredContent.result"},
    }
    cases, metrics = [{"a": "2", "b": 3}], [exact("total", {"constant": 5})]

    result = tried(
        make_suite(target=mcp_server.target(), cases=cases, requests=[request], metrics=metrics)
    )

    assert (mcp_server.calls, scores(result)) == ([("add", {"a": 2, "b": 3})], [(0, 1.0)])


def test_a_metric_can_expect_a_tools_error(make_suite, mcp_server):
    request = {
        "tool": "find_order",
        "arguments": {"order_id": "${{country}}"},
        "columns": {"failed": "isError"},
    }
    metrics = [exact("failed", {"constant": True})]

    result = tried(make_suite(target=mcp_server.target(), requests=[request], metrics=metrics))

    assert "No such order" in result.steps[0].columns["answer"]
    assert (result.steps[0].error, scores(result)) == (None, [(0, 1.0)])


def test_a_command_runs_from_a_local_file_and_not_from_the_api(project, tmp_path, mcp_server, api):
    document = {
        "name": "stdio",
        "target": {"name": "tools", "protocol": "mcp", "command": mcp_server.command},
        "cases": [{"text": "Hi"}],
        "requests": [{"tool": "echo", "arguments": {"text": "${{text}}", "times": 2}}],
    }
    (file := tmp_path / "stdio.json").write_text(json.dumps(document))

    assert api.post("/api/v1/suites", document).status_code == 400
    (step,) = tried(load_suite_file(project, file, actor="tests")[0]).steps
    assert step.columns["answer"] == "HiHi"


def test_reasoning_is_a_column_of_the_step_that_had_it(make_suite, model_server):
    model_server.queue("<think>Oslo?</think>Bergen", "Bergen")
    requests = [{"prompt": "${{q}}"}, {"prompt": "Check: ${{reasoning}}"}]
    metrics = [exact("reasoning", {"constant": "Oslo?"})]
    suite = make_suite(
        target=model_server.target(),
        cases=[{"q": "?"}],
        prompt=None,
        requests=requests,
        metrics=metrics,
    )

    result = tried(suite)

    first, second = result.steps
    assert (first.columns["answer"], first.columns["reasoning"]) == ("Bergen", "Oslo?")
    assert model_server.requests[1].prompt == "Check: Oslo?"
    assert "reasoning" not in second.columns
    assert scores(result) == [(0, 1.0), (1, 0.0)]


def test_a_field_or_an_own_column_called_reasoning_wins(make_suite, model_server):
    model_server.queue("<think>Oslo?</think>4", "<think>Oslo?</think>4")
    own = {
        "reasoning": "choices[0].finish_reason",
        "answer": {"expression": "choices[0].message.content", "type": "integer"},
    }
    shared = {"target": model_server.target(), "prompt": None, "metrics": []}
    chain = [{"prompt": "Hi"}, {"prompt": "${{reasoning}}"}]

    tried(make_suite(cases=[{"reasoning": "Mine"}], requests=chain, **shared))
    model_server.queue("<think>Oslo?</think>4")
    result = tried(make_suite(name="own", requests=[{"prompt": "Hi", "columns": own}], **shared))

    assert model_server.requests[1].prompt == "Mine"
    assert result.steps[0].columns == {"answer": 4, "tool_calls": [], "reasoning": "stop"}
