"""Adds up one target's trials and cases, in memory that does not grow with the run."""

from collections import Counter
from collections.abc import Iterable, Sequence
from heapq import nsmallest
from operator import attrgetter
from typing import Any

from evalsite.core.statistics.percentiles import Percentiles
from evalsite.core.statistics.repeats import pass_all, pass_at
from evalsite.core.statistics.scores import Interval, Moments, reaches
from evalsite.core.statistics.sequential import StoppedMoments
from evalsite.jsontext import to_json
from runs.results.cases import KINDS, count_kinds
from runs.results.rules import Rules
from runs.results.trials import METRIC_ERROR, PLAYED, SCORED, TARGET_ERROR, CaseResult, TrialRow

BINS = 10
WORST_CASES = 5
USUAL_TRIES = (1, 2, 3, 5, 10)


def tidy(value: float | None) -> float | None:
    """Without the noise that floating point leaves in the last digits."""
    return None if value is None else round(value, 12)


def tidy_interval(interval: Interval | None) -> list[float] | None:
    return None if interval is None else [round(end, 12) for end in interval]


def known_sum(values: Iterable[Any]) -> Any:
    """The sum, or None if any part is unknown."""
    parts = list(values)
    return None if None in parts else sum(parts)


def left_out(trials: dict[str, int], rules: Rules) -> int:
    """How many trials an error kept out of the score."""
    is_excluded = rules.settings.on_error == "exclude"
    return trials["metric_errors"] + (trials["target_errors"] if is_excluded else 0)


def moments_for(stopped_early: bool) -> Moments:
    return StoppedMoments() if stopped_early else Moments()


class TargetTally:
    def __init__(self, rules: Rules, *, stopped_early: bool) -> None:
        self.rules, self.stopped_early = rules, stopped_early
        self.statuses: Counter[str] = Counter()
        self.flags: Counter[str] = Counter(refused=0, cut_off=0)
        self.errors: dict[tuple[str, str], dict[str, Any]] = {}
        self.sums: dict[str, Any] = dict.fromkeys(("input", "output", "target", "judges"), 0)
        self.latency = Percentiles()
        # One for each output, and the last for the cases' scores.
        self.moments = [moments_for(stopped_early) for _ in range(len(rules.keys) + 1)]
        self.bins = [[0] * BINS for _ in self.moments]
        self.applied: set[int] = set()  # the columns in which a metric gave a value
        self.kinds: Counter[str] = Counter(dict.fromkeys(KINDS, 0))
        self.passes_and_tries: Counter[tuple[int, int]] = Counter()
        self.worst: list[CaseResult] = []

    def add(self, trials: list[TrialRow], cases: list[CaseResult]) -> None:
        if trials:
            self._add_trials(trials)
        if cases:
            self._add_cases(cases)

    def _add_trials(self, trials: list[TrialRow]) -> None:
        answered = [trial for trial in trials if trial.status != TARGET_ERROR]
        self.statuses.update(map(attrgetter("status"), trials))
        for flag in self.flags:
            self.flags[flag] += sum(map(attrgetter(flag), trials))
        self.latency.add(map(attrgetter("latency_ms"), answered))
        parts: dict[str, Iterable[float | None]] = {
            "input": map(attrgetter("input_tokens"), answered),
            "output": map(attrgetter("output_tokens"), answered),
            "target": map(attrgetter("cost"), trials),
            "judges": (trial.judge_cost for trial in answered if trial.status != PLAYED),
        }
        for name, values in parts.items():
            self.sums[name] = known_sum((self.sums[name], known_sum(values)))
        # Not from the cases: their values include the zeros of `on_error: zero`.
        for column, key in enumerate(self.rules.keys):
            if column not in self.applied:
                quoted = f"{to_json(key)}:"
                if any(quoted in trial.outputs for trial in answered):
                    self.applied.add(column)
        for trial in trials:
            if trial.status in (TARGET_ERROR, METRIC_ERROR):
                self._add_error(trial)

    def _add_error(self, trial: TrialRow) -> None:
        kind, cause = trial.status.removesuffix("_error"), trial.error_cause
        first = {"kind": kind, "cause": cause, "count": 0, "example": trial.error}
        self.errors.setdefault((kind, cause), first)["count"] += 1

    def _add_cases(self, cases: list[CaseResult]) -> None:
        rows = [case.values for case in cases]
        columns: list[Sequence[float | None]] = list(zip(*rows, strict=True))
        columns.append([case.score for case in cases])
        every = zip(self.moments, self.bins, columns, [*self.rules.turned, False], strict=True)
        for moments, bins, column, turned in every:
            counts = Counter(column)
            moments.add(counts)
            for value, count in counts.items():
                if value is not None:
                    shown = 1 - value if turned else value
                    bins[max(0, min(BINS - 1, int(shown * BINS + 1e-9)))] += count
        self.kinds.update(count_kinds(cases))
        self.passes_and_tries.update(map(attrgetter("passes", "tries"), cases))
        failing = [case for case in cases if case.failing and case.score is not None]
        self.worst = nsmallest(WORST_CASES, self.worst + failing, key=attrgetter("score"))

    def summary(
        self, name: str, total: int, repeats: int, *, unsettled: bool, failed: bool
    ) -> dict[str, Any]:
        """`unsettled`: it stopped early, before its thresholds were settled."""
        trials, score = self._trials(total), tidy(self.moments[-1].mean)
        # While trials are out, a metric for rare cases may still come into play.
        is_whole = not (trials["pending"] or self.stopped_early)
        unapplied = self.rules.unapplied(self.applied) if is_whole and self.statuses[SCORED] else []
        # Before the first reply nothing is known, but calls that all failed have cost nothing.
        sums = self.sums if self.statuses or failed else dict.fromkeys(self.sums)
        return {
            "name": name,
            "score": score,
            "interval": tidy_interval(self.moments[-1].interval()),
            "verdict": self._verdict(trials, unapplied, unsettled),
            "unapplied_metrics": unapplied,
            "outputs": {key: self._output(column) for column, key in enumerate(self.rules.keys)},
            "distribution": self.bins[-1],
            "cases": dict(self.kinds),
            "trials": trials,
            **self.flags,
            "errors": sorted(self.errors.values(), key=lambda error: -error["count"]),
            "latency_ms": self._latency(),
            "tokens": {"input": sums["input"], "output": sums["output"]},
            "costs": {"target": tidy(sums["target"]), "judges": tidy(sums["judges"])},
            "pass_rates": self._pass_rates(repeats) if repeats > 1 else [],
            "worst_cases": [
                {"name": case.name, "position": case.position, "score": tidy(case.score)}
                for case in self.worst
            ],
        }

    def _trials(self, total: int) -> dict[str, int]:
        finished = {
            "scored": self.statuses[SCORED],
            "target_errors": self.statuses[TARGET_ERROR],
            "metric_errors": self.statuses[METRIC_ERROR],
        }
        rest = total - sum(finished.values())
        pending, skipped = (0, rest) if self.stopped_early else (rest, 0)
        return {"total": total, **finished, "pending": pending, "skipped": skipped}

    def _verdict(self, trials: dict[str, int], unapplied: list[str], unsettled: bool) -> str | None:
        rules = self.rules
        error_rate = left_out(trials, rules) / max(1, trials["total"] - trials["skipped"])
        if trials["pending"] or unapplied or not reaches(rules.settings.max_error_rate, error_rate):
            return "incomplete"
        if not rules.gates or unsettled:
            return None
        held = dict(rules.thresholds)
        if rules.settings.threshold is not None:
            held[-1] = rules.settings.threshold
        means = [(self.moments[column].mean, least) for column, least in held.items()]
        if any(mean is not None and not reaches(mean, least) for mean, least in means):
            return "fail"
        return "incomplete" if any(mean is None for mean, _ in means) else "pass"

    def _output(self, column: int) -> dict[str, Any]:
        output, moments = self.rules.outputs[self.rules.keys[column]], self.moments[column]
        mean = moments.mean
        interval = moments.interval() if output.bounded else moments.unbounded_interval()
        if self.rules.turned[column] and mean is not None and interval:
            mean, interval = 1 - mean, (1 - interval[1], 1 - interval[0])
        return {
            "mean": tidy(mean),
            "cases": moments.count,
            "interval": tidy_interval(interval),
            "lower_is_better": output.lower_is_better,
            "in_score": column in self.rules.weights,
            "threshold": self.rules.thresholds.get(column),
            "distribution": self.bins[column] if output.bounded else None,
        }

    def _latency(self) -> dict[str, float] | None:
        if not self.latency.count:
            return None
        percentiles = {f"p{percent}": self.latency.at(percent) for percent in (50, 90, 95, 99)}
        return {"mean": round(self.latency.total / self.latency.count, 1), **percentiles}

    def _pass_rates(self, repeats: int) -> list[dict[str, Any]]:
        rates = []
        for k in sorted({*(k for k in USUAL_TRIES if k < repeats), repeats}):
            tried = {each: n for each, n in self.passes_and_tries.items() if each[1] >= k}
            if cases := sum(tried.values()):
                at, every = (
                    tidy(sum(rate(k, *each) * n for each, n in tried.items()) / cases)
                    for rate in (pass_at, pass_all)
                )
                rates.append({"k": k, "pass_at_k": at, "pass_all_k": every, "cases": cases})
        return rates
