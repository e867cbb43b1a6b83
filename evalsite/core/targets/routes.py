"""Lists a deployment's own endpoints: a DIAL application's routes, or a service's OpenAPI paths."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit

from msgspec import Struct, structs

from evalsite.core.protocols import get_protocol, kind_of
from evalsite.core.protocols.conversation import list_at
from evalsite.core.targets.calls import Call
from evalsite.core.targets.client import open_client
from evalsite.core.targets.endpoint import Endpoint
from evalsite.core.targets.failures import excerpt
from evalsite.core.targets.requests import METHODS
from evalsite.core.targets.spec import TargetSpec

MAX_ROUTES = 200
_APPLICATION = re.compile(r"(.*)/(?:openai/deployments/(.+?)|v1/deployments/(.+)/route)/?")
_NOT_LITERAL = re.compile(r"\.[*+]|[\[(\\*+?|{]")


class Route(Struct):
    method: str
    path: str
    description: str = ""


def _application(url: str) -> tuple[str, str] | None:
    """The address of its DIAL Core, and its id."""
    parts = urlsplit(url)
    found = _APPLICATION.fullmatch(parts.path)
    return (
        (parts._replace(path=found[1], query="").geturl(), found[2] or found[3]) if found else None
    )


def may_have_routes(spec: TargetSpec) -> bool:
    protocol = get_protocol(spec.protocol)
    if protocol.is_chat:
        return kind_of(spec) != "model" and _application(spec.url) is not None
    return protocol.has_bodies and not protocol.calls_tools


def listing_address(spec: TargetSpec) -> str:
    return found[0] if (found := _application(spec.url)) else spec.url


def routes_target(spec: TargetSpec) -> TargetSpec:
    """Core serves an application's routes at another address than its chat."""
    if not get_protocol(spec.protocol).is_chat or not (found := _application(spec.url)):
        return spec
    return structs.replace(
        spec,
        name=f"{spec.display_name[:190]} routes",
        url=f"{found[0]}/v1/deployments/{found[1]}/route",
        protocol="http",
        other_protocols=[],
        model="",
        params={},
    )


async def list_routes(endpoint: Endpoint, timeout: float) -> list[Route]:
    spec = endpoint.spec
    asked = structs.replace(spec, url=listing_address(spec), protocol="http", other_protocols=[])
    async with open_client(replace(endpoint, spec=asked), timeout=timeout, retries=0) as client:

        async def get(path: str, **query: Any) -> dict[str, Any]:
            return _object((await client.send(Call(method="GET", path=path, query=query))).body)

        if not (found := _application(spec.url)):
            return list(_in_openapi(await get("/openapi.json")))[:MAX_ROUTES]
        application, inherited = await get(f"/openai/applications/{found[1]}"), {}
        if schema_id := application.get("application_type_schema_id"):
            schema = await get("/v1/application_type_schemas/schema", id=schema_id)
            inherited = _object(schema.get("dial:applicationTypeRoutes"))
        return list(_in_core(inherited | _object(application.get("routes"))))[:MAX_ROUTES]


def _object(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _in_openapi(document: dict[str, Any]) -> Iterator[Route]:
    for path, operations in _object(document.get("paths")).items():
        template = re.sub(r"\{([\w-]+)\}", r"${{\1}}", path)
        for method, operation in _object(operations).items():
            if method.upper() in METHODS:
                yield Route(
                    method.upper(), template, excerpt(_object(operation).get("summary", ""))
                )


def _in_core(routes: dict[str, Any]) -> Iterator[Route]:
    """A route's paths are patterns. What follows their literal start becomes a variable."""
    for name, written in routes.items():
        route = {key.removeprefix("dial:"): value for key, value in _object(written).items()}
        methods = [str(each).upper() for each in list_at(route, "methods") or ["POST"]]
        for pattern in list_at(route, "paths") or ():
            start, *rest = _NOT_LITERAL.split(str(pattern).strip("^$").replace("\\.", "."), 1)
            path = start + "${{path}}" * len(rest)
            yield from (
                Route(method, path, excerpt(name)) for method in methods if method in METHODS
            )
