"""A database that restarts or is full, and a worker's process that is stuck."""

import json
import os
import resource
import signal
import subprocess
import sys
import threading
import uuid
from xml.etree import ElementTree

import pytest

from runs.engine.database import clock
from runs.engine.heartbeat import Host
from runs.models import Worker
from runs.workers.slots import WorkerSlots
from runs.workers.supervisor import END_AFTER_S, REPORTED_FOR_S, STUCK_AFTER_S, Watchdog
from tests.fixtures.databases import POSTGRES_URL
from tests.fixtures.runs import echo_suite
from tests.fixtures.waiting import wait_until

SEATED = """
import fcntl, os, sys
slot = open(sys.argv[1], "a")
fcntl.lockf(slot, fcntl.LOCK_EX)
print(os.getpid(), file=slot, flush=True)
print(flush=True)
sys.stdin.read()
"""


@pytest.fixture
def held_run(cli, model_server):
    """A command whose calls wait until the event is set."""
    release = threading.Event()
    model_server.respond = lambda request: release.wait(60) and None
    cli.write("suite.json", json.dumps(echo_suite(model_server.target(), 12)))
    process = cli.start("run", "suite.json", "--json", "--junit", "junit.xml")
    wait_until(lambda: model_server.requests)
    yield process, release
    release.set()


@pytest.mark.postgres
def test_a_run_is_reported_after_its_connections_were_cut(cli, held_run):
    import psycopg

    process, release = held_run
    with psycopg.connect(cli.env["EVALSITE_DATABASE_URL"], autocommit=True) as database:
        database.execute(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity"
            " WHERE datname = current_database() AND pid <> pg_backend_pid()"
        )
    release.set()

    stdout, stderr = process.communicate()

    assert (process.returncode, json.loads(stdout)["trials"]["scored"]) == (0, 12), stderr
    assert ElementTree.parse(cli.folder / "junit.xml").getroot().get("tests") == "12"


@pytest.mark.skipif(bool(POSTGRES_URL) or sys.platform != "linux", reason="It limits our files.")
def test_a_run_that_can_write_nothing_ends_on_sigterm(cli, held_run):
    process, release = held_run
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (0, 0))
    release.set()
    assert any("trying again" in line for line in process.stderr)

    process.send_signal(signal.SIGTERM)

    assert process.wait(60) == 3
    said = process.stderr.read()
    assert "evalsite resume" in said and "Traceback" not in said
    assert cli.json("resume", "latest")["trials"]["scored"] == 12


def test_a_process_that_stops_touching_its_seat_is_reported_and_ended(tmp_path):
    slots, watchdog = WorkerSlots(tmp_path, 2, Host(uuid.uuid4(), 1)), Watchdog()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with (
        subprocess.Popen([sys.executable, "-c", SEATED, tmp_path / "slot-0"], **pipes) as stuck,
        subprocess.Popen([sys.executable, "-c", SEATED, tmp_path / "slot-1"], **pipes) as busy,
    ):
        stuck.stdout.readline(), busy.stdout.readline()

        def stuck_at(now):
            os.utime(tmp_path / "slot-1", (now, now))
            watchdog.look(slots.heartbeats(), now)
            return watchdog.stuck(now)

        assert [stuck_at(0), stuck_at(STUCK_AFTER_S), stuck.poll()] == [0, 1, None]
        assert [stuck_at(END_AFTER_S), stuck.wait(60)] == [1, -signal.SIGKILL]
        assert [stuck_at(END_AFTER_S + 1), stuck_at(END_AFTER_S + REPORTED_FOR_S)] == [1, 0]
        assert busy.poll() is None


def test_health_tells_of_stuck_processes(client, db):
    Worker.objects.create(host="one", lanes=1, expires=clock() + 60, stuck=2)

    checks = client.get("/api/v1/health").json()["checks"]

    assert checks == {"database": "up", "workers": 1, "stuck_processes": 2}
