"""The built wheel, away from the clone and beside another package named `datasets`."""

import json
import os
import site
import subprocess
import sys
import zipfile
from pathlib import Path

from hatchling.builders.wheel import WheelBuilder

from tests.fixtures.runs import echo_suite

ROOT = Path(__file__).parents[2]
THEIRS = "import evalsite, evalsite.client, datasets; print(datasets.OWNER)"


def test_the_wheel_runs_a_suite_and_leaves_the_name_datasets_alone(tmp_path, model_server):
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    installed = tmp_path / "site-packages"
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(installed)
    assert {each.name.partition("-")[0] for each in installed.iterdir()} == {"evalsite"}
    (installed / "datasets.py").write_text("OWNER = 'someone else'")
    (tmp_path / "suite.json").write_text(json.dumps(echo_suite(model_server.target())))
    env = {
        **os.environ,
        "PYTHONPATH": os.pathsep.join([str(installed), *site.getsitepackages()]),
        "EVALSITE_HOME": str(tmp_path / "home"),
        "EVALSITE_DATABASE_URL": "",
    }

    def python(*arguments):
        # -S leaves out the path file that points at the clone.
        command = [sys.executable, "-S", *arguments]
        return subprocess.check_output(command, cwd=tmp_path, env=env, text=True)

    summary = json.loads(python("-m", "evalsite", "run", "suite.json", "--json"))

    assert summary["targets"][0]["score"] == 1.0
    assert "<svg" in python("-m", "evalsite", "export", "latest", "--format", "html")
    assert python("-c", THEIRS).strip() == "someone else"
