"""`evalsite.evaluate` as a whole script, against pydantic-evals and against `evalsite run`.

uv pip install pydantic-evals
python -m tests.benchmarks.python [--cases N] [--times N]
"""

import argparse
import json
import statistics
import subprocess
import sys

from tests.benchmarks import harness

OURS = """
import json, sys
size = int(sys.argv[1])
import evalsite

async def echo(question: str) -> str:
    return question

def same(actual: str, expected: str) -> bool:
    return actual == expected

cases = [{"question": f"q{n}", "expected": f"q{n + (n % 10 == 9)}"} for n in range(size)]
report = evalsite.evaluate("bench", target=echo, cases=cases, metrics=[same])
print(json.dumps({"score": report.score}))
"""
THEIRS = """
import json, sys
size = int(sys.argv[1])
from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import Evaluator

async def echo(question: str) -> str:
    return question

class Same(Evaluator):
    async def evaluate(self, ctx) -> bool:
        return ctx.output == ctx.expected_output

cases = [Case(inputs=f"q{n}", expected_output=f"q{n + (n % 10 == 9)}") for n in range(size)]
report = Dataset(name="bench", cases=cases, evaluators=[Same()]).evaluate_sync(echo, progress=False)
print(json.dumps({"score": report.averages().assertions}))
"""


def once(kind, cases):
    """On a home that exists, and has not seen the cases."""
    with harness.scratch_home() as (home, env), harness.echo_target(0) as origin:
        subprocess.run(harness.evalsite("runs"), env=env, check=True, capture_output=True)
        if kind == "evalsite run":
            suite = harness.write_suite(home, origin, harness.Workload(cases, 0, 8))
            command = harness.evalsite("run", suite, "--json")
        else:
            (home / "script.py").write_text(OURS if kind == "evaluate" else THEIRS)
            command = [sys.executable, home / "script.py", str(cases)]
        result, costs = harness.measure(command, env)
        assert abs(result["score"] - 0.9) < 1e-9
        return costs["wall_s"]


def compare(other, cases, times):
    rounds = [(once("evaluate", cases), once(other, cases)) for _ in range(times)]
    ours, theirs = map(statistics.median, zip(*rounds, strict=True))
    figures = {"cases": cases, "evaluate": ours, other: theirs, "ratio": round(ours / theirs, 2)}
    print(json.dumps(figures), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=2000)
    parser.add_argument("--times", type=int, default=5)
    options = parser.parse_args()
    compare("pydantic-evals", options.cases, options.times)
    compare("evalsite run", 10, options.times)


if __name__ == "__main__":
    main()
