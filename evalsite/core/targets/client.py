"""The way to call a target, whatever its protocol."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pkgutil import resolve_name

from evalsite.core.protocols import get_protocol
from evalsite.core.targets.base_client import TargetClient
from evalsite.core.targets.calls import Pacer
from evalsite.core.targets.endpoint import Endpoint

__all__ = ["TargetClient", "open_client"]


@asynccontextmanager
async def open_client(
    endpoint: Endpoint,
    *,
    timeout: float = 120,
    retries: int = 3,
    connections: int = 8,
    pacer: Pacer | None = None,
) -> AsyncIterator[TargetClient]:
    """`timeout` is for each attempt, in seconds. Nothing is connected until the first call."""
    kind: type[TargetClient] = resolve_name(get_protocol(endpoint.spec.protocol).client)
    client = kind(endpoint, timeout=timeout, retries=retries, connections=connections, pacer=pacer)
    try:
        yield client
    finally:
        await client.close()
