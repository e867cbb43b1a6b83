"""Registers other metric services, and keeps their catalogs."""

import asyncio
from typing import Any

import msgspec
from django.db import transaction
from django.utils import timezone

from evalsite import dependents
from evalsite.accounts import audit
from evalsite.accounts.models import Project
from evalsite.core.metrics.declarations import Declaration
from evalsite.core.metrics.schemas import schema_mistake
from evalsite.core.metrics.spec import MAX_NAME_LENGTH, SEPARATOR, FrozenProvider
from evalsite.core.metrics.wire import Catalog
from evalsite.core.targets.addresses import address_problem, is_same_origin, normal_address
from evalsite.core.targets.calls import Call, CallError
from evalsite.core.targets.client import open_client
from evalsite.core.targets.credentials import check_for_credentials
from evalsite.core.targets.endpoint import Endpoint
from evalsite.core.targets.spec import Limits, TargetSpec
from evalsite.errors import InvalidInput, Problem
from evalsite.storage import find_named
from evalsite.targets import grants, secrets
from evalsite.targets.opening import check_consent
from metrics.models import Provider, ProviderMetric
from metrics.saving import save_checked

SYNC_TIMEOUT_S = 15
MAX_METRICS = 500

_KEY_IN_ADDRESS = (
    "The address holds what looks like a credential, which every member could read. Give it as "
    "the token, and write ${{secrets.token}} in its place."
)


def save_provider(
    project: Project,
    values: dict[str, Any],
    *,
    existing: Provider | None = None,
    token: str | None = None,
    actor: str,
    local: bool = False,
) -> Provider:
    """A `token` of None keeps the stored one, unless the address changes; "" removes it."""
    provider = existing or Provider(project=project, created_by=actor)
    url = values.get("url", provider.url).strip()
    problems = [Problem(message, ("url",))] if (message := address_problem(url)) else []
    if not problems and url != provider.url:
        problems += [
            Problem(_KEY_IN_ADDRESS, ("url",)) for _ in check_for_credentials({"url": url})
        ]
    if not problems and (local or not is_same_origin(url, provider.url)):
        provider.public_only = not local and grants.is_shared()
        problems += check_consent(url) if provider.public_only else []
    if token and not (token.isascii() and token.strip().isprintable()):
        problems.append(Problem("A token is one line of ASCII characters.", ("token",)))
    if problems:
        raise InvalidInput(*problems)
    if token is not None or normal_address(url) != normal_address(provider.url):
        provider.encrypted_token = secrets.encrypt(token.strip()) if token else ""
    with transaction.atomic():
        old_name = Provider.objects.filter(pk=provider.pk).values_list("name", flat=True).first()
        save_checked(provider, values | {"url": url}, actor=actor)
        if old_name and old_name != provider.name:
            dependents.follow_rename(provider, old_name, actor=actor)
        _schedule(str(provider.pk), provider.sync_minutes)
    return provider


def find_provider(project: Project, name_or_id: str) -> Provider:
    return find_named(Provider.objects.filter(project=project), name_or_id)


def delete_provider(provider: Provider, *, actor: str) -> None:
    """One whose metrics a suite still uses is not deleted. Past runs keep their scores."""
    dependents.refuse_if_used(provider)
    with transaction.atomic():
        audit.record(actor, "delete", provider)
        _schedule(str(provider.pk), None)
        provider.delete()


def open_provider(frozen: FrozenProvider) -> Endpoint:
    if (provider := Provider.objects.filter(pk=frozen.id).first()) is None:
        raise InvalidInput(f"The metric provider '{frozen.name}' has been deleted.")
    return _endpoint(provider)


def sync_provider(provider: Provider, *, actor: str) -> Provider:
    """Reads its catalog. A failure is kept in `sync_error`, and leaves the last catalog in use."""
    try:
        declarations, mistakes = _usable(asyncio.run(_fetch_catalog(_endpoint(provider))))
    except (CallError, InvalidInput) as error:
        provider.sync_error = str(error).replace("The target", "The provider")
    else:
        provider.sync_error = " ".join(mistakes)
        if changed := _store(provider, declarations):
            audit.record(actor, "sync", provider, changed=changed)
    provider.synced_at = timezone.now()
    provider.save(update_fields=["synced_at", "sync_error"])
    return provider


def sync_on_schedule(provider_id: str) -> None:
    """The task that a provider's schedule queues."""
    if provider := Provider.objects.filter(pk=provider_id).first():
        sync_provider(provider, actor="schedule")
    else:
        _schedule(provider_id, None)


def _schedule(provider_id: str, minutes: int | None) -> None:
    from django_q.models import Schedule

    name = f"sync-metric-provider-{provider_id}"
    if minutes is None:
        Schedule.objects.filter(name=name).delete()
        return
    task = {"func": f"{__name__}.sync_on_schedule", "args": repr(provider_id)}
    timing = {"schedule_type": Schedule.MINUTES, "minutes": minutes, "next_run": timezone.now()}
    Schedule.objects.update_or_create(name=name, defaults=task | timing)


def _endpoint(provider: Provider) -> Endpoint:
    token = secrets.decrypt(provider.encrypted_token) if provider.encrypted_token else ""
    if token is None:
        raise InvalidInput(f"The token of '{provider}' was stored under another encryption key.")
    limits = Limits(concurrency=provider.concurrency)
    spec = TargetSpec(name=provider.name, protocol="http", url=provider.url, limits=limits)
    public_only = provider.public_only and not grants.is_allowed(provider.url)
    if public_only and (problems := check_consent(provider.url)):
        raise InvalidInput(*problems)
    named = {"token": token} if token else {}
    return Endpoint.from_spec(spec, token, named, public_only=public_only)


async def _fetch_catalog(endpoint: Endpoint) -> list[Declaration]:
    async with open_client(endpoint, timeout=SYNC_TIMEOUT_S, retries=0) as client:
        reply = await client.send(Call(method="GET", path="/metrics"))
    try:
        declarations = msgspec.convert(reply.body, Catalog).metrics
    except msgspec.ValidationError as error:
        raise InvalidInput(f"The reply to GET /metrics is not a catalog: {error}.") from error
    if len(declarations) > MAX_METRICS:
        raise InvalidInput(f"A catalog may list at most {MAX_METRICS} metrics.")
    return declarations


def _usable(declarations: list[Declaration]) -> tuple[dict[str, Declaration], list[str]]:
    usable, mistakes = {}, []
    for each in declarations:
        if mistake := _mistake(each):
            mistakes.append(f"'{each.name[:100]}' was left out: {mistake}.")
        else:
            usable[each.name] = each
    return usable, mistakes


def _mistake(declaration: Declaration) -> str | None:
    if not 0 < len(declaration.name) <= MAX_NAME_LENGTH:
        return f"a name has 1 to {MAX_NAME_LENGTH} characters"
    for key in ("config_schema", "input_schema", "output_schema"):
        if mistake := schema_mistake(getattr(declaration, key)):
            return f"its {key} is not a JSON Schema: {mistake}"
    if not declaration.outputs:
        return "it has no outputs"
    if any(SEPARATOR in output.name for output in declaration.outputs):
        return f"an output's name can't contain {SEPARATOR}"
    return None


@transaction.atomic
def _store(provider: Provider, declarations: dict[str, Declaration]) -> list[str]:
    """Adds a version of each metric whose declaration has changed, and returns their names."""
    Provider.objects.select_for_update().filter(pk=provider.pk).first()
    latest = {each.name: each for each in provider.metrics.order_by("version")}
    changed = []
    for name, declaration in declarations.items():
        last = latest.get(name)
        if last is None or last.declaration != declaration:
            version = last.version + 1 if last else 1
            document = msgspec.to_builtins(declaration)
            latest[name] = ProviderMetric.objects.create(
                provider=provider, name=name, version=version, document=document
            )
            changed.append(name)
    listed = [latest[name].pk for name in declarations]
    provider.metrics.exclude(pk__in=listed).update(listed=False)
    provider.metrics.filter(pk__in=listed).update(listed=True)
    return changed
