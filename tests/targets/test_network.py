"""Proxies and certificates, on loopback servers."""

import socket
import socketserver
import subprocess
import sys
import threading
from contextlib import suppress

import pytest

from evalsite.accounts import oidc
from evalsite.accounts.adapters import ProviderAdapter
from evalsite.accounts.errors import ProviderUnreachable
from tests.fixtures.model_server import ModelServer
from tests.targets.calling import ask, failure


@pytest.fixture
def tls_server(authority):
    with ModelServer(tls=authority[1]) as server:
        yield server


@pytest.fixture(autouse=True)
def no_proxies(monkeypatch):
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)


def pump(source, sink):
    with suppress(OSError):
        while data := source.recv(65_536):
            sink.sendall(data)
        sink.shutdown(socket.SHUT_WR)


@pytest.fixture
def tunnel(tls_server):
    """A proxy that leads every CONNECT to the TLS server. It gives its address and what it saw."""
    heads = []

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            heads.append(self.request.recv(65_536).decode())
            with socket.create_connection(tls_server.server_address) as upstream:
                self.request.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
                threading.Thread(target=pump, args=(upstream, self.request), daemon=True).start()
                pump(self.request, upstream)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as proxy:
        threading.Thread(target=proxy.serve_forever, args=(0.01,), daemon=True).start()
        yield f"127.0.0.1:{proxy.server_address[1]}", heads
        proxy.shutdown()


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "EVALSITE_CA_BUNDLE"])
def test_a_private_authority_can_be_trusted(tls_server, authority, monkeypatch, variable):
    monkeypatch.setenv(variable, authority[0])

    assert ask(tls_server.target()).text == "Hello there"


def test_an_unknown_certificate_is_refused_at_once(tls_server):
    error = failure(ask, tls_server.target(), retries=3)

    assert (error.attempts, tls_server.requests) == (1, [])
    assert "certificate is not trusted" in error.message


def test_a_missing_bundle_is_named(tls_server, monkeypatch, tmp_path):
    monkeypatch.setenv("EVALSITE_CA_BUNDLE", str(tmp_path / "missing.pem"))

    assert "EVALSITE_CA_BUNDLE" in failure(ask, tls_server.target()).message


@pytest.mark.parametrize("variable", ["HTTP_PROXY", "all_proxy"])
def test_plain_calls_go_through_the_proxy(model_server, refusing_url, monkeypatch, variable):
    monkeypatch.setenv(variable, model_server.origin)

    ask({"url": refusing_url})

    assert model_server.requests[0].target == f"{refusing_url}/chat/completions"


def test_no_proxy_exempts_a_host(model_server, refusing_url, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", refusing_url.replace("//", "//me:proxy-password@"))
    message = failure(ask, model_server.target()).message
    assert "proxy" in message and "proxy-password" not in message

    monkeypatch.setenv("NO_PROXY", "localhost,127.0.0.1")
    assert ask(model_server.target()).status == 200


def test_tls_is_tunnelled_and_the_proxy_sees_no_key(tls_server, authority, tunnel, monkeypatch):
    address, heads = tunnel
    monkeypatch.setenv("HTTPS_PROXY", f"http://me:pw@{address}")
    monkeypatch.setenv("SSL_CERT_FILE", authority[0])

    assert ask(tls_server.target(), key="the-secret").text == "Hello there"
    assert heads[0].startswith("CONNECT 127.0.0.1:") and "Basic bWU6cHc=" in heads[0]
    assert "the-secret" not in heads[0]


FRESH_PROCESS = """
import asyncio, sys
from evalsite.core.targets.client import open_client
from evalsite.core.targets.endpoint import Endpoint
from evalsite.core.targets.spec import TargetSpec

async def main():
    async with open_client(Endpoint.from_spec(TargetSpec(url=sys.argv[1], model="m"))) as client:
        print((await client.ask([{"role": "user", "content": "Hi"}])).text)

asyncio.run(main())

async def another_library():
    import aiohttp
    async with aiohttp.ClientSession() as session, session.get(sys.argv[1] + "/models") as reply:
        print(reply.status)

asyncio.run(another_library())
print(*{"django", "httpx", "rich", "mcp", "genai_prices", "cryptography"} & set(sys.modules))
"""


def test_a_client_keeps_custom_certificates_for_all_and_loads_nothing_heavy(
    tls_server, authority, monkeypatch
):
    monkeypatch.setenv("SSL_CERT_FILE", authority[0])

    output = subprocess.check_output([sys.executable, "-c", FRESH_PROCESS, tls_server.url])

    assert output.split() == [b"Hi", b"200"]


@pytest.mark.parametrize("listed", ["127.0.0.0/8", "example.com, ::1/128, 127.0.0.1/24"])
def test_no_proxy_takes_networks(model_server, refusing_url, monkeypatch, listed):
    monkeypatch.setenv("http_proxy", refusing_url)
    assert failure(ask, model_server.target()).cause == "unreachable"

    monkeypatch.setenv("no_proxy", listed)
    assert ask(model_server.target()).text == "Hello there"
    model_server.queue({"issuer": "us"})
    assert oidc.discover(model_server.url) == {"issuer": "us"}


def test_signing_in_trusts_the_same_certificates(tls_server, authority, monkeypatch):
    tls_server.respond = lambda request: {"keys": []}
    with pytest.raises(ProviderUnreachable):
        oidc.discover(tls_server.url)

    monkeypatch.setenv("EVALSITE_CA_BUNDLE", authority[0])
    assert oidc.discover(tls_server.url) == {"keys": []}
    assert oidc._key_set(tls_server.url).fetch_data() == {"keys": []}
    assert ProviderAdapter().get_requests_session().get(tls_server.url).json() == {"keys": []}
