"""Counts a run's calls from its cases, without making any."""

from collections.abc import Sequence

from datasets.services import load_cases
from evalsite.core.cases.values import CaseValue
from evalsite.core.metrics.spec import FrozenMetric
from evalsite.core.playing import turns_of
from evalsite.core.requests import compile_chain
from evalsite.core.snapshot import Snapshot
from evalsite.core.spec import column_origins
from evalsite.core.targets.spec import FrozenTarget


def spread_cases(case_ids: Sequence[int], most: int) -> list[CaseValue]:
    """All the cases, or `most` of them from all over the dataset."""
    count = min(most, len(case_ids))
    return load_cases([case_ids[(2 * n + 1) * len(case_ids) // (2 * count)] for n in range(count)])


def steps_a_trial(snapshot: Snapshot, target: FrozenTarget, cases: list[CaseValue]) -> list[float]:
    """For each request of the chain, how often a trial sends it, on average."""
    sent = []
    chain = compile_chain(snapshot.requests, [field.name for field in snapshot.fields])
    for request in chain:
        sent.append(sum(len(turns_of(case, request, target.spec)) for case in cases) / len(cases))
    return sent


def evaluations_a_trial(snapshot: Snapshot, metric: FrozenMetric, steps: list[float]) -> float:
    """At most: the metric's condition may skip some."""
    origins = column_origins(snapshot.requests)
    first_request = max((origins.get(name, 0) for name in metric.bound_columns), default=0)
    return sum(steps[first_request:])
