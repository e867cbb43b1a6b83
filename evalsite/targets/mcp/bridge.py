"""Puts the SDK, which speaks httpx2, on our transport, and so under its guards and limits."""

from collections.abc import AsyncIterator
from contextvars import ContextVar
from dataclasses import dataclass
from typing import cast

import httpx2

from evalsite.targets.calls import CallError
from evalsite.targets.decoding import decode_body, read_whole, too_large
from evalsite.targets.failures import http_failure
from evalsite.targets.libraries import httpx
from evalsite.targets.transport import Transport


@dataclass
class Exchange:
    """What became of a call's last POST. The SDK's own errors leave out the status."""

    headers: dict[str, str]
    status: int | None = None
    failure: CallError | httpx.TransportError | None = None


# The SDK sends each message in the context of the call that it belongs to.
current_exchange: ContextVar[Exchange] = ContextVar("exchange")


class Bridge(httpx2.AsyncBaseTransport):
    def __init__(self, transport: Transport, max_bytes: int) -> None:
        self._transport = transport
        self._max_bytes = max_bytes

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        exchange = current_exchange.get() if request.method == "POST" else Exchange({})
        exchange.status = exchange.failure = None
        headers = httpx.Headers(exchange.headers, encoding="utf-8")
        headers.update(request.headers.raw)
        ours = httpx.Request(
            request.method, str(request.url), headers=headers, content=await request.aread()
        )
        try:
            return await self._forward(ours, exchange)
        except (httpx.TransportError, CallError) as error:
            exchange.failure = error
            raise httpx2.NetworkError("The request failed.") from None

    async def _forward(self, request: httpx.Request, exchange: Exchange) -> httpx2.Response:
        response = await self._transport.handle_async_request(request)
        exchange.status = status = response.status_code
        stream = cast(httpx.AsyncByteStream, response.stream)
        if status < 300:
            body = _LimitedBody(stream, exchange, self._max_bytes)
            return httpx2.Response(status, headers=response.headers.raw, stream=body)
        try:
            raw = await read_whole(stream, self._max_bytes)
        finally:
            await stream.aclose()
        exchange.failure = http_failure(status, response.headers, decode_body(raw, response))
        return httpx2.Response(status, headers=response.headers.raw, content=raw)

    async def aclose(self) -> None:
        await self._transport.aclose()


class _LimitedBody(httpx2.AsyncByteStream):
    def __init__(self, stream: httpx.AsyncByteStream, exchange: Exchange, limit: int) -> None:
        self._stream, self._exchange, self._limit = stream, exchange, limit

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        try:
            async for chunk in self._stream:
                size += len(chunk)
                if size > self._limit:
                    raise too_large(self._limit)
                yield chunk
        except (httpx.TransportError, CallError) as error:
            self._exchange.failure = error
            raise httpx2.ReadError("The reply could not be read.") from None

    async def aclose(self) -> None:
        await self._stream.aclose()
