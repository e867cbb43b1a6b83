"""Gives a grader what only the database knows: credentials, providers and the dataset's files."""

from collections.abc import Callable

from datasets.files import read_file
from evalsite.core.grading import Grader
from evalsite.core.playing import ReadFile
from evalsite.core.runner.pacing import Pacers
from evalsite.core.snapshot import Snapshot
from evalsite.core.targets.endpoint import Endpoint
from evalsite.targets.opening import check_in_reach
from evalsite.targets.services import open_endpoint


def open_grader(
    snapshot: Snapshot,
    pacers: Pacers | None = None,
    *,
    open_endpoint: Callable[..., Endpoint] = open_endpoint,
    read_file: ReadFile = read_file,
) -> Grader:
    """Call it outside the event loop. Raises InvalidInput for a judge that can't be used."""
    for metric in snapshot.metrics:
        if metric.python and not metric.is_uploaded:
            check_in_reach(f"Metric '{metric.name}'", metric.signature)
    # Embeddings on a judge's own server share its id, and the judge's endpoint serves both.
    models = {each.id: each for m in snapshot.metrics for each in (m.embeddings, m.judge) if each}
    endpoints = {id: open_endpoint(model) for id, model in models.items()}
    if providers := [metric.provider for metric in snapshot.metrics if metric.provider]:
        from metrics.providers import open_provider

        endpoints |= {provider.id: open_provider(provider) for provider in providers}
    return Grader(snapshot, read_file, endpoints, pacers=pacers)
