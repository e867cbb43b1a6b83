"""Gathers results while calls go on, and commits them together. A stored trial stays as it is."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from uuid import UUID

from django.db import connection, transaction
from django.utils import timezone

from evalsite.storage import insert_rows
from runs.engine.leases import pass_slices_on
from runs.models import CachedReply, Run, Score, Slice, Step, Trial
from runs.records import (
    TRIAL_COLUMNS,
    PlayedTrial,
    ScoredTrial,
    ScoreRow,
    StepRow,
    TrialScores,
)

_COUNT = f"""
    UPDATE {Run._meta.db_table}
    SET trials_played = trials_played + %s, trials_finished = trials_finished + %s,
        trials_errored = trials_errored + %s, spent = spent + %s, worked_until = %s
    WHERE id = %s AND status IN (%s, %s, %s)
    RETURNING trials_played, trials_finished, trials_errored, spent
"""
_SCORE = f"""
    UPDATE {Trial._meta.db_table} SET {", ".join(f"{name} = %s" for name in TrialScores._fields)}
    WHERE id = %s AND status = %s
"""
COMMIT_EVERY_S = 0.1
# Lanes wait rather than let a batch outgrow these, so memory is flat if the database is slow.
MOST_TRIALS = 2000
MOST_BYTES = 16_000_000


@dataclass
class Batch:
    played: list[PlayedTrial] = field(default_factory=list)
    scored: list[ScoredTrial] = field(default_factory=list)
    replies: list[CachedReply] = field(default_factory=list)
    slices: dict[Slice.Stage, list[int]] = field(default_factory=lambda: defaultdict(list))
    size: int = 0
    snapshot: dict[str, Any] | None = None  # once a function has given an output that is new
    # Set by storing: the numbers of played trials that another process had stored first.
    overtaken: set[int] = field(default_factory=set)

    def __bool__(self) -> bool:
        return bool(self.played or self.scored or self.replies or self.slices or self.snapshot)


class Progress(NamedTuple):
    played: int
    finished: int
    errored: int
    spent: float


@transaction.atomic
def store_batch(
    run_id: UUID, batch: Batch, lease_id: UUID | None = None, *, paid: bool = True
) -> Progress | None:
    """Returns the run's progress; or None, and stores nothing, if the run has ended.

    Replies that this run has not `paid` for keep their cost, but don't count against its budget.
    """
    run_key = Run._meta.pk.get_db_prep_value(run_id, connection)
    played = _insert_played(run_key, batch.played)
    batch.overtaken = {each.key.number for each in batch.played} - {e.key.number for e in played}
    scored = _update_scored(batch.scored)
    if batch.snapshot:
        Run.objects.filter(id=run_id).update(snapshot=batch.snapshot)
    if batch.replies:
        CachedReply.objects.bulk_create(batch.replies, ignore_conflicts=True)
    if lease_id:
        for stage, slice_ids in batch.slices.items():
            pass_slices_on(lease_id, slice_ids, stage)
    spent = sum(trial.new_cost or 0 for trial in scored)
    spent += sum(trial.totals.paid for trial in played) if paid else 0
    statuses = [trial.scoring.status for trial in played]
    statuses += [trial.scoring.status for trial in scored]
    progress = _count(run_key, len(played), statuses, spent)
    if progress is None:
        transaction.set_rollback(True)
    return progress


def _insert_played(run_key: Any, trials: list[PlayedTrial]) -> list[PlayedTrial]:
    rows = [(run_key, *trial.key, *trial.scoring, *trial.totals) for trial in trials]
    once = "ON CONFLICT DO NOTHING RETURNING number, id"
    ids = dict(insert_rows(Trial, ("run_id", *TRIAL_COLUMNS), rows, suffix=once))
    new = [(ids.pop(each.key.number), each) for each in trials if each.key.number in ids]
    steps = [(trial_id, *step) for trial_id, trial in new for step in trial.steps]
    scores = [(trial_id, *score) for trial_id, trial in new for score in trial.scores]
    insert_rows(Step, ("trial_id", *StepRow._fields), steps)
    insert_rows(Score, ("trial_id", *ScoreRow._fields), scores)
    return [trial for _, trial in new]


def _update_scored(trials: list[ScoredTrial]) -> list[ScoredTrial]:
    new = []
    with connection.cursor() as cursor:
        for trial in trials:
            cursor.execute(_SCORE, [*trial.scoring, trial.trial_id, Trial.Status.PLAYED])
            if cursor.rowcount:
                new.append(trial)
    if new:
        Score.objects.filter(trial_id__in=[trial.trial_id for trial in new]).delete()
        scores = [(trial.trial_id, *score) for trial in new for score in trial.scores]
        insert_rows(Score, ("trial_id", *ScoreRow._fields), scores)
    return new


def _count(run_key: Any, played: int, statuses: list[str], spent: float) -> Progress | None:
    finished = len(statuses) - statuses.count(Trial.Status.PLAYED)
    errored = finished - statuses.count(Trial.Status.SCORED)
    now = connection.ops.adapt_datetimefield_value(timezone.now())
    with connection.cursor() as cursor:
        cursor.execute(_COUNT, [played, finished, errored, spent, now, run_key, *Run.ACTIVE])
        rows = cursor.fetchall()
    return Progress(*rows[0]) if rows else None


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
