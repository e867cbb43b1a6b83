"""What the engine's benchmarks share: the echo target, workloads, and timing a whole command."""

import csv
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx

from tests.fixtures.runs import EXACT


@dataclass(frozen=True)
class Workload:
    cases: int
    delay_ms: int
    concurrency: int
    is_judged: bool = False  # 20 kB of context, answers of 2 kB, and three metrics

    @property
    def ideal_s(self):
        return self.cases * self.delay_ms / 1000 / self.concurrency


_LETTERS = (b"etaoin shrdlu cmfwyp vbgkqj xz. " * 8)[:256]
PATTERN, RUBRIC = r"Answer \d+: .*", "Does it answer the question?"
WORKLOADS = {
    "W1": Workload(2000, 0, 32),
    "W2": Workload(5000, 200, 256),
    "W3": Workload(1000, 0, 32, True),
}


@contextmanager
def loopback_server(script, *arguments):
    """Run a server that prints its port, and give its address."""
    command = [sys.executable, Path(__file__).with_name(script), *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        try:
            yield f"http://127.0.0.1:{int(server.stdout.readline())}"
        finally:
            server.terminate()


def echo_target(delay_ms):
    return loopback_server("echo_target.py", "--delay-ms", delay_ms)


def target_stats(origin):
    return httpx.get(f"{origin}/stats", trust_env=False).json()


def context_of(number, size=20_000):
    """Different in each case, and no easier to compress than prose."""
    return random.Random(number).randbytes(size).translate(_LETTERS).decode()


def cases_of(workload):
    """Every tenth case expects a wrong answer."""
    for number in range(workload.cases):
        text = f"Repeat this sentence for case {number}"
        case = {"q": text, "a": "something else" if number % 10 == 9 else text}
        if workload.is_judged:
            case |= {"a": case["a"].replace(text, "Answer"), "context": context_of(number)}
        yield case


def judged_suite(origin):
    return {
        "target": {"url": f"{origin}/v1", "model": "writer"},
        "judge": {"url": f"{origin}/v1", "model": "judge"},
        "prompt": "Use this: ${{context}}\n\n${{q}}",
        "metrics": [
            {"type": "contains", "inputs": EXACT["inputs"]},
            {"type": "regex_match", "config": {"pattern": PATTERN}},
            {"type": "llm_judge", "config": {"prompt": RUBRIC}},
        ],
    }


def write_suite(folder, origin, workload, name="bench", **run):
    with (folder / f"{name}.csv").open("w", newline="") as file:
        rows = csv.DictWriter(file, list(next(cases_of(workload))))
        rows.writeheader()
        rows.writerows(cases_of(workload))
    suite = {
        "name": name,
        "target": {"url": f"{origin}/v1", "model": "echo"},
        "dataset": f"{name}.csv",
        "prompt": "${{q}}",
        "metrics": [EXACT],
        "run": {"concurrency": workload.concurrency, **run},
    }
    suite |= judged_suite(origin) if workload.is_judged else {}
    path = folder / f"{name}.json"
    path.write_text(json.dumps(suite))
    return path


@contextmanager
def scratch_home(database_url=""):
    """A folder, and an environment that makes it evalsite's home."""
    with tempfile.TemporaryDirectory() as folder:
        state = {"EVALSITE_HOME": folder, "EVALSITE_DATABASE_URL": database_url}
        yield Path(folder), os.environ | state


def evalsite(*arguments):
    """BENCHMARK_EVALSITE names another installation's command, to measure that."""
    own = str(Path(sys.executable).with_name("evalsite"))
    return [os.environ.get("BENCHMARK_EVALSITE", own), *map(str, arguments)]


@contextmanager
def web_server(env, **options):
    """`evalsite serve` in one process with no worker. Gives its address and its process id."""
    command = evalsite("serve", "--port", 0, "--no-worker", "--processes", 1)
    env = {**env, "EVALSITE_PROMETHEUS_PORT": "0"}
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True, **options) as server:
        try:
            yield server.stdout.readline().split()[-1], server.pid
        finally:
            server.terminate()


def measure(command, env, *, read=json.load, exit_codes=(0,), **options):
    """The command's output, and its costs, start-up included."""
    with tempfile.TemporaryFile() as output:
        started = time.monotonic()
        process = subprocess.Popen(command, env=env, stdout=output, **options)
        _, status, usage = os.wait4(process.pid, 0)
        wall_s = time.monotonic() - started
        process.returncode = os.waitstatus_to_exitcode(status)
        assert process.returncode in exit_codes, command
        output.seek(0)
        costs = {
            "wall_s": round(wall_s, 2),
            "cpu_s": round(usage.ru_utime + usage.ru_stime, 2),
            "peak_rss_mb": round(usage.ru_maxrss / 1024),
        }
        return read(output), costs
