"""Sends requests to one origin, over aiohttp, under the guards on where they may go."""

import socket
import ssl
from collections.abc import Iterable
from time import perf_counter
from typing import Any, NamedTuple

import aiohttp
from yarl import URL

from evalsite.core.targets.addresses import as_ip, consent_refusal, is_link_local, is_private
from evalsite.core.targets.calls import ConnectionBroke, ConnectTimeout, NotConnected, Unreachable
from evalsite.core.targets.network import proxy_for, trust_store
from evalsite.errors import InvalidInput

CONNECT_TIMEOUT_S = 5


class Request(NamedTuple):
    method: str
    url: URL
    headers: dict[str, str]  # with names in lower case
    content: bytes


class Response:
    """Iterating gives the body, decompressed. Close it in any case."""

    def __init__(self, response: aiohttp.ClientResponse, asked_at: float) -> None:
        self.asked_at = asked_at
        self.status = response.status
        self.headers = response.headers
        self._response = response

    @property
    def charset(self) -> str | None:
        return self._response.charset

    @property
    def raw_headers(self) -> Iterable[tuple[bytes, bytes]]:
        return self._response.raw_headers

    def __aiter__(self) -> "Response":
        return self

    async def __anext__(self) -> bytes:
        try:
            chunk = await self._response.content.readany()
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError) as error:
            raise ConnectionBroke("the reply broke off, or its encoding is broken") from error
        if not chunk:
            raise StopAsyncIteration
        return chunk

    def close(self) -> None:
        self._response.release()


class Transport:
    """Calls one origin, through the environment's proxy for it. It keeps no cookies and follows
    no redirects. Create it inside the event loop that will use it."""

    def __init__(self, address: str, *, connections: int, public_only: bool = False) -> None:
        self._origin = _origin(URL(address))
        self._proxy = proxy_for(address)
        self._uses_tls = any(
            url.lower().startswith("https:") for url in (address, self._proxy or "")
        )
        self._connections = connections
        # Through a proxy, only the proxy's own name is looked up here.
        self._public_only = public_only and not self._proxy
        # aiohttp pools a connection that we asked to close, unless the reply says so too.
        self._sessions: dict[bool, aiohttp.ClientSession] = {}

    def _session(self, *, closing: bool) -> aiohttp.ClientSession:
        if closing not in self._sessions:
            self._sessions[closing] = self._open(closing=closing)
        return self._sessions[closing]

    def _open(self, *, closing: bool) -> aiohttp.ClientSession:
        connector = aiohttp.TCPConnector(
            limit=self._connections,
            force_close=closing,
            resolver=_GuardedResolver(self._public_only),
            ssl=_ssl_context() if self._uses_tls else True,
        )
        return aiohttp.ClientSession(
            connector=connector,
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(sock_connect=CONNECT_TIMEOUT_S, ceil_threshold=60),
            proxy=self._proxy,
            max_field_size=65_536,
        )

    async def send(self, request: Request) -> Response:
        if _origin(request.url) != self._origin:
            raise Unreachable(f"{request.url.host} is not the target's host")
        started = perf_counter()
        try:
            session = self._session(closing=request.headers.get("connection") == "close")
            response = await session.request(
                request.method,
                request.url,
                headers=request.headers,
                data=request.content or None,
                allow_redirects=False,
            )
        except (aiohttp.ClientError, OSError, ValueError) as error:
            raise _translated(error) from error
        return Response(response, started)

    async def close(self) -> None:
        for session in self._sessions.values():
            await session.close()


class _GuardedResolver(aiohttp.ThreadedResolver):
    """Checks the addresses that are really connected to, whatever a name resolved to before."""

    def __init__(self, public_only: bool) -> None:
        super().__init__()
        self._public_only = public_only

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_INET
    ) -> list[Any]:
        found = await super().resolve(host, port, family)
        return callable_addresses(host, found, public_only=self._public_only)


def callable_addresses(host: str, found: list[Any], *, public_only: bool = False) -> list[Any]:
    """The resolver's results that may be called."""
    addresses = [(each, ip) for each in found if (ip := as_ip(each["host"]))]
    if not (addresses := [(each, ip) for each, ip in addresses if not is_link_local(ip)]):
        raise Unreachable(f"{host} is a link-local or cloud metadata address")
    allowed = [each for each, ip in addresses if not (public_only and is_private(ip))]
    if not allowed:
        raise Unreachable(consent_refusal(host).rstrip("."))
    return allowed


def _origin(url: URL) -> tuple[str, str | None, int | None]:
    return url.scheme, url.raw_host, url.port


def _ssl_context() -> ssl.SSLContext:
    try:
        return trust_store()
    except InvalidInput as error:
        raise Unreachable("t" + str(error)[1:]) from error


def _translated(error: Exception) -> ConnectionBroke:
    """Its words never quote aiohttp's, which can hold a key or a proxy's password."""
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        reason = getattr(error.certificate_error, "verify_message", "")
        return Unreachable(f"its certificate is not trusted ({reason}); see EVALSITE_CA_BUNDLE")
    if isinstance(error, aiohttp.ClientSSLError):
        return Unreachable("the TLS handshake failed; does it speak plain http?")
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return NotConnected(f"the proxy answered HTTP {error.status}")
    if isinstance(error, aiohttp.ClientProxyConnectionError):
        return NotConnected("the proxy can't be reached")
    if isinstance(error, aiohttp.ClientConnectorDNSError):
        return NotConnected("the host name was not found")
    if isinstance(error, aiohttp.ConnectionTimeoutError):
        return ConnectTimeout(f"no connection within {CONNECT_TIMEOUT_S} s")
    if isinstance(error, aiohttp.ClientConnectorError):
        refused = isinstance(error.os_error, ConnectionRefusedError)
        return NotConnected("connection refused" if refused else str(error.strerror))
    if isinstance(error, ValueError):
        return Unreachable("the address, a header or the proxy setting is not valid")
    if isinstance(error, aiohttp.ClientResponseError):
        return ConnectionBroke("its reply is not valid HTTP")
    return ConnectionBroke("it was closed before a reply came")
