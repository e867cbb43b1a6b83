"""What one call and one evaluation took, wherever that was seen."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Literal, Protocol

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
