import json
import re

import pytest

from evalsite.errors import Conflict
from runs.results import analyses
from runs.results.breakdowns import breakdown
from runs.results.confusion import confusions
from runs.results.exports.report import stream
from runs.results.failures import failures
from runs.results.listing import CaseListing
from runs.results.models import Cause
from runs.services import explaining
from tests.fixtures.model_server import Answer
from tests.results.stored import metric, stored_run
from tests.results.test_pages import address, words

PLANTED = {
    "wrong currency": "€{n}",
    "off by one": "${n}1",
    "asks back": "Which order?",
    "in French": "{n} dollars américains",
    "makes up a discount": "${n} less 10%",
}


def sizes(groups):
    return {each.title: each.cases for each in groups}


def test_failures_are_grouped_by_what_the_replies_show(make_echo_suite, play, model_server, web):
    replies = ["Paris", "paris.", "The answer is **Paris**", "Not Paris", "", "Lyon"]
    replies += [Answer("No.", refused=True), Answer("Par", cut_off=True)]
    model_server.respond = lambda request: replies[int(request.prompt)]
    cases = [{"name": f"c{n}", "q": str(n), "a": "Paris"} for n in range(len(replies))]
    run = play(make_echo_suite(cases, prompt="${{q}}", metrics=[metric()]))

    assert sizes(failures(run, 0).groups) == {
        "Right but for its form": 2,
        "Failed the metric correct": 2,
        "Empty answer": 1,
        "Refused": 1,
        "Cut off": 1,
    }
    assert [row["name"] for row in CaseListing(run, failure="form")[:9]] == ["c1", "c2"]
    assert "Why 7 cases fail" in words(web.get(address(run)))
    assert len(re.findall('class="row-link"', web.get(address(run, "?failure=empty")).text)) == 1
    assert "Right but for its form" in "".join(stream(run))


def test_a_check_a_tool_and_json_are_named(make_echo_suite, play, model_server):
    call = [{"name": "search", "args": {}}]
    replies = [Answer("{}", tool_calls=call), Answer('{"a": 1}'), Answer("Hm", tool_calls=call)]
    model_server.respond = lambda request: replies[int(request.prompt)]
    checks = [{"type": "contains", "name": "has a", "expected": "a"}, {"type": "valid_json"}]
    cases = [{"q": str(n), "checks": checks, "calls": ["search"]} for n in range(3)]
    tools = {"type": "trajectory", "inputs": {"expected": {"data": "calls"}}}
    run = play(make_echo_suite(cases, prompt="${{q}}", metrics=[{"type": "checks"}, tools]))

    assert sizes(failures(run, 0).groups) == {
        "Failed the check has a": 1,
        "Did not call search": 1,
        "Not JSON": 1,
    }


@pytest.fixture
def shop(make_echo_suite, play, model_server):
    """`shop(fails)` plays 300 cases, and `fails(n)` is the cause planted in case n."""
    cases = [{"name": f"c{n}", "q": str(n), "a": f"${n}"} for n in range(300)]
    judge = model_server.target(model="judge", price={"input": 1, "output": 1})
    suite = make_echo_suite(cases, prompt="${{q}}", metrics=[metric()], judge=judge)

    def cause_of(failure):
        n, said = re.search(r'Asked: "(\d+)".*Answered: "(.*?)"', failure, re.DOTALL).groups()
        return next(name for name, form in PLANTED.items() if form.format(n=n) == said)

    def run(fails):
        def respond(request):
            if request.json["model"] != "judge":
                return PLANTED.get(fails(int(request.prompt)), "${n}").format(n=request.prompt)
            seen = dict.fromkeys(map(cause_of, request.prompt.split("<failure>")[1:]))
            if "Name the causes" in request.messages[0]["content"]:
                return json.dumps({"causes": [{"name": k, "description": k} for k in seen]})
            return json.dumps({"cause": next(iter(seen))})

        model_server.respond = respond
        return play(suite)

    return run


def five_causes(n):
    return None if n % 5 else list(PLANTED)[n // 5 % 5]


def explain(run, **options):
    begun = explaining.start_explaining(run, 0, actor="tests", local=True, **options)
    turn = begun.turn
    while explaining.go_on(begun.pk, turn):
        assert not explaining.go_on(begun.pk, turn), "A doubled task must do nothing."
        turn += 1
    return failures(run, 0)


def test_five_planted_causes_come_out_and_serve_the_next_run(shop, model_server, web, api):
    first = shop(five_causes)
    calls, price = len(model_server.requests), explaining.quote(first, 0)

    found = explain(first)

    assert sizes(found.causes) == dict.fromkeys(PLANTED, 12)
    assert len(model_server.requests) - calls == price.calls == 61
    assert 0 < found.explained.cost < price.cost
    assert len(CaseListing(first, failure=found.causes[0].key)) == 12
    first.refresh_from_db()
    assert first.score == 0.8

    second = shop(lambda n: "wrong currency" if n < 31 else None)
    assert "wrong currency" not in words(web.get(address(second, "compare/")))
    explain(second)
    assert "12, now 31 wrong currency" in words(web.get(address(second, "compare/")))
    assert Cause.objects.count() == 5

    cause = Cause.objects.get(name="in French")
    url = f"/api/v1/suites/{cause.suite_id}/causes/{cause.pk}"
    assert api.patch(url, {"name": "Wrong Currency"}).json()["name"] == "wrong currency"
    assert sizes(failures(first, 0).causes)["wrong currency"] == 24
    other = Cause.objects.get(name="asks back")
    assert (
        api.patch(url.replace(str(cause.pk), str(other.pk)), {"name": "other"}).status_code == 204
    )
    assert sizes(failures(first, 0).causes)["No cause fits"] == 12
    assert "A model's opinion" in words(web.get(address(first)))


def test_explaining_stops_at_a_fault_or_a_budget_and_goes_on_later(shop, model_server):
    run = shop(five_causes)
    answers = model_server.respond
    model_server.respond = lambda request: Answer("No", status=401)
    assert "failed" in explain(run).explained.error

    model_server.respond = answers
    stopped = explain(run, budget=0.0006).explained
    assert "budget" in stopped.error
    assert 0 < stopped.cases < 60

    assert explaining.quote(run, 0).cases == 60 - stopped.cases
    explaining.start_explaining(run, 0, actor="tests", local=True)
    with pytest.raises(Conflict, match="being explained already"):
        explain(run)


def test_the_command_shows_the_price_and_asks_first(cli, model_server):
    target = model_server.target(price={"input": 1, "output": 1})
    suite = {"name": "s", "target": target, "judge": target, "prompt": "${{q}}"}
    suite |= {"cases": [{"q": "x", "a": "y"}], "metrics": [metric()]}
    cli("run", cli.write("suite.json", json.dumps(suite)))
    model_server.queue('{"causes": [{"name": "echo", "description": "d"}]}', '{"cause": "echo"}')

    assert "in 2 calls, for about $" in cli("explain", "latest", exit_code=2).stderr
    assert len(model_server.requests) == 1
    assert "echo" in cli("explain", "latest", "--yes").stdout
    renamed = cli.json("explain", "latest", "--rename", "echo", "parrots")
    assert [each["title"] for each in renamed["causes"]] == ["parrots"]
    assert "parrots" in cli("show", "latest", "--failures").stdout
    assert "0.000" in cli("status").stdout


def test_labels_give_a_confusion_matrix_and_group_the_scores(make_echo_suite, play, model_server):
    pairs = ["cat cat", "cat cat", "cat Dog.", "cat Cat", "dog dog", "dog bird"]
    cases = [dict(zip("aq", each.split(), strict=True)) for each in pairs]
    tone = {"type": "string", "enum": ["curt", "kind"]}
    schema = {"type": "object", "properties": {"tone": tone}, "required": ["tone"]}
    judged = {"name": "style", "type": "llm_judge", "config": {"prompt": "Tone?", "schema": schema}}
    model_server.respond = lambda request: (
        json.dumps({"tone": "curt" if "bird" in request.prompt else "kind"})
        if "<answer>" in request.prompt
        else request.prompt
    )
    parts = {"prompt": "${{q}}", "metrics": [metric(), judged], "judge": model_server.target()}
    run = play(make_echo_suite(cases, **parts))

    cat, dog = confusions(run, 0)[0].rows

    assert (cat.answered, cat.other, cat.precision, cat.recall) == ([2, 1], 1, 1, 0.5)
    assert (dog.answered, dog.other, dog.precision, dog.recall) == ([0, 1], 1, 0.5, 0.5)
    by_tone = breakdown(run, 0, "style::tone")["groups"]
    assert [(each["value"], each["score"]) for each in by_tone] == [("curt", 0), ("kind", 0.6)]
    assert breakdown(run, 0, "answer")["values"] == 5
    assert "Confusion matrix of correct" in "".join(stream(run))


def test_a_slow_page_shows_progress_once(web, project, monkeypatch):
    stored_run(project, [1, 1, 1])
    run = stored_run(project, [1, 0, 0])
    monkeypatch.setattr(analyses, "WORTH_KEEPING", 1)
    monkeypatch.setattr(analyses, "WORTH_A_WAIT", 1)

    for tab, waiting, ready in (
        ("", "Grouping the failures", "Why 2 cases fail"),
        ("fields/", "Reading every case", "Scores by"),
        ("side-by-side/", "Reading every case", "They disagree"),
        ("compare/", "Reading every case", "2 cases broke"),
    ):
        assert waiting in words(web.get(address(run, tab)))
        assert ready in words(web.get(address(run, tab), headers={"HX-Request": "true"}))
        assert ready in words(web.get(address(run, tab)))
