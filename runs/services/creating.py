"""Makes a run from a suite as it is now."""

import math
import random
from array import array
from collections.abc import Sequence
from dataclasses import dataclass, replace
from hashlib import blake2b
from heapq import nsmallest
from typing import Any

import msgspec
from django.db import connection, transaction

from datasets.revisions import values_of
from datasets.services import Selection, select_cases
from evalsite.accounts import audit
from evalsite.core.cases.conversations import INPUT
from evalsite.core.checks.metrics import check_case_inputs
from evalsite.core.grading import judges_of
from evalsite.core.metrics.spec import Against
from evalsite.core.snapshot import Snapshot
from evalsite.core.spec import RequestSpec, RunSettings, column_name
from evalsite.core.targets.prices import has_price
from evalsite.core.targets.spec import TargetSpec
from evalsite.errors import Conflict, InvalidInput, NotFound, Problem, TooLarge, suggest
from evalsite.jsontext import to_json
from evalsite.storage import insert_rows
from evalsite.targets.models import Target
from evalsite.targets.services import find_target, open_endpoint
from metrics.models import Evaluator
from metrics.resolving import metric_for_evaluator
from runs.models import Run, RunConfig, Slice
from suites.models import Suite
from suites.services import freeze
from suites.services.freezing import pinned
from suites.services.functions import check_functions, with_current_functions

MOST_TRIALS = 100_000_000


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """What one run may do otherwise than its suite says."""

    name: str = ""
    repeats: int | None = None
    concurrency: int | None = None
    budget: float | None = None
    use_cache: bool = False
    baseline: Run | None = None
    baseline_target: str = ""
    margin: float | None = None
    until_decided: bool = False
    race: bool = False
    limit: int | None = None
    case_names: Sequence[str] = ()
    targets: Sequence[Target] | None = None
    only: Sequence[str] = ()  # targets, variants or `target/variant`s; or else stored targets
    evaluators: Sequence[Evaluator] = ()
    config: RunConfig | None = None
    source: Run | None = None

    @property
    def needs_baseline(self) -> bool:
        """In a race, a margin is among its own targets."""
        return self.until_decided or (self.margin is not None and not self.race)


def start_run(suite: Suite, options: RunOptions | None = None, *, actor: str) -> Run:
    """Create a run for the workers."""
    run = create_run(suite, options, actor=actor, local=False)
    wake_workers()
    return run


def wake_workers() -> None:
    from runs.tasks import call_a_worker  # commands don't load the queue

    transaction.on_commit(call_a_worker, robust=True)


def finish_receiving(run: Run) -> Run:
    """All replies are stored, so the run can be scored: by its command, or by the workers."""
    Run.objects.filter(id=run.id).update(is_receiving=False)
    run.refresh_from_db()
    if not run.local:
        wake_workers()
    return run


def create_run(
    suite: Suite, options: RunOptions | None = None, *, actor: str, local: bool = True
) -> Run:
    """Create a run. A `local` one is left to its creator, who plays it with `play_here`."""
    suite, options = pinned(suite), options or RunOptions()
    suite = with_current_functions(suite, local=local, plays=options.targets is None)
    snapshot = freeze_for(suite, options)
    check_functions(snapshot, local=local, plays=True)
    if local:  # a key that is missing here is a mistake to report, not a run that failed
        for target in (*snapshot.called, *judges_of(snapshot)):
            open_endpoint(target, local=True)
    selection = select_for(suite, snapshot, options)
    run = new_run(suite, snapshot, selection, options, actor=actor, local=local)
    case_ids = selection.ids
    if options.until_decided or options.race:
        # Only a random order makes the first cases a fair sample. The run's id is the seed.
        case_ids = array("q", case_ids)
        random.Random(run.id.int).shuffle(case_ids)
    save_planned(run, case_ids, Slice.Stage.PLAY)
    return run


def freeze_for(suite: Suite, options: RunOptions, *, plays: bool = True) -> Snapshot:
    """The suite as this run would see it."""
    _check_options(options)
    snapshot = freeze(
        suite,
        targets=_targets_for(suite, options),
        extra_metrics=[metric_for_evaluator(each) for each in options.evaluators],
    )
    snapshot.targets = [
        each for each in snapshot.targets if _is_chosen(each.name, each.variant, options)
    ]
    if options.race and len(snapshot.targets) < 2:
        raise InvalidInput(Problem("A race needs several targets or variants.", ("race",)))
    snapshot.run = _overridden(snapshot.run, options)
    if options.budget is not None:
        check_budget(snapshot, options.budget, plays=plays)
    return snapshot


def stand_in_target(suite: Suite) -> Target:
    """For a suite with no target, which only scores what was answered elsewhere."""
    spec, fields = suite.spec, [each.name for each in suite.fields]
    # One for whole conversations has no question either, which a model would need.
    is_mute = spec.requests[0] == RequestSpec(columns=spec.requests[0].columns)
    is_plain = is_mute and not (spec.tools or spec.user or INPUT in fields)
    target = Target(project=suite.project)
    target.spec = TargetSpec(
        name="imported", model="imported", protocol="http" if is_plain else "chat"
    )
    return target


def column_names(suite: Suite, options: RunOptions) -> list[str]:
    """What the run's targets will be called."""
    targets = _targets_for(suite, options) or suite.targets
    names = ((column_name(t.name, name), name) for t in targets for name in suite.spec.chains)
    return [name for name, variant in names if _is_chosen(name, variant, options)]


def _targets_for(suite: Suite, options: RunOptions) -> list[Target] | None:
    """None for the suite's own."""
    targets, spec = list(options.targets or suite.targets), suite.spec
    names = [each.name for each in targets]
    known = [*names, *spec.variants, *spec.column_names(names)]
    for name in (each for each in dict.fromkeys(options.only) if each not in known):
        try:
            targets.append(find_target(suite.project, name))
        except NotFound:
            hint = suggest(name, known) or f" It has: {', '.join(spec.column_names(names))}."
            message = f"Suite '{suite.name}' has no target or variant '{name}'.{hint}"
            raise InvalidInput(Problem(message, ("target",))) from None
    return None if options.targets is None and targets == suite.targets else targets


def _is_chosen(column: str, variant: str, options: RunOptions) -> bool:
    target = column.removesuffix(f"/{variant}") if variant else column
    return not options.only or not {column, target, variant}.isdisjoint(options.only)


def link_pairwise(snapshot: Snapshot, suite: Suite) -> None:
    """Finds what each pairwise metric's `against` names: a target of this run, or another run."""
    names = [each.name for each in snapshot.targets]
    for metric in (each for each in snapshot.metrics if each.is_pairwise):
        if (written := metric.config["against"]) in names:
            metric.against = Against(names.index(written))
            continue
        from runs.results.baselines import resolve_baseline  # most runs start without it

        try:
            other = resolve_baseline(suite.project, written, suite=suite)
            assert other.run
            theirs = [each.name for each in other.run.frozen.targets]
            other.check(theirs)
        except NotFound as error:
            hint = f"This run has {', '.join(names)}. {error}"
            raise InvalidInput(f"Metric '{metric.name}' is against '{written}'. {hint}") from None
        if len(theirs) > 1 and not other.target:
            hint = f"Pick one with RUN:TARGET, such as {written}:{theirs[0]}."
            raise InvalidInput(
                f"Metric '{metric.name}' is against a run of several targets. {hint}"
            )
        metric.against = Against(theirs.index(other.target or theirs[0]), str(other.run.id))
    if (
        len({each.against for each in snapshot.metrics if each.against and not each.against.run})
        > 1
    ):
        raise InvalidInput(
            "A suite's pairwise metrics must all be against the same one of its targets."
        )


def select_for(suite: Suite, snapshot: Snapshot, options: RunOptions | None = None) -> Selection:
    assert suite.dataset, "a suite without cases can't be frozen"
    selection = select_cases(suite.dataset, snapshot.dataset_version, snapshot.filter)
    if not selection.ids:
        raise Conflict(
            f"Suite '{suite.name}' has no case to run: {selection.invalid} invalid, "
            f"{selection.filtered} left out by the run condition."
        )
    if options and (options.limit or options.case_names):
        selection = _narrowed(selection, options)
    if problems := check_case_inputs(snapshot, values_of(selection.ids)):
        raise InvalidInput(*problems)
    return selection


def _narrowed(selection: Selection, options: RunOptions) -> Selection:
    """A sample is the cases whose names hash lowest. So it is the same in every run, a larger one
    holds a smaller, and a new case changes at most one of its members."""
    ids = {case.name: case.id for case in values_of(selection.ids)}
    for name in (each for each in options.case_names if each not in ids):
        hint = suggest(name, list(ids)[:10_000])
        raise InvalidInput(Problem(f"The run has no case '{name}'.{hint}", ("case",)))
    names = list(dict.fromkeys(options.case_names)) or list(ids)
    sample = nsmallest(
        options.limit or len(names), names, key=lambda n: blake2b(n.encode()).digest()
    )
    chosen = {ids[name] for name in sample}
    kept = array("q", (each for each in selection.ids if each in chosen))
    left_out = len(selection.ids) - len(kept)
    return replace(
        selection, ids=kept, filtered=selection.filtered + left_out, is_partial=bool(left_out)
    )


def new_run(
    suite: Suite,
    snapshot: Snapshot,
    selection: Selection,
    options: RunOptions,
    *,
    actor: str,
    **fields: Any,
) -> Run:
    """An unsaved run of the selected cases."""
    total = len(selection.ids) * len(snapshot.targets) * snapshot.run.repeats
    if total > MOST_TRIALS:
        raise TooLarge(f"A run may have {MOST_TRIALS:,} trials; this one would have {total:,}.")
    link_pairwise(snapshot, suite)
    if options.race and any(each.against and not each.against.run for each in snapshot.metrics):
        message = "A race might drop the one that the pairwise metric is against. Use a stored run."
        raise InvalidInput(Problem(message, ("race",)))
    return Run(
        project_id=suite.project_id,
        suite=suite,
        dataset_id=snapshot.dataset_id,
        created_by=actor,
        name=options.name or (options.config or suite).name,
        snapshot=msgspec.to_builtins(snapshot),
        evaluator_ids=[str(each.id) for each in options.evaluators],
        config=options.config,
        source=options.source,
        repeats=snapshot.run.repeats,
        budget=options.budget,
        use_cache=options.use_cache,
        baseline=options.baseline,
        has_baseline=options.baseline is not None,
        baseline_target=options.baseline_target,
        margin=options.margin,
        until_decided=options.until_decided,
        race=options.race,
        partial=selection.is_partial,
        cases_selected=len(selection.ids),
        cases_invalid=selection.invalid,
        cases_filtered=selection.filtered,
        trials_total=total,
        **fields,
    )


@transaction.atomic
def save_planned(
    run: Run, case_ids: Sequence[int], stage: Slice.Stage, *, audited: bool = True
) -> None:
    """Stores the run with its slices. `case_ids` are revisions, in the order to take them in."""
    run.save(force_insert=True)
    run_key, size = Run._meta.pk.get_db_prep_value(run.id, connection), run.cases_per_slice
    rows = [
        (run_key, first, to_json(list(case_ids[first : first + size])), int(stage), 0, 0)
        for first in range(0, len(case_ids), size)
    ]
    insert_rows(Slice, ("run_id", "first", "case_ids", "stage", "crashes", "strikes"), rows)
    if audited:
        audit.record(run.created_by, "start", run)


def check_budget(snapshot: Snapshot, budget: float, *, plays: bool = True) -> None:
    """Work that `plays` nothing pays only judges."""
    if not 0 < budget < math.inf:
        raise InvalidInput(Problem("A budget is a number of US dollars above 0.", ("budget",)))
    user = [snapshot.helpers[str(snapshot.user.target)]] if snapshot.user else []
    paid = [*snapshot.targets, *user, *judges_of(snapshot)] if plays else judges_of(snapshot)
    if unpriced := [target.name for target in paid if not has_price(target.spec)]:
        message = (
            f"A budget can't be kept, because the price of '{unpriced[0]}' is unknown. "
            "Give the target a `price`."
        )
        raise InvalidInput(Problem(message, ("budget",)))


def _check_options(options: RunOptions) -> None:
    if options.margin is not None and not 0 <= options.margin <= 1:
        raise InvalidInput(Problem("A margin is from 0 to 1; 0.02 is two points.", ("margin",)))
    if options.until_decided and options.baseline is None:
        raise InvalidInput(Problem("Stopping when decided needs a baseline.", ("until_decided",)))
    if options.until_decided and options.race:
        raise InvalidInput(Problem("A run is a race, or stops when decided, not both.", ("race",)))
    if options.limit is not None and options.limit < 1:
        raise InvalidInput(Problem("A sample has at least one case.", ("limit",)))


def _overridden(settings: RunSettings, options: RunOptions) -> RunSettings:
    for name in ("repeats", "concurrency"):
        if (value := getattr(options, name)) is not None:
            try:
                settings = msgspec.convert(
                    msgspec.to_builtins(settings) | {name: value}, RunSettings
                )
            except msgspec.ValidationError as error:
                reason = str(error).partition(" - at ")[0].replace("`int`", "a whole number")
                raise InvalidInput(Problem(f"{reason}.", (name,))) from None
    return settings
