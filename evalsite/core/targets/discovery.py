"""Lists what a server offers: DIAL Core's deployments, or the models at `/models`."""

import asyncio
from dataclasses import replace
from typing import Any
from urllib.parse import quote, urlsplit

from msgspec import Struct, structs

from evalsite.core.protocols import get_protocol, kind_of
from evalsite.core.protocols.conversation import list_at
from evalsite.core.targets.calls import Call, CallError
from evalsite.core.targets.client import TargetClient, open_client
from evalsite.core.targets.endpoint import Endpoint
from evalsite.core.targets.presets import DEPLOYMENTS
from evalsite.core.targets.spec import Price, TargetSpec

MAX_PAGES = 20
MAX_DEPLOYMENTS = 2000


class Deployment(Struct):
    """Something that the server offers, and the target that would call it."""

    id: str
    target: TargetSpec

    @property
    def kind(self) -> str:
        return kind_of(self.target)


def core_address(url: str) -> str | None:
    """The root of the DIAL Core that serves this deployment, if the address is one's."""
    parts = urlsplit(url)
    root, is_core, _ = parts.path.partition(DEPLOYMENTS)
    return parts._replace(path=root).geturl() if is_core else None


def list_deployments(endpoint: Endpoint, timeout: float) -> list[Deployment]:
    spec = endpoint.spec
    if not get_protocol(spec.protocol).is_chat:
        raise CallError("invalid_request", "Only a server of models has a list of them.")
    core = core_address(spec.url)

    async def main() -> list[Deployment]:
        asked = replace(endpoint, spec=structs.replace(spec, url=core or spec.url))
        async with open_client(asked, timeout=timeout, retries=0) as client:
            return await (_from_core(client, spec) if core else _from_models(client, spec))

    found = {each.id: each for each in asyncio.run(main())}
    return sorted(found.values(), key=lambda each: each.id.casefold())[:MAX_DEPLOYMENTS]


async def _listing(client: TargetClient, path: str, **query: Any) -> dict[str, Any]:
    body = (await client.send(Call(method="GET", path=path, query=query))).body
    items = body.get("data") if isinstance(body, dict) else body
    if items is None and (models := list_at(body, "models")):  # Gemini's
        names = (_text(each, "name") for each in models if isinstance(each, dict))
        items = [{"id": name.removeprefix("models/")} for name in names]
    if not isinstance(items, list):
        raise CallError("bad_reply", f"The reply to {path} is not a list of models.")
    named = [item for item in items if isinstance(item, dict) and _text(item, "id")]
    return {**(body if isinstance(body, dict) else {}), "data": named}


async def _from_models(client: TargetClient, spec: TargetSpec) -> list[Deployment]:
    items: list[dict[str, Any]] = []
    after: dict[str, Any] = {}
    for _ in range(MAX_PAGES):
        page = await _listing(client, "/models", **after)
        items += page["data"]
        last = page.get("last_id") if page.get("has_more") else None
        after = {"after_id": last, "pageToken": page.get("nextPageToken")}
        if not any(after.values()):
            break
    return [Deployment(item["id"], _sibling(spec, item, model=item["id"])) for item in items]


async def _from_core(client: TargetClient, spec: TargetSpec) -> list[Deployment]:
    items = (await _listing(client, DEPLOYMENTS))["data"]
    for path, kind in (("/openai/applications", "application"), ("/openai/toolsets", "toolset")):
        try:
            items += [{**item, "object": kind} for item in (await _listing(client, path))["data"]]
        except CallError as error:
            if error.status not in (403, 404, 405):  # Not every version or key has these lists.
                raise
    return [Deployment(item["id"], _core_target(spec, client.spec.url, item)) for item in items]


def _core_target(spec: TargetSpec, core: str, item: dict[str, Any]) -> TargetSpec:
    parts, name = urlsplit(core), quote(item["id"], safe="/%")
    if item.get("object") == "toolset":
        url = parts._replace(path=f"{parts.path}/v1/toolset/{name}/mcp", query="").geturl()
        return _sibling(spec, item, url=url, protocol="mcp", other_protocols=[], params={})
    url = parts._replace(path=f"{parts.path}{DEPLOYMENTS}/{name}").geturl()
    if item.get("object") == "application":
        return _sibling(spec, item, url=url, kind="application")
    return _sibling(spec, item, url=url, model=item["id"], price=_core_price(item))


def _core_price(item: dict[str, Any]) -> Price | None:
    """Core gives dollars per token, as text."""
    try:
        pricing = item["pricing"]
        prices = [round(float(pricing.get(key) or 0) * 1e6, 6) for key in ("prompt", "completion")]
        if pricing["unit"] == "token" and all(0 <= price <= 1_000_000 for price in prices):
            return Price(input=prices[0], output=prices[1])
    except (AttributeError, LookupError, TypeError, ValueError):
        pass
    return None


def _sibling(spec: TargetSpec, item: dict[str, Any], **fields: Any) -> TargetSpec:
    """The target with this one's connection, and that item's identity."""
    identity = {
        "name": _text(item, "id")[:200],
        "description": (_text(item, "description") or _text(item, "display_name"))[:2000],
        "version": _text(item, "display_version")[:100],
        "kind": None,
        "model": "",
        "price": None,
    }
    return structs.replace(spec, **{**identity, **fields})


def _text(item: dict[str, Any], key: str) -> str:
    return item[key] if isinstance(item.get(key), str) else ""
