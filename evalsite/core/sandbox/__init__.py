"""Child processes that run users' expressions, patterns and schemas, within limits of CPU time
and memory. They are shared by every thread of this process."""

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
from weakref import WeakKeyDictionary

from evalsite.core.sandbox.batches import Batches, Reply
from evalsite.jsontext import cleaned, to_json

MAX_CHILDREN = 4
CPU_SECONDS = 1.0
SERVER = Path(__file__).with_name("child.py")


class SandboxError(Exception):
    """An evaluation failed, or was stopped at a limit."""


class Child:
    def __init__(self, script: Path) -> None:
        self.process = subprocess.Popen(
            [sys.executable, "-P", str(SERVER), str(script), str(CPU_SECONDS)],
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
    """Calls the functions of `script`, a file that imports nothing of ours.

    `subject` is what messages call the thing that is evaluated, such as "pattern".
    """

    def __init__(self, script: Path, subject: str) -> None:
        self._script = script
        self._subject = subject
        self._start_afresh()
        os.register_at_fork(after_in_child=self._start_afresh)
        atexit.register(self.stop_idle)

    def _start_afresh(self) -> None:
        self._idle: list[Child] = []
        self._batches = WeakKeyDictionary[asyncio.AbstractEventLoop, Batches]()
        self._slots = threading.Semaphore(MAX_CHILDREN)
        # Not the loop's default executor, where slow evaluations would hold up name lookups.
        self._waiters = ThreadPoolExecutor(MAX_CHILDREN, thread_name_prefix=self._subject)

    def stop_idle(self) -> None:
        while self._idle:
            self._idle.pop().stop()

    def call(self, function: str, *arguments: Any) -> Any:
        """Blocks for as long as the limit allows: not for an event loop."""
        replies = self._replies([self._request(function, arguments)])
        assert replies
        return self._value(replies[0])

    async def call_async(self, function: str, *arguments: Any) -> Any:
        loop = asyncio.get_running_loop()
        if (batches := self._batches.get(loop)) is None:
            batches = self._batches[loop] = Batches(self._replies, self._waiters)
        return self._value(await batches.add(self._request(function, arguments)))

    def _request(self, function: str, arguments: tuple[Any, ...]) -> str:
        try:
            return to_json([function, *arguments])
        except RecursionError:
            raise self._stopped("it is nested too deeply") from None

    def _replies(self, requests: list[str]) -> list[Reply] | None:
        """None if one of several ended the child."""
        try:
            with self._slots:
                line = self._ask(("\t".join(requests) + "\n").encode())
        except SandboxError as error:
            return None if requests[1:] else [{"error": str(error)}]
        replies = json.loads(line)
        return cleaned(replies) if b"\\ud" in line else replies  # a surrogate may stand alone

    def _value(self, reply: Reply) -> Any:
        if "stopped" in reply:
            raise self._stopped(reply["stopped"])
        if "error" in reply:
            raise SandboxError(reply["error"])
        return reply["value"]

    def _stopped(self, why: str) -> SandboxError:
        return SandboxError(f"The {self._subject} was stopped: {why}.")

    def _take_child(self) -> Child:
        with suppress(IndexError):
            while (child := self._idle.pop()).process.poll() is not None:
                child.stop()
            return child
        try:
            return Child(self._script)
        except OSError as error:
            raise SandboxError(f"The {self._subject}'s process could not start: {error}") from error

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
            raise SandboxError(f"The {self._subject} was stopped after {CPU_SECONDS:g} s.")
        raise SandboxError(f"The {self._subject}'s process ended before it gave a result.")
