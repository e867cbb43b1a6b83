"""Serves the site with gunicorn, with a worker beside it."""

import os
import socket
import subprocess
import sys
from collections.abc import Callable
from typing import Any

from django.core.wsgi import get_wsgi_application
from django.db import connections
from django.urls import get_resolver
from gunicorn.app.base import BaseApplication

# `-P`, so that a file in the user's folder is never imported in place of a library.
PYTHON_MODULE = [sys.executable, "-P", "-m"]


class Server(BaseApplication):
    def __init__(
        self,
        listener: socket.socket,
        *,
        processes: int,
        threads: int,
        worker: bool,
        announce: Callable[[], None],
    ) -> None:
        self.wants_worker = worker
        self.announce = announce
        self.keeper: subprocess.Popen[bytes] | None = None
        self.options = {
            "bind": f"fd://{listener.detach()}",
            "workers": processes,
            "threads": threads,
            "worker_class": "gthread",
            "preload_app": True,
            "graceful_timeout": 10,
            "limit_request_line": 8190,
            "limit_request_field_size": 32_768,  # tokens with many roles are long
            "loglevel": "warning",
            "control_socket_disable": True,
            "when_ready": lambda arbiter: self._start(),
            "on_exit": lambda arbiter: self._stop(),
        }
        super().__init__()

    def load_config(self) -> None:
        for name, value in self.options.items():
            self.cfg.set(name, value)

    def load(self) -> Any:
        application = get_wsgi_application()
        # Imports every view once, before the processes fork.
        get_resolver().reverse_dict  # noqa: B018
        return application

    def _start(self) -> None:
        connections.close_all()
        if self.wants_worker:
            keeper = [*PYTHON_MODULE, "evalsite.web.keeper", str(os.getpid())]
            # The worker counts into our folder, so our port serves its metrics too.
            worker = [*PYTHON_MODULE, "evalsite", "worker", "--prometheus-port=0"]
            self.keeper = subprocess.Popen([*keeper, *worker])
        self.announce()

    def _stop(self) -> None:
        if self.keeper:
            self.keeper.terminate()
            self.keeper.wait()
