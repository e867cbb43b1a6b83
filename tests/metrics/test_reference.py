"""`evalsite metrics`, and the pages of the manual that repeat the code."""

import inspect
from pathlib import Path

from tests.metrics.site.my_metrics import Brevity

DOCS = Path(__file__).parents[2] / "docs"


def test_the_manuals_own_metric_is_the_one_that_is_tested():
    assert inspect.getsource(Brevity) in (DOCS / "metrics.md").read_text("utf-8")


def test_the_command_lists_and_describes(cli):
    assert "ragas.noise_sensitivity" in cli("metrics").stdout
    assert "actual: {response: answer}" in cli("metrics", "regex_match").stdout
    assert cli.json("metrics", "latency_limit")["outputs"][1]["bounded"] is False
