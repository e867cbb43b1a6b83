"""Real workers on a PostgreSQL of their own, and a view of their run from outside."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress

import psutil
import psycopg

from tests.benchmarks import harness
from tests.fixtures.waiting import wait_until
from tests.postgres import Postgres

START_RUN = """
import sys
from pathlib import Path
from evalsite.startup import start
start(server=True)
from evalsite.accounts.projects import ensure_project
from runs.services import start_run
from suites.services import load_suite_file
suite, _ = load_suite_file(ensure_project("default", actor="x"), Path(sys.argv[1]), actor="x")
print(start_run(suite, actor="x").id)
"""


def is_alive(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


class Fleet:
    def __init__(self, postgres, folder, env):
        self.postgres = postgres
        self.folder = folder
        self.env = env
        self.workers = []

    def add_worker(self, *options):
        self.workers.append(subprocess.Popen(harness.evalsite("worker", *options), env=self.env))

    def wait_for_workers(self):
        def registered():
            with suppress(psycopg.errors.UndefinedTable):
                return self.one("SELECT count(*) FROM runs_worker") >= len(self.workers)

        wait_until(registered)

    def kill_worker(self, worker):
        """kill -9 of the supervisor and all that it started."""
        for process in [*self.processes_of(worker), psutil.Process(worker.pid)]:
            with suppress(ProcessLookupError):
                os.kill(process.pid, signal.SIGKILL)
        worker.wait()
        self.workers.remove(worker)

    def processes_of(self, worker):
        return psutil.Process(worker.pid).children(recursive=True)

    def start_run(self, suite_file):
        command = [sys.executable, "-c", START_RUN, suite_file]
        return subprocess.check_output(command, env=self.env, text=True).strip()

    def rows(self, query, *values):
        with psycopg.connect(self.postgres.url) as connection:
            return connection.execute(query, values or None).fetchall()

    def one(self, query, *values):
        return self.rows(query, *values)[0][0]

    def has_ended(self, run_id):
        return self.one("SELECT finished_at IS NOT NULL FROM runs_run WHERE id = %s", run_id)


@contextmanager
def fleet(*, durable=True):
    with Postgres(durable=durable) as postgres, harness.scratch_home(postgres.url) as (folder, env):
        machines = Fleet(postgres, folder, env)
        try:
            yield machines
        finally:
            for worker in list(machines.workers):
                machines.kill_worker(worker)
