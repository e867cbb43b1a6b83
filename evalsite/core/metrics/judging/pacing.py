"""A judge's limits within one process, where no run's engine holds them."""

import asyncio
import time

from evalsite.core.targets.spec import Limits


class LocalPacer:
    def __init__(self, limits: Limits) -> None:
        self._slots = asyncio.Semaphore(limits.concurrency) if limits.concurrency else None
        self._interval = 60 / limits.requests_per_minute if limits.requests_per_minute else 0
        self._next_turn = 0.0
        self._one_at_a_time = asyncio.Lock()

    async def before_attempt(self) -> None:
        if self._slots:
            await self._slots.acquire()
        try:
            async with self._one_at_a_time:
                await asyncio.sleep(self._next_turn - time.monotonic())
                self._next_turn = time.monotonic() + self._interval
        except BaseException:
            self.after_attempt()
            raise

    def after_attempt(self) -> None:
        if self._slots:
            self._slots.release()

    def throttled(self, wait_s: float) -> None:
        self._next_turn = max(self._next_turn, time.monotonic() + wait_s)

    def succeeded(self) -> None:
        pass
