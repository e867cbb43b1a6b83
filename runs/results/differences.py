"""The statistics of a comparison, from one pass over the paired cases."""

from collections import Counter
from heapq import nlargest
from typing import Any

from metrics.spec import Output
from runs.results.pairing import Pairing
from runs.results.rules import Values
from runs.results.sides import Side
from runs.results.tally import tidy, tidy_interval
from runs.results.trials import CaseResult
from runs.statistics.paired import Difference, Pairs, paired_difference, verdict_for
from runs.statistics.scores import TOLERANCE, weighted_mean
from runs.statistics.significance import holm

LISTED_CASES = 500


class PairedCases:
    """Both runs' values for the outputs that they share, weighted by the candidate's rules."""

    def __init__(self, base: Side, candidate: Side) -> None:
        self._choose_columns(base, candidate)
        self.pairs: Counter[tuple[Values, Values]] = Counter()
        # The same, had the candidate scored 0 wherever an error left it without a value.
        self.at_worst: Counter[tuple[Values, Values]] = Counter()
        self.counts = dict.fromkeys(("paired", "better", "worse", "unpaired", "unscored"), 0)
        self.moved: dict[str, list[tuple[Any, ...]]] = {"better": [], "worse": []}
        self.candidate_lost = False
        pairing = Pairing(base, candidate)
        for pair in pairing:
            self._add(*pair)
        self.counts["unpaired"] = pairing.unpaired

    def _choose_columns(self, base: Side, candidate: Side) -> None:
        theirs, ours = base.rules, candidate.rules
        self.outputs = {
            key: output
            for key, output in ours.outputs.items()
            if key in theirs.outputs and _alike(output, theirs.outputs[key])
        }
        self._columns = [
            [rules.keys.index(key) for key in self.outputs] for rules in (theirs, ours)
        ]
        self.weights = {
            column: ours.weights[own]
            for column, own in enumerate(self._columns[1])
            if own in ours.weights
        }
        # With no scored output in common, each case's own score stands in, as one more column.
        self._by_score = not self.weights
        self.weights = self.weights or {len(self.outputs): 1.0}
        self._same = theirs.keys == ours.keys == list(self.outputs) and not self._by_score

    def _row(self, case: CaseResult, side: int) -> Values:
        if self._same:
            return case.values
        row = tuple(case.values[column] for column in self._columns[side])
        return (*row, case.score) if self._by_score else row

    def _add(self, base: CaseResult, candidate: CaseResult) -> None:
        before, after = self._row(base, 0), self._row(candidate, 1)
        if base.lost or candidate.lost:
            before, after = self._around_errors(before, after, candidate)
        old, new = weighted_mean(before, self.weights), weighted_mean(after, self.weights)
        if not candidate.lost:
            self.at_worst[before, after] += 1
        self.pairs[before, after] += 1
        if old is None or new is None:
            self.counts["unscored"] += 1
            return
        self.counts["paired"] += 1
        if abs(new - old) > TOLERANCE:
            way = "better" if new > old else "worse"
            self.counts[way] += 1
            size = round(abs(new - old), 9)
            self.moved[way].append(
                (size, -candidate.position, base.position, candidate.name, old, new)
            )
            if len(self.moved[way]) > 4 * LISTED_CASES:
                self.moved[way] = nlargest(LISTED_CASES, self.moved[way])

    def _around_errors(
        self, before: Values, after: Values, candidate: CaseResult
    ) -> tuple[Values, Values]:
        """An output that an error took from one run is left out of the other too."""
        if candidate.lost:
            self.candidate_lost = True
            kept = max(0, candidate.repeats - candidate.lost) / candidate.repeats
            worst = tuple(
                None if old is None else (new or 0.0) * kept
                for old, new in zip(before, after, strict=True)
            )
            self.at_worst[before, worst] += 1
        both = [None not in each for each in zip(before, after, strict=True)]
        before, after = (
            tuple(value if keep else None for value, keep in zip(row, both, strict=True))
            for row in (before, after)
        )
        return before, after

    def listed(self, way: str) -> list[dict[str, Any]]:
        """The cases that moved furthest that way."""
        return [
            {
                "name": name,
                "base": {"position": base_position, "score": tidy(old)},
                "candidate": {"position": -position, "score": tidy(new)},
            }
            for _, position, base_position, name, old, new in nlargest(
                LISTED_CASES, self.moved[way]
            )
        ]

    def output_differences(self) -> dict[str, dict[str, Any]]:
        found = {
            key: each
            for column, (key, output) in enumerate(self.outputs.items())
            if (each := _output_difference(self.pairs, column, output))
        }
        adjusted = holm([each["p_value"] for each in found.values()])
        for (key, each), p_value in zip(found.items(), adjusted, strict=True):
            gain = -each["difference"] if self.outputs[key].lower_is_better else each["difference"]
            each |= {"adjusted_p_value": p_value, "verdict": verdict_for(gain, p_value)}
        return found


def _alike(one: Output, other: Output) -> bool:
    return (one.bounded, one.lower_is_better) == (other.bounded, other.lower_is_better)


def _output_difference(pairs: Pairs, column: int, output: Output) -> dict[str, Any] | None:
    """In the output's own units. One with no bounds is measured on the range that was seen."""
    narrow: Counter[tuple[float | None, float | None]] = Counter()
    for (before, after), count in pairs.items():
        narrow[before[column], after[column]] += count
    origin, unit = (1.0, -1.0) if output.lower_is_better else (0.0, 1.0)
    if not output.bounded:
        seen = [0.0, *(value for pair in narrow for value in pair if value is not None)]
        origin, unit = min(seen), (max(seen) - min(seen)) or 1.0

    def scaled(value: float | None) -> Values:
        return (value if value is None or output.bounded else (value - origin) / unit,)

    rows: Counter[tuple[Values, Values]] = Counter()
    for (old, new), count in narrow.items():
        rows[scaled(old), scaled(new)] += count
    difference = paired_difference(rows, {0: 1.0})
    if difference is None:
        return None
    return _in_units(difference, origin, unit) | {
        "lower_is_better": output.lower_is_better,
        "bounded": output.bounded,
    }


def _in_units(difference: Difference, origin: float, unit: float) -> dict[str, Any]:
    low, high = sorted(end * unit for end in difference.interval)
    return {
        "verdict": difference.verdict,
        "difference": tidy(difference.value * unit + 0.0),
        "interval": tidy_interval((low, high)),
        "p_value": difference.p_value,
        "base": tidy(origin + difference.base * unit),
        "candidate": tidy(origin + difference.candidate * unit),
        "cases": difference.cases,
    }
