"""Plays an upload's trials on this machine, and sends them to the server as they end."""

import asyncio
import time
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, suppress
from itertools import islice, product

from datasets.values import CaseValue
from evalsite.cli.remote.upload import Trial, Upload
from evalsite.client.connection import PAGE_SIZE
from evalsite.targets.client import TargetClient, open_client
from evalsite.targets.endpoint import Endpoint
from runs.engine.breaker import Breaker
from suites.playing import Player
from suites.snapshot import Snapshot
from suites.steps import PlayedStep

SEND_EVERY_S = 0.5
TRIALS_A_REQUEST = 200
# Lanes wait beyond this, so that a slow server never makes replies pile up in memory.
MOST_UNSENT = 1000
NO_KEY = " A key that the server keeps is never sent here: give one with --target-key-env."

Job = tuple[int, CaseValue, int, int]


class Lanes:
    """After `play`, `stopped_by` is the reason and the message, if trials are missing."""

    def __init__(
        self, upload: Upload, snapshot: Snapshot, endpoints: list[Endpoint], budget: float | None
    ) -> None:
        self.upload = upload
        self.snapshot = snapshot
        self.stopped_by: tuple[str, str] | None = None
        self._endpoints = endpoints
        self._budget = budget
        self._spent = 0.0
        self._player = Player(snapshot, upload.read_file)
        self._breakers: list[Breaker[Trial]] = [Breaker(has_answered=False) for _ in endpoints]
        self._jobs: asyncio.Queue[Job | None] = asyncio.Queue(PAGE_SIZE)
        self._unsent: list[Trial] = []
        self._send_now, self._has_room = asyncio.Event(), asyncio.Event()
        self._tasks: list[asyncio.Task[None]] = []

    def stop(self, reason: str, message: str, *, abandon: bool = True) -> None:
        self.stopped_by = self.stopped_by or (reason, message)
        for task in self._tasks if abandon else ():
            task.cancel()

    async def play(self, on_sent: Callable[[int], None]) -> None:
        """Raises an ExceptionGroup."""
        async with AsyncExitStack() as stack, asyncio.TaskGroup() as group:
            clients = [await stack.enter_async_context(self._open(e)) for e in self._endpoints]
            lanes = (self._lane(clients) for _ in range(self.snapshot.run.concurrency))
            self._tasks = list(map(group.create_task, (self._feed(), *lanes)))
            while self._is_playing:
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._send_now.wait(), SEND_EVERY_S)
                await self._send(on_sent)
            for target, breaker in enumerate(self._breakers):
                self._keep(target, breaker.close())
            await self._send(on_sent)

    @property
    def _is_playing(self) -> bool:
        return not all(task.done() for task in self._tasks)

    def _open(self, endpoint: Endpoint) -> AbstractAsyncContextManager[TargetClient]:
        settings, limits = self.snapshot.run, endpoint.spec.limits
        return open_client(
            endpoint,
            timeout=settings.timeout,
            retries=settings.retries,
            connections=min(settings.concurrency, limits.concurrency or settings.concurrency),
            pacer=_EvenPace(limits.requests_per_minute) if limits.requests_per_minute else None,
        )

    async def _feed(self) -> None:
        cases, run = self.upload.cases(), self.snapshot.run
        while not self.stopped_by and (
            page := await asyncio.to_thread(list, islice(cases, PAGE_SIZE))
        ):
            trials = product(page, range(len(self._endpoints)), range(run.repeats))
            for (position, case), target, repeat in trials:
                await self._jobs.put((position, case, target, repeat))
        for _ in range(run.concurrency):
            await self._jobs.put(None)

    async def _lane(self, clients: list[TargetClient]) -> None:
        while job := await self._jobs.get():
            while len(self._unsent) >= MOST_UNSENT:
                self._has_room.clear()
                await self._has_room.wait()
            if self.stopped_by:
                continue
            position, case, target, repeat = job
            steps = await self._player.play(case, clients[target])
            trial = {"position": position, "target": target, "repeat": repeat, "steps": steps}
            self._keep(target, self._breakers[target].admit(trial, steps[-1].error))
            self._mind_budget(steps)
        self._send_now.set()

    def _keep(self, target: int, trials: list[Trial]) -> None:
        self._unsent += trials
        if len(self._unsent) >= TRIALS_A_REQUEST:
            self._send_now.set()
        if error := self._breakers[target].tripped_by:
            name = self.snapshot.targets[target].name
            hint = NO_KEY * (error.cause == "auth" and not self._endpoints[target].credential)
            self.stop("target", f"Target '{name}': {error.message}{hint}")

    def _mind_budget(self, steps: list[PlayedStep]) -> None:
        if self._budget is None:
            return
        self._spent += sum(step.cost or 0 for step in steps)
        if any(step.cost is None and not step.error for step in steps):
            message = "A reply did not report its usage, so the budget can't be kept."
            self.stop("budget", message, abandon=False)
        elif self._spent >= self._budget:
            self.stop("budget", f"The budget of ${self._budget:g} is spent.", abandon=False)

    async def _send(self, on_sent: Callable[[int], None]) -> None:
        self._send_now.clear()
        while trials := self._unsent[:TRIALS_A_REQUEST]:
            await asyncio.to_thread(self.upload.send, trials)
            del self._unsent[: len(trials)]
            self._has_room.set()
            on_sent(len(trials))
            if len(trials) < TRIALS_A_REQUEST and self._is_playing:
                break  # the few that have ended meanwhile can wait for more


class _EvenPace:
    """A target's `requests_per_minute`, kept by this process alone."""

    def __init__(self, per_minute: int) -> None:
        self._interval = 60 / per_minute
        self._next_call = 0.0

    async def before_attempt(self) -> None:
        now = time.monotonic()
        turn = max(now, self._next_call)
        self._next_call = turn + self._interval
        await asyncio.sleep(turn - now)

    def after_attempt(self) -> None:
        pass

    def throttled(self, wait_s: float) -> None:
        self._next_call = max(self._next_call, time.monotonic() + wait_s)

    def succeeded(self) -> None:
        pass
