"""Adds a run's trials and cases up to its summary, in memory that does not grow with the run."""

from collections import Counter
from collections.abc import Iterable, Sequence
from heapq import nsmallest
from operator import attrgetter
from time import perf_counter
from typing import Any, overload

from django.core.cache import cache
from msgspec import json
from msgspec.structs import astuple, replace

from evalsite.core.snapshot import EDITION
from evalsite.core.statistics.scores import (
    Interval,
    Moments,
    Percentiles,
    pass_all,
    pass_at,
    reaches,
)
from evalsite.core.statistics.sequential import StoppedMoments
from evalsite.core.summary import (
    COULD_NOT_TELL,
    Activity,
    CaseCounts,
    CaseSelection,
    Costs,
    Dropped,
    EarlyStop,
    ErrorCount,
    Latency,
    OutputSummary,
    PassRate,
    Savings,
    Summary,
    TargetSummary,
    Tokens,
    TrialCounts,
    Verdict,
    WorstCase,
    exit_code,
)
from evalsite.jsontext import to_json
from evalsite.storage import unless_busy
from runs.models import Run
from runs.results.cases import KINDS, count_kinds, is_stored, pack
from runs.results.ranking import Ranking, cheapest
from runs.results.rules import Rules
from runs.results.trials import (
    HARNESS_ERROR,
    METRIC_ERROR,
    PLAYED,
    SCORED,
    TARGET_ERROR,
    CaseFolder,
    CaseResult,
    TrialRow,
    stretches,
)
from runs.results.turns import shown_answers, worst_repeat

BINS = 10
WORST_CASES = 5
USUAL_TRIES = range(1, 11)
_WORTH_SHARING = 10_000
_WORST_FIRST = ("incomplete", "fail", "pass", None)


@overload
def tidy(value: float) -> float: ...
@overload
def tidy(value: None) -> None: ...
def tidy(value: float | None) -> float | None:
    """Without the noise that floating point leaves in the last digits."""
    return None if value is None else round(value, 12)


def tidy_interval(interval: Interval | None) -> list[float] | None:
    return None if interval is None else [round(end, 12) for end in interval]


def known_sum(values: Iterable[Any]) -> Any:
    """The sum, or None if any part is unknown."""
    parts = list(values)
    return None if None in parts else sum(parts)


def left_out(trials: TrialCounts, rules: Rules) -> int:
    """How many trials an error kept out of the score."""
    is_excluded = rules.settings.on_error == "exclude"
    return (
        trials.metric_errors + trials.harness_errors + (trials.target_errors if is_excluded else 0)
    )


def moments_for(stopped_early: bool) -> Moments:
    return StoppedMoments() if stopped_early else Moments()


def own_summary(run: Run) -> Summary:
    """The stored summary, whose comparisons may be out of date, or else the summary so far."""
    if is_stored(run):
        return _read(run, run.summary)
    if not run.is_active or run.trials_played < _WORTH_SHARING:
        return summarise(run)
    # Pages and pipelines ask again and again, and must not keep the server busy with a large run.
    key = f"summary-so-far:{run.pk}"
    kept = None
    with unless_busy():  # the cache deletes what it finds expired
        kept = cache.get(key)
    if kept is None:
        began = perf_counter()
        kept = summarise(run).as_json()
        with unless_busy():
            cache.set(key, kept, 2 + 10 * (perf_counter() - began))
    return _read(run, kept)


def _read(run: Run, kept: dict[str, Any]) -> Summary:
    summary = replace(Summary.from_json(kept), **_state(run))
    return replace(summary, exit_code=exit_code(summary))


def _state(run: Run) -> dict[str, Any]:
    """What may change after the summary is stored."""
    return {
        "name": run.name,
        "status": str(run.status),
        "stop_reason": str(run.stop_reason) or None,
        "stop_message": run.stop_message or None,
        "early_stop": run.early_stop and EarlyStop.from_json(run.early_stop),
        "partial": run.is_partial,
        "started_at": run.started_at and run.started_at.isoformat(),
        "finished_at": run.finished_at and run.finished_at.isoformat(),
    }


def summarise(run: Run, *, store_cases: bool = False) -> Summary:
    """Work the summary out from the stored trials, in one pass. Right for a run in any status."""
    rules = Rules(run.frozen)
    folder = CaseFolder(rules)
    tallies = [
        TargetTally(rules, stopped_early=run.stopped_early(each.name))
        for each in run.frozen.targets
    ]
    ranking = Ranking(run) if len(tallies) > 1 else None
    for index, by_target in enumerate(stretches(run)):
        for target, trials in enumerate(by_target):
            cases = folder.fold(trials)
            tallies[target].add(trials, cases)
            if ranking:
                ranking.add(target, cases)
            if cases and store_cases:
                pack(run, target, index, cases).save()
    targets = [tally.summary(run, index) for index, tally in enumerate(tallies)]
    trials_by_kind = zip(*(astuple(target.trials) for target in targets), strict=True)
    summary = Summary(
        id=str(run.id),
        suite=run.frozen.name,
        **_state(run),
        verdict=min((target.verdict for target in targets), key=_WORST_FIRST.index),
        score=min(
            (each.score for each in targets if each.score is not None and not each.dropped),
            default=None,
        ),
        threshold=run.frozen.score.threshold,
        pass_mark=rules.pass_mark,
        cost=tidy(known_sum(cost for target in targets for cost in astuple(target.costs))),
        saved=_savings(run, targets),
        repeats=run.repeats,
        edition=EDITION,
        cases=CaseSelection(run.cases_selected, run.cases_invalid, run.cases_filtered),
        trials=TrialCounts(*map(sum, trials_by_kind)),
        targets=targets,
        exit_code=COULD_NOT_TELL,
    )
    if ranking:
        summary.ranking = ranking.ranked(targets)
        summary.cheapest = cheapest(summary.ranking, targets)
    return replace(summary, exit_code=exit_code(summary))


def _savings(run: Run, targets: list[TargetSummary]) -> Savings | None:
    if not (skipped := sum(target.trials.skipped for target in targets)):
        return None

    def rest_of(costs: Iterable[float | None], made: int) -> float | None:
        spent = known_sum(costs)
        return spent * (run.trials_total - made) / made if made and spent is not None else None

    # A reply may have been paid for although the stop came before its score.
    replies = rest_of(
        (cost for each in targets for cost in (each.costs.target, each.costs.user)),
        run.trials_played,
    )
    judging = rest_of((each.costs.judges for each in targets), run.trials_total - skipped)
    return Savings(skipped // run.trials_per_case, tidy(known_sum([replies, judging])), skipped)


class TargetTally:
    def __init__(self, rules: Rules, *, stopped_early: bool) -> None:
        self.rules, self.stopped_early = rules, stopped_early
        self.statuses: Counter[str] = Counter()
        self.flags: Counter[str] = Counter(refused=0, cut_off=0)
        self.errors: dict[tuple[str, str], ErrorCount] = {}
        self.sums: dict[str, Any] = dict.fromkeys(
            ("input", "output", "target", "judges", "user"), 0
        )
        self.latency = Percentiles()
        self.activity: Counter[Any] = Counter()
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
        answered = [trial for trial in trials if trial.status not in (TARGET_ERROR, HARNESS_ERROR)]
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
        if active := [trial for trial in trials if trial.activity]:
            parts["user"] = map(attrgetter("user_cost"), active)
            self._add_activity(trial.activity for trial in answered if trial.activity)
        for name, values in parts.items():
            self.sums[name] = known_sum((self.sums[name], known_sum(values)))
        # Not from the cases: their values include the zeros of `on_error: zero`.
        for column, key in enumerate(self.rules.keys):
            if column not in self.applied:
                quoted = f"{to_json(key)}:"
                if any(quoted in trial.outputs for trial in answered):
                    self.applied.add(column)
        for trial in trials:
            if trial.status in (TARGET_ERROR, HARNESS_ERROR, METRIC_ERROR):
                self._add_error(trial)

    def _add_activity(self, written: Iterable[str]) -> None:
        for text, trials in Counter(written).items():
            each = json.decode(text, type=Activity)
            counts = {
                "trials": 1,
                "turns": each.turns,
                "steps": each.steps,
                "tool_calls": each.tool_calls,
            }
            self.activity.update({key: number * trials for key, number in counts.items()})
            for kind in ("tool_errors", "endings"):
                self.activity.update(
                    {(kind, k): n * trials for k, n in getattr(each, kind).items()}
                )

    def _activity(self) -> Activity | None:
        if not (trials := self.activity["trials"]):
            return None
        turns, steps, calls = (
            tidy(self.activity[k] / trials) for k in ("turns", "steps", "tool_calls")
        )
        errors, endings = (
            {key[1]: number for key, number in self.activity.most_common() if key[0] == kind}
            for kind in ("tool_errors", "endings")
        )
        return Activity(turns, steps, calls, errors, endings)

    def _add_error(self, trial: TrialRow) -> None:
        kind, cause = trial.status.removesuffix("_error"), trial.error_cause
        first = ErrorCount(kind, cause, count=0, example=trial.error.partition("\n\nTraceback")[0])
        self.errors.setdefault((kind, cause), first).count += 1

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

    def summary(self, run: Run, index: int) -> TargetSummary:
        name = run.frozen.targets[index].name
        trials = self._trials(run.trials_total // len(run.frozen.targets))
        # While trials are out, a metric for rare cases may still come into play.
        is_whole = not (trials.pending or self.stopped_early)
        unapplied = self.rules.unapplied(self.applied) if is_whole and trials.scored else []
        # It stopped early, before its thresholds were settled.
        unsettled = name in (run.early_stop or {}).get("unsettled", ())
        dropped = (run.dropped or {}).get(name)
        # Before the first reply nothing is known, but calls that all failed have cost nothing.
        is_known = self.statuses or run.status == Run.Status.FAILED
        sums = self.sums if is_known else dict.fromkeys(self.sums)
        return TargetSummary(
            name=name,
            score=tidy(self.moments[-1].mean),
            interval=tidy_interval(self.moments[-1].interval()),
            verdict=None if dropped else self._verdict(trials, unapplied, unsettled),
            dropped=dropped and Dropped(**dropped),
            unapplied_metrics=unapplied,
            outputs={key: self._output(column) for column, key in enumerate(self.rules.keys)},
            distribution=self.bins[-1],
            cases=CaseCounts(**self.kinds),
            trials=trials,
            refused=self.flags["refused"],
            cut_off=self.flags["cut_off"],
            errors=sorted(self.errors.values(), key=lambda error: -error.count),
            latency_ms=self._latency(),
            tokens=Tokens(sums["input"], sums["output"]),
            costs=Costs(tidy(sums["target"]), tidy(sums["judges"]), tidy(sums["user"])),
            activity=self._activity(),
            pass_rates=self._pass_rates(run.repeats) if run.repeats > 1 else [],
            worst_cases=[self._worst_case(run, index, case) for case in self.worst],
        )

    def _trials(self, total: int) -> TrialCounts:
        rest = total - (self.statuses.total() - self.statuses[PLAYED])
        return TrialCounts(
            total=total,
            scored=self.statuses[SCORED],
            target_errors=self.statuses[TARGET_ERROR],
            harness_errors=self.statuses[HARNESS_ERROR],
            metric_errors=self.statuses[METRIC_ERROR],
            pending=0 if self.stopped_early else rest,
            skipped=rest if self.stopped_early else 0,
        )

    def _verdict(
        self, trials: TrialCounts, unapplied: list[str], unsettled: bool
    ) -> Verdict | None:
        rules = self.rules
        error_rate = left_out(trials, rules) / max(1, trials.total - trials.skipped)
        if trials.pending or unapplied or not reaches(rules.settings.max_error_rate, error_rate):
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

    def _output(self, column: int) -> OutputSummary:
        output, moments = self.rules.outputs[self.rules.keys[column]], self.moments[column]
        mean = moments.mean
        interval = moments.interval() if output.bounded else moments.unbounded_interval()
        if self.rules.turned[column] and mean is not None and interval:
            mean, interval = 1 - mean, (1 - interval[1], 1 - interval[0])
        return OutputSummary(
            mean=tidy(mean),
            cases=moments.count,
            interval=tidy_interval(interval),
            lower_is_better=output.lower_is_better,
            in_score=column in self.rules.weights,
            threshold=self.rules.thresholds.get(column),
            distribution=self.bins[column] if output.bounded else None,
        )

    def _latency(self) -> Latency | None:
        if not self.latency.count:
            return None
        mean = round(self.latency.total / self.latency.count, 1)
        return Latency(mean, *map(self.latency.at, (50, 90, 95, 99)))

    def _pass_rates(self, repeats: int) -> list[PassRate]:
        rates = []
        for k in sorted({*(k for k in USUAL_TRIES if k < repeats), repeats}):
            tried = {each: n for each, n in self.passes_and_tries.items() if each[1] >= k}
            if cases := sum(tried.values()):
                at, every = (
                    tidy(sum(rate(k, *each) * n for each, n in tried.items()) / cases)
                    for rate in (pass_at, pass_all)
                )
                rates.append(PassRate(k, at, every, cases))
        return rates

    def _worst_case(self, run: Run, target: int, case: CaseResult) -> WorstCase:
        first = run.trial_number(case.position, target, 0)
        repeats = run.trials.filter(number__range=(first, first + run.repeats - 1))
        trial = worst_repeat(repeats.order_by("number"), self.rules)
        preview = shown_answers(run, [trial], self.rules)[trial.id].preview
        return WorstCase(case.name, case.position, tidy(case.score), preview)
