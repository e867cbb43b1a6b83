"""Gathers results while calls go on, and commits them together."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from runs.engine.store import Batch
from runs.models import CachedReply, Slice
from runs.records import PlayedTrial, ScoredTrial

COMMIT_EVERY_S = 0.1
# Lanes wait rather than let a batch outgrow these, so memory is flat if the database is slow.
MOST_TRIALS = 2000
MOST_BYTES = 16_000_000


class Writer:
    def __init__(self, commit: Callable[[Batch], Awaitable[None]]) -> None:
        self._commit = commit
        self._batch = Batch()
        self._committed = asyncio.Event()
        self._hurry = asyncio.Event()

    @property
    def is_full(self) -> bool:
        batch = self._batch
        return batch.size >= MOST_BYTES or len(batch.played) + len(batch.scored) >= MOST_TRIALS

    def add_played(self, trial: PlayedTrial) -> None:
        self._batch.played.append(trial)
        self._batch.size += trial.size

    def add_scored(self, trial: ScoredTrial) -> None:
        self._batch.scored.append(trial)

    def add_reply(self, reply: CachedReply) -> None:
        self._batch.replies.append(reply)

    def set_snapshot(self, snapshot: dict[str, Any]) -> None:
        self._batch.snapshot = snapshot

    def pass_on(self, slice_id: int, stage: Slice.Stage) -> None:
        self._batch.slices[stage].append(slice_id)

    async def flush(self) -> None:
        """Return once all that was added so far is committed."""
        self._hurry.set()
        await self._committed.wait()

    async def keep_committing(self) -> None:
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(COMMIT_EVERY_S):
                    await self._hurry.wait()
            self._hurry.clear()
            batch, committed = self._batch, self._committed
            self._batch, self._committed = Batch(), asyncio.Event()
            if batch:
                await self._commit(batch)
            committed.set()
