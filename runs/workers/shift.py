"""A shift: one process working on every run that wants it, side by side, until none does."""

import asyncio
import logging
import os
import time
from functools import partial
from pathlib import Path
from uuid import UUID

from django.db.models import Count
from prometheus_client import Counter, Histogram

from runs.engine.database import Database
from runs.engine.engine import Engine
from runs.engine.local import run_loop
from runs.engine.store import Batch, Progress
from runs.models import Lease, Run, Slice, Trial
from runs.workers.slots import WorkerSlots

logger = logging.getLogger(__name__)

LOOK_FOR_RUNS_S = 0.5
HEARTBEAT_S = 1
# Then a fresh task takes over, so no task lives long enough for django-q2 to end it.
LONGEST_SHIFT_S = 3600

# Set by the cluster, before it forks its processes.
slots: WorkerSlots | None = None


def work_a_shift() -> None:
    if slots is None:
        raise RuntimeError("Runs are worked on by `evalsite worker`, not by a bare `qcluster`.")
    with slots.take() as slot:
        if slot and not slots.is_retired:
            with Database() as database:
                run_loop(_work_at(slot, slots, database))


async def _work_at(slot: Path, slots: WorkerSlots, database: Database) -> None:
    async def keep_beating() -> None:
        """From the event loop, since a thread would go on while the loop is stuck."""
        while True:
            os.utime(slot)
            await asyncio.sleep(HEARTBEAT_S)

    beating = asyncio.create_task(keep_beating())
    try:
        await _work(slots, database)
    finally:
        beating.cancel()


async def _work(slots: WorkerSlots, database: Database) -> None:
    ends_at = time.monotonic() + LONGEST_SHIFT_S
    engines: dict[UUID, tuple[Engine, asyncio.Task[None]]] = {}
    async with asyncio.TaskGroup() as group:
        while time.monotonic() < ends_at and not slots.is_retired:
            engines = {key: each for key, each in engines.items() if not each[1].done()}
            for run in await database.call(runs_wanting_help):
                if run.id not in engines:
                    engine = Engine(
                        run, database, host=slots.host, on_commit=partial(count_batch, run)
                    )
                    engines[run.id] = engine, group.create_task(_take_up(engine))
            if not engines:
                return
            await asyncio.wait([task for _, task in engines.values()], timeout=LOOK_FOR_RUNS_S)
        for engine, _ in engines.values():
            engine.leave(abandon=False)


async def _take_up(engine: Engine) -> None:
    facts = {"run_id": str(engine.run.id), "suite": engine.run.frozen.name}
    logger.info("Working on run %s.", engine.run.id, extra=facts)
    await engine.work()
    logger.info("Done with run %s here.", engine.run.id, extra=facts)


# A second process is worth its start only if this many slices are left for it.
SLICES_WORTH_JOINING = 4


def runs_wanting_help() -> list[Run]:
    """Oldest first."""
    going = Run.objects.filter(Run.FOR_WORKERS, status__in=Run.ACTIVE, stop_reason="")
    runs = list(going.defer("summary").order_by("created_at"))
    if not runs:
        return []
    leases = Lease.objects.values_list("run_id").annotate(count=Count("id"))
    holders: dict[UUID, int] = dict(leases)
    return [run for run in runs if _wants_help(run, holders.get(run.id, 0))]


def _wants_help(run: Run, holders: int) -> bool:
    if holders >= (run.frozen.run.concurrency if run.budget is None else 1):
        return False
    needed = SLICES_WORTH_JOINING if holders else 1
    free = Slice.objects.filter(run_id=run.id, stage__lt=Slice.Stage.DONE, lease_id=None)
    return free[needed - 1 :].exists()


TRIALS = Counter("evalsite_trials", "Trials that have finished.", ["status"])
TARGET_ERRORS = Counter("evalsite_target_errors", "Trials that failed.", ["target", "cause"])
TARGET_SECONDS = Histogram(
    "evalsite_target_latency_seconds",
    "A target's time to answer a trial.",
    ["target"],
    buckets=(0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 20, 40, 80, 160),
)
COST = Counter("evalsite_cost_dollars", "Known costs of calls.", ["paid_to"])


def count_batch(run: Run, batch: Batch, _: Progress) -> None:
    for played in batch.played:
        target = run.frozen.targets[played.key.target].name
        if played.scoring.status == Trial.Status.TARGET_ERROR:
            TARGET_ERRORS.labels(target, played.scoring.error_cause).inc()
        elif played.totals.latency_ms is not None:
            TARGET_SECONDS.labels(target).observe(played.totals.latency_ms / 1000)
    scorings = [each.scoring for each in batch.played] + [each.scoring for each in batch.scored]
    for scoring in scorings:
        if scoring.status != Trial.Status.PLAYED:
            TRIALS.labels(scoring.status).inc()
    COST.labels("targets").inc(sum(each.totals.cost or 0 for each in batch.played))
    COST.labels("judges").inc(sum(each.new_cost or 0 for each in batch.scored))
