"""The guides' commands, run in order on their packaged examples, against a scripted model."""

import csv
import json
import subprocess
import sys
from contextlib import contextmanager
from xml.etree import ElementTree

import pytest

from tests.docs.manual import ROOT, Page
from tests.fixtures.model_server import Answer

OPENAI = "https://api.openai.com/v1"


def commands_of(guide, cli, model_server):
    cli.env |= {"OPENAI_API_KEY": "made-up", "MODEL_URL": model_server.url, "PORT": "0"}
    commands = Page(ROOT / "docs" / "guides" / f"{guide}.md").commands
    return [[word.replace(OPENAI, model_server.url) for word in words] for words in commands]


def edit(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new))


def test_the_model_migration(cli, model_server):
    init, *commands, serve, export = commands_of("model-migration", cli, model_server)
    cli(*init)
    edit(cli.folder / "suite.yaml", OPENAI, model_server.url)
    with (cli.folder / "tickets.csv").open() as file:
        teams = {row["Ticket"]: row["Team"] for row in csv.DictReader(file)}
    failing = {list(teams)[-1]}

    def respond(request):
        if request.prompt in failing:
            return Answer("Try later", status=400)
        is_candidate = request.json["model"].endswith("mini")
        return teams[request.prompt].replace("returns", "billing" if is_candidate else "returns")

    model_server.respond = respond
    results = {}
    for words in [*commands, export]:
        if words[0] == "retry":
            failing.clear()
        results[words[0]] = cli(*words, exit_code={"run": 3, "compare": 1}.get(words[0], 0))

    assert serve == ["serve"]
    assert "1,800 calls" in results["estimate"].stdout
    assert f"{list(teams.values()).count('returns')} cases broke" in results["compare"].stdout
    assert "ticket-routing" in (cli.folder / "report.html").read_text()


@contextmanager
def rag_service(cli):
    command = [sys.executable, "app.py"]
    with subprocess.Popen(command, cwd=cli.folder, env=cli.env, stdout=subprocess.PIPE) as app:
        try:
            url = app.stdout.readline().split()[-1].decode()
            cli.env["PORT"] = url.rpartition(":")[2]
            yield url
        finally:
            app.terminate()


def answer_or_judge(request):
    if "response_format" not in request.json:
        return "The handbook says so."
    if "verdict" in json.dumps(request.json["response_format"]):
        return json.dumps({"statements": [{"statement": "s", "reason": "r", "verdict": 1}]})
    return json.dumps({"statements": ["s"]})


@pytest.mark.judges
def test_the_rag_pipeline(cli, model_server):
    init, *approving, gate = commands_of("rag-pipeline", cli, model_server)
    model_server.respond = answer_or_judge
    cli(*init)
    with rag_service(cli) as url:
        edit(cli.folder / "suite.yaml", "http://127.0.0.1:8000", url)
        for words in approving:
            cli(*words)

    edit(cli.folder / "app.py", "reverse=True", "reverse=False")
    with rag_service(cli):
        summary = cli.json(*gate, exit_code=1)

    outputs = summary["targets"][0]["comparison"]["outputs"]
    assert outputs["retrieval::recall"]["verdict"] == "worse"
    assert outputs["faithful::score"]["difference"] == 0
    assert ElementTree.parse(cli.folder / "junit.xml").findall(".//failure")
