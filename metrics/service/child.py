"""The service as a child of this process, shared by all its runs."""

import os
import secrets
import subprocess
import sys
import threading
from dataclasses import dataclass, field

from evalsite.core.metrics.config import TOKEN_VARIABLE
from evalsite.core.metrics.interface import NotScorable

# -P keeps the working directory, and any `datasets` folder in it, off the path.
COMMAND = (sys.executable, "-P", "-m", "evalsite", "metrics-service", "--port", "0", "--child")


@dataclass(frozen=True)
class Service:
    url: str
    token: str | None = field(repr=False)


class ChildService:
    """It stays up between runs, since the libraries take seconds to import, and ends with us."""

    def __init__(self) -> None:
        self.process: subprocess.Popen[str] | None = None
        self._service: Service | None = None
        self._lock = threading.Lock()

    def running(self) -> Service | None:
        return self._service if self.process and self.process.poll() is None else None

    def ensure_running(self) -> Service:
        """Starts it, also again after it has died. Blocks until it listens."""
        with self._lock:
            return self.running() or self._start()

    def stop(self) -> None:
        if self.process:
            self.process.kill()
            self.process.communicate()
        self.process = self._service = None

    def _start(self) -> Service:
        self.stop()
        token = secrets.token_urlsafe(32)
        self.process = subprocess.Popen(
            COMMAND,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env={**os.environ, TOKEN_VARIABLE: token},
            # Ctrl-C is for the run, which then ends in good order.
            start_new_session=True,
        )
        assert self.process.stdout
        announcement = self.process.stdout.readline()
        if not announcement:
            raise NotScorable("The metrics service could not start. Its error is in the log.")
        self._service = Service(announcement.split()[-1], token)
        return self._service


child = ChildService()
