"""A few child processes that evaluate JSONata, shared by every thread of this process."""

import asyncio
import atexit
import json
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

from evalsite.jsontext import cleaned, to_json

MAX_CHILDREN = 4
SCRIPT = Path(__file__).with_name("child.py")


class ExpressionError(Exception):
    """An evaluation failed, or was stopped at a limit."""


class Child:
    def __init__(self) -> None:
        self.process = subprocess.Popen(
            [sys.executable, "-P", str(SCRIPT)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )

    def ask(self, request: bytes) -> bytes:
        """The reply's line, or nothing if the process ended."""
        assert self.process.stdin and self.process.stdout
        try:
            self.process.stdin.write(request)
            self.process.stdin.flush()
        except BrokenPipeError:
            return b""
        return self.process.stdout.readline()

    def stop(self) -> int:
        self.process.kill()
        with suppress(BrokenPipeError), self.process:
            pass
        return self.process.wait()


class Sandbox:
    def __init__(self) -> None:
        self._start_afresh()
        os.register_at_fork(after_in_child=self._start_afresh)
        atexit.register(self._stop_idle)

    def _start_afresh(self) -> None:
        self._idle: list[Child] = []
        self._slots = threading.Semaphore(MAX_CHILDREN)
        # Not the loop's default executor, where slow expressions would hold up name lookups.
        self._waiters = ThreadPoolExecutor(MAX_CHILDREN, thread_name_prefix="jsonata")

    def _stop_idle(self) -> None:
        while self._idle:
            self._idle.pop().stop()

    def evaluate(self, text: str, data: Any, bindings: dict[str, Any]) -> Any:
        with self._slots:
            line = self._ask(f"{to_json([text, data, bindings])}\n".encode())
        reply = json.loads(line)
        if b"\\ud" in line:  # a surrogate, which may stand alone
            reply = cleaned(reply)
        if "error" in reply:
            raise ExpressionError(reply["error"])
        return reply["value"]

    async def evaluate_async(self, text: str, data: Any, bindings: dict[str, Any]) -> Any:
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(self._waiters, self.evaluate, text, data, bindings)

    def _take_child(self) -> Child:
        with suppress(IndexError):
            while (child := self._idle.pop()).process.poll() is not None:
                child.stop()
            return child
        try:
            return Child()
        except OSError as error:
            raise ExpressionError(f"The JSONata process could not start: {error}") from error

    def _ask(self, request: bytes) -> bytes:
        child = self._take_child()
        try:
            line = child.ask(request)
        except BaseException:
            child.stop()  # its reply would be taken for the next request's
            raise
        if line.endswith(b"\n"):
            self._idle.append(child)
            return line
        if child.stop() == -signal.SIGPROF:
            raise ExpressionError("The expression was stopped after 1 s.")
        raise ExpressionError("The JSONata process ended before it gave a result.")


sandbox = Sandbox()
