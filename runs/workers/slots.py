"""How a cluster's processes tell their supervisor that they live and work: by files.

The system frees a file's lock when its holder dies, however it dies.
"""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from runs.engine.heartbeat import Host


@dataclass(frozen=True)
class WorkerSlots:
    """A cluster has so many slots, and a shift needs one."""

    folder: Path
    count: int
    host: Host

    @contextmanager
    def take(self) -> Iterator[Path | None]:
        """The slot's file, which its holder keeps touching for as long as it is not stuck."""
        for slot in self._files():
            with slot.open("a") as file:
                if _try_lock(file.fileno()):
                    file.truncate(0)
                    print(os.getpid(), file=file, flush=True)
                    yield slot
                    return
        yield None

    def busy_pids(self) -> list[int]:
        """The ids of the processes that are working. Not to be called by one of them."""
        return list(self.heartbeats())

    def heartbeats(self) -> dict[int, int]:
        """For each working process, a number that changes whenever it touches its slot."""
        beats = {}
        for slot in self._files():
            with slot.open("a+") as file:
                if not _try_lock(file.fileno()):
                    file.seek(0)
                    beats[int(file.read() or 0)] = os.fstat(file.fileno()).st_mtime_ns
        return beats

    def retire(self) -> None:
        """Ask the shifts to finish the calls under way and leave."""
        (self.folder / "retired").touch()

    @property
    def is_retired(self) -> bool:
        return (self.folder / "retired").exists()

    def pulse(self) -> None:
        os.utime(self.folder)

    @property
    def seconds_since_pulse(self) -> float:
        return time.time() - self.folder.stat().st_mtime

    def _files(self) -> list[Path]:
        return [self.folder / f"slot-{number}" for number in range(self.count)]


def _try_lock(descriptor: int) -> bool:
    try:
        fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        return False
    return True
