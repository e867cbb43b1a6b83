"""httpx and aiohttp, without the parts of their start-up that evalsite has no use for.

httpx loads its own command line, with rich and pygments. aiohttp reads the system's certificates
for default SSL contexts, where the transport always passes its own. Together they would add a
tenth of a second to every run.
"""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

__all__ = ["aiohttp", "httpx"]


@contextmanager
def _lean_start() -> Iterator[None]:
    if threading.active_count() > 1 or "httpx" in sys.modules:
        yield  # Other code is about, which must not see these changes.
        return
    certificates = os.environ.get("SSL_CERT_FILE")
    os.environ["SSL_CERT_FILE"] = os.devnull
    sys.modules["httpx._main"] = None  # type: ignore[assignment]
    try:
        yield
    finally:
        del sys.modules["httpx._main"], os.environ["SSL_CERT_FILE"]
        if certificates is not None:
            os.environ["SSL_CERT_FILE"] = certificates


with _lean_start():
    import aiohttp
    import httpx
