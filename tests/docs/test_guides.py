"""The guides' commands, run in order on their packaged examples, against a scripted model."""

import csv
import json
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress
from xml.etree import ElementTree

import httpx
import pytest

from evalsite.examples import shop_bot
from tests.docs.manual import ROOT, Page
from tests.fixtures.model_server import Answer
from tests.fixtures.waiting import wait_until

OPENAI = "https://api.openai.com/v1"


def commands_of(guide, cli, model_server):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = str(probe.getsockname()[1])
    cli.env |= {"OPENAI_API_KEY": "made-up", "MODEL_URL": model_server.url, "PORT": port}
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
def service(cli, script):
    url = f"http://127.0.0.1:{cli.env['PORT']}"

    def answers():
        with suppress(httpx.ConnectError):
            return httpx.get(url, trust_env=False).status_code

    with subprocess.Popen([sys.executable, script], cwd=cli.folder, env=cli.env) as app:
        try:
            wait_until(answers)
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
    with service(cli, "app.py") as url:
        edit(cli.folder / "suite.yaml", "http://127.0.0.1:8000", url)
        for words in approving:
            cli(*words)

    edit(cli.folder / "app.py", "reverse=True", "reverse=False")
    with service(cli, "app.py"):
        summary = cli.json(*gate, exit_code=1)

    outputs = summary["targets"][0]["comparison"]["outputs"]
    assert outputs["retrieval::recall"]["verdict"] == "worse"
    assert outputs["faithful::score"]["difference"] == 0
    assert ElementTree.parse(cli.folder / "junit.xml").findall(".//failure")


def test_the_agent(cli, model_server):
    init, try_out, first, second, serve = commands_of("agent-in-the-browser", cli, model_server)
    cli(*init)
    edit(cli.folder / "suite.yaml", OPENAI, model_server.url)

    def respond(request):
        system = request.messages[0]["content"]
        model = "shop-v1" if "Look an order up" in system else "shop-v2"
        model = model if "tools" in request.json else shop_bot.CUSTOMER
        return {"choices": [{"message": shop_bot.reply(model, request.messages)}]}

    model_server.respond = respond
    assert "find_order" in cli(*try_out).stdout
    assert "score 1.000" in cli(*first).stdout
    edit(cli.folder / "suite.yaml", "Look an order up", "Be quick")
    assert "24 cases broke" in cli(*second, exit_code=1).stdout
    assert serve == ["serve"]


def test_the_best_prompt(cli, model_server):
    init, *commands = commands_of("best-prompt", cli, model_server)
    cli(*init)
    (suite,) = Page(ROOT / "docs/guides/best-prompt.md").blocks("yaml")
    cli.write("prompts.yaml", suite.replace(OPENAI, model_server.url))
    with (cli.folder / "tickets.csv").open() as file:
        teams = {row["Ticket"]: row["Team"] for row in csv.DictReader(file)}
    model_server.respond = lambda request: teams.get(request.prompt.partition("\n")[0], "Hello")

    _, race, differences = (cli(*words).stdout for words in commands)

    assert "plain scores highest, but gpt-4.1-mini/terse can't be told from it" in race
    assert len(model_server.requests) < 600
    assert "Hello" in differences
