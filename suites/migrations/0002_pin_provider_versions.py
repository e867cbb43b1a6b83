"""A provider's metric with no version took the latest at each run. It now keeps that one."""

import hashlib

import msgspec
from django.db import migrations


def state_of(suite):
    """The digest by which a suite tells that it is still as its file left it."""
    links = suite.target_links.order_by("position")
    targets = [
        target and (target.definition if target.private else str(target.pk))
        for target in (*(link.target for link in links), suite.judge, suite.embeddings)
    ]
    dataset = suite.dataset and [
        str(suite.dataset.pk),
        suite.dataset.private and suite.dataset.version,
    ]
    agents = sorted(map(str, suite.agents.values_list("pk", flat=True)))
    state = [suite.name, suite.description, suite.definition, targets, dataset, agents]
    return hashlib.sha256(msgspec.json.encode(state)).hexdigest()


def pin_versions(apps, schema_editor):
    versions = apps.get_model("metrics", "ProviderMetric").objects.order_by("version")
    keys = ("provider__project_id", "provider__name", "name", "version")
    latest = {tuple(key): version for *key, version in versions.values_list(*keys)}
    suites = apps.get_model("suites", "Suite").objects
    for suite in suites.all() if latest else ():
        follows_file = suite.file_state == state_of(suite)
        metrics = suite.definition.get("metrics", [])
        for index, metric in enumerate(metrics):
            version = latest.get((suite.project_id, metric.get("provider"), metric.get("type")))
            if version and metric.get("version") is None:
                # In the order in which a suite is written, since the digest depends on it.
                first = {k: v for k, v in metric.items() if k in ("name", "type", "provider")}
                metrics[index] = first | {"version": version} | metric
        file_state = state_of(suite) if follows_file else suite.file_state
        suites.filter(pk=suite.pk).update(definition=suite.definition, file_state=file_state)


class Migration(migrations.Migration):
    dependencies = [("suites", "0001_initial"), ("metrics", "0001_initial")]

    operations = [migrations.RunPython(pin_versions, migrations.RunPython.noop)]
