"""Keeps a cluster alive, frees the work of dead processes, and calls idle ones to work."""

import logging
import os
import signal
import socket
import time
import uuid
from contextlib import suppress
from typing import NamedTuple

from django.db import InterfaceError, OperationalError, connection

from runs.engine.database import clock
from runs.engine.heartbeat import Host
from runs.engine.leases import LEASE_S, revoke_leases
from runs.engine.lifecycle import settle
from runs.live.chores import Chores
from runs.models import Lease, Run, Worker
from runs.services.control import end_abandoned_runs
from runs.tasks import call_a_worker, queue_chore
from runs.workers.cluster import Cluster
from runs.workers.shift import runs_wanting_help

logger = logging.getLogger(__name__)

TICK_S = 0.25
TIDY_EVERY_S = 1
# A process whose event loop has not turned for this long is reported, and later ended.
STUCK_AFTER_S = 10
END_AFTER_S = 30
REPORTED_FOR_S = 300


class _Heartbeat(NamedTuple):
    value: int
    seen_at: float


class Watchdog:
    """Ends processes that are stuck. Times are our own, so a machine's sleep harms nobody."""

    def __init__(self) -> None:
        self._beats: dict[int, _Heartbeat] = {}
        self._ended: dict[int, float] = {}

    def look(self, beats: dict[int, int], now: float) -> None:
        before, self._beats = self._beats, {}
        for pid, value in beats.items():
            is_same = pid in before and before[pid].value == value
            self._beats[pid] = before[pid] if is_same else _Heartbeat(value, now)
        self._ended = {pid: at for pid, at in self._ended.items() if now - at < REPORTED_FOR_S}
        for pid in self._silent(now, END_AFTER_S) - self._ended.keys():
            logger.warning("Worker process %s is stuck; ending it.", pid)
            self._ended[pid] = now
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)

    def stuck(self, now: float) -> int:
        return len(self._silent(now, STUCK_AFTER_S) | self._ended.keys())

    def _silent(self, now: float, seconds: float) -> set[int]:
        # 0 is a process that has yet to write its id, and to `kill` it would mean our whole group.
        return {pid for pid, beat in self._beats.items() if pid and now - beat.seen_at >= seconds}


class Supervisor:
    def __init__(self, *, processes: int, lanes: int, grace_s: float) -> None:
        self._host = Host(uuid.uuid4(), lanes)
        self._processes = processes
        self._grace_s = grace_s
        self._lifeline = os.pipe()
        self._current: Cluster | None = None
        self._retired: list[Cluster] = []
        self._leave_by: float | None = None
        self._tidy_at = 0.0
        self._watchdog = Watchdog()
        self._chores = Chores()

    def run(self) -> None:
        """Until SIGTERM or Ctrl-C; then calls under way get the grace time, or a second signal."""
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self._leave)
        logger.info("Worker ready: %s process(es), %s lanes.", self._processes, self._host.lanes)
        try:
            while self._mind_clusters():
                self._end_the_stuck()
                self._with_database()
                time.sleep(TICK_S)
        finally:
            for cluster in self._clusters:
                cluster.end()
        with suppress(OperationalError, InterfaceError):  # both run out by themselves
            revoke_leases(Lease.objects.filter(worker_id=self._host.id))
            Worker.objects.filter(id=self._host.id).delete()

    def _leave(self, *_: object) -> None:
        self._leave_by = time.monotonic() + (self._grace_s if self._leave_by is None else 0)

    @property
    def _clusters(self) -> list[Cluster]:
        return [*self._retired, self._current] if self._current else self._retired

    def _mind_clusters(self) -> bool:
        """Returns whether to go on."""
        if self._current and (self._leave_by or not self._current.is_healthy):
            if not self._leave_by:
                logger.warning("A worker process died; starting a new cluster.")
            self._current.retire()
            self._retired.append(self._current)
            self._current = None
        for cluster in [each for each in self._retired if not each.slots.busy_pids()]:
            cluster.end()
            self._retired.remove(cluster)
        if self._leave_by:
            return bool(self._retired) and time.monotonic() < self._leave_by
        self._current = self._current or Cluster(self._host, self._processes, self._lifeline)
        return True

    def _end_the_stuck(self) -> None:
        beats: dict[int, int] = {}
        for cluster in self._clusters:
            beats |= cluster.slots.heartbeats()
        self._watchdog.look(beats, time.monotonic())

    def _with_database(self) -> None:
        try:
            if time.monotonic() >= self._tidy_at:
                self._tidy()
                self._tidy_at = time.monotonic() + TIDY_EVERY_S
            self._free_work_of_the_dead()
            self._call_idle_processes()
        except (OperationalError, InterfaceError) as error:
            logger.warning("The database does not answer: %s", error)
            connection.close()
            time.sleep(1)

    def _tidy(self) -> None:
        now = clock()
        facts = {"host": socket.gethostname(), "lanes": self._host.lanes, "expires": now + LEASE_S}
        facts["stuck"] = self._watchdog.stuck(time.monotonic())
        Worker.objects.update_or_create(id=self._host.id, defaults=facts)
        Worker.objects.filter(expires__lt=now).delete()
        end_abandoned_runs()
        # Whoever should have ended one of these may have died first.
        unheld = Run.objects.filter(Run.FOR_WORKERS, status__in=Run.ACTIVE, leases=None)
        for run_id in unheld.values_list("id", flat=True):
            settle(run_id)
        for task in self._chores.due():
            try:
                queue_chore(*task)
            except Exception as error:  # each broker has errors of its own
                logger.warning("The queue does not answer: %s", error)

    def _free_work_of_the_dead(self) -> None:
        """Our own processes' leases need not run out first: we know when those are gone."""
        pids = dict(Lease.objects.filter(worker_id=self._host.id).values_list("id", "pid"))
        working = {pid for cluster in self._clusters for pid in cluster.slots.busy_pids()}
        if dead := [lease_id for lease_id, pid in pids.items() if pid not in working]:
            revoke_leases(Lease.objects.filter(id__in=dead))

    def _call_idle_processes(self) -> None:
        cluster = self._current
        if cluster and len(cluster.slots.busy_pids()) < self._processes and runs_wanting_help():
            try:
                call_a_worker()
            except Exception as error:  # each broker has errors of its own
                logger.warning("The queue does not answer: %s", error)
