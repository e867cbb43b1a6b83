"""One connection to an MCP server, which all lanes share."""

import asyncio
import os
import tempfile
from contextlib import AsyncExitStack
from typing import Any

import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.types import Implementation

from evalsite import __version__
from evalsite.core.targets.auth.signing import transport_to
from evalsite.core.targets.endpoint import Endpoint
from evalsite.core.targets.mcp.bridge import Bridge, Exchange, current_exchange
from evalsite.core.targets.requests import COMMON_HEADERS

CLOSING_TIME_S = 1
ERROR_TAIL_BYTES = 20_000


class Session:
    """A task of its own holds the SDK's client, which must be entered and left in one task."""

    def __init__(self, endpoint: Endpoint, max_bytes: int) -> None:
        self.client: Client | None = None
        self.error: Exception | None = None
        self.error_output = ""
        self.handshake = Exchange({})
        self.is_forgotten = False  # by the server. It is closed once its calls have heard so.
        self.calls = 0
        self.settled = asyncio.Event()
        self._endpoint = endpoint
        self._max_bytes = max_bytes
        self._closing = asyncio.Event()
        self._task = asyncio.create_task(self._hold())

    @property
    def is_over(self) -> bool:
        return self.is_forgotten or self._closing.is_set() or self._task.done()

    @property
    def is_closed(self) -> bool:
        return self._task.done()

    def end(self) -> None:
        self._closing.set()
        if self.client is None:
            self._task.cancel()

    async def close(self) -> None:
        self.end()
        await asyncio.wait([self._task], timeout=CLOSING_TIME_S)
        self._task.cancel()
        await asyncio.wait([self._task])

    async def _hold(self) -> None:
        current_exchange.set(self.handshake)
        try:
            async with AsyncExitStack() as stack:
                has_command = bool(self._endpoint.spec.command)
                server = self._command(stack) if has_command else await self._address(stack)
                identity = Implementation(name="evalsite", version=__version__)
                # A result that breaks its tool's schema is for a metric to judge.
                client = Client(server, client_info=identity, validate_tool_results=False)
                self.client = await stack.enter_async_context(client)
                self.settled.set()
                await self._closing.wait()
        except Exception as error:
            self.error = error
        finally:
            self.settled.set()

    async def _address(self, stack: AsyncExitStack) -> Any:
        spec = self._endpoint.spec
        # The client limits the calls in flight, and the SDK needs connections besides those.
        transport = transport_to(self._endpoint, connections=0)
        bridge = Bridge(transport, self._max_bytes)
        own = {name: self._endpoint.filled(value) for name, value in spec.headers.items()}
        given = {**COMMON_HEADERS, **own, **self._endpoint.credential_headers()}
        headers = {name.lower().encode(): value.encode() for name, value in given.items()}
        http = httpx2.AsyncClient(transport=bridge, headers=headers, trust_env=False, timeout=None)
        return streamable_http_client(
            self._endpoint.filled_url(spec.url),
            http_client=await stack.enter_async_context(http),
            max_sse_event_size=None,
            keep_open_on_network_error=True,
        )

    def _command(self, stack: AsyncExitStack) -> Any:
        program, *arguments = self._endpoint.spec.command
        parameters = StdioServerParameters(
            command=program,
            args=arguments,
            env=self._endpoint.environment,
            cwd=self._endpoint.folder,
        )
        errors = stack.enter_context(tempfile.TemporaryFile("w+"))  # noqa: SIM115
        stack.callback(self._keep_last_error_line, errors.fileno())
        return stdio_client(parameters, errors)

    def _keep_last_error_line(self, file: int) -> None:
        os.lseek(file, max(0, os.fstat(file).st_size - ERROR_TAIL_BYTES), os.SEEK_SET)
        tail = os.read(file, ERROR_TAIL_BYTES).decode(errors="replace")
        self.error_output = tail.strip().rpartition("\n")[2]
