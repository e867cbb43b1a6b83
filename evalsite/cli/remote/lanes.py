"""Plays an upload's trials on this machine, and sends them to the server as they end."""

import asyncio
import time
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, suppress
from itertools import islice, product

from evalsite.cli.remote.upload import Trial, Upload
from evalsite.client.connection import PAGE_SIZE
from evalsite.core.cases.values import CaseValue
from evalsite.core.playing import Player
from evalsite.core.recording import without_copies
from evalsite.core.runner.breaker import (
    FAILURES_AFTER_A_SUCCESS,
    HEAD_START,
    JUDGE_IS_AWAY,
    Breaker,
)
from evalsite.core.runner.budget import NO_USAGE, Budget, Cost
from evalsite.core.snapshot import Snapshot
from evalsite.core.targets.client import TargetClient, open_client
from evalsite.core.targets.endpoint import Endpoint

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
        self._budget = None if budget is None else Budget(budget)
        self._judges = _Judges(upload, self.stop, has_budget=budget is not None)
        self._player = Player(snapshot, upload.read_file)
        self._breakers: list[Breaker[Trial]] = [Breaker(has_answered=False) for _ in endpoints]
        self._jobs: asyncio.Queue[Job | None] = asyncio.Queue(PAGE_SIZE)
        self._unsent: list[Trial] = []
        self._send_now, self._has_room = asyncio.Event(), asyncio.Event()
        self._tasks: list[asyncio.Task[None]] = []

    def stop(self, reason: str, message: str, *, abandon: bool = True) -> None:
        self.stopped_by = self.stopped_by or (reason, message)
        if self._budget:
            self._budget.close()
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
            _, case, target, _ = job
            if (budget := self._budget) is None:
                await self._play(job, clients[target])
            elif reservation := await budget.reserve(target, len(case.turn_data())):
                budget.settle(reservation, await self._play(job, clients[target]))
            elif budget.is_spent:
                self.stop("budget", budget.message, abandon=False)
        self._send_now.set()

    async def _play(self, job: Job, client: TargetClient) -> Cost:
        """The cost includes what the server's judges are expected to take later."""
        position, case, target, repeat = job
        steps = await self._player.play(case, client)
        trial = {
            "position": position,
            "target": target,
            "repeat": repeat,
            "steps": list(map(without_copies, steps)),
        }
        self._keep(target, self._breakers[target].admit(trial, steps[-1].error))
        if self._budget and any(step.cost is None and not step.error for step in steps):
            self.stop("budget", NO_USAGE, abandon=False)
        paid = sum(step.cost or 0 for step in steps)
        if steps[-1].error:
            return Cost(paid)
        await self._judges.try_out(trial)
        scoring = self._judges.cost_a_step * len(steps)
        return Cost(paid + scoring, is_typical=not self._judges.samples_left)

    def _keep(self, target: int, trials: list[Trial]) -> None:
        self._unsent += trials
        if len(self._unsent) >= TRIALS_A_REQUEST:
            self._send_now.set()
        if error := self._breakers[target].tripped_by:
            name = self.snapshot.targets[target].name
            lacks_key = error.cause == "auth" and not self._endpoints[target].credential
            hint = NO_KEY if lacks_key else ""
            self.stop("target", f"Target '{name}': {error.message}{hint}")

    async def _send(self, on_sent: Callable[[int], None]) -> None:
        self._send_now.clear()
        while trials := self._unsent[:TRIALS_A_REQUEST]:
            await asyncio.to_thread(self.upload.send, trials)
            del self._unsent[: len(trials)]
            self._has_room.set()
            on_sent(len(trials))
            if len(trials) < TRIALS_A_REQUEST and self._is_playing:
                break  # the few that have ended meanwhile can wait for more


class _Judges:
    """Has the server score the first trials at once, while the lanes wait, until it is known that
    its judges answer and what they cost."""

    def __init__(
        self, upload: Upload, stop: Callable[[str, str], None], *, has_budget: bool
    ) -> None:
        is_needed = upload.is_judged and (has_budget or upload.trials_total > HEAD_START)
        self.samples_left = FAILURES_AFTER_A_SUCCESS if is_needed else 0
        self._upload = upload
        self._stop = stop
        self._breaker: Breaker[None] = Breaker(has_answered=False, also=JUDGE_IS_AWAY)
        self._one_at_a_time = asyncio.Lock()
        self._cost, self._steps = 0.0, 0

    @property
    def cost_a_step(self) -> float:
        return self._cost / self._steps if self._steps else 0.0

    async def try_out(self, trial: Trial) -> None:
        async with self._one_at_a_time:
            if not self.samples_left:
                return
            sample = await asyncio.to_thread(self._upload.sample, trial)
            self.samples_left -= 1
            if sample.error:
                self._breaker.admit(None, sample.error)
                if error := self._breaker.tripped_by:
                    self._stop("target", f"Metric '{sample.metric}': {error.message}")
                return
            self._cost += sample.cost or 0
            self._steps += len(trial["steps"])
            if sample.all_judged or sample.cost is None:
                self.samples_left = 0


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
