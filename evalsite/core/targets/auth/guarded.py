"""Puts the vendors' libraries, which speak requests, on our transport and so under its guards."""

import asyncio
from io import BytesIO
from typing import Any

import requests
from requests.adapters import HTTPAdapter
from urllib3 import HTTPResponse
from yarl import URL

from evalsite.core.targets.addresses import (
    address_problem,
    as_ip,
    consent_refusal,
    is_private,
)
from evalsite.core.targets.calls import ConnectionBroke, Unreachable
from evalsite.core.targets.decoding import read_whole
from evalsite.core.targets.transport import Request, Transport

TIMEOUT_S = 20
MAX_REPLY_BYTES = 2**20
_OURS = ("connection", "content-length", "accept-encoding")


def guarded_session(*, public_only: bool) -> tuple[requests.Session, list[Exception]]:
    """With the list that its failures are added to, as libraries hide them in their own."""
    session, adapter = requests.Session(), _Adapter(public_only)
    session.trust_env = False
    session.mount("http://", adapter)
    session.mount("https://", adapter)
    return session, adapter.faults


class _Adapter(HTTPAdapter):
    def __init__(self, public_only: bool) -> None:
        super().__init__()
        self.faults: list[Exception] = []
        self._public_only = public_only

    def send(self, request: requests.PreparedRequest, *_: Any, **__: Any) -> requests.Response:
        try:
            return self.build_response(request, asyncio.run(self._sent(request)))
        except (ConnectionBroke, TimeoutError) as error:
            kind = type(error) if isinstance(error, ConnectionBroke) else ConnectionBroke
            reason = str(error) or f"no reply within {TIMEOUT_S} s"
            self.faults.append(kind(f"{URL(request.url or '').origin()}: {reason}"))
            raise self.faults[-1] from None

    async def _sent(self, request: requests.PreparedRequest) -> HTTPResponse:
        address, body = request.url or "", request.body or b""
        url = URL(address, encoded=True)
        if problem := address_problem(address):
            raise Unreachable(problem)
        if self._public_only and (ip := as_ip(url.host or "")) and is_private(ip):
            raise Unreachable(consent_refusal(str(ip)))
        headers = {k.lower(): str(v) for k, v in request.headers.items() if k.lower() not in _OURS}
        content = body if isinstance(body, bytes) else str(body).encode()
        transport = Transport(address, connections=1, public_only=self._public_only)
        try:
            async with asyncio.timeout(TIMEOUT_S):
                reply = await transport.send(Request(request.method or "", url, headers, content))
                raw = await read_whole(reply, MAX_REPLY_BYTES)
        finally:
            await transport.close()
        if reply.status == 429 or reply.status >= 500:
            raise ConnectionBroke(f"it answered HTTP {reply.status}")
        # Without its `Location`, so that no redirect is followed.
        kept = {"content-type": reply.headers.get("content-type", "")}
        return HTTPResponse(BytesIO(raw), kept, reply.status, preload_content=False)
