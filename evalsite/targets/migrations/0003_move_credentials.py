"""Moves credentials that were written in the clear into their targets' encrypted secrets.

Each is replaced by `${{secrets.NAME}}`, so the same requests are sent as before.
"""

import hashlib
import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import count, islice
from typing import Any

from django.db import OperationalError, migrations

from evalsite.core.targets.credentials import (
    ValueLocation,
    credential_in,
    reference,
    rewritten,
    suggested_name,
)
from evalsite.core.targets.masking import MASK, Masker
from evalsite.jsontext import to_json
from evalsite.targets.secrets import encrypt

BATCH = 500
Secrets = dict[str, str]


def moved(document: Any, owners: list[Secrets], found: set[str]) -> Any:
    """The mapping with references. Each value goes to all owners, under a name free in all."""

    def move(place: ValueLocation, text: str) -> str:
        while value := credential_in(place.name, text):
            base = suggested_name(place)
            names = (base if number == 1 else f"{base}_{number}" for number in count(1))
            name = next(n for n in names if all(own.get(n, value) == value for own in owners))
            for secrets in owners:
                secrets[name] = value
            found.add(value)
            before, _, after = text.rpartition(value)
            text = before + reference(name) + after
        return text

    return rewritten(document, move) if isinstance(document, dict) else document


def frozen_targets(snapshot: dict[str, Any]) -> Iterator[dict[str, Any]]:
    yield from snapshot.get("targets") or ()
    for metric in snapshot.get("metrics") or ():
        yield from filter(None, (metric.get("judge"), metric.get("embeddings")))


def move_credentials(apps: Any, schema_editor: Any) -> None:
    targets = apps.get_model("targets", "Target").objects
    secrets: dict[str, Secrets] = {}
    found: set[str] = set()
    suites = apps.get_model("suites", "Suite").objects
    unedited = [
        each.pk for each in suites.exclude(file_state="") if each.file_state == _state(each)
    ]
    for target in list(targets.all()):
        own = secrets[str(target.pk)] = {}
        definition = moved(target.definition, [own], found)
        if own:
            url = definition.get("url", "")
            targets.filter(pk=target.pk).update(definition=definition, url=url[:2000])
    _in_suites(apps, secrets, found)
    _in_runs(apps, secrets, found)
    _in_providers(apps, found)
    for pk, own in secrets.items():
        if own:
            targets.filter(pk=pk).update(encrypted_secrets=encrypt(json.dumps(own)))
    if found:
        # Else the next run of its file would be refused, as if someone had edited the suite.
        for pk in unedited:
            suites.filter(pk=pk).update(file_state=_state(suites.get(pk=pk)))
        masker = Masker(found)
        _mask(apps.get_model("metrics", "Provider").objects.all(), ["sync_error"], masker)
        _mask(apps.get_model("accounts", "AuditEntry").objects.all(), ["details"], masker)
        _mask(apps.get_model("runs", "RunConfig").objects.all(), ["schedule_error"], masker)
        # Both are caches, which may quote an address.
        apps.get_model("results", "Analysis").objects.all().delete()
        apps.get_model("runs", "CachedReply").objects.all().delete()


def _state(suite: Any) -> str:
    """A suite's `file_state`, as it was computed at this migration."""
    linked = [link.target for link in suite.target_links.order_by("position")]
    targets = [
        target and (target.definition if target.private else str(target.pk))
        for target in (*linked, suite.judge, suite.embeddings)
    ]
    cases = suite.dataset
    dataset = cases and [str(cases.pk), cases.private and cases.version]
    agents = sorted(map(str, suite.agents.values_list("pk", flat=True)))
    state = [suite.name, suite.description, suite.definition, targets, dataset, agents]
    return hashlib.sha256(to_json(state).encode()).hexdigest()


def _in_providers(apps: Any, found: set[str]) -> None:
    """A provider has one secret, its token, so an address that needs a second one stays."""
    providers = apps.get_model("metrics", "Provider").objects
    for pk, url in list(providers.filter(encrypted_token="").values_list("pk", "url")):
        own: Secrets = {}
        url = moved({"url": url}, [own], set())["url"]
        if len(own) == 1:
            ((name, value),) = own.items()
            url = url.replace(reference(name), reference("token"))
            providers.filter(pk=pk).update(url=url[:2000], encrypted_token=encrypt(value))
            found.add(value)


def _in_suites(apps: Any, secrets: dict[str, Secrets], found: set[str]) -> None:
    suites = apps.get_model("suites", "Suite").objects
    links = apps.get_model("suites", "SuiteTarget").objects
    configs = apps.get_model("runs", "RunConfig").objects
    for pk, definition in list(suites.values_list("pk", "definition")):
        ids = {
            *links.filter(suite=pk).values_list("target", flat=True),
            *configs.filter(suite=pk).values_list("targets", flat=True),
        }
        owners = [secrets[str(each)] for each in ids if each] or [{}]
        written = definition.get("requests", [])
        if (requests := [moved(each, owners, found) for each in written]) != written:
            suites.filter(pk=pk).update(definition={**definition, "requests": requests})


def _in_runs(apps: Any, secrets: dict[str, Secrets], found: set[str]) -> None:
    runs = apps.get_model("runs", "Run").objects
    places = dict(apps.get_model("targets", "Target").objects.values_list("pk", "url"))
    urls = {str(pk): url for pk, url in places.items()}
    for pk in list(runs.values_list("pk", flat=True)):
        snapshot = runs.values_list("snapshot", flat=True).get(pk=pk)
        in_run: set[str] = set()
        for frozen in frozen_targets(snapshot):
            # An earlier value gives way to today's, as a run takes its target's key of today.
            frozen["spec"] = moved(frozen["spec"], [{}], in_run)
        owners = [
            secrets[frozen["id"]]
            for frozen in snapshot.get("targets") or ()
            if urls.get(frozen["id"]) == frozen["spec"].get("url")
        ]
        # A finished run's own values are not worth keeping.
        if runs.filter(pk=pk, status="completed").exists():
            owners = [dict(each) for each in owners]
        written = snapshot.get("requests", [])
        snapshot["requests"] = [moved(each, owners or [{}], in_run) for each in written]
        if in_run:
            found |= in_run
            runs.filter(pk=pk).update(snapshot=snapshot)
            _in_results(apps, pk, in_run)


def _in_results(apps: Any, run: Any, values: set[str]) -> None:
    masker = Masker(values)

    def hide(place: ValueLocation, text: str) -> str:
        value = credential_in(place.name, text)
        return text.replace(value, MASK) if value in values and value else text

    def in_sent(sent: Any) -> Any:
        """By their places, since the masker leaves a short password alone."""
        if not isinstance(sent, dict):
            return sent
        hidden = rewritten(sent, hide)
        for key in sent.keys() & {"body", "arguments"}:
            hidden[key] = rewritten({"params": sent[key]}, hide)["params"]
        return hidden

    steps = apps.get_model("runs", "Step").objects.filter(trial__run=run)
    for batch in _batches(steps, ["sent"]):
        for step in batch:
            steps.model.objects.filter(pk=step.pk).update(sent=in_sent(step.sent))
    _mask(steps, ["sent", "body", "columns", "warnings", "error"], masker)
    trials = apps.get_model("runs", "Trial").objects.filter(run=run)
    _mask(trials, ["error", "preview"], masker)
    scores = apps.get_model("runs", "Score").objects.filter(trial__run=run)
    _mask(scores, ["error", "details"], masker)
    _mask(apps.get_model("runs", "Run").objects.filter(pk=run), ["stop_message", "summary"], masker)


def _mask(rows: Any, fields: list[str], masker: Masker) -> None:
    for batch in _batches(rows, fields):
        for row in batch:
            changed = {}
            for name in fields:
                old = getattr(row, name)
                new = masker.masked_error(old) if isinstance(old, str) else masker.masked(old)
                if new != old:
                    changed[name] = new
            if changed:
                rows.model.objects.filter(pk=row.pk).update(**changed)


def _batches(rows: Any, fields: Iterable[str]) -> Iterator[list[Any]]:
    ids = iter(list(rows.values_list("pk", flat=True)))
    while batch := list(islice(ids, BATCH)):
        yield list(rows.model.objects.filter(pk__in=batch).only(*fields))


def erase_old_rows(apps: Any, schema_editor: Any) -> None:
    """SQLite's file and its log keep replaced rows until their space is used again."""
    connection = schema_editor.connection
    has_secrets = apps.get_model("targets", "Target").objects.exclude(encrypted_secrets="").exists()
    if connection.vendor == "sqlite" and has_secrets and not connection.in_atomic_block:
        with suppress(OperationalError), connection.cursor() as cursor:  # busy, or short of disk
            cursor.execute("VACUUM")
            cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)")


class Migration(migrations.Migration):
    atomic = False

    dependencies = [
        ("targets", "0002_secrets_and_allowed_hosts"),
        ("accounts", "0001_initial"),
        ("metrics", "0001_initial"),
        ("suites", "0001_initial"),
        ("runs", "0001_initial"),
        ("results", "0001_initial"),
    ]

    operations = [
        migrations.RunPython(move_credentials, migrations.RunPython.noop, atomic=True),
        migrations.RunPython(erase_old_rows, migrations.RunPython.noop, atomic=False),
    ]
