"""Plays trials for runs, pipelines, estimates and Try Out."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Collection, Hashable
from contextlib import AsyncExitStack
from typing import Any, Generic, Literal, NamedTuple, Protocol, Self, TypeVar

from msgspec.structs import replace

from evalsite.core.cases.values import CaseValue
from evalsite.core.grading import Graded, Grader
from evalsite.core.playing import OVER_BUDGET, Client, Player, ReadFile
from evalsite.core.runner.breaker import Breaker
from evalsite.core.runner.budget import NO_USAGE, Budget, Cost
from evalsite.core.runner.pacing import Pacers
from evalsite.core.snapshot import Snapshot
from evalsite.core.targets.client import open_client
from evalsite.core.targets.endpoint import Endpoint
from evalsite.core.transcript import PlayedStep, StepError
from evalsite.errors import InvalidInput

Result = TypeVar("Result", contravariant=True)

# Someone is waiting, and a thread of the server with them.
LONGEST_TRY_S = 300


class Sink(Protocol[Result]):
    """Where a runner's trials go."""

    def keep(self, result: Result, /) -> None: ...

    def stop(self, reason: Literal["budget", "target"], message: str, /) -> None: ...


class Runner(Generic[Result]):
    """Holds the targets' clients, their breakers and the budget. Use it in `async with`.

    `endpoints` are those of `snapshot.called`, or none if nothing is left to play. `answered` are
    the indexes of the targets that have answered in this run before.
    """

    def __init__(
        self,
        snapshot: Snapshot,
        endpoints: list[Endpoint],
        read_file: ReadFile,
        sink: Sink[Result],
        *,
        pacers: Pacers,
        budget: Budget | None = None,
        answered: Collection[int] = (),
    ) -> None:
        self.budget = budget
        self.clients: list[Any] = []
        self._snapshot = snapshot
        self._endpoints = endpoints
        self._sink = sink
        targets = range(len(snapshot.targets) if endpoints else 0)
        self._players = [Player(snapshot, read_file, index) for index in targets]
        self._pacers = [pacers.of(target) for target in snapshot.called[: len(endpoints)]]
        self._breakers = [Breaker[Result](has_answered=index in answered) for index in targets]
        self._helpers: dict[str, Any] = {}
        self._stack = AsyncExitStack()

    async def __aenter__(self) -> Self:
        run = self._snapshot.run
        for endpoint, pacer in zip(self._endpoints, self._pacers, strict=True):
            client = open_client(
                endpoint,
                timeout=run.timeout,
                retries=run.retries,
                connections=run.concurrency,
                pacer=pacer,
            )
            self.clients.append(await self._stack.enter_async_context(client))
        others = self.clients[len(self._players) :]
        self._helpers = dict(zip(self._snapshot.helpers, others, strict=False))
        del self.clients[len(self._players) :]
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stack.aclose()

    async def play(
        self, case: CaseValue, target: int, client: Client | None = None
    ) -> list[PlayedStep]:
        """`client` stands in for the target's own, as a cache does."""
        player, client = self._players[target], client or self.clients[target]
        if not (self.budget and (self._snapshot.tools or self._snapshot.user)):
            return await player.play(case, client, self._helpers)
        with self.budget.metering(target, len(case.turn_data())) as meter:
            steps = await player.play(case, client, self._helpers, meter)
        if steps[-1].error and steps[-1].error.cause == OVER_BUDGET:
            self._sink.stop("budget", self.budget.message)
        return steps

    def hand_in(self, target: int, result: Result, error: StepError | None) -> None:
        """Gives the trial to the sink, once it is clear that the target is not just shut."""
        self._keep(target, self._breakers[target].admit(result, error))

    def finish(self) -> None:
        for target, breaker in enumerate(self._breakers):
            self._keep(target, breaker.close())

    def _keep(self, target: int, results: list[Result]) -> None:
        for result in results:
            self._sink.keep(result)
        if error := self._breakers[target].tripped_by:
            name = self._snapshot.targets[target].name
            who = f"Target '{name}': " if error.is_the_targets else ""
            self._sink.stop("target", who + error.message)

    async def within_budget(
        self, kind: Hashable, turns: int, work: Callable[[], Awaitable[Cost]]
    ) -> None:
        """Does the work once the budget has room for it, or stops the run."""
        if (budget := self.budget) is None:
            await work()
        elif reservation := await budget.reserve(kind, turns):
            cost = Cost()
            try:
                cost = await work()
            finally:
                budget.settle(reservation, cost)
        elif budget.is_spent:
            self._sink.stop("budget", budget.message)

    def known(self, cost: float | None) -> float:
        if cost is None and self.budget:
            self._sink.stop("budget", NO_USAGE)
        return cost or 0.0

    def start_no_more(self) -> None:
        if self.budget:
            self.budget.close()


class Tried(NamedTuple):
    steps: list[PlayedStep]
    scores: list[Graded]
    judging_seconds: float


class _Nowhere:
    def keep(self, result: object) -> None: ...

    def stop(self, reason: str, message: str) -> None: ...


def try_cases(
    snapshot: Snapshot,
    endpoints: list[Endpoint],
    read_file: ReadFile,
    grader: Grader,
    cases: list[CaseValue],
    pacers: Pacers | None = None,
) -> list[list[Tried]]:
    """Plays and grades a few cases on each target, with no retry. Nothing is kept."""
    once = replace(snapshot, run=replace(snapshot.run, retries=0))
    runner = Runner(once, endpoints, read_file, _Nowhere(), pacers=pacers or Pacers())

    async def play_all(target: int) -> list[list[PlayedStep]]:
        # One trial at a time, so that none is timed in a queue.
        return [await runner.play(case, target) for case in cases]

    async def grade_all(target: int, played: list[list[list[PlayedStep]]]) -> list[Tried]:
        trials = []
        for index, (case, steps) in enumerate(zip(cases, played[target], strict=True)):
            # For what a judge costs, any answer will do in place of another run's.
            others = {
                each.name: played[0 if each.against.run else each.against.target][index]
                for each in snapshot.metrics
                if each.against
            }
            began = time.monotonic()
            scores = await grader.grade(case, steps, target, None, others)
            trials.append(Tried(steps, scores, time.monotonic() - began))
        return trials

    async def try_all() -> list[list[Tried]]:
        async with asyncio.timeout(LONGEST_TRY_S), runner, grader:
            targets = range(len(snapshot.targets))
            played = await asyncio.gather(*map(play_all, targets))
            return await asyncio.gather(*(grade_all(each, played) for each in targets))

    try:
        return asyncio.run(try_all())
    except TimeoutError:
        raise InvalidInput(f"The calls were stopped after {LONGEST_TRY_S} s.") from None
