"""`python:` in a suite file: the command line runs it, and a server never does."""

import json

import pytest

from evalsite.client import ApiError, Client
from tests.crawl import crawl_pages
from tests.fixtures.cli import Cli

AGENT = """
import os
import metrics

def shop(question):
    print("asked", question)
    if question == "q3" and not os.path.exists("mended"):
        os._exit(9)
    return metrics.spell(question)
"""
METRICS = """
def spell(text):
    return text.upper()

def loud(actual):
    return {"loud": actual.isupper()}
"""
SUITE = {
    "name": "shop",
    "target": {"python": "agent.py:shop"},
    "cases": [{"question": f"q{n}"} for n in range(12)],
    "metrics": [{"python": "metrics.py:loud"}],
}


def write_suite(cli, **changes):
    cli.write("evals/agent.py", AGENT)
    cli.write("evals/metrics.py", METRICS)
    return cli.write("evals/suite.json", json.dumps(SUITE | changes, indent=1))


def test_a_function_that_ends_its_process_costs_no_other_case(cli):
    done = cli("run", write_suite(cli), "--json", exit_code=3)

    (target,) = json.loads(done.stdout)["targets"]
    assert (target["name"], target["outputs"]["loud::loud"]["cases"]) == ("shop", 11)
    assert [(e["cause"], e["count"], "code 9" in e["example"]) for e in target["errors"]] == [
        ("crash", 1, True)
    ]
    assert "asked q0" in done.stderr
    cli.write("evals/mended", "")
    assert cli.json("retry", "latest")["trials"]["scored"] == 12

    cli.write("evals/metrics.py", METRICS.replace("isupper", "islower"))
    again = cli.json("run", "--suite", "shop", "--baseline", "latest", exit_code=1)
    assert again["targets"][0]["comparison"]["same_rules"] is False
    exported = cli("suite", "export", "shop").stdout
    assert "python: agent.py:shop" in exported and "signature" not in exported


def test_a_function_that_cannot_be_loaded_is_a_mistake_with_its_line(cli):
    cli.write("evals/broken.py", "import no_such_module")
    names = ("metrics.py:lound", "metric.py:loud", "broken.py:x", "loud")
    file = write_suite(cli, metrics=[{"python": each} for each in names])

    done = cli("suite", "check", file, exit_code=2)

    said = done.stdout + done.stderr
    assert "metrics[0].python: metrics.py has no 'lound'. Did you mean 'loud'?" in said
    assert "metric.py. Did you mean 'metrics.py'?" in said
    assert "No module named 'no_such_module'" in said and "broken.py, line 1)" in said
    assert "line 55: metrics[3].python: Name a file and a function" in said


def test_a_server_takes_a_pipelines_results_and_never_runs_its_functions(served, tmp_path):
    pipeline = Cli(tmp_path, tmp_path / "home", "")
    pipeline.env["EVALSITE_API_KEY"] = served.key
    file = write_suite(pipeline, cases=SUITE["cases"][:3])

    assert pipeline.json("run", file, "--server", served.url)["score"] == 1

    fetched = pipeline("run", "--suite", "shop", "--server", served.url, exit_code=2)
    assert "Run the file that names it" in fetched.stderr
    forged = {"python": "os:getcwd", "signature": {"folder": "/"}}
    with Client(served.url, served.key) as client:
        path = f"suites/{client.suite('shop')['id']}"
        assert client.request("PATCH", path, {"description": "Ours"})["valid"]
        for attempt in (
            lambda: client.start_run("shop"),
            lambda: client.request("POST", f"runs/{next(client.runs())['id']}/rescore", {}),
            lambda: client.create_suite(SUITE | {"name": "other"}),
            lambda: client.request("PATCH", path, {"target": forged}),
            lambda: client.request("PATCH", path, {"metrics": [forged]}),
        ):
            with pytest.raises(ApiError, match=r"server never runs one"):
                attempt()


@pytest.mark.django_db(transaction=True)
def test_every_page_of_a_functions_suite_and_run_opens(web, project, tmp_path, settings):
    from runs.engine.local import play_here
    from runs.services import create_run
    from suites.services import load_suite_file

    settings.RUNS_FUNCTIONS = True
    file = write_suite(Cli(tmp_path, tmp_path, ""), cases=SUITE["cases"][:2])
    suite, _ = load_suite_file(project, file, actor="tests")
    run = play_here(create_run(suite, actor="tests"))
    settings.RUNS_FUNCTIONS = False

    starts = [f"/p/default/suites/{suite.pk}/", f"/p/default/runs/{run.pk}/"]
    pages = {url: reply for url, _, reply in crawl_pages(web.get, starts, per_kind=1)}

    assert run.score == 1 and len(pages) > 20
    assert [url for url, reply in pages.items() if reply.status_code >= 500] == []
    assert [
        url for url, reply in pages.items() if not reply.streaming and str(tmp_path) in reply.text
    ] == []
