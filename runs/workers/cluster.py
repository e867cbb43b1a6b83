"""A django-q2 cluster that can be replaced whole.

django-q2 replaces a killed process, but one that died waiting for a task takes the queue's lock
with it, and the cluster never works again. So after any sudden death we start a new cluster.
"""

import multiprocessing
import os
import shutil
import signal
import tempfile
import threading
import uuid
from contextlib import suppress
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import NoReturn

from django.db import connections
from django_q.cluster import Sentinel
from django_q.conf import Conf

from runs.engine.heartbeat import Host
from runs.workers import shift
from runs.workers.slots import WorkerSlots

SILENT_TOO_LONG_S = 60


class Cluster:
    def __init__(self, host: Host, processes: int, lifeline: tuple[int, int]) -> None:
        """`lifeline` is a pipe that only the supervisor keeps open for writing."""
        self.slots = WorkerSlots(Path(tempfile.mkdtemp(prefix="evalsite-worker-")), processes, host)
        connections.close_all()
        context = multiprocessing.get_context("fork")
        self._sentinel = context.Process(target=_guard, args=(self.slots, lifeline))
        self._sentinel.start()

    @property
    def is_healthy(self) -> bool:
        return self._sentinel.is_alive() and self.slots.seconds_since_pulse < SILENT_TOO_LONG_S

    def retire(self) -> None:
        """Take no more tasks; shifts finish the calls under way."""
        self.slots.retire()
        self._sentinel.terminate()

    def end(self) -> None:
        assert self._sentinel.pid
        with suppress(ProcessLookupError):
            os.killpg(self._sentinel.pid, signal.SIGKILL)
        self._sentinel.kill()
        self._sentinel.join()
        shutil.rmtree(self.slots.folder, ignore_errors=True)


class _Sentinel(Sentinel):
    def guard(self) -> None:
        signal.signal(signal.SIGTERM, lambda *_: self._give_up())
        super().guard()

    def status(self) -> str:
        assert shift.slots
        shift.slots.pulse()
        return super().status()

    def reincarnate(self, process: BaseProcess) -> None:
        if (process.exitcode or 0) < 0:
            self._give_up()
        super().reincarnate(process)

    def _give_up(self) -> NoReturn:
        if os.getpid() == self.pid:  # processes forked since have inherited the handler
            self.pusher.kill()
        os._exit(1)


def _guard(slots: WorkerSlots, lifeline: tuple[int, int]) -> None:
    os.setsid()
    reading, writing = lifeline
    os.close(writing)

    def watch() -> None:
        threading.Thread(target=_end_with_supervisor, args=(reading, slots), daemon=True).start()

    watch()
    os.register_at_fork(after_in_child=watch)
    shift.slots = slots
    # One more than there are slots, so that a scheduled task never waits for a shift to end.
    Conf.WORKERS = slots.count + 1
    _Sentinel(multiprocessing.Event(), multiprocessing.Event(), uuid.uuid4())


def _end_with_supervisor(lifeline: int, slots: WorkerSlots) -> None:
    os.read(lifeline, 1)
    shutil.rmtree(slots.folder, ignore_errors=True)
    os.killpg(0, signal.SIGKILL)
