"""Multiplies a run's calls by the rates that past runs or a sample showed."""

import math
from collections import Counter
from dataclasses import dataclass

from evalsite.core.metrics.spec import FrozenMetric
from evalsite.core.snapshot import Snapshot
from evalsite.core.targets.calls import Usage
from evalsite.core.targets.prices import cost_of, has_price
from evalsite.core.targets.spec import FrozenTarget
from runs.engine.cache import reads_timing
from runs.estimates.history import past_rates
from runs.estimates.rates import Rate, Rates, evaluations_a_trial, spread_cases, steps_a_trial
from runs.results.tally import known_sum
from runs.services.creating import RunOptions, freeze_for, select_for
from suites.models import Suite

CASES_COUNTED = 1000


@dataclass(frozen=True)
class Part:
    """A target, or a judged metric. `basis` is None where nothing was measured."""

    name: str
    calls: int
    cost: float | None
    priced: bool
    basis: str | None


@dataclass(frozen=True)
class CaseCounts:
    selected: int
    invalid: int
    filtered: int


@dataclass(frozen=True)
class Estimate:
    """Whatever is unknown is None, and so is every sum of it."""

    suite: str
    cases: CaseCounts
    repeats: int
    trials: int
    calls: int
    cost: float | None
    seconds: float | None
    targets: list[Part]
    user: Part | None
    judges: list[Part]
    notes: list[str]

    @property
    def parts(self) -> list[Part]:
        return [*self.targets, *filter(None, [self.user]), *self.judges]

    @property
    def basis_note(self) -> str:
        bases = {part.basis for part in self.parts}
        if None in bases:
            names = ", ".join(part.name for part in self.parts if not part.basis)
            return f"No past run shows the cost or time of {names}. A sample can measure them."
        sources = {"past runs": "this suite's past runs", "sample": "a sample, measured just now"}
        return f"From {' and '.join(text for key, text in sources.items() if key in bases)}."


def estimate_run(
    suite: Suite, options: RunOptions | None = None, sample: Rates | None = None
) -> Estimate:
    """Calls nothing. What a `sample` showed replaces what past runs did."""
    options = options or RunOptions()
    snapshot = freeze_for(suite, options)
    selection = select_for(suite, snapshot, options)
    rates = past_rates(suite, snapshot).updated_by(sample or Rates())
    cases = spread_cases(selection.ids, CASES_COUNTED)
    trials_each = len(selection.ids) * snapshot.run.repeats
    steps = [steps_a_trial(snapshot, target, cases) for target in snapshot.targets]
    known = [rates.targets.get(each.name) for each in snapshot.targets]
    if snapshot.user:  # Until a conversation has been seen, each is taken to be as long as it may.
        steps = [[(each and each.turns) or snapshot.user.max_turns] for each in known]
    user = _user_part(snapshot, trials_each, steps, known)
    targets = [
        _target_part(target, trials_each * sum(sent), rates.targets.get(target.name))
        for target, sent in zip(snapshot.targets, steps, strict=True)
    ]
    judges = [
        _judge_part(snapshot, metric, trials_each, steps, rates.metrics.get(metric.name))
        for metric in snapshot.metrics
        if metric.judged
    ]
    parts = [*targets, *filter(None, [user]), *judges]
    cost = known_sum(part.cost for part in parts)
    return Estimate(
        suite=suite.name,
        cases=CaseCounts(len(selection.ids), selection.invalid, selection.filtered),
        repeats=snapshot.run.repeats,
        trials=trials_each * len(targets),
        calls=sum(part.calls for part in parts),
        cost=cost,
        seconds=_seconds(snapshot, trials_each, targets, judges, rates),
        targets=targets,
        user=user,
        judges=judges,
        notes=rates.notes + _notes(snapshot, options, cost),
    )


def _cost(count: float, rate: Rate | None, models: list[FrozenTarget]) -> float | None:
    if rate:
        return None if rate.cost is None else count * rate.cost
    is_free = models and all(cost_of(each.spec, Usage(1, 1)) == 0 for each in models)
    return 0.0 if is_free else None


def _target_part(target: FrozenTarget, turns: float, rate: Rate | None) -> Part:
    cost, calls = _cost(turns, rate, [target]), turns * (rate.calls_a_turn if rate else 1)
    return Part(
        target.name, round(calls), cost, has_price(target.spec), rate.basis if rate else None
    )


def _user_part(
    snapshot: Snapshot, trials_each: int, steps: list[list[float]], rates: list[Rate | None]
) -> Part | None:
    if snapshot.user is None:
        return None
    model, most = snapshot.helpers[str(snapshot.user.target)], snapshot.user.max_turns
    calls = trials_each * sum(min(sum(each) + 1, most) for each in steps)
    cost = known_sum(each and each.user_cost for each in rates)
    basis = rates[0].basis if rates[0] and rates[0].turns else None
    cost = _cost(calls, None, [model]) if cost is None else cost * trials_each
    return Part(model.name, round(calls), cost, has_price(model.spec), basis)


def _judge_part(
    snapshot: Snapshot,
    metric: FrozenMetric,
    trials_each: int,
    steps: list[list[float]],
    rate: Rate | None,
) -> Part:
    if metric.condition and rate and rate.evaluations_a_step:
        evaluations = trials_each * sum(map(sum, steps)) * rate.evaluations_a_step
    else:
        evaluations = trials_each * sum(
            evaluations_a_trial(snapshot, target, metric, sent)
            for target, sent in zip(snapshot.targets, steps, strict=True)
        )
    models = [each for each in (metric.judge, metric.embeddings) if each]
    return Part(
        metric.name,
        round(evaluations * max(1, metric.judge_calls)),
        _cost(evaluations, rate, models),
        all(has_price(each.spec) for each in models),
        rate.basis if rate else None,
    )


def _seconds(
    snapshot: Snapshot, trials_each: int, targets: list[Part], judges: list[Part], rates: Rates
) -> float | None:
    """As long as the tightest limit needs, on workers that have nothing else to do."""
    judging = rates.judging_seconds if judges else 0
    if judging is None or any(part.basis is None for part in (*targets, *judges)):
        return None
    a_trial = [
        (rate.seconds or 0) * each.calls / rate.calls_a_turn / trials_each
        for each in targets
        for rate in [rates.targets[each.name]]
    ]
    playing = sum(a_trial) / len(a_trial)
    waves = math.ceil(trials_each * len(targets) / snapshot.run.concurrency)
    bounds = [waves * playing, waves * judging, max(a_trial)]
    for target, part, seconds in zip(snapshot.targets, targets, a_trial, strict=True):
        bounds.append(_time_under_limits(target, part.calls, trials_each * seconds))
    return max(
        bounds + _judges_bounds(snapshot, judges, trials_each * len(targets) * judging)
    ) + min(playing, judging)


def _judges_bounds(snapshot: Snapshot, judges: list[Part], busy_seconds: float) -> list[float]:
    models = {metric.name: metric.judge for metric in snapshot.metrics if metric.judge}
    calls: Counter[str] = Counter()
    for part in judges:
        if part.name in models:
            calls[models[part.name].id] += part.calls
    return [_time_under_limits(each, calls[each.id], busy_seconds) for each in models.values()]


def _time_under_limits(target: FrozenTarget, calls: int, busy_seconds: float) -> float:
    limits = target.spec.limits
    return max(
        busy_seconds / (limits.concurrency or math.inf),
        60 * calls / (limits.requests_per_minute or math.inf),
    )


def _notes(snapshot: Snapshot, options: RunOptions, cost: float | None) -> list[str]:
    notes = []
    if options.use_cache and reads_timing(snapshot):
        notes.append("A metric reads the time that calls take, so no cached reply is reused.")
    elif options.use_cache:
        notes.append("Replies that the cache holds take no call, so the run may need less.")
    if options.until_decided:
        notes.append("The run stops once the comparison is decided, so it may need less.")
    if snapshot.user:
        notes.append("The time leaves out the simulated user's calls.")
    if snapshot.tools:
        notes.append(f"With tools, a turn takes from 1 to {snapshot.max_steps} calls.")
    if options.race:
        notes.append(
            "A race stops playing each one that is shown to be worse, so it may need less."
        )
    if options.budget is not None and cost and cost > options.budget:
        share = options.budget / cost
        notes.append(f"The budget will stop the run after about {share:.0%} of its trials.")
    return notes
