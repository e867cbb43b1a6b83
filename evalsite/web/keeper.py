"""Keeps a command running for as long as the process that started this one lives.

`python -m evalsite.web.keeper PARENT_PID COMMAND…`. It is a process of its own because gunicorn
reaps all its children, and can't stop one if it is killed itself.
"""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Sequence

POLL_S = 0.1
LONGEST_PAUSE_S = 30


class Keeper:
    def __init__(self, parent: int) -> None:
        self.parent = parent
        self.told_to_stop = False

    def run(self, command: Sequence[str]) -> None:
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, self._stop)
        pause = 0.5
        while self._wanted():
            started = time.monotonic()
            code = self._run_once(command)
            ran_well = time.monotonic() - started > LONGEST_PAUSE_S
            pause = 1 if ran_well else min(2 * pause, LONGEST_PAUSE_S)
            self._pause(pause, code)

    def _run_once(self, command: Sequence[str]) -> int:
        child = subprocess.Popen(command)
        while child.poll() is None and self._wanted():
            time.sleep(POLL_S)
        child.terminate()
        return child.wait()

    def _pause(self, seconds: float, code: int) -> None:
        if self._wanted():
            print(f"The worker ended ({code}). Restarting in {seconds:.0f} s.", file=sys.stderr)
        until = time.monotonic() + seconds
        while self._wanted() and time.monotonic() < until:
            time.sleep(POLL_S)

    def _wanted(self) -> bool:
        return not self.told_to_stop and os.getppid() == self.parent

    def _stop(self, *_: object) -> None:
        self.told_to_stop = True


if __name__ == "__main__":
    Keeper(int(sys.argv[1])).run(sys.argv[2:])
