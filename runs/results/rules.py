"""How a run's outputs become scores."""

from collections.abc import Mapping

from metrics.spec import Output
from runs.statistics.scores import reaches, weighted_mean
from suites.snapshot import Snapshot

# A value for each of a run's outputs, in their order. Bounded lower-is-better ones are turned
# over, to 1 - x, so that they can be averaged with the rest.
Values = tuple[float | None, ...]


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
        self.pass_mark = self._pass_mark()
        self.no_values: Values = (None,) * len(self.keys)
        self.after_target_error: Values = self.no_values
        if self.settings.on_error == "zero":
            self.after_target_error = tuple(
                0.0 if each.bounded else None for each in self.outputs.values()
            )

    def _pass_mark(self) -> float:
        """What a case must score to pass: the threshold, or else what plainly went right."""
        if self.settings.threshold is not None:
            return self.settings.threshold
        binary = all(self.outputs[self.keys[column]].binary for column in self.weights)
        return 1.0 if binary else 0.5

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

    def passes(self, score: float | None) -> bool:
        return score is not None and reaches(score, self.pass_mark)

    def result(self, score: float) -> str:
        return "passed" if self.passes(score) else "failed"


def mean_values(rows: list[Values]) -> Values:
    """Each output's mean over the rows that have it."""
    columns = ([value for value in each if value is not None] for each in zip(*rows, strict=True))
    return tuple(sum(column) / len(column) if column else None for column in columns)
