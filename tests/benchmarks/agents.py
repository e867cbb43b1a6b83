"""A loop of five tool calls, with no delay. `python -m tests.benchmarks.agents [--inspect PATH]`"""

import argparse
import json
import os
import subprocess
import time

from tests.benchmarks.harness import (
    Workload,
    echo_target,
    evalsite,
    measure,
    scratch_home,
    write_suite,
)

TRIALS, AT_ONCE = 1000, 32
STEP = {"type": "object", "properties": {"step": {"type": "integer"}}, "required": ["step"]}
TOOL = {
    "name": "look",
    "description": "Looks.",
    "parameters": STEP,
    "result": "Seen ${{args.step}}",
}
INSPECT_TASK = '''
from inspect_ai import Task, task
from inspect_ai.dataset import FieldSpec, csv_dataset
from inspect_ai.scorer import exact
from inspect_ai.solver import generate, use_tools
from inspect_ai.tool import tool

@tool
def look():
    async def execute(step: int):
        """Looks.

        Args:
            step: Which one.
        """
        return f"Seen {step}"
    return execute

@task
def loop():
    cases = csv_dataset("bench.csv", FieldSpec(input="q", target="a"))
    return Task(dataset=cases, solver=[use_tools(look()), generate()], scorer=exact())
'''


def ours(folder, env, origin, trials):
    path = write_suite(folder, origin, Workload(trials, 0, AT_ONCE))
    path.write_text(json.dumps(json.loads(path.read_text()) | {"tools": [TOOL]}))
    summary, costs = measure(evalsite("run", path, "--json"), env)
    assert (summary["score"], summary["targets"][0]["activity"]["tool_calls"]) == (0.9, 5)
    return costs


def theirs(folder, origin, inspect):
    (folder / "task.py").write_text(INSPECT_TASK)
    command = [inspect, "eval", "task.py", "--model", "openai-api/echo/echo"]
    command += ["--model-base-url", f"{origin}/v1", "--max-connections", str(AT_ONCE)]
    command += ["--display", "none", "--no-log-realtime", "--no-score-display"]
    env = {
        "PATH": os.environ["PATH"],
        "HOME": str(folder),
        "ECHO_API_KEY": "-",
        "DO_NOT_TRACK": "1",
    }
    began = time.monotonic()
    subprocess.run(command, cwd=folder, env=env, check=True)
    wall_s = round(time.monotonic() - began, 2)
    (log,) = (folder / "logs").glob("*.eval")
    header = json.loads(
        subprocess.check_output([inspect, "log", "dump", "--header-only", log], env=env)
    )
    assert header["results"]["scores"][0]["scored_samples"] == TRIALS
    return {"wall_s": wall_s}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--inspect", help="The `inspect` command of Inspect AI, to time beside.")
    inspect = parser.parse_args().inspect
    with echo_target(0) as origin, scratch_home() as (folder, env):
        ours(folder, env, origin, 10)  # makes the database
        print(f"evalsite, {10 * TRIALS:,} trials:", ours(folder, env, origin, 10 * TRIALS))
        print(f"evalsite, {TRIALS:,} trials:", ours(folder, env, origin, TRIALS), flush=True)
        if inspect:
            print(f"Inspect AI, {TRIALS:,} trials:", theirs(folder, origin, inspect))


if __name__ == "__main__":
    main()
