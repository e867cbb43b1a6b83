"""Calls users' functions for the engine: async ones on an event loop, and plain ones in threads.

As a program, it is the process in which the command line runs a suite file's functions.
"""

import asyncio
import contextvars
import inspect
import os
import queue
import socket
import sys
import threading
import traceback
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from pathlib import Path
from time import perf_counter
from typing import Any

from msgspec import to_builtins

from evalsite.core.functions.channel import Channel, Message, parent
from evalsite.core.metrics.interface import NotScorable
from evalsite.errors import InvalidInput
from evalsite.jsontext import to_json
from evalsite.python.functions import (
    BadResult,
    Function,
    load,
    read_answer,
    read_result,
    read_scores,
)
from evalsite.python.values import jsonable

LONGEST_MESSAGE = 2000
LONGEST_TRACEBACK = 10_000
EXIT_WITHIN_S = 3
_OURS = str(Path(__file__).parent) + os.sep


class Host:
    """`given` are functions that no file has, by the references that stand for them."""

    def __init__(
        self,
        connection: socket.socket,
        loop: asyncio.AbstractEventLoop,
        given: Mapping[str, Any],
        on_close: Callable[[], None] = lambda: None,
    ) -> None:
        self.channel = Channel(connection, self._take, self._close)
        self.was_interrupted = False
        self._loop = loop
        self._given = given
        self._on_close = on_close
        self._context = contextvars.copy_context()
        self._functions: dict[str, Function] = {}
        self._tasks: dict[int, asyncio.Task[None]] = {}
        self._threads = _Threads()
        self.channel.listen()

    def interrupt(self) -> None:
        self.was_interrupted = True
        self.channel.tell({"do": "interrupt"})

    def _close(self) -> None:
        self._threads.close()
        self._on_loop(self._cancel, *self._tasks)
        self._on_close()

    def _take(self, request: Message) -> None:
        if request["do"] == "cancel":
            self._on_loop(self._cancel, request["of"])
        elif request["do"] == "call" and self._is_async(request):
            self._on_loop(self._start, request, lambda: self._call(request), None)
        else:
            self._threads.run(lambda: self._context.copy().run(self._serve, request))

    def _is_async(self, request: Message) -> bool:
        function = self._functions.get(_key(request))
        return function is not None and function.is_async

    def _function(self, request: Message) -> Function:
        if (key := _key(request)) not in self._functions:
            reference, config = request["function"], _config(request)
            given = self._given.get(reference)
            if given is None and not request["folder"]:
                raise InvalidInput(f"This call of `evaluate` has no function for {reference}.")
            found = load(reference, request["folder"]) if given is None else given
            self._functions[key] = Function(found, config)
        return self._functions[key]

    def _call(self, request: Message) -> Any:
        function = self._function(request)
        judge = [_Judge(self.channel, request["ticket"])] if function.is_judged else []
        return function.call(request["arguments"], *judge)

    def _serve(self, request: Message) -> None:
        try:
            function = self._function(request)
            if request["do"] == "describe":
                folder = "" if request["function"] in self._given else request["folder"]
                self.channel.reply(
                    request, {"signature": to_builtins(function.signature(folder, request["role"]))}
                )
                return
            began = perf_counter()
            result = self._call(request)
            if inspect.isawaitable(result):  # as from `lambda question: agent.run(question)`
                self._on_loop(self._start, request, lambda: result, began)
            else:
                self._reply(request, result, began)
        except BaseException as error:
            self._fail(request, error)

    def _start(
        self, request: Message, begin: Callable[[], Awaitable[Any]], began: float | None
    ) -> None:
        work = self._finish(request, begin, began)
        self._tasks[request["id"]] = self._loop.create_task(work, context=self._context.copy())

    async def _finish(
        self, request: Message, begin: Callable[[], Awaitable[Any]], began: float | None
    ) -> None:
        try:
            began = began or perf_counter()
            self._reply(request, await begin(), began)
        except BaseException as error:
            if self._tasks.get(request["id"]):  # else nobody waits for it any more
                self._fail(request, error)
        finally:
            self._tasks.pop(request["id"], None)

    def _cancel(self, *numbers: int) -> None:
        for number in numbers:
            if task := self._tasks.pop(number, None):
                task.cancel()

    def _on_loop(self, function: Callable[..., None], *arguments: Any) -> None:
        with suppress(RuntimeError):  # the caller's loop is closed
            self._loop.call_soon_threadsafe(function, *arguments)

    def _reply(self, request: Message, result: Any, began: float) -> None:
        seconds = perf_counter() - began
        if request["role"] == "metric":
            read = read_scores(result)
        elif request["role"] == "tool":
            read = read_result(result, request["arguments"])
        else:
            read = read_answer(result, (request["config"] or {}).get("earlier_turns", 0))
        self.channel.reply(request, read | {"seconds": seconds})

    def _fail(self, request: Message, error: BaseException) -> None:
        if isinstance(error, KeyboardInterrupt):
            self.interrupt()
            return
        described = _described(error)
        if request["do"] == "describe" and described.get("traceback"):
            place = described["traceback"].rstrip().rpartition('  File "')[2].partition("\n")[0]
            place = place.replace('"', "").partition(", in ")[0]
            described["message"] = f"It can't be loaded. {described['message']} ({place})"
        self.channel.reply(request, {"error": described})


def _config(request: Message) -> dict[str, Any] | None:
    return request["config"] if request["role"] == "metric" else None


def _key(request: Message) -> str:
    config = _config(request)
    return f"{request['folder']} {request['function']} {to_json(config) if config else ''}"


def _described(error: BaseException) -> Message:
    name = type(error).__name__[:100]
    if isinstance(error, BadResult | InvalidInput | NotScorable):
        described = {"type": "bad_reply", "message": str(error)[:LONGEST_MESSAGE]}
        with suppress(TypeError):
            return described | {"details": jsonable(getattr(error, "details", {}))}
        return described
    trace = traceback.TracebackException.from_exception(error)
    trace.stack[:] = [each for each in trace.stack if not each.filename.startswith(_OURS)]
    status = getattr(error, "status_code", None)
    return {
        "type": name,
        "message": f"{name}: {error}".removesuffix(": ")[:LONGEST_MESSAGE],
        "traceback": "".join(trace.format())[-LONGEST_TRACEBACK:] if trace.stack else "",
        "status": status if isinstance(status, int) else None,
    }


class _Judge:
    """Stands for the engine's judge, which has the key and keeps the limits and the bill."""

    def __init__(self, channel: Channel, ticket: int) -> None:
        self._channel = channel
        self._ticket = ticket

    async def ask_json(self, prompt: str, schema: dict[str, Any], **options: Any) -> Any:
        return await self._ask("ask_json", prompt=prompt, schema=schema, **options)

    async def embed(self, texts: list[str]) -> list[list[float]]:
        return await self._ask("embed", texts=texts)

    async def _ask(self, method: str, **arguments: Any) -> Any:
        request = {"do": "judge", "ticket": self._ticket, "method": method, "arguments": arguments}
        reply = await asyncio.wrap_future(self._channel.ask(jsonable(request)))
        if error := reply.get("error"):
            raise NotScorable(error["message"])
        return reply["value"]


class _Threads:
    """As many as there are calls at once. Unlike a ThreadPoolExecutor's, one that is stuck in a
    call that timed out neither takes a later call's place nor keeps the program from ending."""

    def __init__(self) -> None:
        self._jobs: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._idle = threading.Semaphore(0)

    def run(self, job: Callable[[], None]) -> None:
        self._jobs.put(job)
        if not self._idle.acquire(blocking=False):
            threading.Thread(target=self._work, name="evalsite function", daemon=True).start()

    def close(self) -> None:
        self._jobs.put(None)

    def _work(self) -> None:
        while job := self._jobs.get():
            job()
            self._idle.release()
        self._jobs.put(None)


def main() -> None:
    sys.stdout = sys.stderr  # which is not buffered
    loop = asyncio.new_event_loop()

    def leave() -> None:
        # Also if a function blocks the loop, or has left a thread that would never end.
        timer = threading.Timer(EXIT_WITHIN_S, os._exit, [0])
        timer.daemon = True
        timer.start()
        loop.call_soon_threadsafe(loop.stop)

    Host(parent(), loop, {}, leave)
    loop.run_forever()


if __name__ == "__main__":
    main()
