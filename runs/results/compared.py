"""One side of a comparison: a target of a stored run, or of an exported file."""

from collections.abc import Iterator
from functools import cached_property
from hashlib import blake2b
from typing import Any, NamedTuple, Protocol

import msgspec

from evalsite.core.metrics.spec import SEPARATOR
from evalsite.core.snapshot import EDITION
from evalsite.core.summary import TargetSummary, TrialCounts
from runs.models import Run
from runs.results.cases import case_results, with_data
from runs.results.rules import Rules
from runs.results.tally import own_summary
from runs.results.trials import CaseResult

_TODAY = {"edition": EDITION}


class Figures(NamedTuple):
    trials: TrialCounts
    unapplied_metrics: list[str]
    cost: float | None  # the mean of a trial
    latency_ms: float | None  # the median


class Side(Protocol):
    target: str
    label: str
    rules: Rules
    edition: int | None
    fields: set[str]
    fields_read: set[str] | None  # what its cases' fingerprints were made from

    @property
    def run(self) -> Run | None: ...

    @property
    def output_keys(self) -> set[str]:
        """The outputs that its metrics gave."""

    def figures(self) -> Figures: ...

    def cases(self, fields: list[str] | None) -> Iterator[CaseResult]:
        """Its cases; with `fields`, their fingerprints are made anew from those."""


def fingerprint(turns: list[dict[str, Any]], fields: list[str]) -> str:
    values = [[turn.get(field) for field in fields] for turn in turns]
    return blake2b(msgspec.json.encode(values, order="sorted"), digest_size=16).hexdigest()


class RunSide:
    def __init__(self, run: Run, index: int) -> None:
        self.run, self.index = run, index
        self.target = run.frozen.targets[index].name
        self.label = f"{self.target} in run {run.short_id}"
        self.snapshot = run.snapshot
        self.rules = Rules(run.frozen)
        # None if its trials were scored under several: it was resumed or retried after an upgrade.
        begun, ended = (each.get("edition", 1) for each in (run.snapshot, run.summary or _TODAY))
        self.edition: int | None = begun if begun == ended else None
        self.fields = {field.name for field in run.frozen.fields}
        self.fields_read: set[str] | None = set(run.frozen.fields_read)

    @cached_property
    def _summary(self) -> TargetSummary:
        return own_summary(self.run).targets[self.index]

    @property
    def output_keys(self) -> set[str]:
        unapplied = self._summary.unapplied_metrics or ()
        return {
            key
            for key, output in self._summary.outputs.items()
            if output.cases and key.partition(SEPARATOR)[0] not in unapplied
        }

    def figures(self) -> Figures:
        target = self._summary
        answered, cost = target.trials.answered, target.costs.target
        return Figures(
            target.trials,
            target.unapplied_metrics or [],
            cost=cost / answered if answered and cost is not None else None,
            latency_ms=target.latency_ms.p50 if target.latency_ms else None,
        )

    def cases(self, fields: list[str] | None) -> Iterator[CaseResult]:
        results = case_results(self.run, self.index)
        return results if fields is None else refingerprinted(results, fields)


def refingerprinted(results: Iterator[CaseResult], fields: list[str]) -> Iterator[CaseResult]:
    for result, case in with_data(results):
        result.fingerprint = fingerprint(case.turn_data(), fields)
        yield result


def run_sides(run: Run) -> list[Side]:
    return [RunSide(run, index) for index in range(len(run.frozen.targets))]
