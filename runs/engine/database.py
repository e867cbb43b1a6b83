"""The engine's way to the database: one thread, which outlasts a restart of the server."""

import asyncio
import logging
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


class Database:
    """Runs functions off the event loop, in order. Each must be safe to run twice."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="database")

    def __enter__(self) -> "Database":
        return self

    def __exit__(self, *_: object) -> None:
        self._thread.submit(connections.close_all)
        self._thread.shutdown()

    async def call(self, function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        job = partial(function, *args, **kwargs)
        return await asyncio.get_running_loop().run_in_executor(self._thread, patiently, job)


def patiently(job: Callable[[], T]) -> T:
    """Do the job, connecting again for as long as an outage may last."""
    deadline = None
    while True:
        try:
            return job()
        except (OperationalError, InterfaceError) as error:
            if deadline is None:
                deadline = time.monotonic() + LONGEST_OUTAGE_S
                logger.warning("The database does not answer; trying again: %s", error)
            elif time.monotonic() > deadline:
                raise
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
