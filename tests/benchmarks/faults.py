"""Kills workers and PostgreSQL during a run against a target that drops, stalls and limits.

python -m tests.benchmarks.faults [--trials 20000] [--kills 24]
"""

import argparse
import itertools
import json
import os
import random
import signal
import time
from contextlib import suppress

from tests.benchmarks import harness
from tests.benchmarks.fleet import fleet, is_alive
from tests.fixtures.waiting import wait_until

WORKER = ("--processes", 1, "--lanes", 32)


class Havoc:
    def __init__(self, machines):
        self.machines = machines
        self.chance = random.Random(0)

    def busy_process(self):
        self._kill_one(lambda pid, busy: pid in busy)

    def idle_process(self):
        """django-q2 starts its workers first, and there are two in each of these clusters."""
        self._kill_one(lambda pid, busy: pid not in busy)

    def whole_cluster(self):
        self.machines.kill_worker(self.chance.choice(self.machines.workers))
        self.machines.add_worker(*WORKER)

    def everything(self):
        for worker in list(self.machines.workers):
            self.machines.kill_worker(worker)
        self.database()
        for _ in range(2):
            self.machines.add_worker(*WORKER)

    def database(self):
        self.machines.postgres.crash()
        time.sleep(1)
        self.machines.postgres.start()

    def _kill_one(self, fits):
        def candidates():
            busy = {pid for (pid,) in self.machines.rows("SELECT pid FROM runs_lease")}
            return [pid for pid in self._task_processes() if fits(pid, busy)]

        with suppress(ProcessLookupError):
            os.kill(self.chance.choice(wait_until(candidates)), signal.SIGKILL)

    def _task_processes(self):
        for worker in self.machines.workers:
            below = [each for each in self.machines.processes_of(worker) if each.is_running()]
            sentinels = {os.getpgid(each.pid) for each in below}
            yield from sorted(each.pid for each in below if each.pid not in sentinels)[:2]


class Orphans:
    """Times how long a dead process's lease keeps its slices from the others."""

    def __init__(self, machines):
        self.machines = machines
        self.since = {}
        self.longest_s = 0

    def look(self):
        for lease, pid in self.machines.rows("SELECT id, pid FROM runs_lease"):
            if not is_alive(pid):
                now = time.monotonic()
                self.longest_s = max(self.longest_s, now - self.since.setdefault(lease, now))


def survive(trials, faults, *, durable=True):
    """Inflict the faults, evenly spread over the run, and report what came of it."""
    workload = harness.Workload(trials, 100, 64)
    with fleet(durable=durable) as machines, harness.loopback_server("flaky_target.py") as origin:
        for _ in range(2):
            machines.add_worker(*WORKER)
        machines.wait_for_workers()
        suite = harness.write_suite(machines.folder, origin, workload, timeout=2)
        run_id = machines.start_run(suite)
        havoc, recoveries, orphans = Havoc(machines), [], Orphans(machines)

        def stored():
            orphans.look()
            return machines.one("SELECT trials_finished FROM runs_run")

        for number, fault in enumerate(faults, 1):
            due = 0.8 * trials * number / (len(faults) + 1)
            wait_until(lambda due=due: stored() >= due, 120)
            assert not machines.has_ended(run_id)
            struck_at = time.monotonic()
            getattr(havoc, fault)()
            before = stored()
            wait_until(lambda before=before: stored() > before, 120)
            recoveries.append(time.monotonic() - struck_at)
        wait_until(lambda: stored() and machines.has_ended(run_id), 240)
        return {
            "status": machines.one("SELECT status FROM runs_run"),
            "score": machines.one("SELECT score FROM runs_run"),
            "trials": machines.one("SELECT count(DISTINCT number) FROM runs_trial"),
            "rows": [machines.one(f"SELECT count(*) FROM runs_{t}") for t in TABLES],
            "target": harness.target_stats(origin),
            "longest_standstill_s": round(max(recoveries), 1),
            "longest_wait_of_a_dead_process's_work_s": round(orphans.longest_s, 1),
        }


TABLES = ("trial", "step", "score")

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=20_000)
    parser.add_argument("--kills", type=int, default=24)
    options = parser.parse_args()
    kinds = itertools.cycle(["busy_process", "idle_process", "whole_cluster"])
    plan = list(itertools.islice(kinds, options.kills))
    plan.insert(len(plan) // 3, "database")
    plan.insert(2 * len(plan) // 3, "everything")
    print(json.dumps(survive(options.trials, plan)))
