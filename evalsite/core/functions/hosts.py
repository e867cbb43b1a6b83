"""Reaches users' functions: in the program that called `evaluate`, or else in a child process."""

import asyncio
import atexit
import subprocess
import weakref
from collections.abc import Callable, Coroutine
from itertools import count
from pathlib import Path
from typing import Any

import msgspec

from evalsite.core.functions.channel import Channel, Closed, Message, start
from evalsite.core.functions.signature import Signature
from evalsite.errors import InvalidInput

EXIT_WITHIN_S = 5
# Answers what a function asks of us while it runs, as a metric asks its judge.
Serve = Callable[[Message], Coroutine[Any, Any, Message]]

_caller: Channel | None = None
_children: dict[tuple[str, bool], "_Child"] = {}
_suspects: weakref.WeakKeyDictionary[asyncio.AbstractEventLoop, asyncio.Lock]
_suspects = weakref.WeakKeyDictionary()
_serving: dict[int, Callable[[Message], object]] = {}
_tickets = count(1)


class Crashed(Exception):
    """The function took its process down, also when it ran alone."""


class _Child:
    def __init__(self, folder: str) -> None:
        self.process, connection = start("evalsite.python.host", folder)
        self.channel = Channel(connection, serve_request)
        self.channel.listen()
        atexit.register(self.stop)

    def stop(self) -> int:
        atexit.unregister(self.stop)
        self.channel.close()
        try:
            return self.process.wait(EXIT_WITHIN_S)
        except subprocess.TimeoutExpired:
            self.process.kill()
            return self.process.wait()


def use_caller(channel: Channel) -> None:
    global _caller
    _caller = channel


def serve_request(request: Message) -> None:
    if serve := _serving.get(request.get("ticket", 0)):
        serve(request)


def out_of_reach(signature: Signature | None) -> str | None:
    """Why this process can't call the function."""
    if signature is None or signature.uploaded:
        return "its Python function is on another machine. Run it there."
    if signature.folder and not Path(signature.folder).is_dir():
        return f"the folder of its Python function, {signature.folder}, is gone."
    if not (signature.folder or _caller):
        return (
            "only `evalsite.evaluate` has its Python function. Call that again, with `resume=` or "
            "`retry=` to go on with a run."
        )
    return None


def describe(role: str, reference: str, config: dict[str, Any], folder: str) -> Signature:
    """`role` is `target`, `metric` or `tool`. This loads the function's file."""
    request = {"do": "describe", "role": role, "function": reference, "config": config}
    try:
        reply = _channel(folder).ask(request | {"folder": folder}).result()
    except Closed:
        raise InvalidInput(f"Python ended while it was loading {reference}.") from None
    if error := reply.get("error"):
        raise InvalidInput(error["message"])
    return msgspec.convert(reply["signature"], Signature)


async def call(
    role: str,
    reference: str,
    signature: Signature,
    arguments: dict[str, Any],
    *,
    config: dict[str, Any] | None = None,
    serve: Serve | None = None,
) -> Message:
    """The function's result, or its `error`. Raises Crashed."""
    request: Message = {"do": "call", "role": role, "function": reference, "config": config}
    request |= {"folder": signature.folder, "arguments": arguments}
    try:
        return await _ask(_channel(signature.folder), request, serve)
    except Closed:
        if _caller:  # The run is being stopped, and this call is no error of the function's.
            await asyncio.Event().wait()
    # Any call under way may have been the cause, so each is tried again with no other beside it.
    async with _suspects.setdefault(asyncio.get_running_loop(), asyncio.Lock()):
        child = _child(signature.folder, for_suspects=True)
        try:
            return await _ask(child.channel, request, serve)
        except Closed:
            raise Crashed(f"It ended its process, with the exit code {child.stop()}.") from None


async def _ask(channel: Channel, request: Message, serve: Serve | None) -> Message:
    loop = asyncio.get_running_loop()
    if serve is None:
        return await asyncio.wrap_future(channel.ask(request, loop.call_soon))
    ticket = next(_tickets)

    async def answer(question: Message) -> None:
        channel.reply(question, await serve(question))

    _serving[ticket] = lambda question: asyncio.run_coroutine_threadsafe(answer(question), loop)
    try:
        return await asyncio.wrap_future(channel.ask(request | {"ticket": ticket}))
    finally:
        del _serving[ticket]


def _channel(folder: str) -> Channel:
    return _caller or _child(folder, for_suspects=False).channel


def _child(folder: str, *, for_suspects: bool) -> _Child:
    """One for each folder, since two suites may each have an `agent.py`."""
    child = _children.get((folder, for_suspects))
    if child is None or child.channel.is_closed:
        if child:
            child.stop()
        child = _children[folder, for_suspects] = _Child(folder)
    return child
