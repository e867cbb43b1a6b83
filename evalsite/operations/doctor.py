"""Checks an installation, and says how to mend what is wrong."""

import secrets
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from typing import Literal, NamedTuple

import httpx
from django.apps import apps
from django.conf import settings
from django.core import checks
from django.core.files.base import ContentFile
from django.core.files.storage import default_storage
from django.db import connection
from django.db.models import Model

from evalsite.core.metrics import catalog
from evalsite.core.targets.network import httpx_options
from evalsite.operations import status
from evalsite.startup import has_unapplied_migrations
from evalsite.targets.secrets import decrypt

State = Literal["ok", "warning", "failed"]
Result = tuple[State, str]


class Finding(NamedTuple):
    check: str
    state: State
    detail: str


def examine() -> Iterator[Finding]:
    """Changes nothing, and calls no target."""
    database = _finding("database", _database)
    yield database
    if database.state != "failed":
        yield _finding("credentials", _credentials)
    if database.state == "ok":
        yield _finding("workers", _workers)
        yield _finding("queue", _queue)
    yield _finding("files", _files)
    yield _finding("judged metrics", _judged_metrics)
    yield _finding("site", _site)


def unreadable_credentials() -> list[str]:
    """Whatever has a stored secret that none of today's encryption keys opens."""
    names = []
    for model in apps.get_models():
        for column in _encrypted_columns(model):
            label = getattr(model, "named_by", "name")
            stored = model._base_manager.values_list(column, label).order_by(label)
            names += [name for token, name in stored if token and decrypt(token) is None]
    return list(dict.fromkeys(names))


def _encrypted_columns(model: type[Model]) -> list[str]:
    """Those that are there already: the database may be waiting for a migration."""
    wanted = [each.name for each in model._meta.fields if each.name.startswith("encrypted_")]
    if not wanted or model._meta.db_table not in connection.introspection.table_names():
        return []
    with connection.cursor() as cursor:
        found = connection.introspection.get_table_description(cursor, model._meta.db_table)
    return [column.name for column in found if column.name in wanted]


def _finding(name: str, check: Callable[[], Result]) -> Finding:
    try:
        return Finding(name, *check())
    except Exception as error:  # each storage, broker and driver has errors of its own
        return Finding(name, "failed", " ".join(str(error).split()) or type(error).__name__)


def _database() -> Result:
    connection.ensure_connection()
    version = ".".join(map(str, connection.get_database_version()[:2]))
    found = f"{connection.display_name} {version}, {connection.settings_dict['NAME']}"
    if has_unapplied_migrations():
        return "warning", f"{found}. The next command will create or migrate its tables."
    return "ok", found


def _credentials() -> Result:
    if names := unreadable_credentials():
        advice = (
            f"Put the key that encrypted them back in {settings.HOME / 'encryption.key'} or in "
            "EVALSITE_ENCRYPTION_KEY, or enter them again."
        )
        return "failed", f"The keys of {', '.join(names)} can't be read. {advice}"
    return "ok", "Every stored key can be read."


def _workers() -> Result:
    if count := status.live_workers():
        return "ok", f"{count} running, {status.waiting_trials():,} trials waiting."
    if trials := status.waiting_trials():
        return "failed", f"{trials:,} trials wait, and no worker runs. Start `evalsite worker`."
    return "warning", "None runs. The pages and the API need one; `evalsite run` does not."


def _queue() -> Result:
    from django_q.brokers import get_broker

    where = "Redis" if "redis" in settings.Q_CLUSTER else "the database"
    return "ok", f"{get_broker().queue_size()} tasks, in {where}."


def _files() -> Result:
    name = default_storage.save(f"doctor-{secrets.token_hex(8)}", ContentFile(b"ok"))
    try:
        with default_storage.open(name) as stored:
            stored.read()
    finally:
        default_storage.delete(name)
    place = getattr(default_storage, "bucket_name", None) or settings.MEDIA_ROOT
    return "ok", f"Written and read in {place}."


def _judged_metrics() -> Result:
    if url := catalog.service_url():
        headers = {"Authorization": f"Bearer {token}"} if (token := catalog.service_token()) else {}
        reply = httpx.get(f"{url}/metrics", headers=headers, timeout=10, **httpx_options(url))
        if reply.status_code != 200:
            advice = f"Check the address and {catalog.TOKEN_VARIABLE}."
            return "failed", f"The metrics service answered {reply.status_code}. {advice}"
        return "ok", "The metrics service answers."
    if all(map(find_spec, ("deepeval", "ragas", "aidial_rag_eval"))):
        return "ok", "The libraries are installed here."
    return "warning", "DeepEval, Ragas and DIAL RAG metrics need the `judges` extra."


def _site() -> Result:
    if not settings.PUBLIC_URL.startswith("https:"):
        return "warning", "To serve a team, set EVALSITE_PUBLIC_URL to an https address."
    found = checks.run_checks(include_deployment_checks=True)
    if problems := [each.msg for each in found if not each.is_silenced()]:
        return "failed", " ".join(problems)
    return "ok", f"{settings.PUBLIC_URL} passes Django's deployment checks."
