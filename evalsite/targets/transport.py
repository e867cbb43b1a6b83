"""An httpx transport over aiohttp, which takes a fraction of httpcore's CPU for each call."""

import socket
import ssl
from collections.abc import AsyncIterator
from functools import lru_cache
from typing import Any
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import yarl

from evalsite.targets import config
from evalsite.targets.addresses import as_ip, is_link_local
from evalsite.targets.libraries import aiohttp, httpx

CONNECT_TIMEOUT_S = 5
# The body is handed on decompressed, so these would describe it wrongly.
_ENCODING_HEADERS = (b"content-encoding", b"content-length")


class Unreachable(httpx.ConnectError):
    """The connection failed in a way that trying again would not mend."""


class Transport(httpx.AsyncBaseTransport):
    """Calls one origin, through the environment's proxy for it. It keeps no cookies and follows
    no redirects. Create it inside the event loop that will use it."""

    def __init__(self, address: str, *, connections: int) -> None:
        self._origin = _origin(httpx.URL(address))
        self._proxy = _proxy_for(address)
        self._uses_tls = any(
            url.lower().startswith("https:") for url in (address, self._proxy or "")
        )
        self._connections = connections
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
            resolver=_GuardedResolver(),
            ssl=_ssl_context() if self._uses_tls else True,
        )
        return aiohttp.ClientSession(
            connector=connector,
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(sock_connect=CONNECT_TIMEOUT_S, ceil_threshold=60),
            proxy=self._proxy,
            max_field_size=65_536,
        )

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        if _origin(request.url) != self._origin:
            raise Unreachable(f"{request.url.host} is not the target's host")
        try:
            session = self._session(closing=request.headers.get("connection") == "close")
            response = await session.request(
                request.method,
                _as_yarl(request.url),
                headers=[(name.decode(), value.decode()) for name, value in request.headers.raw],
                data=await request.aread() or None,
                allow_redirects=False,
            )
        except (aiohttp.ClientError, OSError, ValueError) as error:
            raise _translated(error) from error
        headers: Any = response.raw_headers
        if "content-encoding" in response.headers:
            headers = [each for each in headers if each[0].lower() not in _ENCODING_HEADERS]
        return httpx.Response(response.status, headers=headers, stream=_Body(response))

    async def aclose(self) -> None:
        for session in self._sessions.values():
            await session.close()


class _Body(httpx.AsyncByteStream):
    def __init__(self, response: aiohttp.ClientResponse) -> None:
        self._response = response

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self

    async def __anext__(self) -> bytes:
        try:
            chunk = await self._response.content.readany()
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError) as error:
            raise httpx.ReadError("the reply broke off, or its encoding is broken") from error
        if not chunk:
            raise StopAsyncIteration
        return chunk

    async def aclose(self) -> None:
        self._response.release()


class _GuardedResolver(aiohttp.ThreadedResolver):
    """Checks the addresses that are really connected to, whatever a name resolved to before."""

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_INET
    ) -> list[Any]:
        return without_link_local(host, await super().resolve(host, port, family))


def without_link_local(host: str, found: list[Any]) -> list[Any]:
    """The resolver's results that may be called."""
    allowed = [each for each in found if (ip := as_ip(each["host"])) and not is_link_local(ip)]
    if not allowed:
        raise Unreachable(f"{host} is a link-local or cloud metadata address")
    return allowed


def _origin(url: httpx.URL) -> tuple[str, bytes, int | None]:
    return url.scheme, url.raw_host, url.port


@lru_cache(maxsize=64)
def _as_yarl(url: httpx.URL) -> yarl.URL:
    return yarl.URL(str(url), encoded=True)


def _proxy_for(address: str) -> str | None:
    parts, proxies = urlsplit(address), getproxies()
    proxy = proxies.get(parts.scheme) or proxies.get("all")
    if not proxy or proxy_bypass(parts.netloc) or proxy_bypass(parts.hostname or ""):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _ssl_context() -> ssl.SSLContext:
    try:
        context = httpx.create_ssl_context()
        if bundle := config.ca_bundle():
            context.load_verify_locations(bundle)
    except OSError as error:
        raise Unreachable(
            f"the certificates in EVALSITE_CA_BUNDLE or SSL_CERT_FILE can't be read: {error}"
        ) from error
    return context


def _translated(error: Exception) -> httpx.TransportError:
    """The httpx error to raise. Its words never quote aiohttp's, which can hold a proxy's
    password."""
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        reason = getattr(error.certificate_error, "verify_message", "")
        return Unreachable(f"its certificate is not trusted ({reason}); see EVALSITE_CA_BUNDLE")
    if isinstance(error, aiohttp.ClientSSLError):
        return Unreachable("the TLS handshake failed; does it speak plain http?")
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return httpx.ConnectError(f"the proxy answered HTTP {error.status}")
    if isinstance(error, aiohttp.ClientProxyConnectionError):
        return httpx.ConnectError("the proxy can't be reached")
    if isinstance(error, aiohttp.ClientConnectorDNSError):
        return httpx.ConnectError("the host name was not found")
    if isinstance(error, aiohttp.ConnectionTimeoutError):
        return httpx.ConnectTimeout(f"no connection within {CONNECT_TIMEOUT_S} s")
    if isinstance(error, aiohttp.ClientConnectorError):
        refused = isinstance(error.os_error, ConnectionRefusedError)
        return httpx.ConnectError("connection refused" if refused else str(error.strerror))
    if isinstance(error, ValueError):
        return Unreachable("the address, a header or the proxy setting is not valid")
    if isinstance(error, aiohttp.ClientResponseError):
        return httpx.RemoteProtocolError("its reply is not valid HTTP")
    return httpx.RemoteProtocolError("it was closed before a reply came")
