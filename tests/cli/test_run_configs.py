"""`estimate`, `run-config`, `rerun` and `clear-cache`, as a pipeline uses them."""

import json

from tests.fixtures.configs import DOLLAR_A_TOKEN
from tests.fixtures.model_server import Answer
from tests.fixtures.runs import echo_suite


def test_from_an_estimate_to_a_rerun(cli, model_server):
    model_server.respond = lambda request: Answer(usage=(1, 1))
    targets = [model_server.target(model=name, price=DOLLAR_A_TOKEN) for name in ("alpha", "beta")]
    cli.write("echo.json", json.dumps(echo_suite(None, targets=targets)))

    assert (
        "No past run shows the cost or time of alpha, beta." in cli("estimate", "echo.json").stdout
    )
    config = cli.json(
        *("run-config", "save", "nightly", "--suite", "echo", "--target", "beta"),
        *("--repeats", 2, "--schedule", "0 3 * * *"),
    )
    sampled = cli.json("estimate", "--config", "nightly", "--sample", 1)
    first = cli.json("run-config", "run", "nightly", "--cache")
    again = cli.json("rerun", "latest", "--repeats", 1, "--baseline", first["id"])

    assert (config["schedule"], len(config["targets"])) == ("0 3 * * *", 1)
    assert (
        (sampled["calls"], sampled["cost"]) == (first["trials"]["total"], first["cost"]) == (8, 16)
    )
    assert (again["name"], again["targets"][0]["comparison"]["cases"]["paired"]) == ("nightly", 4)
    assert cli("clear-cache").stdout == "Removed 8 cached replies.\n"
    assert cli("run-config", "list").stdout.startswith(
        "nightly: echo on beta; schedule '0 3 * * *'"
    )
    assert cli("run-config", "delete", "nightly").stdout == "Deleted 'nightly'.\n"
