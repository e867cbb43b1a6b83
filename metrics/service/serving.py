"""Runs the service in this process."""

import os
import socket
import sys
import threading

import uvicorn

from evalsite.core.metrics.libraries.loading import silence_libraries
from metrics.service.app import create_app
from metrics.service.judges import Judges

# Longer than a caller keeps an idle connection, so that none is closed under a request.
KEEP_ALIVE_S = 75


def serve(listener: socket.socket, token: str | None, judges: Judges) -> None:
    silence_libraries()
    config = uvicorn.Config(
        create_app(token, judges),
        log_level="warning",
        lifespan="off",
        loop="asyncio",
        timeout_keep_alive=KEEP_ALIVE_S,
        timeout_graceful_shutdown=10,
    )
    uvicorn.Server(config).run([listener])


def end_with_parent() -> None:
    """The parent holds our standard input open, and even `kill -9` closes it."""

    def wait() -> None:
        while os.read(sys.stdin.fileno(), 1024):
            pass
        os._exit(0)

    # Nobody reads our standard output after the address, and a full pipe would block a `print`.
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    threading.Thread(target=wait, daemon=True).start()
