"""Calls that someone waits for: testing a connection, and listing models or tools."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from typing import TypeVar

from django.db import transaction
from msgspec import Struct

from evalsite.accounts.models import Project
from evalsite.core.protocols import get_protocol
from evalsite.core.targets import routes
from evalsite.core.targets.calls import Call, CallError, Tool
from evalsite.core.targets.client import TargetClient, open_client
from evalsite.core.targets.discovery import Deployment, core_address, list_deployments
from evalsite.core.targets.endpoint import Endpoint
from evalsite.core.targets.failures import excerpt
from evalsite.core.targets.routes import Route
from evalsite.errors import InvalidInput, suggest
from evalsite.targets.grants import may_send, refusal
from evalsite.targets.models import Target
from evalsite.targets.opening import grants_needed
from evalsite.targets.secrets import decrypt
from evalsite.targets.services import open_endpoint, save_target

T = TypeVar("T")

TIMEOUT_S = 30
LISTING_TIMEOUT_S = 5  # for a list that a page can do without
# The least that OpenAI's Responses API takes.
TEST_TOKENS = 16

_GREETING = [{"role": "user", "content": "Say hello."}]
_TOKEN_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens")


class ConnectionTest(Struct, kw_only=True):
    ok: bool
    message: str
    cause: str | None = None
    status: int | None = None
    latency_ms: float | None = None

    @property
    def is_proven(self) -> bool:
        """False also for a service that is there, but takes no GET."""
        return self.ok and (self.status or 200) < 400


def check_connection(target: Target, *, caller_token: str | None = None) -> ConnectionTest:
    try:
        endpoint = open_endpoint(target.freeze(), caller_token=caller_token)
    except InvalidInput as error:
        return ConnectionTest(ok=False, message=str(error), cause="invalid_target")
    return check_endpoint(endpoint)


def check_endpoint(endpoint: Endpoint) -> ConnectionTest:
    """A model is asked for a few tokens, since a list of models proves neither key nor name."""
    probes = {"model": _probe_model, "toolset": _probe_toolset}
    probe = probes.get(get_protocol(endpoint.spec.protocol).kind, _probe_service)
    try:
        return _wait_for(endpoint, probe)
    except CallError as error:
        return ConnectionTest(
            ok=False, message=error.message, cause=error.cause, status=error.status
        )


def list_tools(target: Target, *, caller_token: str | None = None) -> list[Tool]:
    endpoint = open_endpoint(target.freeze(), caller_token=caller_token)
    try:
        return _wait_for(endpoint, lambda client: client.list_tools())
    except CallError as error:
        raise InvalidInput(f"The tools can't be listed. {error}") from None


def discover(project: Project, endpoint: Endpoint) -> list[Deployment]:
    """What the server at this endpoint offers."""
    if core := core_address(endpoint.spec.url):
        _require_grants(project, endpoint, core)
    try:
        return list_deployments(endpoint, TIMEOUT_S)
    except CallError as error:
        raise InvalidInput(f"The models can't be listed. {error}") from None


def _require_grants(project: Project, endpoint: Endpoint, other_address: str) -> None:
    spec = endpoint.spec
    needed = grants_needed(spec, has_key=bool(endpoint.credential))
    variables = [variable for variable, address in needed if address == spec.url]
    for variable in spec.secrets_env.values() if endpoint.is_callers_token else variables:
        if not may_send(project, variable, other_address):
            raise InvalidInput(refusal(project, variable, other_address))


def list_routes(target: Target, *, caller_token: str | None = None) -> list[Route]:
    """Empty for a target that tells of none."""
    if not routes.may_have_routes(target.spec):
        return []
    endpoint = open_endpoint(target.freeze(), caller_token=caller_token)
    _require_grants(target.project, endpoint, routes.listing_address(target.spec))
    try:
        return asyncio.run(routes.list_routes(endpoint, LISTING_TIMEOUT_S))
    except CallError as error:
        if error.cause in ("not_found", "bad_request", "redirect"):
            return []
        raise InvalidInput(f"The endpoints can't be listed. {error}") from None


def target_for_routes(target: Target, *, actor: str) -> Target:
    """The target itself, or one beside it with its key, which is stored unless it exists."""
    if (spec := routes.routes_target(target.spec)) == target.spec:
        return target
    shared = Target.objects.filter(project=target.project_id, private=False)
    if found := shared.filter(url=spec.url, protocol=spec.protocol).first():
        return found
    key = decrypt(target.encrypted_credential) if target.has_credential else None
    return save_target(target.project, spec, credential=key, secrets=target.secrets, actor=actor)


def discover_beside(target: Target, *, caller_token: str | None = None) -> list[Deployment]:
    return discover(target.project, open_endpoint(target.freeze(), caller_token=caller_token))


def add_discovered(
    target: Target, ids: Iterable[str], *, caller_token: str | None = None, actor: str
) -> list[Target]:
    """Store some of what the target's server lists, all or none, with the target's key.

    The server is asked again, so that the key goes only to addresses which it vouches for.
    """
    offered = {each.id: each.target for each in discover_beside(target, caller_token=caller_token)}
    chosen = list(dict.fromkeys(ids))
    if unknown := [each for each in chosen if each not in offered]:
        raise InvalidInput(f"The server offers no '{unknown[0]}'.{suggest(unknown[0], offered)}")
    key = decrypt(target.encrypted_credential) if target.has_credential else None
    secrets = target.secrets
    with transaction.atomic():
        return [
            save_target(target.project, offered[each], credential=key, secrets=secrets, actor=actor)
            for each in chosen
        ]


def _wait_for(endpoint: Endpoint, action: Callable[[TargetClient], Awaitable[T]]) -> T:
    async def main() -> T:
        async with open_client(endpoint, timeout=TIMEOUT_S, retries=0) as client:
            return await action(client)

    return asyncio.run(main())


async def _probe_model(client: TargetClient) -> ConnectionTest:
    spec = client.spec
    if "embed" in spec.model.lower():
        vector = (await client.embed(["Hello"])).vectors[0]
        return ConnectionTest(ok=True, message=f"It gave an embedding of {len(vector)} numbers.")
    protocol = get_protocol(spec.protocol)
    body, usual = protocol.body_for(_GREETING), protocol.token_limit_key
    limit = next((key for key in _TOKEN_LIMITS if key in spec.params), usual)
    try:
        reply = await client.send(Call(json={**body, limit: TEST_TOKENS}))
    except CallError as error:
        # OpenAI's reasoning models know only the newer name, and many gateways only the older.
        if limit != "max_tokens" or limit in spec.params or "max_completion" not in error.message:
            raise
        reply = await client.send(Call(json={**body, "max_completion_tokens": TEST_TOKENS}))
    message = f"It answered: {excerpt(reply.text)}" if reply.text.strip() else "It answered."
    return ConnectionTest(
        ok=True, message=message, status=reply.status, latency_ms=round(reply.latency_ms or 0, 1)
    )


async def _probe_toolset(client: TargetClient) -> ConnectionTest:
    names = [tool.name for tool in await client.list_tools()]
    listed = f"It offers these tools: {excerpt(', '.join(names))}."
    return ConnectionTest(ok=True, message=listed if names else "It answered, with no tools.")


async def _probe_service(client: TargetClient) -> ConnectionTest:
    """Only a GET is safe to send to an unknown service, which need not serve one."""
    try:
        reply = await client.send(Call(method="GET"))
    except CallError as error:
        if error.status == 404:
            error.message = (
                "The server has nothing at this address (HTTP 404). Check its path. If the "
                "service answers only on a suite's own paths, test it with Try Out there."
            )
        if error.status not in (400, 405, 415, 422, 501):
            raise
        message = (
            f"The server is up, but answers a GET with HTTP {error.status}. "
            "Use Try Out in a suite to test a real request and the key."
        )
        return ConnectionTest(ok=True, message=message, status=error.status)
    return ConnectionTest(
        ok=True,
        message=f"It answered a GET with HTTP {reply.status}.",
        status=reply.status,
        latency_ms=round(reply.latency_ms or 0, 1),
    )
