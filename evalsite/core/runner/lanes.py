"""One stage of the engine: claims jobs a little ahead of need, and does many at once."""

import asyncio
import math
import time
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Generic, TypeVar

Job = TypeVar("Job")

# Enough is claimed to keep the lanes busy this long, and no more: the rest is for other workers.
LOOK_AHEAD_S = 0.15
MOST_AHEAD = 1000
LOOK_AGAIN_S = 0.5
# Lanes that start together get their replies together, and queue for the processor in every round.
# So all but the first few start one trial's work apart.
START_AT_ONCE = 16
STAGGER_S = 0.0007
LONGEST_RAMP_S = 0.2


class Lanes(Generic[Job]):
    def __init__(
        self,
        most: int,
        fetch: Callable[[int], Awaitable[list[Job] | None]],
        do: Callable[[Job], Awaitable[None]],
    ) -> None:
        """`fetch` claims about so many jobs, or gives None if there is nothing to claim now."""
        self._most = most
        self._fetch = fetch
        self._do = do
        self._granted = 0
        self._queue: deque[Job] = deque()
        self._group = asyncio.TaskGroup()
        self._busy: set[asyncio.Task[None]] = set()
        self._wake = asyncio.Event()
        self._dry = False
        self._stopping = False
        self._last_call = False
        self._ahead = 0
        self._started = 0
        self._most_open = START_AT_ONCE
        self._stagger = min(STAGGER_S, LONGEST_RAMP_S / most)
        self._counted_since = time.monotonic()

    @property
    def wanted(self) -> int:
        """How many lanes there is work for."""
        if self._stopping:
            return len(self._busy)
        return min(self._most, len(self._busy) + len(self._queue)) if self._dry else self._most

    @property
    def in_use(self) -> int:
        return max(len(self._busy), self._granted)

    def grant(self, lanes: int) -> None:
        self._granted = lanes
        self._open_lanes()

    def expect_no_more(self) -> None:
        """Nothing in this process will add work, so `run` may end when none is left."""
        self._last_call = True
        self._wake.set()

    def stop(self, *, abandon: bool) -> None:
        """Start no more jobs. Those under way finish, unless they are abandoned."""
        self._stopping = True
        self._queue.clear()
        self._wake.set()
        for lane in self._busy if abandon else ():
            lane.cancel()

    async def run(self) -> None:
        async with self._group:
            try:
                await self._keep_supplied()
            finally:
                self.stop(abandon=False)
        self._busy.clear()

    async def _keep_supplied(self) -> None:
        while not self._stopping:
            if len(self._queue) < self._reserve:
                is_last = self._last_call and not (self._busy or self._queue)
                await self._refill()
                if not self._dry:
                    continue
                if is_last:
                    return
            with suppress(TimeoutError):
                async with asyncio.timeout(LOOK_AGAIN_S):
                    await self._wake.wait()
            self._wake.clear()

    @property
    def _reserve(self) -> int:
        return max(1, self._granted, self._ahead)

    async def _refill(self) -> None:
        now = time.monotonic()
        rate = self._started / max(now - self._counted_since, LOOK_AHEAD_S / 2)
        self._ahead = min(MOST_AHEAD, math.ceil(rate * LOOK_AHEAD_S))
        self._counted_since, self._started = now, 0
        jobs = await self._fetch(self._reserve)
        self._dry = jobs is None
        if jobs and not self._stopping:
            self._queue.extend(jobs)
            self._open_lanes()

    def _open_lanes(self) -> None:
        for _ in range(min(self._granted - len(self._busy), len(self._queue))):
            delay = max(0, len(self._busy) - self._most_open) * self._stagger
            self._busy.add(self._group.create_task(self._lane(delay)))
        self._most_open = max(self._most_open, len(self._busy))

    async def _lane(self, delay: float) -> None:
        try:
            if delay:
                await asyncio.sleep(delay)
            while self._queue and len(self._busy) <= self._granted:
                job = self._queue.popleft()
                self._started += 1
                if not self._dry and len(self._queue) < self._reserve:
                    self._wake.set()
                await self._do(job)
        finally:
            self._busy.discard(asyncio.current_task())
            if not self._busy:
                self._wake.set()
