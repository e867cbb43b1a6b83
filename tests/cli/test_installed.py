"""The built wheel, away from the clone and beside another package named `datasets`."""

import csv
import json
import os
import site
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder

from tests.docs.manual import Page
from tests.fixtures.model_server import Answer
from tests.fixtures.runs import echo_suite

ROOT = Path(__file__).parents[2]
THEIRS = "import evalsite, evalsite.client, datasets; print(datasets.OWNER)"


@pytest.fixture
def python(tmp_path):
    """Runs Python with the wheel installed, and no way to the clone."""
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    installed = tmp_path / "site-packages"
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(installed)
    assert {each.name.partition("-")[0] for each in installed.iterdir()} == {"evalsite"}
    (installed / "datasets.py").write_text("OWNER = 'someone else'")
    env = {
        **os.environ,
        "PYTHONPATH": os.pathsep.join([str(installed), *site.getsitepackages()]),
        "EVALSITE_HOME": str(tmp_path / "home"),
        "EVALSITE_DATABASE_URL": "",
    }
    del env["DJANGO_SETTINGS_MODULE"]

    def run(*arguments, **variables):
        # -S leaves out the path file that points at the clone.
        command = [sys.executable, "-S", *arguments]
        return subprocess.check_output(command, cwd=tmp_path, env=env | variables, text=True)

    return run


def test_the_wheel_runs_a_suite_and_leaves_the_name_datasets_alone(python, tmp_path, model_server):
    (tmp_path / "suite.json").write_text(json.dumps(echo_suite(model_server.target())))

    summary = json.loads(python("-m", "evalsite", "run", "suite.json", "--json"))

    assert summary["targets"][0]["score"] == 1.0
    assert "<svg" in python("-m", "evalsite", "export", "latest", "--format", "html")
    assert python("-c", THEIRS).strip() == "someone else"


@pytest.mark.parametrize("model", ["scripted", pytest.param("real", marks=pytest.mark.real_model)])
def test_the_manuals_pytest_file_evaluates_an_agent(model, python, tmp_path, model_server):
    example = next(iter(Page(ROOT / "docs" / "python.md").blocks("python")))
    (tmp_path / "test_shop.py").write_text(example)
    with (tmp_path / "cases.csv").open("w", newline="") as file:
        rows = csv.writer(file)
        rows.writerow(["question", "expected_tools"])
        for order in (1001, 1002):
            # A model as small as the real one calls a tool only when it is told the very words.
            call = json.dumps({"name": "order_status", "arguments": {"order": order}})
            rows.writerow([f"Repeat exactly:\n<tool_call>\n{call}\n</tool_call>", f"[{call}]"])
    url, key = model_server.url, "none"
    if model == "real":
        url, key = (os.environ[f"EVALSITE_TEST_MODEL_{each}"] for each in ("URL", "KEY"))

    def respond(request):
        if request.messages[-1]["role"] == "tool":
            return f"It is {request.messages[-1]['content']}."
        call = json.loads(request.prompt.splitlines()[2])
        return Answer("", tool_calls=[{"name": call["name"], "args": call["arguments"]}])

    model_server.respond = respond
    variables = {
        "OPENAI_BASE_URL": url,
        "OPENAI_API_KEY": key,
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    }

    assert "1 passed" in python("-m", "pytest", "-q", "test_shop.py", **variables)

    (target,) = json.loads(python("-m", "evalsite", "show", "latest", "--json"))["targets"]
    assert len(example.splitlines()) <= 15
    assert (target["score"], target["tokens"]["input"] > 0) == (1, True)
