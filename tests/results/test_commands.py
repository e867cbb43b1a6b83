import json

from tests.fixtures.runs import echo_suite


def test_pinning_gating_comparing_and_exporting(cli, model_server):
    cli.write("suite.json", json.dumps(echo_suite(model_server.target(), 12)))
    base = cli.json("run", "suite.json")["id"]
    cli("baseline", "pin", "latest")
    cli("export", "pinned", "--output", "base.jsonl")
    model_server.respond = lambda request: "Sorry."

    gated = cli.json("run", "suite.json", "--baseline", "base.jsonl", exit_code=1)
    compared = cli.json("compare", "pinned", "latest", "--markdown", "pr.md", exit_code=1)
    reversed_ = cli("compare", "latest", base[:8], "--margin", "0.02").stdout
    report = cli("export", "latest", "--format", "html").stdout

    assert gated["exit_code"] == 1
    for comparison in (gated["targets"][0]["comparison"], compared):
        assert (comparison["verdict"], comparison["difference"]) == ("worse", -1)
    assert "100.0 points higher" in reversed_
    assert "inside your margin" in reversed_
    assert "12 cases broke" in (cli.folder / "pr.md").read_text(encoding="utf-8")
    assert "Sorry." in report

    assert cli.json("show", "latest") == gated
    assert "and 10 more" in cli("show", "latest", "--cases", "failing", "--limit", 2).stdout
    assert "0.000  0.000 to 0.975  1 of 1" in cli("show", "latest", "--by", "a").stdout
    assert "Score range 0.000 to 1.000" in cli("trends", "echo").stdout
    assert cli.json("trends", "echo")["stability"]["counts"]["changed"] == 12


def test_a_baseline_file_still_gates_after_a_resume(cli, model_server):
    suite = echo_suite(model_server.target(price={"input": 1000, "output": 1000}), 12)
    cli.write("suite.json", json.dumps(suite))
    cli("run", "suite.json")
    cli("export", "latest", "--output", "base.jsonl")
    model_server.respond = lambda request: "Sorry."
    options = ("--baseline", "base.jsonl", "--budget", 0.0001, "--concurrency", 1)
    cli("run", "suite.json", *options, exit_code=3)
    (cli.folder / "base.jsonl").unlink()

    resumed = cli.json("resume", "latest", "--budget", 100, exit_code=1)

    comparison = resumed["targets"][0]["comparison"]
    assert (comparison["verdict"], comparison["cases"]["paired"]) == ("worse", 12)
    assert cli.json("retry", "latest", exit_code=1)["targets"][0]["comparison"] == comparison
