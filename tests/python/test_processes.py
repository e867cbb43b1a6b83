"""Ctrl-C, and the death of either process: what had finished is kept."""

import os
import signal
import subprocess
import sys

import psutil
import pytest

from tests.fixtures.waiting import wait_until

SCRIPT = """
import signal, sys, time
from pathlib import Path
import evalsite, metrics
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job has it ignored

def agent(n):
    if n >= 10 and not sys.argv[1:]:
        time.sleep(600)
    with open("calls", "a") as calls:
        print(n, file=calls)
    return metrics.OWNER

cases = [{"n": n, "expected": "mine"} for n in range(20)]
resume = "latest" if sys.argv[1:] else None
report = evalsite.evaluate("s", target=agent, cases=cases, metrics=["contains"], resume=resume)
loaded = {name.partition(".")[0] for name in sys.modules} & {"django", "runs", "suites", "datasets"}
print(report.score, report.trials.scored, loaded)
"""


def finished(cli):
    return cli.json("show", "latest", exit_code=None)["trials"]["scored"]


@pytest.mark.parametrize("fault", ["Ctrl-C", "the caller dies", "the engine dies"])
def test_finished_trials_outlive(fault, cli):
    cli.write("metrics.py", "OWNER = 'mine'")
    command = [sys.executable, cli.write("script.py", SCRIPT)]
    options = {"cwd": cli.folder, "env": cli.env | {"DJANGO_SETTINGS_MODULE": "mine"}, "text": True}
    caller = subprocess.Popen(command, stderr=subprocess.PIPE, start_new_session=True, **options)
    cli.processes.append(caller)
    wait_until(lambda: (cli.folder / "calls").exists() and finished(cli) == 10)
    (engine,) = psutil.Process(caller.pid).children()

    if fault == "Ctrl-C":
        os.killpg(caller.pid, signal.SIGINT)
    else:
        (caller if fault == "the caller dies" else engine).kill()

    said = caller.communicate(timeout=60)[1]  # The engine holds the pipe too, so it has ended.
    assert ("call evaluate again with resume='" in said) == (fault != "the caller dies"), said
    if fault != "the engine dies":
        assert cli.json("show", "latest", exit_code=None)["stop_reason"] == "interrupted"
    assert subprocess.check_output([*command, "resume"], **options) == "1.0 20 set()\n"
    assert sorted(map(int, (cli.folder / "calls").read_text().split())) == list(range(20))
