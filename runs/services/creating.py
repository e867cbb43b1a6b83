"""Makes a run from a suite as it is now."""

import math
import random
from array import array
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
from django.db import connection, transaction

from datasets.revisions import values_of
from datasets.services import Selection, select_cases
from evalsite.accounts import audit
from evalsite.core.checks.metrics import check_case_inputs
from evalsite.core.grading import judges_of
from evalsite.core.snapshot import Snapshot
from evalsite.core.spec import RunSettings
from evalsite.core.targets.prices import has_price
from evalsite.errors import Conflict, InvalidInput, Problem, TooLarge
from evalsite.jsontext import to_json
from evalsite.storage import insert_rows
from evalsite.targets.models import Target
from evalsite.targets.services import open_endpoint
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
    targets: Sequence[Target] | None = None
    evaluators: Sequence[Evaluator] = ()
    config: RunConfig | None = None
    source: Run | None = None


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
        for target in (*snapshot.targets, *judges_of(snapshot)):
            open_endpoint(target, local=True)
    selection = select_for(suite, snapshot)
    run = new_run(suite, snapshot, selection, options, actor=actor, local=local)
    case_ids = selection.ids
    if options.until_decided:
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
        targets=None if options.targets is None else list(options.targets),
        extra_metrics=[metric_for_evaluator(each) for each in options.evaluators],
    )
    snapshot.run = _overridden(snapshot.run, options)
    if options.budget is not None:
        check_budget(snapshot, options.budget, plays=plays)
    return snapshot


def select_for(suite: Suite, snapshot: Snapshot) -> Selection:
    assert suite.dataset, "a suite without cases can't be frozen"
    selection = select_cases(suite.dataset, snapshot.dataset_version, snapshot.filter)
    if not selection.ids:
        raise Conflict(
            f"Suite '{suite.name}' has no case to run: {selection.invalid} invalid, "
            f"{selection.filtered} left out by the run condition."
        )
    if problems := check_case_inputs(snapshot, values_of(selection.ids)):
        raise InvalidInput(*problems)
    return selection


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
        cases_selected=len(selection.ids),
        cases_invalid=selection.invalid,
        cases_filtered=selection.filtered,
        trials_total=total,
        **fields,
    )


@transaction.atomic
def save_planned(run: Run, case_ids: Sequence[int], stage: Slice.Stage) -> None:
    """Stores the run with its slices. `case_ids` are revisions, in the order to take them in."""
    run.save(force_insert=True)
    run_key, size = Run._meta.pk.get_db_prep_value(run.id, connection), run.cases_per_slice
    rows = [
        (run_key, first, to_json(list(case_ids[first : first + size])), int(stage), 0, 0)
        for first in range(0, len(case_ids), size)
    ]
    insert_rows(Slice, ("run_id", "first", "case_ids", "stage", "crashes", "strikes"), rows)
    audit.record(run.created_by, "start", run)


def check_budget(snapshot: Snapshot, budget: float, *, plays: bool = True) -> None:
    """Work that `plays` nothing pays only judges."""
    if not 0 < budget < math.inf:
        raise InvalidInput(Problem("A budget is a number of US dollars above 0.", ("budget",)))
    paid = [*snapshot.targets, *judges_of(snapshot)] if plays else judges_of(snapshot)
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
