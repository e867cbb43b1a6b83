"""Files laid out as GSM8K, MMLU and BIG-Bench-Hard are, each scored unedited by a short suite."""

import os
import shutil
from pathlib import Path

import pytest

LAYOUTS = Path(__file__).parent / "layouts"
# The last is wrong.
ANSWERS = {
    "sums": ["4 times 3 is 12.", "9 - 3 = **6**", "600"],
    "options": ["B. Apple", "The answer is A.", "C"],
    "puzzles": ["(A) An elephant", "It is (B).", "No."],
}


def run(cli, name, url, key):
    shutil.copytree(LAYOUTS, cli.folder, dirs_exist_ok=True)
    text = (LAYOUTS / f"{name}.yaml").read_text()
    assert len(text.splitlines()) <= 12
    cli.write("suite.yaml", text.replace("http://127.0.0.1:8000/v1", url))
    return cli.json("run", "suite.yaml", "--concurrency", 1, env={"MODEL_KEY": key})


@pytest.mark.parametrize("name", ANSWERS)
def test_a_layout_is_scored(cli, model_server, name):
    model_server.queue(*ANSWERS[name])
    assert run(cli, name, model_server.url, "unused")["score"] == pytest.approx(2 / 3)


@pytest.mark.real_model
@pytest.mark.parametrize("name", ANSWERS)
def test_a_layout_is_scored_on_a_real_model(cli, name):
    url, key = (os.environ[f"EVALSITE_TEST_MODEL_{each}"] for each in ("URL", "KEY"))
    assert run(cli, name, url, key)["trials"]["scored"] == 3
