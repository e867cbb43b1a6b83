"""How a run's outputs become scores."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from evalsite.core.metrics.spec import FrozenMetric, Output
from evalsite.core.snapshot import Snapshot
from evalsite.core.statistics.scores import Weights, reaches, weighted_mean

# A value for each of a run's outputs, in their order. Bounded lower-is-better ones are turned
# over, to 1 - x, so that they can be averaged with the rest.
Values = tuple[float | None, ...]


class Mark(NamedTuple):
    """The least that the weighted mean of some outputs may be."""

    weights: Weights
    least: float


class Rules:
    def __init__(self, snapshot: Snapshot) -> None:
        self.settings = snapshot.score
        self.outputs: dict[str, Output] = {
            metric.key(output.name): output
            for metric in snapshot.metrics
            for output in metric.outputs
        }
        self.keys = list(self.outputs)
        chosen = self.settings.weights or dict.fromkeys(self.keys, 1.0)
        self.weights = {
            column: chosen[key]
            for column, (key, output) in enumerate(self.outputs.items())
            if output.bounded and key in chosen
        }
        self.turned = [each.lower_is_better and each.bounded for each in self.outputs.values()]
        # By metric, the columns that count: in the score, or against its own threshold.
        self.counted: dict[str, list[int]] = {}
        self.thresholds: dict[int, float] = {}
        for metric in snapshot.metrics:
            self._count(metric)
        overall = self._overall_mark()
        self.pass_mark = overall.least
        own = [Mark({column: 1.0}, least) for column, least in self.thresholds.items()]
        # A case is held to all the marks. A run is held to those that the suite sets.
        self.marks = [overall, *own]
        self.gates = own if self.settings.threshold is None else self.marks
        self.no_values: Values = (None,) * len(self.keys)
        self.after_target_error: Values = self.no_values
        if self.settings.on_error == "zero":
            self.after_target_error = tuple(
                0.0 if each.bounded else None for each in self.outputs.values()
            )

    def _count(self, metric: FrozenMetric) -> None:
        bounded = [self.keys.index(metric.key(o.name)) for o in metric.outputs if o.bounded]
        columns = [column for column in bounded if column in self.weights]
        if metric.threshold is not None:
            columns = columns or bounded  # with no weight, it is a gate and nothing else
            self.thresholds |= dict.fromkeys(columns, metric.threshold)
        if columns:
            self.counted[metric.name] = columns

    def _overall_mark(self) -> Mark:
        """The threshold; or else, for outputs with none of their own, what plainly went right."""
        if self.settings.threshold is not None:
            return Mark(self.weights, self.settings.threshold)
        rest = {at: weight for at, weight in self.weights.items() if at not in self.thresholds}
        if self.thresholds and not rest:
            return Mark(rest, 0.0)
        return Mark(rest, 1.0 if all(self.outputs[self.keys[at]].binary for at in rest) else 0.5)

    def values(self, outputs: Mapping[str, float]) -> Values:
        return tuple(
            1 - value if turned and value is not None else value
            for value, turned in zip(map(outputs.get, self.keys), self.turned, strict=True)
        )

    def shown(self, values: Values) -> dict[str, float]:
        """The values that are there, by name, as their metrics gave them."""
        return {
            key: 1 - value if turned else value
            for key, value, turned in zip(self.keys, values, self.turned, strict=True)
            if value is not None
        }

    def score(self, values: Values) -> float | None:
        return weighted_mean(values, self.weights)

    def passes(self, values: Values) -> bool | None:
        """None where there is no value to hold against any mark."""
        means = [(weighted_mean(values, mark.weights), mark.least) for mark in self.marks]
        reached = [reaches(mean, least) for mean, least in means if mean is not None]
        return all(reached) if reached else None

    def result(self, values: Values) -> str:
        return {True: "passed", False: "failed", None: "unscored"}[self.passes(values)]

    def output_result(self, key: str, value: float) -> str | None:
        """One output's value, as its metric gave it, against the mark that suits it."""
        if key not in self.outputs or not self.outputs[key].bounded:
            return None
        column = self.keys.index(key)
        least = self.thresholds.get(column, self.pass_mark)
        return "passed" if reaches(1 - value if self.turned[column] else value, least) else "failed"

    def missed_thresholds(self, values: Values) -> dict[str, float]:
        """The outputs that miss their metric's own threshold, and that threshold."""
        return {
            self.keys[column]: least
            for column, least in self.thresholds.items()
            if (value := values[column]) is not None and not reaches(value, least)
        }

    def unapplied(self, seen: Collection[int]) -> list[str]:
        """The metrics that count, and gave a value in none of these columns."""
        return [name for name, own in self.counted.items() if not any(at in seen for at in own)]


def mean_values(rows: list[Values]) -> Values:
    """Each output's mean over the rows that have it."""
    columns = ([value for value in each if value is not None] for each in zip(*rows, strict=True))
    return tuple(sum(column) / len(column) if column else None for column in columns)
