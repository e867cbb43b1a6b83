"""What the engine's benchmarks share: the echo target, workloads, and timing a whole command."""

import csv
import json
import os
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

    @property
    def ideal_s(self):
        return self.cases * self.delay_ms / 1000 / self.concurrency


WORKLOADS = {"W1": Workload(2000, 0, 32), "W2": Workload(5000, 200, 256)}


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


def write_suite(folder, origin, workload, name="bench", **run):
    """Every tenth case expects a wrong answer, so the right score is 0.9."""
    with (folder / f"{name}.csv").open("w", newline="") as file:
        rows = csv.writer(file)
        rows.writerow(["q", "a"])
        for number in range(workload.cases):
            text = f"Repeat this sentence for case {number}"
            rows.writerow([text, "something else" if number % 10 == 9 else text])
    suite = {
        "name": name,
        "target": {"url": f"{origin}/v1", "model": "echo"},
        "dataset": f"{name}.csv",
        "prompt": "${{q}}",
        "metrics": [EXACT],
        "run": {"concurrency": workload.concurrency, **run},
    }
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
    return [str(Path(sys.executable).with_name("evalsite")), *map(str, arguments)]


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


def measure(command, env):
    """The command's output as JSON, and its costs, start-up included."""
    with tempfile.TemporaryFile() as output:
        started = time.monotonic()
        process = subprocess.Popen(command, env=env, stdout=output)
        _, status, usage = os.wait4(process.pid, 0)
        wall_s = time.monotonic() - started
        process.returncode = os.waitstatus_to_exitcode(status)
        assert process.returncode == 0, command
        output.seek(0)
        costs = {
            "wall_s": round(wall_s, 2),
            "cpu_s": round(usage.ru_utime + usage.ru_stime, 2),
            "peak_rss_mb": round(usage.ru_maxrss / 1024),
        }
        return json.load(output), costs
