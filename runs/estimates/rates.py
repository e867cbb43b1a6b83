"""What a run is made of: how many calls, and what each takes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Any, Literal, Protocol

from datasets.services import load_cases
from evalsite.core.cases.values import CaseValue
from evalsite.core.metric_inputs import first_request_for
from evalsite.core.metrics.spec import FrozenMetric
from evalsite.core.playing import turns_of
from evalsite.core.requests import compile_chain
from evalsite.core.snapshot import Snapshot
from evalsite.core.targets.calls import Usage
from evalsite.core.targets.prices import cost_of
from evalsite.core.targets.spec import FrozenTarget


class Paid(Protocol):
    """A step or a score, stored or not."""

    input_tokens: int | None
    output_tokens: int | None
    cost: float | None


@dataclass(frozen=True, kw_only=True)
class Rate:
    """Means for one call to a target, or for one evaluation by a judge."""

    basis: Literal["past runs", "sample"]
    cost: float | None
    # Of a target.
    seconds: float | None = None
    # Of an agent. Its `cost` and `seconds` are then a whole turn's.
    turns: float | None = None
    calls_a_turn: float = 1
    user_cost: float | None = None  # of a trial
    # Of a metric, whose condition decides it.
    evaluations_a_step: float | None = None


@dataclass
class Rates:
    """Targets and judged metrics are keyed by name."""

    targets: dict[str, Rate] = field(default_factory=dict)
    metrics: dict[str, Rate] = field(default_factory=dict)
    # How long all the judges together keep one trial.
    judging_seconds: float | None = None
    notes: list[str] = field(default_factory=list)

    def updated_by(self, sample: "Rates") -> "Rates":
        return Rates(
            targets=self.targets | sample.targets,
            metrics=self.metrics | sample.metrics,
            judging_seconds=sample.judging_seconds if sample.metrics else self.judging_seconds,
            notes=sample.notes if sample.targets else self.notes + sample.notes,
        )


def with_activity(rate: Rate, trials: list[tuple[dict[str, Any] | None, float | None]]) -> Rate:
    """From each trial's `activity`, and what its simulated user cost."""
    known = [(activity, cost) for activity, cost in trials if activity and activity["turns"]]
    if not known:
        return rate
    turns, calls = (sum(each[key] for each, _ in known) for key in ("turns", "steps"))
    had_user = [cost for each, cost in known if each["endings"]]
    return replace(
        rate,
        turns=turns / len(known) if had_user else None,
        calls_a_turn=calls / turns,
        user_cost=known_mean(had_user),
    )


def known_mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None


def mean_cost(
    paid: Sequence[Paid], now: FrozenTarget | None, then: FrozenTarget | None
) -> float | None:
    """As it was paid, or if the price has changed since, the same tokens at today's."""
    if now is None or then is None or now.spec.price == then.spec.price:
        return known_mean(each.cost for each in paid)
    usages = (Usage(each.input_tokens, each.output_tokens) for each in paid)
    return known_mean(cost_of(now.spec, usage) for usage in usages)


def spread_cases(case_ids: Sequence[int], most: int) -> list[CaseValue]:
    """All the cases, or `most` of them from all over the dataset."""
    count = min(most, len(case_ids))
    return load_cases([case_ids[(2 * n + 1) * len(case_ids) // (2 * count)] for n in range(count)])


def steps_a_trial(snapshot: Snapshot, target: FrozenTarget, cases: list[CaseValue]) -> list[float]:
    """For each request of the chain, how often a trial sends it, on average."""
    sent = []
    chain = compile_chain(snapshot.requests_of(target), [field.name for field in snapshot.fields])
    for request in chain:
        sent.append(sum(len(turns_of(case, request, target.spec)) for case in cases) / len(cases))
    return sent


def evaluations_a_trial(
    snapshot: Snapshot, target: FrozenTarget, metric: FrozenMetric, steps: list[float]
) -> float:
    """At most: the metric's condition may skip some."""
    if metric.is_pairwise and metric.config.get("against") == target.name:
        return 0
    if metric.scope == "conversation" or (snapshot.user and not metric.scope):
        return 1
    return sum(steps[first_request_for(metric, snapshot.requests_of(target)) :])
