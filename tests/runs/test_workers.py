"""Real `evalsite worker` processes."""

import json
import os
import signal
import socket
import subprocess
import sys
import threading
from contextlib import suppress

import psutil
import pytest

from tests.benchmarks.faults import survive
from tests.benchmarks.fleet import START_RUN, is_alive
from tests.fixtures.model_server import Answer
from tests.fixtures.runs import echo_suite
from tests.fixtures.waiting import wait_until


def start_run(cli, document, env=None):
    path = cli.write(f"{document['name']}.json", json.dumps(document))
    command = [sys.executable, "-c", START_RUN, path]
    return subprocess.check_output(command, env=cli.env | (env or {}), text=True).strip()


def ended(cli, run_id):
    def summary():
        (found,) = (each for each in cli.json("runs") if each["id"] == run_id)
        return found if found["status"] not in ("pending", "running") else None

    return wait_until(summary, 120)


@pytest.mark.postgres
def test_a_run_survives_kills_and_a_crash_of_the_database():
    faults = ["busy_process", "idle_process", "database", "whole_cluster"]

    report = survive(2500, faults, durable=False)

    assert (report["status"], report["score"]) == ("completed", pytest.approx(0.9))
    assert (report["trials"], report["rows"]) == (2500, [2500] * 3)
    assert report["target"]["repeated"] < 100 * len(faults)


def test_a_small_run_does_not_wait_for_a_large_one(cli, model_server):
    model_server.respond = lambda request: Answer(delay=0.2 * (request.json["model"] == "slow"))
    cli.start("worker", "--processes", 1, "--lanes", 2)
    large = start_run(cli, echo_suite(model_server.target(model="slow"), 3000, name="large"))
    wait_until(lambda: model_server.requests)

    small = ended(cli, start_run(cli, echo_suite(model_server.target(), 5, name="small")))

    assert (small["status"], small["trials"]["scored"]) == ("completed", 5)
    assert [run["status"] for run in cli.json("runs") if run["id"] == large] == ["running"]
    assert model_server.peak_in_flight <= 2


def test_a_case_that_always_kills_its_worker_ends_as_an_error(cli, model_server):
    def is_calling(process):
        with suppress(psutil.Error):  # it may have ended, or be another user's
            return process.environ().get("EVALSITE_HOME") == str(cli.home) and any(
                each.raddr[1:] == (model_server.server_port,) for each in process.net_connections()
            )

    def callers():
        # Not the worker's children: a retired cluster's last process has lost its parent.
        return [process.pid for process in psutil.process_iter() if is_calling(process)]

    def kill_the_caller(request):
        if request.prompt == "q4":
            os.kill(wait_until(callers)[0], signal.SIGKILL)
            return Answer(drop=True)
        return None

    model_server.respond = kill_the_caller
    cli.start("worker", "--processes", 1)

    summary = ended(cli, start_run(cli, echo_suite(model_server.target(), 10)))

    assert summary["status"] == "completed"
    assert (summary["trials"]["scored"], summary["trials"]["target_errors"]) == (9, 1)


def test_a_worker_that_is_told_to_stop_stores_the_calls_under_way(cli, model_server):
    release = threading.Event()
    model_server.respond = lambda request: release.wait(60) and Answer(delay=1)
    worker = cli.start("worker", "--processes", 1)
    start_run(cli, echo_suite(model_server.target(), 100, run={"concurrency": 3}))
    wait_until(lambda: len(model_server.requests) == 3)
    children = psutil.Process(worker.pid).children(recursive=True)

    worker.terminate()
    release.set()

    assert worker.wait() == 0
    (summary,) = cli.json("runs")
    assert (summary["status"], summary["trials"]["scored"]) == (
        "running",
        len(model_server.requests),
    )
    wait_until(lambda: not any(is_alive(child.pid) for child in children))


@pytest.mark.postgres  # not for the database: CI has Redis where it has PostgreSQL
def test_redis_can_be_the_queue(cli, model_server, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    env = {"EVALSITE_REDIS_URL": f"redis://127.0.0.1:{port}/0"}
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.DEVNULL) as redis:
        try:
            cli.start("worker", env=env)
            summary = ended(cli, start_run(cli, echo_suite(model_server.target()), env))
            stats = subprocess.check_output(["redis-cli", "-p", str(port), "info", "commandstats"])
        finally:
            redis.terminate()

    assert summary["trials"]["scored"] == 4
    assert b"cmdstat_rpush" in stats
