"""Plays a run in this process, as `evalsite run` does."""

import asyncio
import signal
import sys
import threading
from collections.abc import Callable, Coroutine
from functools import partial
from typing import Any

from evalsite.errors import Conflict
from runs.engine.database import Database, Patience, patiently
from runs.engine.engine import Engine
from runs.engine.store import Progress
from runs.models import Run

INTERRUPTED = "The run was interrupted."


def play_here(run: Run, on_progress: Callable[[Progress], None] = lambda progress: None) -> Run:
    """Returns once the run has ended, or another process has taken it over."""
    with Database() as database:
        while run.is_active and run.local:
            engine = Engine(run, database, on_commit=lambda _, progress: on_progress(progress))
            run_loop(_until_interrupted(engine, database.patience))
            # This thread's connection was idle meanwhile, and may not have outlived a restart.
            run = patiently(partial(_reloaded, run), database.patience)
            if engine.lost_lease or patiently(run.leases.exists, database.patience):
                break
    return run


def _reloaded(run: Run) -> Run:
    try:
        return Run.objects.get(id=run.id)
    except Run.DoesNotExist:
        raise Conflict(f"Run {run.short_id} was deleted while it was being played.") from None


def run_loop(main: Coroutine[Any, Any, None]) -> None:
    if sys.platform == "win32":
        asyncio.run(main)
    else:
        import uvloop

        _allow_many_sockets()
        uvloop.run(main)


async def _until_interrupted(engine: Engine, patience: Patience) -> None:
    if threading.current_thread() is not threading.main_thread():
        await engine.work()
        return
    loop = asyncio.get_running_loop()

    def interrupt(number: int, _: object) -> None:
        signal.signal(number, signal.SIG_DFL)  # a second one ends the process at once
        patience.run_out()
        loop.call_soon_threadsafe(engine.stop, Run.StopReason.INTERRUPTED, INTERRUPTED)

    before = {each: signal.signal(each, interrupt) for each in (signal.SIGINT, signal.SIGTERM)}
    try:
        await engine.work()
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _allow_many_sockets() -> None:
    """Each lane is a socket, and the usual soft limit is 1,024 or, on macOS, 256."""
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    enough = 10_240 if hard == resource.RLIM_INFINITY else min(hard, 65_536)
    if 0 < soft < enough:
        resource.setrlimit(resource.RLIMIT_NOFILE, (enough, hard))
