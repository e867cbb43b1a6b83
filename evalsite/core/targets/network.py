"""The certificates and the proxy that every outgoing call uses."""

import ipaddress
import os
import ssl
from contextlib import suppress
from functools import lru_cache
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

from evalsite.core.targets import config
from evalsite.errors import InvalidInput

if TYPE_CHECKING:
    import requests


def trust_store() -> ssl.SSLContext:
    import certifi

    file, folder = os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR")
    try:
        return _context(file or (None if folder else certifi.where()), folder, config.ca_bundle())
    except OSError as error:
        message = f"The certificates in EVALSITE_CA_BUNDLE or SSL_CERT_FILE can't be read: {error}"
        raise InvalidInput(message) from None


@lru_cache(maxsize=4)
def _context(file: str | None, folder: str | None, bundle: str | None) -> ssl.SSLContext:
    context = ssl.create_default_context(cafile=file, capath=folder)
    if bundle:
        context.load_verify_locations(bundle)
    return context


def proxy_for(address: str) -> str | None:
    parts, proxies = urlsplit(address), getproxies()
    proxy, host = proxies.get(parts.scheme) or proxies.get("all"), parts.hostname or ""
    if not proxy or proxy_bypass(parts.netloc) or proxy_bypass(host):
        return None
    for entry in proxies.get("no", "").split(","):
        with suppress(ValueError):
            if ipaddress.ip_address(host) in ipaddress.ip_network(entry.strip(), strict=False):
                return None
    return proxy if "://" in proxy else f"http://{proxy}"


def httpx_options(address: str) -> dict[str, Any]:
    """For a client, or a single call, to this address."""
    return {"verify": trust_store(), "proxy": proxy_for(address), "trust_env": False}


def trusting(session: "requests.Session") -> "requests.Session":
    """For a library that is built on requests."""
    from requests.adapters import HTTPAdapter

    class Adapter(HTTPAdapter):
        def build_connection_pool_key_attributes(self, *args: Any, **options: Any) -> Any:
            host, pool = super().build_connection_pool_key_attributes(*args, **options)
            return host, {**pool, "ssl_context": trust_store()}

    session.mount("https://", Adapter())
    return session
