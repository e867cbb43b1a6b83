"""`evalsite run` and its siblings, as real processes."""

import json
import signal
import subprocess
import sys
import threading
from collections import Counter

import pytest

from tests.fixtures.model_server import Answer
from tests.fixtures.runs import EXACT, echo_cases, echo_suite
from tests.fixtures.waiting import wait_until

# Each costs a tenth of a second or more, and a plain suite needs none.
TOO_SLOW_TO_IMPORT = (
    *("allauth", "django_q", "django.contrib.admin", "django.test", "rest_framework"),
    *("deepdiff", "deepeval", "jsonschema", "mcp", "numpy", "opentelemetry", "pydantic"),
    *("ragas", "rich", "scipy", "starlette", "xlsxwriter"),
)


def write_suite(cli, target, cases=4, file="suite.json", **changes):
    return cli.write(file, json.dumps(echo_suite(target, cases, **changes)))


def stored(cli):
    return cli.json("runs")[0]["trials"]["scored"]


def test_the_starter_suite_runs_and_exports(cli, model_server):
    cli("init", "evals")
    suite = cli.folder / "evals" / "suite.yaml"
    suite.write_text(suite.read_text().replace("https://api.openai.com/v1", model_server.url))
    model_server.key, model_server.respond = "sk-planted", lambda request: "Paris"

    no_key = cli("run", suite, exit_code=2, env={"OPENAI_API_KEY": ""})
    assert "OPENAI_API_KEY" in no_key.stderr and not model_server.requests
    said = cli("run", suite, exit_code=1, env={"OPENAI_API_KEY": "sk-planted"}).stdout

    assert "score 0.050 (95% interval" in said and "FAIL" in said
    (summary,) = cli.json("runs")
    exported = cli("export", summary["id"][:8], "--format", "jsonl").stdout
    steps = [json.loads(line) for line in exported.splitlines()]
    assert len(steps) == 20 and "sk-planted" not in exported
    assert steps[0]["data"] == {"country": "France", "capital": "Paris"}
    assert steps[0]["scores"] == {"correct::exact_match": 1.0}
    assert "would be overwritten" in cli("init", "evals", exit_code=2).stderr


def test_a_csv_of_sums_scores_one(cli, model_server):
    cli.write("sums.csv", "x,y,a\n2,2,4\n10,-3,7\n0,0,0\n1.5,1,2.5\n")
    model_server.respond = lambda request: f"{sum(map(float, request.prompt.split('+'))):g}"
    suite = write_suite(
        cli, model_server.target(), None, dataset="sums.csv", prompt="${{x}}+${{y}}"
    )

    summary = cli.json("run", suite)

    (target,) = summary["targets"]
    assert (summary["status"], summary["verdict"], summary["cost"]) == ("completed", None, None)
    assert summary["cases"] == {"selected": 4, "invalid": 0, "filtered": 0}
    assert target["score"] == 1.0 and target["interval"][0] < 1.0 == target["interval"][1]


def test_a_mistake_in_any_file_costs_no_call(cli, model_server):
    good = write_suite(cli, model_server.target())
    bad = cli.write("bad.yaml", "name: bad\npromt: hello\n")

    result = cli("run", good, bad, "--json", exit_code=2)

    assert "bad.yaml" in result.stderr and "2" in result.stderr and "prompt" in result.stderr
    assert (result.stdout, model_server.requests, cli.json("runs")) == ("", [], [])


def test_several_suites_give_a_list_and_the_gravest_exit_code(cli, model_server):
    target, score = model_server.target(), {"threshold": 1}
    files = [
        write_suite(cli, target, echo_cases(4, wrong), f"{name}.json", name=name, score=score)
        for name, wrong in (("fails", [1]), ("passes", []))
    ]

    summaries = cli.json("run", *files, "--junit", "out/report.xml", exit_code=1)

    assert [each["verdict"] for each in summaries] == ["fail", "pass"]
    assert (cli.folder / "out" / "report.xml").read_text().count("<testcase ") == 8


@pytest.mark.parametrize("trouble", ["unreachable", "wrong key"])
def test_a_hopeless_target_stops_the_run_with_one_message(cli, model_server, refusing_url, trouble):
    model_server.key = "right"
    url = refusing_url if trouble == "unreachable" else model_server.url
    suite = write_suite(cli, model_server.target(url=url, api_key_env="KEY"), 1000)

    result = cli("run", suite, exit_code=3, env={"KEY": "wrong"})

    message = "Could not connect" if trouble == "unreachable" else "refused the key"
    assert (result.stdout + result.stderr).count(message) == 1
    assert len(model_server.requests) < 30


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_what_was_finished_outlives_the_command(cli, model_server, how):
    release = threading.Event()
    model_server.respond = lambda request: Answer(
        delay=0 if release.is_set() or int(request.prompt[1:]) < 4 else 200
    )
    suite = write_suite(cli, model_server.target(), 10, run={"concurrency": 2})
    process = cli.start("run", suite, "--json")
    wait_until(lambda: len(model_server.requests) == 6 and stored(cli) == 4)

    process.send_signal(how)
    output, _ = process.communicate()
    if how == signal.SIGINT:
        assert (process.returncode, json.loads(output)["trials"]["pending"]) == (3, 6)
    release.set()
    summary = cli.json("resume", "latest")

    assert (summary["status"], summary["trials"]["scored"]) == ("completed", 10)
    asked = Counter(request.prompt for request in model_server.requests)
    assert [prompt for prompt in sorted(asked) if asked[prompt] > 1] == ["q4", "q5"]


def test_retry_and_rescore_pay_for_nothing_twice(cli, model_server):
    model_server.queue(Answer(status=500))
    target, settings = model_server.target(), {"retries": 0, "concurrency": 1}
    suite = write_suite(cli, target, echo_cases(4, wrong=[3]), run=settings)
    assert cli.json("run", suite, exit_code=3)["trials"]["target_errors"] == 1

    retried = cli.json("retry", "latest")
    write_suite(cli, target, 4, run=settings, metrics=[{**EXACT, "name": "renamed"}])
    rescored = cli.json("rescore", "latest", "--suite", suite)

    assert [run["targets"][0]["score"] for run in (retried, rescored)] == [0.75, 1.0]
    assert list(rescored["targets"][0]["outputs"]) == ["renamed::exact_match"]
    assert len(model_server.requests) == 5


def test_a_plain_run_imports_nothing_slow(cli, model_server):
    suite = write_suite(cli, model_server.target(price={"input": 1, "output": 1}))
    command = [sys.executable, "-X", "importtime", "-m", "evalsite", "run", suite]

    log = subprocess.run(command, env=cli.env, capture_output=True, text=True, check=True).stderr

    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "runs.engine.engine" in imported
    assert imported.isdisjoint(TOO_SLOW_TO_IMPORT)
