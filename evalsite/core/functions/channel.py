"""Requests and replies between two processes, as lines of JSON on a socket. Either side may ask."""

import socket
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from itertools import count
from typing import Any

import msgspec

from evalsite.jsontext import to_json

Message = dict[str, Any]
Later = Callable[[Callable[[], None]], object]


class Closed(Exception):
    """The other process ended before it replied."""


class Channel:
    """A thread of its own reads, so a busy event loop on one side never blocks the other.

    `on_request` is called in that thread, and must neither wait nor send.
    """

    def __init__(
        self,
        connection: socket.socket,
        on_request: Callable[[Message], None],
        on_close: Callable[[], None] = lambda: None,
    ) -> None:
        self.is_closed = False
        self._socket = connection
        self._on_request = on_request
        self._on_close = on_close
        self._numbers = count(1)
        self._waiting: dict[int, Future[Message]] = {}
        self._unsent: deque[bytes] = deque()
        self._sending = threading.Lock()

    def listen(self) -> None:
        threading.Thread(target=self._read, name="evalsite channel", daemon=True).start()

    def ask(self, request: Message, later: Later | None = None) -> Future[Message]:
        """Gives the request its `id`. Cancelling the future tells the other side to give up."""
        number = request["id"] = next(self._numbers)
        reply = self._waiting[number] = Future[Message]()
        reply.add_done_callback(lambda _: self._forget(number, cancel=reply.cancelled()))
        self.tell(request, later)
        if self.is_closed:
            _fail(reply)
        return reply

    def reply(self, request: Message, reply: Message) -> None:
        self.tell({"re": request["id"], **reply})

    def tell(self, message: Message, later: Later | None = None) -> None:
        """With an event loop's `call_soon` as `later`, what its tasks send goes in one write."""
        self._unsent.append(f"{to_json(message)}\n".encode())
        if later:
            later(self._send)
        else:
            self._send()

    def _send(self) -> None:
        with self._sending, suppress(OSError):  # the reader meets the end too, and says so
            if lines := [self._unsent.popleft() for _ in range(len(self._unsent))]:
                self._socket.sendall(b"".join(lines))

    def close(self) -> None:
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def _forget(self, number: int, *, cancel: bool) -> None:
        self._waiting.pop(number, None)
        if cancel:
            self.tell({"do": "cancel", "of": number})

    def _read(self) -> None:
        try:
            with suppress(OSError), self._socket.makefile("rb") as lines:
                for line in lines:
                    if line.endswith(b"\n"):
                        self._take(msgspec.json.decode(line))
        finally:
            self.is_closed = True
            self._on_close()
            for reply in list(self._waiting.values()):
                _fail(reply)
            with self._sending:
                self._socket.close()

    def _take(self, message: Message) -> None:
        if "re" not in message:
            self._on_request(message)
        elif reply := self._waiting.get(message["re"]):
            with suppress(InvalidStateError):  # it was cancelled just now
                reply.set_result(message)


def _fail(reply: Future[Message]) -> None:
    with suppress(InvalidStateError):
        reply.set_exception(Closed())


def start(module: str, folder: str | None = None) -> tuple[subprocess.Popen[bytes], socket.socket]:
    """Starts a module whose `main` calls `parent()`. What it prints goes to standard error.

    It has a session of its own, so Ctrl-C reaches only us, and we decide how it ends.
    """
    ours, theirs = socket.socketpair()
    with theirs:
        process = subprocess.Popen(
            # -P keeps the user's folder off the path, where their `metrics.py` would hide ours.
            [sys.executable, "-P", "-m", module, str(theirs.fileno())],
            pass_fds=[theirs.fileno()],
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=2,
            start_new_session=True,
        )
    return process, ours


def parent() -> socket.socket:
    connection = socket.socket(fileno=int(sys.argv.pop()))
    connection.set_inheritable(False)
    return connection
