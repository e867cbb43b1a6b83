"""The whole `evalsite run` command against the echo target, on a home that exists.

python -m tests.benchmarks.engine W1 W2 W3 [--cases N] [--times N] [--fresh-home] [--promptfoo PATH]
"""

import argparse
import json
import os
import sqlite3
import statistics
import subprocess
from contextlib import closing
from dataclasses import replace

from tests.benchmarks import harness


def once(workload, fresh_home):
    with harness.scratch_home() as (home, env), harness.echo_target(workload.delay_ms) as origin:
        if not fresh_home:
            subprocess.run(harness.evalsite("runs"), env=env, check=True, capture_output=True)
        suite = harness.write_suite(home, origin, workload)
        summary, costs = harness.measure(harness.evalsite("run", suite, "--json"), env)
        assert summary["trials"]["scored"] == workload.cases
        assert harness.target_stats(origin)["requests"] == workload.cases * (1 + workload.is_judged)
        assert summary["targets"][0]["cases"]["failing"] == workload.cases // 10
        return costs | {"median_latency_ms": round(median_latency(home, workload.cases), 1)}


def promptfoo_once(workload, command):
    """With its cache, sharing and telemetry off, and an empty home."""
    with harness.scratch_home() as (home, _), harness.echo_target(workload.delay_ms) as origin:

        def model(name):
            return {"id": f"openai:chat:{name}", "config": {"apiBaseUrl": f"{origin}/v1"}}

        config = {"prompts": ["{{q}}"], "providers": [model("echo")]}
        checks = [{"type": "equals", "value": "{{a}}"}]
        if workload.is_judged:
            config = {"prompts": ["Use this: {{context}}\n\n{{q}}"], "providers": [model("writer")]}
            checks = [
                {"type": "contains", "value": "{{a}}"},
                {"type": "regex", "value": harness.PATTERN},
                {"type": "llm-rubric", "value": harness.RUBRIC, "provider": model("judge")},
            ]
        config["tests"] = [{"vars": case, "assert": checks} for case in harness.cases_of(workload)]
        (home / "promptfooconfig.json").write_text(json.dumps(config))
        off = ("REMOTE_GENERATION", "SHARING", "TELEMETRY", "UPDATE")
        env = {f"PROMPTFOO_DISABLE_{name}": "1" for name in off}
        env |= {"PATH": os.environ["PATH"], "HOME": str(home), "OPENAI_API_KEY": "unused"}
        # It still reports that telemetry is off. That call ends at the echo server.
        env |= {"HTTPS_PROXY": origin, "NO_PROXY": "127.0.0.1", "DO_NOT_TRACK": "1"}
        quiet = ["--no-cache", "--no-share", "--no-table", "--no-progress-bar"]
        words = [command, "eval", "--max-concurrency", str(workload.concurrency), *quiet]
        _, costs = harness.measure(words, env, read=bool, exit_codes=(0, 100), cwd=home)
        with closing(sqlite3.connect(home / ".promptfoo" / "promptfoo.db")) as database:
            counts = database.execute(
                "SELECT count(*), total(success) FROM eval_results"
            ).fetchone()
        assert counts == (workload.cases, workload.cases - workload.cases // 10)
        return costs


def medians(results):
    return {key: statistics.median(each[key] for each in results) for key in results[0]}


def median_latency(home, steps):
    query = "SELECT latency_ms FROM runs_step ORDER BY 1 LIMIT 1 OFFSET ?"
    with closing(sqlite3.connect(home / "evalsite.sqlite3")) as database:
        return database.execute(query, [steps // 2]).fetchone()[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="+", choices=harness.WORKLOADS)
    parser.add_argument("--cases", type=int)
    parser.add_argument("--times", type=int, default=3)
    parser.add_argument("--fresh-home", action="store_true")
    parser.add_argument("--promptfoo", metavar="PATH", help="its command, to take turns with")
    options = parser.parse_args()
    for name in options.workloads:
        workload = harness.WORKLOADS[name]
        workload = replace(workload, cases=options.cases or workload.cases)
        ours, theirs = [], []
        for _ in range(options.times):
            ours.append(once(workload, options.fresh_home))
            theirs += [promptfoo_once(workload, options.promptfoo)] if options.promptfoo else []
        line = {"workload": name, "cases": workload.cases, **medians(ours)}
        if theirs:
            line["promptfoo"] = medians(theirs)
            line["ratio"] = round(line["promptfoo"]["wall_s"] / line["wall_s"], 1)
        print(json.dumps(line), flush=True)


if __name__ == "__main__":
    main()
