"""A new run from another's stored replies, with no call to the target."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import msgspec
from django.db.models import Count

from datasets.services import load_cases, read_file
from evalsite.core.cases.values import CaseValue
from evalsite.core.metrics.spec import MetricSpec
from evalsite.core.playing import Player
from evalsite.core.snapshot import Snapshot
from evalsite.core.spec import RequestSpec, ScoreSettings
from evalsite.core.transcript import PlayedStep
from evalsite.errors import Conflict, InvalidInput
from runs.engine.store import Batch, store_batch
from runs.models import Run, Slice
from runs.records import fingerprint, played_trial, steps_by_trial, trial_keys
from runs.results.baselines import resolve_baseline
from runs.services.creating import (
    RunOptions,
    finish_receiving,
    freeze_for,
    new_run,
    save_planned,
    select_for,
    stand_in_target,
)
from suites.models import Suite
from suites.services.freezing import pinned
from suites.services.functions import with_current_functions

CASES_AT_ONCE = 2000
TRIALS_AT_ONCE = 100


def rescore_run(
    source: Run,
    suite: Suite | None = None,
    options: RunOptions | None = None,
    *,
    actor: str,
    local: bool = False,
    is_aside: bool = False,
) -> Run:
    """Score the source's replies with a suite's present columns, metrics and cases.

    A case gets the replies of the one that asked the same, so a corrected expected value counts.
    Cases that the source did not answer are left out. A run that `is_aside` is never a baseline by
    accident.
    """
    if source.is_active:
        raise Conflict(f"Run {source.short_id} is {source.status}: let it end first.")
    suite = with_current_functions(pinned(suite or source.suite), local=local, plays=False)
    options = replace(options or RunOptions(), source=source, repeats=source.repeats)
    asked = options if suite.targets else replace(options, targets=[stand_in_target(suite)])
    snapshot = _answered_as_before(freeze_for(suite, asked, plays=False), source.frozen)
    selection = select_for(suite, snapshot)
    pairs = _pair_cases(source, selection.ids)
    if not pairs:
        raise Conflict(f"Run {source.short_id} answered none of the cases of '{suite.name}'.")
    left_out = len(selection.ids) - len(pairs)
    selection = replace(selection, ids=list(pairs), filtered=selection.filtered + left_out)
    run = new_run(suite, snapshot, selection, options, actor=actor, local=local)
    run.origin, run.is_receiving = Run.Origin.RESCORED, True
    run.partial = is_aside or source.is_partial
    save_planned(run, selection.ids, Slice.Stage.SCORE)
    try:
        _copy_replies(source, run, pairs)
    except BaseException:
        run.delete()
        raise
    return finish_receiving(run)


def judge_pairs(
    source: Run,
    against: str,
    prompt: str,
    *,
    judge: str | None = None,
    budget: float | None = None,
    actor: str,
    local: bool = False,
) -> Run:
    """A new run in which a judge compares the source's answers with another run's."""
    suite = pinned(source.suite)
    name = f"{source.name[:150]} against {against[:80]}"
    if against not in (each.name for each in source.frozen.targets):
        other = resolve_baseline(suite.project, against, suite=source.suite)
        assert other.run
        if other.run == source and not other.target:
            raise InvalidInput("A run can't be judged against itself. Name another, or RUN:TARGET.")
        pick = f":{other.target}" if other.target else ""
        name = f"{source.name[:150]} against {other.run.short_id}{pick[:80]}"
        against = other.target or "" if other.run == source else f"{other.run.id}{pick}"
    config = {"prompt": prompt, "against": against} | ({"model": judge} if judge else {})
    metrics = [MetricSpec(type="pairwise", config=config)]
    suite.spec = msgspec.structs.replace(suite.spec, metrics=metrics, score=ScoreSettings())
    options = RunOptions(name=name, budget=budget)
    try:
        return rescore_run(source, suite, options, actor=actor, local=local, is_aside=True)
    except InvalidInput as error:  # Their paths are those of a metric that nobody wrote.
        raise InvalidInput(*(each.message for each in error.problems)) from None


def _answered_as_before(snapshot: Snapshot, before: Snapshot) -> Snapshot:
    """The new snapshot, telling the truth about what was sent and to whom."""

    def as_sent(sent: list[RequestSpec], now: list[RequestSpec]) -> list[RequestSpec]:
        if len(sent) != len(now):
            raise Conflict(
                f"The run sent {len(sent)} request(s) a case, and the suite has {len(now)}: its "
                "replies don't fit. Run the suite instead."
            )
        pairs = zip(sent, now, strict=True)
        return [msgspec.structs.replace(old, columns=new.columns) for old, new in pairs]

    chains = {
        each.variant: as_sent(before.requests_of(each), snapshot.requests_of(each))
        for each in before.targets
    }
    snapshot.targets, snapshot.requests = before.targets, next(iter(chains.values()))
    snapshot.variants = {name: chain for name, chain in chains.items() if name}
    for name in ("tools", "max_steps", "user", "user_prompt", "helpers"):
        setattr(snapshot, name, getattr(before, name))
    snapshot.request_fields = before.request_fields
    snapshot.fields_read = list(dict.fromkeys([*snapshot.fields_read, *before.request_fields]))
    return snapshot


def _pair_cases(source: Run, case_ids: Sequence[int]) -> dict[int, int]:
    """Each present case's revision, to the position of the source's case that asked the same."""
    asked = source.frozen.request_fields
    answered: dict[str, dict[str, int]] = defaultdict(dict)
    played = _fully_played(source)
    for position, case in zip(played, _cases(list(played.values())), strict=True):
        answered[fingerprint(case, asked)][case.name] = position
    pairs = {}
    for case in _cases(case_ids):
        if by_name := answered.get(fingerprint(case, asked)):
            pairs[case.id] = by_name.pop(case.name if case.name in by_name else next(iter(by_name)))
    return pairs


def _fully_played(source: Run) -> dict[int, int]:
    """Cases' revisions, by position."""
    played = source.trials.values_list("position", "case_id").annotate(trials=Count("id"))
    whole = played.filter(trials=source.trials_per_case).order_by("position")
    return {position: case_id for position, case_id, _ in whole}


def _cases(case_ids: Sequence[int]) -> Iterator[CaseValue]:
    for start in range(0, len(case_ids), CASES_AT_ONCE):
        yield from load_cases(case_ids[start : start + CASES_AT_ONCE])


def _copy_replies(source: Run, run: Run, pairs: dict[int, int]) -> None:
    players = [Player(run.frozen, read_file, each) for each in range(len(run.frozen.targets))]
    case_ids, size = list(pairs), max(1, TRIALS_AT_ONCE // run.trials_per_case)
    for first in range(0, len(case_ids), size):
        cases = load_cases(case_ids[first : first + size])
        stored = _stored_steps(source, [pairs[case.id] for case in cases])
        batch = Batch()
        for position, case in enumerate(cases, first):
            for key in trial_keys(run, position, case):
                steps = stored[source.trial_number(pairs[case.id], key.target, key.repeat)]
                trial = played_trial(run, key, case, players[key.target].reread(steps), None)
                # The source paid for the replies. Their steps still tell what each call cost.
                batch.played.append(
                    trial._replace(totals=trial.totals._replace(cost=0.0, user_cost=0.0))
                )
        store_batch(run.id, batch)


def _stored_steps(source: Run, positions: list[int]) -> dict[int, list[PlayedStep]]:
    per_case = range(source.trials_per_case)
    numbers = [
        source.trial_number(each, 0, 0) + offset for each in positions for offset in per_case
    ]
    number_of = dict(source.trials.filter(number__in=numbers).values_list("id", "number"))
    steps = steps_by_trial(source, number_of)
    for step in (each for own in steps.values() for each in own):
        if source.use_cache and not step.attempts:  # 1.0 gave it the first call's timing
            step.latency_ms = step.first_token_ms = None
    return {number: steps[trial_id] for trial_id, number in number_of.items()}
