import json

import pytest

from evalsite.errors import Conflict, InvalidInput
from evalsite.targets.services import delete_target
from runs.estimates.estimate import estimate_run
from runs.results.summaries import summary_of
from runs.services import rescore_run, retry_run
from tests.agents.conftest import CASE, FIND, calling, steps_of
from tests.fixtures.model_server import Answer
from tests.fixtures.suites import add_target
from tests.tabs import Tab

PRICE = {"input": 1, "output": 1}


@pytest.fixture
def talk(make_agent, judge_server):
    def make(user=None, **changes):
        model = judge_server.target(model="person", price=PRICE)
        user = {"target": model, "goal": "${{goal}}", "persona": "Brief."} | (user or {})
        return make_agent(**{"prompt": None, "user": user} | changes)

    return make


def said(run):
    return [(each.role, each.text) for each in steps_of(run)[-1].transcript]


def test_it_speaks_first_and_its_last_message_is_answered(talk, play, model_server, judge_server):
    judge_server.queue(Answer("Hi", usage=(10**6, 0)), Answer("Yes ###STOP###", usage=(10**6, 0)))
    model_server.queue(calling("find"), "Shall I?", "Done")
    last = {"type": "contains", "inputs": {"ground_truth": {"constant": "Done"}}}
    suite = talk(
        system="Policy", tools=[FIND], metrics=[last, last | {"name": "each", "scope": "turn"}]
    )
    run = play(suite)
    target = summary_of(run).targets[0]

    assert [text for role, text in said(run) if role != "tool"] == [
        "Policy",
        "Hi",
        "",
        "Shall I?",
        "Yes",
        "Done",
    ]
    assert [each["role"] for each in model_server.requests[-1].messages] == [
        r for r, _ in said(run)[:-1]
    ]
    heard = judge_server.requests[-1]
    assert [each["content"] for each in heard.messages[2:]] == ["Hi", "Shall I?"]
    assert (b"Get 7 back" in heard.raw, b"Brief." in heard.raw) == (True, True)
    assert not any(word in heard.raw for word in (b"Secret", b"Policy", b"shipped", b"find"))
    assert [each.mean for each in target.outputs.values()] == [1, 0.5]
    assert (target.activity.endings, target.costs.user, run.spent) == ({"done": 1}, 2, 2)
    assert estimate_run(suite).user.cost == 2
    again = play(rescore_run(run, actor="tests", local=True))
    assert (again.score, again.spent, said(again)) == (run.score, 0, said(run))


@pytest.mark.parametrize(
    ("replies", "ending", "turns"),
    [
        (["###STOP###"], "done", 1),
        (["A", "###GIVE_UP###"], "gave_up", 2),
        (["A", "B"], "max_turns", 3),
    ],
)
def test_a_prompt_opens_and_the_ending_is_kept(talk, play, judge_server, replies, ending, turns):
    judge_server.queue(*replies)
    run = play(talk({"max_turns": 2}, prompt="${{q}}"))

    assert said(run)[0] == ("user", "Refund 7")
    assert (steps_of(run)[-1].ended, len(steps_of(run))) == (ending, turns)
    assert sum(step.user.calls for step in steps_of(run)) == len(replies)


def test_its_failure_is_not_the_targets(talk, play, judge_server):
    judge_server.queue("Hi", Answer("No", status=400))
    metrics = [{"type": "contains", "inputs": {"ground_truth": {"constant": "Hi"}}}]
    run = play(talk({"max_turns": 2}, metrics=metrics, score={"on_error": "zero"}))
    summary = summary_of(run)

    assert (summary.trials.target_errors, summary.trials.harness_errors) == (0, 1)
    assert (summary.score, summary.exit_code) == (None, 3)
    assert summary.targets[0].errors[0].example.startswith("The simulated user 'person'")
    judge_server.queue("Hi", "###STOP###")
    assert play(retry_run(run, actor="tests", local=True)).score == 1


def test_a_deployed_agent_gets_the_message_in_its_body(talk, play, model_server, judge_server):
    judge_server.queue("One", "Two", "###STOP###")
    model_server.respond = lambda request: {"reply": request.json["text"].upper()}
    service = {"protocol": "http", "url": model_server.origin}
    body = {
        "text": "${{user_message}}",
        "session": "${{conversation_id}}",
        "all": "${{conversation}}",
    }
    run = play(talk(target=service, requests=[{"body": body, "columns": {"answer": "reply"}}]))

    first, second = (each.json for each in model_server.requests)
    assert first["session"] == second["session"]
    assert [each["content"] for each in second["all"]] == ["One", "ONE", "Two"]
    assert [text for role, text in said(run) if role == "user"] == ["One", "Two"]
    with pytest.raises(InvalidInput, match="would never hear"):
        play(talk(name="deaf", target=service, requests=[{"body": {"text": "${{q}}"}}]))


@pytest.mark.parametrize(
    "function",
    [
        "def bot(question): return question * 2",
        "def bot(transcript): return transcript[-1]['content'] * 2",
    ],
)
def test_a_function_is_talked_to(cli, judge_server, function):
    judge_server.queue("a", "b", "###STOP###")
    cli.write("bot.py", function)
    user = {"target": judge_server.target(), "goal": "${{goal}}"}
    suite = {"name": "s", "target": {"python": "bot.py:bot"}, "cases": [CASE], "user": user}
    cli("run", cli.write("suite.json", json.dumps(suite)))
    assert [each["content"] for each in judge_server.requests[-1].messages[2:]] == [
        "a",
        "aa",
        "b",
        "bb",
    ]


def test_ready_judges_read_the_whole_conversation(talk, play, model_server, judge_server):
    verdict = json.dumps({"reason": "So it is.", "passed": True})
    judge_server.respond = lambda request: verdict if request.json["model"] == "scripted" else "Hi"
    model_server.queue(calling("find"), "Found", "Bye")
    metrics = [{"evaluator": "goal_reached"}, {"evaluator": "policy_kept"}]
    run = play(
        talk(
            {"max_turns": 2},
            system="Rules",
            tools=[FIND],
            judge=judge_server.target(),
            metrics=metrics,
        )
    )

    asked = [each.prompt for each in judge_server.requests if each.json["model"] == "scripted"]
    assert (run.score, len(asked)) == (1, 2)
    assert all("system: Rules" in each and "shipped" in each for each in asked)
    assert sum("<rubric>\nGet 7 back" in each for each in asked) == 1


def test_a_comparison_says_when_the_users_differ(talk, play):
    suite = talk({"max_turns": 1})
    old = play(suite)
    new = play(talk({"max_turns": 1, "persona": "Rude."}, existing=suite), baseline=old)
    comparison = summary_of(new).targets[0].comparison
    assert comparison.changes == ["simulated user"]
    assert "simulated users differ" in " ".join(comparison.warnings)


def test_the_tab_sets_up_tools_and_a_user(make_agent, web, project, judge_server, model_server):
    suite, person = make_agent(), add_target(project, judge_server.target(name="person"))
    address = f"/p/default/suites/{suite.pk}"

    assert "1 to 64 letters" in Tab(web, f"{address}/agent/tool/").send(name="a b").reply.text
    assert (
        Tab(web, f"{address}/agent/tool/")
        .send(name="find", result='{"is": "${{status}}"}')
        .is_saved
    )
    assert Tab(web, f"{address}/agent/user/").send(target="person", max_turns="1").is_saved
    model_server.queue(calling("find"))
    page = Tab(web, f"{address}/try/").send(case="1").reply.text

    assert "shipped" in page
    assert "out of turns" in page
    with pytest.raises(Conflict, match="simulated user"):
        delete_target(person, actor="tests")
