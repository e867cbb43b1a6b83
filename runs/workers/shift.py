"""A shift: one process working on every run that wants it, side by side, until none does."""

import asyncio
import logging
import os
import time
from functools import partial
from pathlib import Path
from uuid import UUID

from runs.engine.database import Database
from runs.engine.engine import Engine
from runs.engine.local import run_loop
from runs.workers.counters import count_batch
from runs.workers.demand import runs_wanting_help
from runs.workers.seats import Seats

logger = logging.getLogger(__name__)

LOOK_FOR_RUNS_S = 0.5
SIGN_OF_LIFE_S = 1
# Then a fresh task takes over, so no task lives long enough for django-q2 to end it.
LONGEST_SHIFT_S = 3600

# Set by the cluster, before it forks its processes.
seats: Seats | None = None


def work_a_shift() -> None:
    if seats is None:
        raise RuntimeError("Runs are worked on by `evalsite worker`, not by a bare `qcluster`.")
    with seats.take() as seat:
        if seat and not seats.is_retired:
            with Database() as database:
                run_loop(_work_at(seat, seats, database))


async def _work_at(seat: Path, seats: Seats, database: Database) -> None:
    async def show_life() -> None:
        """From the event loop, since a thread would go on while the loop is stuck."""
        while True:
            os.utime(seat)
            await asyncio.sleep(SIGN_OF_LIFE_S)

    showing = asyncio.create_task(show_life())
    try:
        await _work(seats, database)
    finally:
        showing.cancel()


async def _work(seats: Seats, database: Database) -> None:
    ends_at = time.monotonic() + LONGEST_SHIFT_S
    engines: dict[UUID, tuple[Engine, asyncio.Task[None]]] = {}
    async with asyncio.TaskGroup() as group:
        while time.monotonic() < ends_at and not seats.is_retired:
            engines = {key: each for key, each in engines.items() if not each[1].done()}
            for run in await database.call(runs_wanting_help):
                if run.id not in engines:
                    engine = Engine(
                        run, database, host=seats.host, on_commit=partial(count_batch, run)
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
