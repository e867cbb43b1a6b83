"""One process's work on one run."""

import asyncio
import logging
import math
import uuid
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from typing import TYPE_CHECKING, Any

from evalsite.core.runner.lanes import Lanes
from evalsite.errors import EvalsiteError
from runs.engine import jobs, leases, lifecycle
from runs.engine.database import Database, DatabaseAway
from runs.engine.heartbeat import Heartbeat, Host
from runs.engine.store import Batch, Progress, Writer, store_batch
from runs.engine.trials import TrialWork
from runs.models import Run

if TYPE_CHECKING:
    from runs.sequential.stopper import Follower

logger = logging.getLogger(__name__)

HEARTBEAT_S = 0.5
QUICK_HEARTBEAT_S = 0.1
CATCH_UP_S = 0.02
# For these, the calls under way are paid for and worth waiting for.
GENTLE_STOPS = (Run.StopReason.BUDGET, Run.StopReason.DECIDED)


class Engine:
    """Takes a lease on a run, plays and scores what it can claim, and settles the run."""

    def __init__(
        self,
        run: Run,
        database: Database,
        *,
        host: Host | None = None,
        on_commit: Callable[[Batch, Progress], None] = lambda batch, progress: None,
    ) -> None:
        self.run = run
        self.lost_lease = False
        self._database = database
        self._host = host
        self._facts = {"run_id": str(run.id)}
        self._on_commit = on_commit
        self._lease_id = uuid.uuid4()
        self._heartbeat = Heartbeat(run, self._lease_id, host, database)
        self._writer = Writer(self._commit)
        self._trials = TrialWork(
            run, database, self._writer, self._heartbeat.pacers, self.stop, local=host is None
        )
        lanes = run.frozen.run.concurrency
        self._playing = Lanes(lanes, self._claim_to_play, self._trials.play)
        self._scoring = Lanes(lanes, self._claim_to_score, self._trials.score)
        self._stop_request: tuple[Run.StopReason, str] | None = None
        self._stopper: Follower | None = None

    def stop(self, reason: Run.StopReason, message: str) -> None:
        """End the run, here and in every other process."""
        if self._host and not self._stop_request:  # a command prints the reason itself
            logger.warning("Stopping run %s: %s", self.run.id, message, extra=self._facts)
        self._stop_request = self._stop_request or (reason, message)
        self.leave(abandon=reason not in GENTLE_STOPS)

    def leave(self, *, abandon: bool) -> None:
        """Leave the rest of the run to others."""
        self._playing.stop(abandon=abandon)
        self._scoring.stop(abandon=abandon)
        self._trials.start_no_more()

    async def work(self) -> None:
        worker_id = self._host.id if self._host else None
        await self._database.call(leases.take_lease, self._lease_id, self.run.id, worker_id)
        try:
            await self._work_under_lease()
        except* DatabaseAway:
            self.leave(abandon=True)  # if it is still away, the next call says so
        except* EvalsiteError as refusals:
            self.stop(Run.StopReason.TARGET, str(_first(refusals)))
        except* Exception as faults:
            logger.exception("Run %s met a fault.", self.run.id, extra=self._facts)
            self.stop(Run.StopReason.FAULT, f"evalsite met a fault: {_first(faults)!r}")
        await self._announce_stop()
        await self._database.call(leases.release_lease, self._lease_id)
        # Summing up a large run takes long, and the shared thread keeps other runs' leases alive.
        with Database(self._database.patience) as own:
            await own.call(lifecycle.settle, self.run.id)

    async def _work_under_lease(self) -> None:
        await self._database.call(self._prepare)
        async with asyncio.TaskGroup() as group:
            await self._beat()
            helpers = [
                group.create_task(self._keep_beating()),
                group.create_task(self._writer.keep_committing()),
            ]
            async with AsyncExitStack() as connections:
                await self._trials.connect(connections)
                await self._both_stages()
                await self._writer.flush()
            for helper in helpers:
                helper.cancel()

    def _prepare(self) -> None:
        lifecycle.mark_running(self.run.id, self._lease_id)
        self._trials.prepare()
        self._start_stopper()

    def _start_stopper(self) -> None:
        if self.run.until_decided and not self.run.standing_stop:
            from runs.sequential.stopper import EarlyStopper

            self._stopper = EarlyStopper(self.run)
        elif self.run.race and not self.run.standing_stop:
            from runs.sequential.race import RaceStopper

            self._stopper = RaceStopper(self.run, self._trials.dropped)

    async def _both_stages(self) -> None:
        if self.run.budget is not None:  # replies that are paid for come before new ones
            self._scoring.expect_no_more()
            await self._scoring.run()
        async with asyncio.TaskGroup() as group:
            if self.run.budget is None:
                group.create_task(self._scoring.run())
            self._playing.expect_no_more()
            await self._playing.run()
            self._trials.finish_playing()
            await self._writer.flush()
            self._scoring.expect_no_more()
        self._trials.finish_scoring()

    async def _claim_to_play(self, trials: int) -> list[jobs.PlayJob] | None:
        later, most = self._trials.scores_later, self._slices_for(trials)
        if self._stopper:
            if await self._database.call(self._stopper.is_far_ahead):
                await asyncio.sleep(CATCH_UP_S)
                return []
            most = 1
        claiming = self._database.call(jobs.claim_to_play, self.run, self._lease_id, later, most)
        return await self._jobs_from(claiming)

    async def _claim_to_score(self, trials: int) -> list[jobs.ScoreJob] | None:
        most = self._slices_for(trials)
        fresh = self._trials.fresh
        claiming = self._database.call(jobs.claim_to_score, self.run, self._lease_id, most, fresh)
        return await self._jobs_from(claiming)

    async def _jobs_from(
        self, claiming: Awaitable[tuple[list[jobs.Claim], list[Any]]]
    ) -> list[Any] | None:
        claims, found = await claiming
        for claim in claims:
            if not claim.left:
                self._writer.pass_on(claim.slice_id, claim.next_stage)
        return found if claims else None

    def _slices_for(self, trials: int) -> int:
        return math.ceil(trials / (self.run.cases_per_slice * self.run.trials_per_case))

    def _store(self, batch: Batch) -> Progress | None:
        progress = store_batch(self.run.id, batch, self._lease_id)
        for number in batch.overtaken:  # The reply to score is the stored one, not ours.
            self._trials.fresh.pop(number)
        if batch.snapshot:  # The cases read so far must be read again, with the new outputs.
            self._start_stopper()
        return progress

    async def _commit(self, batch: Batch) -> None:
        progress = await self._database.call(self._store, batch)
        if progress is None:
            self._lose_lease()
            return
        self._on_commit(batch, progress)
        if self._stopper is not None and await self._database.call(self._stopper.look):
            self.leave(abandon=False)

    async def _keep_beating(self) -> None:
        pause = QUICK_HEARTBEAT_S
        while True:
            await asyncio.sleep(pause)
            pause = HEARTBEAT_S if await self._beat() else QUICK_HEARTBEAT_S

    async def _beat(self) -> bool:
        """Renews the lease, and reads stop requests and grants. True if the lanes are settled."""
        await self._announce_stop()
        update = await self._heartbeat.renew(self._playing, self._scoring)
        if update is None:
            self._lose_lease()
            return True
        if update.stop_reason:
            self.leave(abandon=update.stop_reason not in GENTLE_STOPS)
        return update.settled

    async def _announce_stop(self) -> None:
        if self._stop_request:
            await self._database.call(self.run.request_stop, *self._stop_request)

    def _lose_lease(self) -> None:
        # Our lanes are someone else's now, so going on would break the limits.
        self.lost_lease = True
        self.leave(abandon=True)


def _first(errors: BaseException) -> BaseException:
    return _first(errors.exceptions[0]) if isinstance(errors, BaseExceptionGroup) else errors
