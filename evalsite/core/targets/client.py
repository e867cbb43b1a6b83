"""The way to call a target, and what all clients share: attempts, waits and errors."""

import asyncio
import random
from asyncio import sleep
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from pkgutil import resolve_name
from typing import Any

from evalsite.core.protocols import get_protocol
from evalsite.core.targets import config
from evalsite.core.targets.calls import (
    Call,
    CallError,
    ConnectionBroke,
    ConnectTimeout,
    Embeddings,
    NotConnected,
    Pacer,
    Reply,
    SessionEnded,
    Tool,
    Unreachable,
)
from evalsite.core.targets.endpoint import Endpoint
from evalsite.core.targets.failures import excerpt
from evalsite.jsontext import cleaned, storable

FIRST_WAIT_S = 0.5
LONGEST_WAIT_S = 8.0
LONGEST_RETRY_AFTER_S = 300
# Until a target has answered once, its address is more likely wrong than busy.
UNREACHED_WAIT_S = 0.1
LARGEST_ERROR_BODY = 20_000


class TargetClient:
    """Its methods may be cancelled at any point, and raise nothing but `CallError`."""

    def __init__(
        self,
        endpoint: Endpoint,
        *,
        timeout: float,
        retries: int,
        connections: int,
        pacer: Pacer | None,
    ) -> None:
        self.endpoint = endpoint
        self.spec = endpoint.spec
        self.reached = False
        self._has_succeeded = False
        self._timeout = timeout
        self._retries = retries
        self._connections = connections
        self._slots = asyncio.Semaphore(connections)
        self._pacer = pacer
        self._max_bytes = config.max_reply_bytes()

    async def send(self, call: Call) -> Reply:
        raise NotImplementedError

    def record_of(self, call: Call) -> dict[str, Any]:
        """What `Reply.sent` would be, with no call."""
        raise NotImplementedError

    async def close(self) -> None:
        raise NotImplementedError

    async def ask(
        self, messages: list[dict[str, Any]], *, schema: dict[str, Any] | None = None
    ) -> Reply:
        """Send Chat Completions messages in the target's protocol, for an answer of this shape."""
        protocol = get_protocol(self.spec.protocol)
        body = protocol.body_for(messages)
        return await self.send(Call(json=protocol.with_schema(body, schema) if schema else body))

    async def embed(self, texts: list[str]) -> Embeddings:
        raise CallError("invalid_request", "An MCP target gives no embeddings.")

    async def list_tools(self) -> list[Tool]:
        raise CallError("invalid_request", "Only an MCP target has tools to list.")

    async def _with_retries(
        self, attempt: Callable[[], Awaitable[Reply]], sent: dict[str, Any]
    ) -> Reply:
        attempts = allowance = 0
        while True:
            if self._pacer:
                await self._pacer.before_attempt()
            attempts += 1
            try:
                reply = await self._once(attempt)
            except CallError as error:
                error.sent, error.attempts = sent, attempts
                wait = self._wait_after(error)
                if self._pacer and error.cause == "rate_limited":
                    self._pacer.throttled(min(wait, LONGEST_RETRY_AFTER_S))
                if isinstance(error, SessionEnded) and not allowance:
                    allowance = 1  # The call never ran, and nothing has failed.
                    continue
                is_spent = attempts > self._retries + allowance
                if not error.retryable or is_spent or wait > LONGEST_RETRY_AFTER_S:
                    raise self._final(error) from None
                await sleep(wait)
            else:
                self._has_succeeded = True
                if self._pacer:
                    self._pacer.succeeded()
                reply.sent, reply.attempts = sent, attempts
                return reply

    async def _once(self, attempt: Callable[[], Awaitable[Reply]]) -> Reply:
        """Waits for a connection or a token count towards neither time-out nor latency."""
        try:
            async with self._slots:
                if tokens := self.endpoint.tokens:
                    await tokens.current()
                async with asyncio.timeout(self._timeout):
                    return await attempt()
        except TimeoutError:
            raise self._timed_out() from None
        except ConnectionBroke as error:
            raise self._connection_failure(error) from None
        finally:
            if self._pacer:
                self._pacer.after_attempt()

    def _timed_out(self) -> CallError:
        return CallError("timeout", f"No whole reply within {self._timeout:g} s.", retryable=True)

    def _connection_failure(self, error: Exception) -> CallError:
        """`unreachable` if no connection was made, and `connection` if one broke."""
        if isinstance(error, NotConnected):
            hopeless = isinstance(error, Unreachable) or (
                isinstance(error, ConnectTimeout) and not self.reached
            )
            message = f"Could not connect to {self.spec.url}: {error}."
            return CallError("unreachable", message, retryable=not hopeless)
        message = f"The connection to {self.spec.url} failed: {error}."
        return CallError("connection", message, retryable=True)

    def _wait_after(self, error: CallError) -> float:
        if error.retry_after is not None:
            # Never sooner than asked, and spread out so that the lanes don't return together.
            return error.retry_after + min(error.retry_after, 10) * random.uniform(0, 0.1)
        if error.cause in ("unreachable", "connection") and not self.reached:
            return UNREACHED_WAIT_S
        wait = min(FIRST_WAIT_S * 2 ** min(error.attempts - 1, 10), LONGEST_WAIT_S)
        return wait * random.uniform(0.75, 1)

    def _final(self, error: CallError) -> CallError:
        """The error as it may be stored and shown."""
        if error.status == 403 and self._has_succeeded:
            error.fatal = False  # The key works, so it is this request that is forbidden.
        if error.cause == "auth" and error.fatal:
            error.message += self._key_advice()
        if (error.retry_after or 0) > LONGEST_RETRY_AFTER_S:
            error.message += f" It asks for a wait of {error.retry_after:.0f} s, which is too long."
        error.message = storable(self.endpoint.masker.masked_error(error.message))
        error.args = (error.message,)
        error.body = self.endpoint.masked(cleaned(error.body))
        if len(str(error.body)) > LARGEST_ERROR_BODY:
            error.body = excerpt(error.body)
        error.body = self.endpoint.masker.masked_error(error.body)
        return error

    def _key_advice(self) -> str:
        if self.spec.auth:
            variable = self.spec.key_variable
            return " — Check its `auth`" + (f" and the variable {variable}." if variable else ".")
        if not (self.endpoint.credential or self.endpoint.secrets):
            return " — The target has no key."
        if self.spec.api_key_env and not self.endpoint.is_callers_token:
            return f" — Check the variable {self.spec.api_key_env}."
        return ""


__all__ = ["TargetClient", "open_client"]


@asynccontextmanager
async def open_client(
    endpoint: Endpoint,
    *,
    timeout: float = 120,
    retries: int = 3,
    connections: int = 8,
    pacer: Pacer | None = None,
) -> AsyncIterator[TargetClient]:
    """`timeout` is for each attempt, in seconds. Nothing is connected until the first call."""
    kind: type[TargetClient] = resolve_name(get_protocol(endpoint.spec.protocol).client)
    client = kind(endpoint, timeout=timeout, retries=retries, connections=connections, pacer=pacer)
    try:
        yield client
    finally:
        await client.close()
