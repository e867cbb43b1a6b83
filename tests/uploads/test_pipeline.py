"""A pipeline with no state of its own, gated against a real `evalsite serve`."""

import json
import shlex
import signal
import threading
from xml.etree import ElementTree

import pytest

from evalsite.client import ApiError, Client
from tests.fixtures.cli import Cli
from tests.fixtures.mcp_server import McpServer
from tests.fixtures.model_server import Answer, ModelServer
from tests.fixtures.runs import echo_cases, echo_suite
from tests.fixtures.waiting import wait_until

SECRET = "pipeline-secret-value"


@pytest.fixture
def client(served):
    with Client(served.url, served.key) as client:
        yield client


@pytest.fixture
def pipeline(served, tmp_path):
    command = Cli(tmp_path, tmp_path / "home", "")
    command.env |= {"EVALSITE_API_KEY": served.key, "MODEL_KEY": SECRET}
    yield command
    command.stop_all()
    assert not command.home.exists()


@pytest.fixture
def run(served):
    return lambda suite, *options: ("run", "--suite", suite, "--server", served.url, *options)


def test_a_preview_is_gated_on_the_pinned_baseline(client, pipeline, run, model_server):
    client.create_suite(
        echo_suite(model_server.target(), 250, name="gate", score={"threshold": 0.5})
    )
    base = client.wait(client.start_run("gate")["id"])
    client.pin_baseline(base["id"])
    model_server.requests.clear()

    with ModelServer() as preview:
        gated = run("gate", "--target-url", preview.url, "--margin", 0.05)
        good = pipeline.json(*gated, "--name", "abc123")
        assert good["targets"][0]["comparison"]["within_margin"] is True
        preview.respond = lambda request: "broken" if request.prompt[-1] in "01" else None
        bad = pipeline(*gated, "--junit", "out/junit.xml", "--markdown", "pr.md", exit_code=1)
    assert (len(preview.requests), len(model_server.requests)) == (500, 0)
    assert "WORSE" in bad.stdout and "broken" in bad.stdout
    junit = ElementTree.parse(pipeline.folder / "out/junit.xml").getroot()
    assert (junit.get("tests"), junit.get("failures")) == ("250", "50")
    assert "gate: ❌ failed" in (pipeline.folder / "pr.md").read_text()

    runs = list(client.runs("gate"))
    assert [(each["name"], each["origin"], each["score"]) for each in runs] == [
        ("gate", "imported", 0.8),
        ("abc123", "imported", 1),
        ("gate", "played", 1),
    ]
    assert f"{client.url}/p/team/runs/{runs[0]['id']}/" in bad.stderr
    assert client.compare(runs[0]["id"])[0]["cases"]["worse"] == 50


def test_several_suites_with_a_judge_and_a_reply_too_deep(client, pipeline, run, model_server):
    judge = model_server.target(name="judge", model="judge")
    judged = {"name": "polite", "type": "llm_judge", "config": {"prompt": "Is it polite?"}}
    talk = [{"name": "talk", "turns": [{"q": "one"}, {"q": "two"}]}]
    client.create_suite(
        echo_suite(model_server.target(), talk, name="judged", judge=judge, metrics=[judged])
    )
    deep = {"choices": [{"message": {"content": "q1"}}], "more": json.loads("[" * 98 + "]" * 98)}
    client.create_suite(echo_suite(model_server.target(), 3, name="deep"))

    def respond(request):
        if request.json["model"] == "judge":
            return json.dumps({"reason": "It is.", "passed": True})
        return deep if request.prompt == "q1" else None

    model_server.respond = respond
    both = run("judged", "--suite", "deep", "--repeats", 2, "--junit", "junit.xml")
    first, second = pipeline.json(*both, exit_code=3)
    assert (first["score"], first["trials"]["scored"]) == (1, 2)
    assert second["trials"]["scored"] == 4
    assert [(e["cause"], e["count"]) for e in second["targets"][0]["errors"]] == [("upload", 2)]
    junit = ElementTree.parse(pipeline.folder / "junit.xml").getroot()
    assert (len(junit), junit.get("tests"), junit.get("errors")) == (2, "4", "1")


def test_a_cases_file_is_fetched_for_its_request(client, pipeline, run, model_server):
    fields = [{"name": "scan", "type": "file"}]
    dataset = client.request("POST", "datasets", {"name": "scans", "fields": fields})
    stored = client.send_file(f"datasets/{dataset['id']}/files", pipeline.write("a.txt", "ink"), {})
    client.add_cases("scans", [{"scan": stored["reference"]}])
    requests = [{"path": "/read", "multipart": {"scan": "${{scan}}"}}]
    target = {"protocol": "http", "url": model_server.origin}
    client.create_suite(
        {"name": "scans", "target": target, "dataset": "scans", "requests": requests}
    )
    model_server.queue({"text": "read"})
    assert pipeline.json(*run("scans"))["trials"]["scored"] == 1
    assert (
        b'filename="a.txt"\r\nContent-Type: text/plain\r\n\r\nink' in model_server.requests[0].raw
    )


def test_a_suite_gets_no_variable_without_a_flag(served, client, pipeline, run, model_server):
    model_server.key = SECRET
    document = echo_suite(model_server.target(api_key_env="MODEL_KEY"), name="keyed")
    path = served.cli.write("keyed.json", json.dumps(document))
    served.cli("suite", "import", path, "--project", "team")

    elsewhere = ("--allow-env", f"MODEL_KEY={model_server.origin}/other", "--allow-env", "OTHER")
    refused = pipeline(*run("keyed", *elsewhere), exit_code=2)
    assert f"add: --allow-env MODEL_KEY={model_server.url}" in refused.stderr
    assert (model_server.requests, list(client.runs("keyed"))) == ([], [])

    model_server.queue(f"The key is {SECRET}")
    model_server.queue(Answer(status=400, json={"error": f"Bad request with {SECRET}"}))
    summary = pipeline.json(
        *run("keyed", "--allow-env", f"MODEL_KEY={model_server.url}"), exit_code=3
    )
    assert summary["trials"]["scored"] == 3
    trials = [client.request("GET", f"runs/{summary['id']}/trials/{n}") for n in range(4)]
    assert "Bad request with [hidden]" in str(trials)
    assert not any(served.key in str(each.headers) for each in model_server.requests)


def test_a_key_that_the_server_keeps_stays_there(client, pipeline, run, model_server):
    model_server.key = SECRET
    client.request("POST", "targets", model_server.target(name="kept", api_key=SECRET))
    client.create_suite(echo_suite("kept", name="kept"))
    shut_out = pipeline(*run("kept"), exit_code=3)
    assert "give one with --target-key-env" in shut_out.stdout
    assert pipeline.json(*run("kept", "--target-key-env", "MODEL_KEY"))["score"] == 1

    header = {"Authorization": "Bearer ${{secrets.gate}}"}
    gated = model_server.target(name="gated", headers=header, secrets={"gate": SECRET})
    client.request("POST", "targets", gated)
    client.create_suite(echo_suite("gated", name="gated"))
    assert "--target-secret-env gate=VARIABLE" in pipeline(*run("gated"), exit_code=2).stderr
    assert pipeline.json(*run("gated", "--target-secret-env", "gate=MODEL_KEY"))["score"] == 1


def test_a_suite_starts_no_command_without_a_flag(served, pipeline, run):
    target = {"name": "tools", "protocol": "mcp", "command": McpServer.command}
    cases = [{"q": name, "a": "unset"} for name in ("MODEL_KEY", "EVALSITE_API_KEY")]
    requests = [{"tool": "variable", "arguments": {"name": "${{q}}"}}]
    document = echo_suite(target, cases, name="tools", prompt=None, requests=requests)
    path = served.cli.write("tools.json", json.dumps(document))
    served.cli("suite", "import", path, "--project", "team")

    refused = pipeline(*run("tools", "--allow-command", McpServer.command[0]), exit_code=2)
    flag = shlex.split(refused.stderr.partition("add: ")[2])
    assert flag == ["--allow-command", shlex.join(McpServer.command)]
    assert pipeline.json(*run("tools", *flag))["score"] == 1


def test_a_run_that_stops_short_could_not_tell(client, pipeline, run, model_server):
    target = model_server.target(price={"input": 1e6, "output": 1e6})
    client.create_suite(echo_suite(target, 50, name="short", run={"concurrency": 1}))
    spent = pipeline.json(*run("short", "--budget", 5), exit_code=3)
    assert (spent["stop_reason"], len(model_server.requests)) == ("budget", 3)

    released = threading.Event()
    model_server.respond = lambda request: (
        None if request.prompt != "q2" else released.wait() and None
    )
    model_server.requests.clear()
    process = pipeline.start(*run("short", "--json"))
    wait_until(lambda: len(model_server.requests) == 3)
    process.send_signal(signal.SIGTERM)
    summary = json.loads(process.communicate()[0])
    assert (process.returncode, summary["stop_reason"]) == (3, "interrupted")
    assert client.run(summary["id"])["progress"]["played"] == 2

    process = pipeline.start(*run("short", "--json"))
    wait_until(lambda: len(model_server.requests) == 6)
    client.cancel(next(client.runs("short"))["id"])
    released.set()
    summary = json.loads(process.communicate()[0])
    assert (process.returncode, summary["stop_reason"]) == (3, "cancelled")


def test_a_pipeline_does_not_outrun_the_servers_judge(client, pipeline, run, model_server):
    a_cent = {"input": 10_000, "output": 0}
    judged = {"name": "polite", "type": "llm_judge", "config": {"prompt": "Is it polite?"}}
    model_server.respond = lambda request: Answer(usage=(1, 0))
    with ModelServer() as judge:
        judge.respond = lambda request: Answer('{"reason": "", "passed": true}', usage=(1, 0))
        scoring = {"judge": judge.target(price=a_cent), "metrics": [judged]}
        client.create_suite(
            echo_suite(model_server.target(price=a_cent), 200, name="paid", **scoring)
        )

        summary = pipeline.json(*run("paid", "--budget", 0.4), exit_code=3)
        assert (summary["stop_reason"], summary["trials"]["scored"]) == ("budget", 20)
        assert (len(model_server.requests), len(judge.requests)) == (20, 20)

        judge.key, model_server.requests = "another", []
        summary = pipeline.json(*run("paid"), exit_code=3)
    assert (summary["status"], len(model_server.requests) < 40) == ("failed", True)
    assert summary["stop_message"].startswith("Metric 'polite'")


def test_answers_are_scored_on_the_server(served, client, pipeline):
    client.create_dataset("shared", echo_cases(1))
    client.add_cases("shared", echo_cases(3)[1:])
    assert client.dataset("shared")["case_count"] == len(list(client.cases("shared"))) == 3
    client.create_suite(echo_suite(None, None, name="batch", dataset="shared"))
    assert "batch" in [each["name"] for each in client.suites()]

    rows = ({"case": case["name"], "answer": case["data"]["a"]} for case in client.cases("shared"))
    base = client.wait(client.import_answers("batch", rows, target="v1")["id"])
    assert (base["score"], base["exit_code"], base["targets"][0]["name"]) == (1, 0, "v1")
    assert len(b"".join(client.export(base["id"])).splitlines()) == 3

    pipeline.write("answers.csv", "q,answer\nq0,q0\nq1,no\n")
    score = ("score", "answers.csv", "--suite", "batch", "--server", served.url)
    summary = pipeline.json(*score, "--only-answered", "--baseline", "latest")
    assert summary["targets"][0]["comparison"]["difference"] == -0.5
    with pytest.raises(ApiError, match="line 1: There is no case 'x'") as refusal:
        client.import_answers("batch", [{"case": "x", "answer": ""}])
    assert (refusal.value.status, refusal.value.problems[0]["line"]) == (400, 1)
    with pytest.raises(ApiError, match=r"no suite 'bach'\. Did you mean 'batch'"):
        client.suite("bach")
    wrong_key = pipeline(*score, "--api-key", "wrong", exit_code=2)
    assert "key" in wrong_key.stderr and "Traceback" not in wrong_key.stderr


def test_the_servers_suite_follows_a_file_only_when_told_to(client, pipeline, served, model_server):
    suite = echo_suite(
        model_server.target(), None, name="filed", dataset="cases.csv", prompt="${{a}}"
    )
    suite["metrics"] = [{"type": "exact_match", "inputs": {"ground_truth": {"data": "a"}}}]
    run = ("run", pipeline.write("evals/suite.json", json.dumps(suite)), "--server", served.url)
    assert "cases.csv: It can't be read" in pipeline(*run, exit_code=2).stderr

    pipeline.write("evals/cases.csv", "a\nx\n")
    assert pipeline.json(*run)["trials"]["scored"] == 1
    pipeline.write("evals/cases.csv", "a\nx\ny\n")
    assert pipeline.json(*run)["trials"]["scored"] == 2

    client.request("PATCH", f"suites/{client.suite('filed')['id']}", {"description": "Mine"})
    pipeline(*run)
    assert client.suite("filed")["description"] == "Mine"
    pipeline(*run, "--overwrite")
    assert "description" not in client.suite("filed")
    assert len(list(client.runs("filed"))) == 4

    pipeline.write("evals/cases.csv", "a\nz\n")
    score = ("score", pipeline.write("answers.csv", "a,answer\nz,z\n"), "--suite", *run[1:])
    assert pipeline.json(*score)["score"] == 1
    assert pipeline.json("run", "--suite", "filed", *run[2:])["trials"]["scored"] == 2

    pipeline.write("evals/cases.csv", "b\nx\n")
    assert "suite.json, line 1" in pipeline(*run, exit_code=2).stderr


def test_a_prompt_file_is_sent_along(pipeline, served, model_server):
    suite = echo_suite(model_server.target(), 1, name="filed") | {"prompt": {"file": "ask.txt"}}
    (pipeline.folder / "suite.json").write_text(json.dumps(suite))
    (pipeline.folder / "ask.txt").write_text("From the file\n")

    pipeline("run", "suite.json", "--server", served.url)

    assert [each.prompt for each in model_server.requests] == ["From the file"]


def test_variants_with_tools_and_a_simulated_user_are_played_here(
    client, pipeline, run, model_server
):
    def respond(request):
        if request.json["model"] == "person":
            return "###STOP###" if request.messages[4:] else "Again"
        is_asked = request.messages[-1]["role"] == "user" and "tools" in request.json
        return Answer(tool_calls=[{"name": "find", "args": {}}]) if is_asked else "Done"

    model_server.respond = respond
    document = echo_suite(
        model_server.target(),
        2,
        name="agents",
        tools=[{"name": "find", "result": "Found"}],
        variants={"with": {}, "without": {"tools": []}},
        user={"target": model_server.target(model="person"), "goal": "More"},
        metrics=[{"type": "trajectory", "inputs": {"expected": {"constant": ["find", "find"]}}}],
    )
    client.create_suite(document)

    summary = pipeline.json(*run("agents", "--limit", 1))

    found = [(each["score"], each["activity"]["turns"]) for each in summary["targets"]]
    assert (found, summary["partial"]) == ([(1, 2), (0, 2)], True)


def test_the_client_explains_failures_and_sends_conversations(client, model_server):
    def respond(request):
        asked = request.messages[0]["content"]
        if "Name the causes" in asked:
            return '{"causes": [{"name": "parrots", "description": "It repeats."}]}'
        return '{"cause": "parrots"}' if "Choose the cause" in asked else None

    model_server.respond = respond
    target, cases = model_server.target(), [{"q": "x", "a": "y"}]
    client.create_suite(echo_suite(target, cases, name="explained", judge=target))
    run, _ = (client.wait(client.start_run("explained")["id"])["id"] for _ in range(2))

    assert [each["title"] for each in client.explain(run)["causes"]] == ["parrots"]
    assert [each["reason"] for each in client.suspects("explained")] == ["always_failed"]
    standing = {each["name"]: each for each in client.overview()["suites"]}["explained"]
    assert standing["change"]["verdict"] == "undecided"
    assert len(list(client.side_by_side(run))) == 1

    said = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
    ids = client.send_conversations([{"conversation_id": "from-python", "messages": said}])
    assert [each["id"] for each in client.conversations(conversation_id="from-python")] == ids
    metrics = [{"type": "regex_match", "config": {"pattern": ".*"}}]
    made = client.create_monitor({"name": "greets", "metrics": metrics, "sample": 0})
    assert (made["status"], made["score"], made["alarm"]) == ("learning", None, None)
    assert "greets" in [each["name"] for each in client.monitors()]
