"""Gathers an event loop's calls, since the way to a child costs more than most evaluations."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Executor
from functools import partial
from typing import Any

MOST_CALLS = 64
MOST_BYTES = 1_000_000
# Calls wait for the batch that is under way, but not for a slow one.
LONGEST_WAIT_S = 0.01

Reply = dict[str, Any]
_Waiting = list[tuple[str, asyncio.Future[Reply]]]


class Batches:
    """`ask` blocks. It gives a reply to each request, or None if one of several ended the child."""

    def __init__(self, ask: Callable[[list[str]], list[Reply] | None], threads: Executor) -> None:
        self._ask, self._threads = ask, threads
        self._waiting: _Waiting = []
        self._size = self._under_way = 0
        self._timer: asyncio.Handle | None = None

    def add(self, request: str) -> asyncio.Future[Reply]:
        loop = asyncio.get_running_loop()
        self._waiting.append((request, reply := loop.create_future()))
        self._size += len(request)
        if len(self._waiting) >= MOST_CALLS or self._size >= MOST_BYTES:
            self._flush()
        elif self._timer is None and self._under_way:
            self._timer = loop.call_later(LONGEST_WAIT_S, self._flush)
        elif self._timer is None:
            self._timer = loop.call_soon(self._flush)
        return reply

    def _flush(self) -> None:
        if self._timer:
            self._timer.cancel()
        batch, self._waiting, self._size, self._timer = self._waiting, [], 0, None
        if batch:
            self._send(batch)

    def _send(self, batch: _Waiting) -> None:
        self._under_way += 1
        asked = asyncio.get_running_loop().run_in_executor(self._threads, self._ask_wanted, batch)
        asked.add_done_callback(partial(self._hand_out, batch))

    def _ask_wanted(self, batch: _Waiting) -> list[Reply] | None:
        """A run that was cancelled must not keep the children busy."""
        if all(reply.cancelled() for _, reply in batch):
            return [{}] * len(batch)
        return self._ask([request for request, _ in batch])

    def _hand_out(self, batch: _Waiting, asked: asyncio.Future[list[Reply] | None]) -> None:
        self._under_way -= 1
        fault = asked.exception()
        replies = None if fault else asked.result()
        for at, (request, reply) in enumerate(batch):
            if reply.done():
                continue
            if fault:
                reply.set_exception(fault)
            elif replies is None:
                self._send([(request, reply)])
            else:
                reply.set_result(replies[at])
        self._flush()
