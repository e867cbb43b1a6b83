"""Puts the SDK, which speaks httpx2, on our transport, and so under its guards and limits."""

from collections.abc import AsyncIterator
from contextvars import ContextVar
from dataclasses import dataclass

import httpx2
from yarl import URL

from evalsite.core.targets.calls import CallError, ConnectionBroke
from evalsite.core.targets.decoding import decode_body, read_whole, too_large
from evalsite.core.targets.failures import http_failure
from evalsite.core.targets.transport import Request, Response, Transport

# The body is handed on decompressed, so these would describe it wrongly.
_ENCODING = (b"content-encoding", b"content-length")


@dataclass
class Exchange:
    """What became of a call's last POST. The SDK's own errors leave out the status."""

    headers: dict[str, str]
    status: int | None = None
    failure: CallError | ConnectionBroke | None = None


# The SDK sends each message in the context of the call that it belongs to.
current_exchange: ContextVar[Exchange] = ContextVar("exchange")


class Bridge(httpx2.AsyncBaseTransport):
    def __init__(self, transport: Transport, max_bytes: int) -> None:
        self._transport = transport
        self._max_bytes = max_bytes

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        exchange = current_exchange.get() if request.method == "POST" else Exchange({})
        exchange.status = exchange.failure = None
        headers = {name.decode().lower(): value.decode() for name, value in request.headers.raw}
        url = URL(str(request.url), encoded=True)
        ours = Request(request.method, url, exchange.headers | headers, await request.aread())
        try:
            return await self._forward(ours, exchange)
        except (ConnectionBroke, CallError) as error:
            exchange.failure = error
            raise httpx2.NetworkError("The request failed.") from None

    async def _forward(self, request: Request, exchange: Exchange) -> httpx2.Response:
        response = await self._transport.send(request)
        exchange.status = status = response.status
        headers = list(response.raw_headers)
        if "content-encoding" in response.headers:
            headers = [(name, value) for name, value in headers if name.lower() not in _ENCODING]
        if status < 300:
            body = _LimitedBody(response, exchange, self._max_bytes)
            return httpx2.Response(status, headers=headers, stream=body)
        try:
            raw = await read_whole(response, self._max_bytes)
        finally:
            response.close()
        said = decode_body(raw, response.charset)
        exchange.failure = http_failure(status, response.headers, said)
        return httpx2.Response(status, headers=headers, content=raw)

    async def aclose(self) -> None:
        await self._transport.close()


class _LimitedBody(httpx2.AsyncByteStream):
    def __init__(self, stream: Response, exchange: Exchange, limit: int) -> None:
        self._stream, self._exchange, self._limit = stream, exchange, limit

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        try:
            async for chunk in self._stream:
                size += len(chunk)
                if size > self._limit:
                    raise too_large(self._limit)
                yield chunk
        except (ConnectionBroke, CallError) as error:
            self._exchange.failure = error
            raise httpx2.ReadError("The reply could not be read.") from None

    async def aclose(self) -> None:
        self._stream.close()
