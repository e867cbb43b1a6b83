"""The engine's way to the database: one thread, which outlasts a restart of the server."""

import asyncio
import logging
import math
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import ParamSpec, TypeVar

from django.db import InterfaceError, OperationalError, connection, connections

logger = logging.getLogger(__name__)

P = ParamSpec("P")
T = TypeVar("T")

LONGEST_OUTAGE_S = 600
RECONNECT_AFTER_S = 0.5
# After Ctrl-C or SIGTERM.
LAST_CHANCE_S = 2


class DatabaseAway(Exception):
    """The database did not take our work for as long as we could wait."""


class Patience:
    """How long an outage may last. A signal handler may shorten it, also in the middle of one."""

    def __init__(self) -> None:
        self.ends_at = math.inf

    def run_out(self) -> None:
        self.ends_at = time.monotonic() + LAST_CHANCE_S


class Database:
    """Runs functions off the event loop, in order. Each must be safe to run twice."""

    def __init__(self, patience: Patience | None = None) -> None:
        self.patience = patience or Patience()
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="database")

    def __enter__(self) -> "Database":
        return self

    def __exit__(self, *_: object) -> None:
        self._thread.submit(connections.close_all)
        self._thread.shutdown()

    async def call(self, function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        job, loop = partial(function, *args, **kwargs), asyncio.get_running_loop()
        return await loop.run_in_executor(self._thread, patiently, job, self.patience)


def patiently(job: Callable[[], T], patience: Patience | None = None) -> T:
    """Do the job, connecting again for as long as an outage may last."""
    deadline = None
    while True:
        try:
            return job()
        except (OperationalError, InterfaceError) as error:
            cause = str(error).strip().partition("\n")[0]
            if time.monotonic() > min(
                deadline or math.inf, patience.ends_at if patience else math.inf
            ):
                raise DatabaseAway(f"The database can't be used: {cause}") from error
            if deadline is None:
                deadline = time.monotonic() + LONGEST_OUTAGE_S
                logger.warning("The database can't be used; trying again: %s", cause)
            connection.close()
            time.sleep(RECONNECT_AFTER_S)


def clock() -> float:
    """Seconds on the one clock that all machines share."""
    if connection.vendor != "postgresql":
        return time.time()
    with connection.cursor() as cursor:
        cursor.execute("SELECT extract(epoch FROM clock_timestamp())")
        return float(cursor.fetchone()[0])


def lock(key: str) -> None:
    """Keep others from this key until the transaction ends. SQLite has one writer anyway."""
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute("SELECT pg_advisory_xact_lock(hashtextextended(%s, 0))", [key])
