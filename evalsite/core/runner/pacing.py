"""What a call waits for: a free lane, its turn under a rate limit, a target's recovery."""

import asyncio
import math
import time
from collections import deque
from collections.abc import Awaitable, Callable
from functools import partial

from evalsite.core.targets.spec import FrozenTarget, Limits

# Books so many calls to a target's key, so many seconds apart. Gives the wait for the first.
Book = Callable[[str, int, float], Awaitable[float]]

# Calls are booked this far ahead, so that a high rate does not cost a query a call.
BOOKING_S = 0.2
# A burst of 429s is one signal, so lanes are halved at most this often.
BACK_OFF_EVERY_S = 1.0
# Each good reply gives back this much of a lane: about a tenth more for each wave of calls.
RECOVERY = 0.1


class Gate:
    """A first-come semaphore whose size can change."""

    def __init__(self, size: float = 0) -> None:
        self.size = size
        self.busy = 0
        self._waiting: deque[asyncio.Future[None]] = deque()

    @property
    def in_use(self) -> int:
        return max(self.busy, int(self.size))

    def resize(self, size: float) -> None:
        self.size = size
        while self._waiting and self.busy + 1 <= size:
            waiter = self._waiting.popleft()
            if not waiter.done():
                self.busy += 1
                waiter.set_result(None)

    async def enter(self) -> None:
        if self.busy + 1 <= self.size:
            self.busy += 1
            return
        waiter = asyncio.get_running_loop().create_future()
        self._waiting.append(waiter)
        try:
            await waiter
        except asyncio.CancelledError:
            if not waiter.cancelled():  # admitted in the same instant
                self.leave()
            raise

    def leave(self) -> None:
        self.busy -= 1
        self.resize(self.size)


class RateLimiter:
    """Spaces calls evenly. With `book`, it shares the rate with other processes."""

    def __init__(
        self, per_minute: float, book: Callable[[int, float], Awaitable[float]] | None
    ) -> None:
        self._interval = 60 / per_minute
        self._reserve = book or self._book_here
        self._next_call = 0.0
        self._booked: deque[float] = deque()
        self._one_at_a_time = asyncio.Lock()

    async def wait(self) -> None:
        async with self._one_at_a_time:
            # Turns that went unused are lost: making them up would be a burst.
            while self._booked and self._booked[0] < time.monotonic() - self._interval:
                self._booked.popleft()
            if not self._booked:
                await self._book()
            await asyncio.sleep(self._booked.popleft() - time.monotonic())

    async def _book(self) -> None:
        count = math.ceil(BOOKING_S / self._interval)
        delay = await self._reserve(count, self._interval)
        first = time.monotonic() + delay
        self._booked.extend(first + index * self._interval for index in range(count))

    async def _book_here(self, count: int, interval: float) -> float:
        delay = max(0.0, self._next_call - time.monotonic())
        self._next_call = time.monotonic() + delay + count * interval
        return delay


class TargetPacer:
    """Holds one target's limits, and narrows the lanes to it while it answers 429."""

    def __init__(self, limits: Limits, key: str = "", book: Book | None = None) -> None:
        self.key = key
        self.limit = limits.concurrency
        self.gate = Gate(limits.concurrency or math.inf)
        self._granted = self.gate.size
        self._tolerated = math.inf
        self._backed_off_at = -math.inf
        rate = limits.requests_per_minute
        self._rate = RateLimiter(rate, book and partial(book, key)) if rate else None

    @property
    def in_use(self) -> int:
        return max(self.gate.busy, int(self._granted))

    def grant(self, lanes: int) -> None:
        self._granted = lanes
        self._apply()

    async def before_attempt(self) -> None:
        await self.gate.enter()
        if self._rate:
            try:
                await self._rate.wait()
            except BaseException:
                self.gate.leave()
                raise

    def after_attempt(self) -> None:
        self.gate.leave()

    def throttled(self, wait_s: float) -> None:
        now = time.monotonic()
        if now - self._backed_off_at >= BACK_OFF_EVERY_S:
            self._backed_off_at = now
            self._tolerated = max(1.0, min(self._tolerated, self.gate.busy + 1) / 2)
            self._apply()

    def succeeded(self) -> None:
        if self._tolerated != math.inf:
            self._tolerated += RECOVERY
            self._apply()

    def _apply(self) -> None:
        self.gate.resize(min(self._granted, self._tolerated))


class Pacers:
    """One pacer for each target, whether it is played or judges.

    With `waits_for_grants`, a target that has a limit gets no lane until one is granted.
    """

    def __init__(self, book: Book | None = None, *, waits_for_grants: bool = False) -> None:
        self.by_target: dict[str, TargetPacer] = {}
        self._book = book
        self._waits_for_grants = waits_for_grants

    def of(self, target: FrozenTarget) -> TargetPacer:
        if target.id not in self.by_target:
            pacer = TargetPacer(target.spec.limits, f"target:{target.id}", self._book)
            if pacer.limit and self._waits_for_grants:
                pacer.grant(0)
            self.by_target[target.id] = pacer
        return self.by_target[target.id]
