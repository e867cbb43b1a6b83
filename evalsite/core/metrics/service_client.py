"""Calls our own service: the one at the operator's address, or else a child."""

import asyncio
import os
import secrets
import subprocess
import sys
import threading
from dataclasses import dataclass, field
from typing import Any

import httpx

from evalsite.core.metrics import catalog
from evalsite.core.metrics.interface import NotScorable
from evalsite.core.metrics.wire import EvaluateRequest, ServiceDown
from evalsite.core.targets.failures import excerpt
from evalsite.core.targets.network import httpx_options
from evalsite.jsontext import to_json

# -P keeps the working directory, and any `datasets` folder in it, off the path.
COMMAND = (sys.executable, "-P", "-m", "evalsite", "metrics-service", "--port", "0", "--child")


@dataclass(frozen=True)
class Service:
    url: str
    token: str | None = field(repr=False)


class ChildService:
    """The service as a child of this process, shared by all its runs.

    It stays up between runs, since the libraries take seconds to import, and ends with us.
    """

    def __init__(self) -> None:
        self.process: subprocess.Popen[str] | None = None
        self._service: Service | None = None
        self._lock = threading.Lock()

    def running(self) -> Service | None:
        return self._service if self.process and self.process.poll() is None else None

    def ensure_running(self) -> Service:
        """Starts it, also again after it has died. Blocks until it listens."""
        with self._lock:
            return self.running() or self._start()

    def stop(self) -> None:
        if self.process:
            self.process.kill()
            self.process.communicate()
        self.process = self._service = None

    def _start(self) -> Service:
        self.stop()
        token = secrets.token_urlsafe(32)
        self.process = subprocess.Popen(
            COMMAND,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env={**os.environ, catalog.TOKEN_VARIABLE: token},
            # Ctrl-C is for the run, which then ends in good order.
            start_new_session=True,
        )
        assert self.process.stdout
        announcement = self.process.stdout.readline()
        if not announcement:
            raise NotScorable("The metrics service could not start. Its error is in the log.")
        self._service = Service(announcement.split()[-1], token)
        return self._service


child = ChildService()


# The waits before each attempt. The last is long enough for a service to be restarted.
WAITS_S = (0, 0.2, 2)
CONNECT_TIMEOUT_S = 5


class ServiceClient:
    def __init__(self) -> None:
        url = catalog.service_url()
        self._remote = Service(url, catalog.service_token()) if url else None
        # The judge's credential must not reach a child by way of a proxy.
        options = httpx_options(url) if url else {"trust_env": False}
        self._http = httpx.AsyncClient(limits=httpx.Limits(max_connections=None), **options)

    async def close(self) -> None:
        await self._http.aclose()

    async def evaluate(self, request: EvaluateRequest, timeout: float) -> Any:
        """The reply's body. A child that has died is started again."""
        content = to_json(request).encode()
        for wait in WAITS_S:
            await asyncio.sleep(wait)
            service = (
                self._remote or child.running() or await asyncio.to_thread(child.ensure_running)
            )
            try:
                response = await self._post(service, content, timeout)
            except httpx.ReadTimeout:
                raise NotScorable(f"The metrics service gave no reply in {timeout:g} s.") from None
            except (httpx.TransportError, httpx.InvalidURL) as error:
                cause = str(error) or "it closed the connection"
            else:
                if response.status_code not in (502, 503, 504):
                    return _body(response)
                cause = f"HTTP {response.status_code}"
        raise ServiceDown(f"The metrics service can't be reached: {cause.rstrip('.')}.")

    async def _post(self, service: Service, content: bytes, timeout: float) -> httpx.Response:
        headers = {"content-type": "application/json"}
        if service.token:
            headers["authorization"] = f"Bearer {service.token}"
        return await self._http.post(
            f"{service.url}/evaluate",
            content=content,
            headers=headers,
            timeout=httpx.Timeout(timeout, connect=CONNECT_TIMEOUT_S),
        )


def _body(response: httpx.Response) -> Any:
    if response.status_code == 401:
        raise NotScorable(f"The metrics service refused the token. Check {catalog.TOKEN_VARIABLE}.")
    try:
        if response.is_success:
            return response.json()
    except ValueError:
        pass
    found = f"HTTP {response.status_code}: {excerpt(response.text)}"
    raise NotScorable(f"The metrics service gave no evaluation ({found}).")
