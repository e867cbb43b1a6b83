"""`evaluate`: the engine and the database get their own process, and the functions stay here."""

import asyncio
import os
import threading
from concurrent.futures import Future, wait
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Unpack

from evalsite.core.functions.channel import Closed, Message, start
from evalsite.errors import EvalsiteError, Problem
from evalsite.python.arguments import FilePath, InvalidArgument, Job, Options, read_job
from evalsite.python.host import Host

if TYPE_CHECKING:
    from evalsite.python.report import Report

# How long an interrupted run may take to store what has finished.
STOP_WITHIN_S = 30


def evaluate(name: FilePath, **options: Unpack[Options]) -> "Report":
    """Runs a suite, stores the run, and returns its report.

    `name` is the suite's name, or the path of a suite file whose sections the keywords replace.
    The keywords are the suite file's keys and the options of `evalsite run`. Targets and metrics
    may be functions, whose parameters are bound by name.

    Async functions run on an event loop of evalsite's own. Use `evaluate_async` if they need yours.
    """
    engine = _Engine(read_job(name, options), _own_loop(os.getpid()))
    try:
        import_module("evalsite.python.report")  # while the engine starts
        wait([engine.ended])
    except BaseException as interruption:
        engine.host.interrupt()
        wait([engine.ended], STOP_WITHIN_S)
        interruption.add_note(engine.how_to_resume())
        raise
    finally:
        engine.close()
    return engine.report()


async def evaluate_async(name: FilePath, **options: Unpack[Options]) -> "Report":
    """Like `evaluate`, with async functions on the running event loop."""
    engine = _Engine(read_job(name, options), asyncio.get_running_loop())
    ended = asyncio.wrap_future(engine.ended)
    try:
        await asyncio.wait([ended])
    except asyncio.CancelledError as interruption:
        engine.host.interrupt()
        await asyncio.wait([ended], timeout=STOP_WITHIN_S)
        interruption.add_note(engine.how_to_resume())
        raise
    finally:
        engine.close()
    return engine.report()


@cache
def _own_loop(process: int) -> asyncio.AbstractEventLoop:
    """One for all calls, since an SDK's client keeps its connections on the loop that made them."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="evalsite loop", daemon=True).start()
    return loop


class _Engine:
    def __init__(self, job: Job, loop: asyncio.AbstractEventLoop) -> None:
        self._job = job
        self._process, connection = start("evalsite.cli.evaluating")
        self.ended: Future[None] = Future()
        self.host = Host(connection, loop, job.functions, self._reap)
        request = {"do": "evaluate", "file": job.file, "document": job.document}
        self._reply = self.host.channel.ask(request | {"options": job.options})

    def _reap(self) -> None:
        self._process.wait()
        self.ended.set_result(None)

    def close(self) -> None:
        self.host.channel.close()

    def _result(self) -> Message:
        try:
            return self._reply.result(0)
        except (Closed, TimeoutError):
            return {}

    def how_to_resume(self) -> str:
        run = self._result().get("summary", {}).get("id", "latest")[:8]
        if self._job.options.get("server"):
            return "The server keeps the trials that it has received."
        return f"What had finished is stored. To go on, call evaluate again with resume='{run}'."

    def report(self) -> "Report":
        result = self._result()
        if self.host.was_interrupted:
            interruption = KeyboardInterrupt()
            interruption.add_note(self.how_to_resume())
            raise interruption
        if "summary" in result:
            from evalsite.python.report import Report

            return Report.from_engine(result, self._job.options)
        if "problems" in result:
            problems = (
                Problem(**each | {"path": tuple(each["path"])}) for each in result["problems"]
            )
            raise InvalidArgument(*map(self._job.named, problems))
        ending = f"evalsite's engine ended with the exit code {self._process.returncode}."
        raise EvalsiteError(result.get("failure") or f"{ending} {self.how_to_resume()}")
