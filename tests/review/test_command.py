"""The demo, and `evalsite review` on what it leaves."""

import csv
import subprocess

import pytest


def test_the_demo_stops_early_and_calibrates_a_judge_which_can_be_reviewed_further(cli):
    baseline, stopped, _, lenient, *_ = cli.json("demo", "--no-serve")
    assert stopped["targets"][0]["comparison"]["verdict"] == "worse"
    assert stopped["saved"]["cases"] == stopped["trials"]["skipped"] > 0

    report = cli.json("review", "calibration", "latest")
    old, new = report["versions"]
    assert report["labelled"] == report["model_labels"] == 100
    assert new["against_previous"]["verdict"] == "better"
    low, high = old["score"]["corrected"]["interval"]
    assert low < 81 / 150 < high < lenient["score"]  # 81 answers are the expected ones

    queue = cli.json("review", "sample", baseline["id"], "--metric", "correct", "--size", 4)
    labelling = cli.start("review", "label", "latest", "--reviewer", "ann", stdin=subprocess.PIPE)
    shown, _ = labelling.communicate("p\nc\nOff topic\nF\nq\n")
    assert "Answer 3" in shown
    cli("review", "export", queue["id"][:8], "--output", "labels.csv")
    with (cli.folder / "labels.csv").open(encoding="utf-8-sig") as sheet:
        rows = list(csv.DictReader(sheet))
    given = [(row["verdict"], row["comment"]) for row in rows]
    assert given == [("pass", ""), ("fail", "Off topic"), ("", ""), ("", "")]

    cli.write("more.csv", f"case,verdict\n{rows[0]['testCaseName']},fail\n")
    assert (
        "Added 1 label."
        in cli("review", "import", "latest", "more.csv", "--reviewer", "bob").stdout
    )
    assert "ann and bob" in cli("review", "calibration", "latest").stdout
    accepted = cli("review", "accept", baseline["id"], "returns-04")
    assert "the answer is its expected" in accepted.stdout
    assert "follows suite.yaml" in accepted.stderr


@pytest.mark.parametrize("arguments", [("calibration", "latest"), ("sample", "abc")])
def test_what_is_not_there_is_bad_input(cli, arguments):
    assert "Error: " in cli("review", *arguments, exit_code=2).stderr
