"""The whole `evalsite run` command against the echo target, on a home that exists.

python -m tests.benchmarks.engine W1 W2 [--cases N] [--times N] [--fresh-home]
"""

import argparse
import json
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
        assert harness.target_stats(origin)["requests"] == workload.cases
        assert abs(summary["targets"][0]["score"] - 0.9) < 1e-9
        return costs | {"median_latency_ms": round(median_latency(home, workload.cases), 1)}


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
    options = parser.parse_args()
    for name in options.workloads:
        workload = harness.WORKLOADS[name]
        workload = replace(workload, cases=options.cases or workload.cases)
        results = [once(workload, options.fresh_home) for _ in range(options.times)]
        medians = {key: statistics.median(each[key] for each in results) for key in results[0]}
        print(json.dumps({"workload": name, "cases": workload.cases, **medians}), flush=True)


if __name__ == "__main__":
    main()
