"""The Python client and the commands' options, against a server that misbehaves on cue."""

import json
import subprocess
import sys

import pytest
from click.testing import CliRunner

from evalsite.cli import main
from evalsite.client import ApiError, Client, EvalsiteError, ServerUnavailable, WaitTimeout
from tests.fixtures.model_server import Answer
from tests.fixtures.runs import echo_suite


def ours(body):
    return Answer(json=body, headers={"Evalsite-Version": "1"})


@pytest.fixture
def client(model_server):
    with Client(f"{model_server.origin}/under/api/v1/", "the-key", project="team") as client:
        yield client


def test_neither_the_client_nor_a_pipeline_loads_django():
    code = (
        "import sys, evalsite.client, evalsite.cli.remote.running, evalsite.core.terminal;"
        "sys.exit('django' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_only_what_is_safe_to_repeat_outlasts_a_restart(client, model_server):
    model_server.queue(Answer(status=503))
    with pytest.raises(ServerUnavailable, match="HTTP 503"):
        client.run("r")  # a server that has never answered is more likely a wrong address
    model_server.queue(
        ours({"id": "r"}), Answer(status=502), Answer(drop=True), ours({"id": "again"})
    )
    assert [client.run("r")["id"] for _ in range(2)] == ["r", "again"]
    model_server.queue(Answer(drop=True))
    with pytest.raises(ServerUnavailable):
        client.cancel("r")
    assert len(model_server.requests) == 6
    first = model_server.requests[0]
    assert first.target == "/under/api/v1/runs/r?project=team"
    assert first.headers["Authorization"] == "Bearer the-key"


def test_the_key_goes_to_no_address_that_the_server_names(client, model_server):
    elsewhere = f"{model_server.origin}/elsewhere"
    model_server.queue(
        ours({"results": [1], "next": elsewhere}), ours({"results": [2], "next": None})
    )
    assert list(client.runs()) == [1, 2]
    model_server.queue(Answer(status=302, headers={"Location": elsewhere}), Answer(raw=b"<html>"))
    for words in ("It redirects to", "not as evalsite does"):
        with pytest.raises(ApiError, match=words):
            client.run("r")
    assert all(each.path.startswith("/under/") for each in model_server.requests)


@pytest.mark.parametrize("body", [b"{}", b"[]", b"null", b'{"id": "x", "status": "ok"}', b"<p>"])
def test_another_service_that_answers_200_is_named_as_such(client, model_server, tmp_path, body):
    model_server.respond = lambda request: Answer(raw=body)
    suite, answers = tmp_path / "suite.json", tmp_path / "answers.csv"
    suite.write_text(json.dumps(echo_suite(model_server.target())))
    answers.write_text("case,answer\nc0,q0\n")

    for call in (client.run, client.wait, client.suite, client.create_dataset, client.pin_baseline):
        with pytest.raises(ApiError, match="not as evalsite does"):
            call("r")
    for items in (client.runs(), client.export("r")):
        with pytest.raises(ApiError, match="not as evalsite does"):
            next(items)
    for command in (f"run {suite}", "run --suite s", f"score {answers} --suite s"):
        result = CliRunner().invoke(main, f"{command} --server {model_server.origin} --api-key k")
        [line] = result.stderr.splitlines()
        assert (result.exit_code, "not as evalsite does" in line) == (2, True), line


def test_a_server_whose_replies_lack_our_header_is_asked_once_what_it_is(client, model_server):
    health = {"status": "up", "version": "1.0.0", "checks": {}}
    model_server.queue({"id": "a"}, health, {"id": "b"})

    assert [client.run(name)["id"] for name in "ab"] == ["a", "b"]


def test_waiting_gives_up_and_names_the_likely_cause(client, model_server):
    model_server.respond = lambda request: ours({"status": "pending"})
    with pytest.raises(WaitTimeout, match=r"still pending after 0 s\. Is a worker running"):
        client.wait("r", timeout=0)


@pytest.mark.parametrize(
    ("url", "key"), [("host:80", "k"), ("http://me:pw@host", "k"), ("http://host", "a\nb")]
)
def test_a_bad_address_or_key_is_refused_unsent(url, key):
    with pytest.raises(EvalsiteError):
        Client(url, key)


def test_mistaken_options_and_an_absent_server(model_server):
    model_server.respond = lambda request: Answer(status=502)
    remote = f"--suite s --server {model_server.origin} --api-key k"
    outcomes = {
        "--suite s --allow-env KEY": (2, "--allow-env needs --server"),
        f"--suite s --server {model_server.origin}": (2, "set EVALSITE_API_KEY"),
        f"suite.yaml {remote}": (2, "can't be read"),
        f"{remote} --until-decided": (2, "can't be used with --server"),
        f"{remote} --baseline base.jsonl": (2, "not a file"),
        f"{remote} --target-url preview": (2, "must start with http"),
        f"{remote} --target-key-env sk-secret": (2, "name of a variable"),
        f"{remote} --allow-env KEY=sk-secret": (2, "must be an address"),
        remote: (3, "is not available"),
    }
    for arguments, (code, words) in outcomes.items():
        result = CliRunner().invoke(main, f"run {arguments}", env={"EVALSITE_API_KEY": None})
        assert (result.exit_code, words in result.stderr) == (code, True), result.output
        assert "sk-secret" not in result.output


def test_answers_are_scored_locally_with_a_suite_file(cli, model_server):
    cli.write(
        "suite.json", json.dumps(echo_suite(model_server.target(), 2, score={"threshold": 0.9}))
    )
    cli.write("answers.csv", "case;said\nc0;q0\nc1;no\n")
    score = ("score", "answers.csv", "--suite", "suite.json", "--answer-column", "said")
    result = cli(*score, "--target", "v2", "--junit", "junit.xml", "--json", exit_code=1)
    assert [(t["name"], t["score"]) for t in json.loads(result.stdout)["targets"]] == [("v2", 0.5)]
    assert "Read 2 answers from 'said'" in result.stderr
    assert 'failures="1"' in (cli.folder / "junit.xml").read_text()
