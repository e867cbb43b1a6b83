"""Plays an upload's trials on this machine, and sends them to the server as they end."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from itertools import islice, product
from typing import NamedTuple

from evalsite.cli.remote.upload import Trial, Upload
from evalsite.core.cases.values import CaseValue
from evalsite.core.grading import Grader
from evalsite.core.recording import without_copies
from evalsite.core.runner.breaker import (
    FAILURES_AFTER_A_SUCCESS,
    HEAD_START,
    JUDGE_IS_AWAY,
    Breaker,
)
from evalsite.core.runner.budget import Budget, Cost
from evalsite.core.runner.lanes import Lanes
from evalsite.core.runner.pacing import Pacers
from evalsite.core.runner.runner import Runner
from evalsite.core.snapshot import Snapshot
from evalsite.core.targets.endpoint import Endpoint

SEND_EVERY_S = 0.5
TRIALS_A_REQUEST = 200
# Lanes wait beyond this, so that a slow server never makes replies pile up in memory.
MOST_UNSENT = 1000
NO_KEY = " A key that the server keeps is never sent here: give one with --target-key-env."


class _Job(NamedTuple):
    position: int
    case: CaseValue
    target: int
    repeat: int


class RemoteRun:
    """After `play`, `stopped_by` is the reason and the message, if trials are missing."""

    def __init__(
        self, upload: Upload, snapshot: Snapshot, endpoints: list[Endpoint], budget: float | None
    ) -> None:
        self.upload = upload
        self.snapshot = snapshot
        self.stopped_by: tuple[str, str] | None = None
        self._endpoints = endpoints
        self._runner = Runner(
            snapshot,
            endpoints,
            upload.read_file,
            self,
            pacers=Pacers(),
            budget=None if budget is None else Budget(budget),
        )
        self._grader = Grader(snapshot, upload.read_file, {})  # It has only the functions.
        self._judges = _Judges(upload, self.stop, has_budget=budget is not None)
        self._jobs = (
            _Job(position, case, target, repeat)
            for position, case in upload.cases()
            for target, repeat in product(range(len(snapshot.targets)), range(snapshot.run.repeats))
        )
        self._lanes = Lanes(snapshot.run.concurrency, self._fetch, self._do)
        self._unsent: list[Trial] = []
        self._send_now, self._has_room = asyncio.Event(), asyncio.Event()

    def keep(self, trial: Trial) -> None:
        self._unsent.append(trial)
        if len(self._unsent) >= TRIALS_A_REQUEST:
            self._send_now.set()

    def stop(self, reason: str, message: str) -> None:
        self.stopped_by = self.stopped_by or (reason, message)
        self._runner.start_no_more()
        self._lanes.stop(abandon=reason != "budget")

    async def play(self, on_sent: Callable[[int], None]) -> None:
        """Raises an ExceptionGroup."""
        self._lanes.grant(self.snapshot.run.concurrency)
        self._lanes.expect_no_more()
        async with self._runner, asyncio.TaskGroup() as group:
            playing = group.create_task(self._lanes.run())
            playing.add_done_callback(lambda _: self._send_now.set())
            while not playing.done():
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._send_now.wait(), SEND_EVERY_S)
                await self._send(on_sent, least=TRIALS_A_REQUEST)
            self._runner.finish()
            await self._send(on_sent, least=1)

    async def _fetch(self, count: int) -> list[_Job] | None:
        return await asyncio.to_thread(list, islice(self._jobs, count)) or None

    async def _do(self, job: _Job) -> None:
        while len(self._unsent) >= MOST_UNSENT:
            self._has_room.clear()
            await self._has_room.wait()
        turns = len(job.case.turn_data())
        await self._runner.within_budget(job.target, turns, lambda: self._play(job))

    async def _play(self, job: _Job) -> Cost:
        """The cost includes what the server's judges are expected to take later."""
        steps = await self._runner.play(job.case, job.target)
        error = steps[-1].error
        if error and error.cause == "auth" and not self._endpoints[job.target].credential:
            error.message += NO_KEY
        trial: Trial = {
            "position": job.position,
            "target": job.target,
            "repeat": job.repeat,
            "steps": list(map(without_copies, steps)),
        }
        if scores := await self._grader.grade(job.case, steps, job.target):
            trial["scores"] = scores
        self._runner.hand_in(job.target, trial, error)
        paid = sum(self._runner.known(step.cost) for step in steps)
        paid += sum(self._runner.known(step.user.cost) for step in steps if step.user)
        if error:
            return Cost(paid)
        await self._judges.try_out(trial)
        scoring = self._judges.cost_a_step * len(steps)
        return Cost(paid + scoring, is_typical=not self._judges.samples_left)

    async def _send(self, on_sent: Callable[[int], None], *, least: int) -> None:
        """Sends what there is, and goes on for as long as `least` trials are waiting."""
        self._send_now.clear()
        while trials := self._unsent[:TRIALS_A_REQUEST]:
            await asyncio.to_thread(self.upload.send, trials)
            del self._unsent[: len(trials)]
            self._has_room.set()
            on_sent(len(trials))
            if len(self._unsent) < least:
                break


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
