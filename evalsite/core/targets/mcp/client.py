"""Lists and calls a toolset's tools."""

import asyncio
import shlex
from collections.abc import Awaitable, Callable
from time import perf_counter
from typing import Any

from mcp import Client, MCPError, types
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError
from pydantic import ValidationError

from evalsite.core.protocols import get_protocol
from evalsite.core.targets.calls import (
    Call,
    CallError,
    ConnectionBroke,
    NotConnected,
    Reply,
    SessionEnded,
    Tool,
)
from evalsite.core.targets.client import TargetClient
from evalsite.core.targets.decoding import parse_json, too_large
from evalsite.core.targets.endpoint import Endpoint
from evalsite.core.targets.failures import excerpt
from evalsite.core.targets.mcp.bridge import Exchange, current_exchange
from evalsite.core.targets.mcp.session import Session
from evalsite.core.targets.prices import cost_of
from evalsite.core.targets.requests import checked_headers
from evalsite.jsontext import cleaned, to_json

MAX_TOOL_PAGES = 100

Action = Callable[[Client], Awaitable[Any]]

_CALLERS_FAULT = (types.INVALID_PARAMS, types.METHOD_NOT_FOUND, types.INVALID_REQUEST)


class McpClient(TargetClient):
    """A tool may have side effects, so a call is tried again only if it can't have run."""

    def __init__(self, endpoint: Endpoint, **options: Any) -> None:
        super().__init__(endpoint, **options)
        self._sessions: list[Session] = []

    async def close(self) -> None:
        await asyncio.gather(*(session.close() for session in self._sessions))

    def record_of(self, call: Call) -> dict[str, Any]:
        arguments = cleaned({**self.spec.params, **(call.arguments or {})})
        return {"tool": call.tool, "arguments": arguments}

    async def send(self, call: Call) -> Reply:
        if not (tool := call.tool):
            raise CallError("invalid_request", "A request to an MCP target needs a `tool`.")
        if not isinstance(call.arguments, dict | None):
            raise CallError("invalid_request", "A tool's arguments must be an object.")
        filled = self.endpoint.filled_body(call.arguments or {})
        to_send = cleaned({**self.endpoint.spec_to_send.params, **filled})
        headers = checked_headers(call.headers)

        async def call_tool(client: Client) -> Any:
            result = await client.call_tool(tool, to_send)
            body = result.model_dump(mode="json", by_alias=True, exclude_none=True)
            body.pop("resultType", None)
            return body

        sent = self.record_of(call)
        reply = await self._with_retries(lambda: self._attempt(call_tool, headers), sent)
        read = get_protocol("mcp").read(reply.body)
        reply.text, reply.reasoning = read.text, read.reasoning
        reply.cost = cost_of(self.spec, reply.usage)
        return reply

    async def list_tools(self) -> list[Tool]:
        reply = await self._with_retries(lambda: self._attempt(_all_tools, {}), {})
        return [Tool(*fields) for fields in reply.body]

    async def _attempt(self, action: Action, headers: dict[str, str]) -> Reply:
        session = await self._session()
        assert session.client is not None
        exchange = Exchange(headers)
        token = current_exchange.set(exchange)
        started = perf_counter()
        session.calls += 1
        try:
            result = await action(session.client)
        except Exception as error:
            raise self._call_failure(_leaf(error), exchange, session) from None
        finally:
            current_exchange.reset(token)
            session.calls -= 1
            if session.is_forgotten and not session.calls:
                session.end()
        latency_ms = (perf_counter() - started) * 1000
        if len(raw := to_json(result).encode()) > self._max_bytes:
            raise too_large(self._max_bytes)
        body = self.endpoint.masked(parse_json(raw))
        return Reply(status=exchange.status, body=body, latency_ms=latency_ms)

    def _timed_out(self) -> CallError:
        error = super()._timed_out()
        error.retryable = False
        if (session := self._sessions[-1]).client is None:
            session.end()  # Its handshake hangs, so the next call starts another.
        return error

    async def _session(self) -> Session:
        if not self._sessions or self._sessions[-1].is_over:
            self._sessions = [each for each in self._sessions if not each.is_closed]
            self._sessions.append(Session(self.endpoint, self._max_bytes))
        session = self._sessions[-1]
        try:
            await session.settled.wait()
        finally:
            self.reached |= session.client is not None or session.handshake.status is not None
        if session.client is None:
            raise self._opening_failure(session)
        return session

    def _opening_failure(self, session: Session) -> CallError:
        if session.error is None:
            return CallError("timeout", "The MCP server did not finish its handshake in time.")
        error = _leaf(session.error)
        if isinstance(error, CallError):
            return self._own_copy(error)
        if self.spec.command:
            reason = session.error_output or (
                error.strerror if isinstance(error, OSError) else _in_words(error)
            )
            said = excerpt(self.endpoint.masked(str(reason)))
            message = f"The command `{shlex.join(self.spec.command)}` gave no MCP server: {said}"
            return CallError("unreachable", message, fatal=not self.reached)
        if (failure := session.handshake.failure) is not None:
            return self._own_copy(failure)
        if session.handshake.status is None:
            return self._connection_failure(ConnectionBroke("the handshake broke off"))
        said = excerpt(self.endpoint.masked(_in_words(error)))
        return CallError("bad_reply", f"{self.spec.url} does not answer as an MCP server: {said}")

    def _call_failure(self, error: Exception, exchange: Exchange, session: Session) -> CallError:
        if isinstance(error, SessionNotFoundError):
            session.is_forgotten = True
            return SessionEnded("connection", "The server has ended the session.", retryable=True)
        if exchange.failure is not None:
            failure = self._own_copy(exchange.failure)
            never_sent = isinstance(exchange.failure, NotConnected)
            failure.retryable &= never_sent or failure.status in (429, 503)
            return failure
        if isinstance(error, ConnectionClosedError):
            if self.spec.command:
                session.end()
            return CallError("connection", "The MCP server went away during the call.")
        said = excerpt(self.endpoint.masked(_in_words(error)))
        if not isinstance(error, MCPError) or error.code == types.PARSE_ERROR:
            return CallError("bad_reply", f"The reply is not a valid MCP result: {said}")
        cause = "bad_request" if error.code in _CALLERS_FAULT else "server_error"
        message = f"The MCP server answered with error {error.code}: {said}"
        return CallError(cause, message, status=exchange.status)

    def _own_copy(self, failure: CallError | ConnectionBroke) -> CallError:
        """A failed handshake fails many calls, and each adds its own details to the error."""
        if not isinstance(failure, CallError):
            return self._connection_failure(failure)
        return CallError(**vars(failure))


async def _all_tools(client: Client) -> list[Any]:
    tools, cursor = [], None
    for _ in range(MAX_TOOL_PAGES):
        page = await client.list_tools(cursor=cursor)
        tools += [
            (t.name, t.description or "", t.input_schema, t.output_schema) for t in page.tools
        ]
        if not (cursor := page.next_cursor):
            break
    return tools


def _in_words(error: Exception) -> str:
    """The SDK's validator lists every shape that it tried, with its own terms and addresses."""
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        return f"`{place}` {'is missing' if first['type'] == 'missing' else 'has the wrong type'}."
    if "validation error" in str(error):  # which the SDK has already turned into text
        return "it is not a JSON-RPC message."
    return str(error)


def _leaf(error: Exception) -> Exception:
    while isinstance(error, ExceptionGroup):
        error = error.exceptions[0]
    return error
