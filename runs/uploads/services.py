"""An upload: a run that a pipeline plays, and that the workers score once it is whole.

While it is open, its run is pending and `is_receiving`, which keeps the workers away.
"""

from dataclasses import replace
from typing import IO, Any

import msgspec
from django.db import transaction
from django.utils import timezone

from datasets.services import load_cases
from evalsite.accounts.models import Project
from evalsite.core.cases.values import CaseValue
from evalsite.core.functions.signature import Signature
from evalsite.core.grading import learn_outputs
from evalsite.core.snapshot import Snapshot
from evalsite.core.targets.credentials import check_for_credentials
from evalsite.core.targets.spec import FrozenTarget
from evalsite.errors import Conflict, InvalidInput, Problem, suggest
from evalsite.jsontext import storable
from evalsite.targets.grants import is_shared
from runs.engine.lifecycle import settle
from runs.engine.store import Batch, store_batch
from runs.models import Run, Slice
from runs.records import played_trial, trial_keys
from runs.services import RunOptions, delete_run
from runs.services.creating import finish_receiving, freeze_for, new_run, save_planned, select_for
from runs.services.options import with_baseline
from runs.uploads.trials import check_scores, check_steps, parse_trials
from suites.models import Suite
from suites.services.freezing import pin, pinned
from suites.services.transfer import upload_suite

STOP_REASONS = (Run.StopReason.INTERRUPTED, Run.StopReason.BUDGET, Run.StopReason.TARGET)
UNSCORED = "Resume the run to score the replies that arrived."


def open_upload(
    suite: Suite,
    options: RunOptions,
    *,
    baseline: str | None = None,
    target: str | None = None,
    target_url: str | None = None,
    actor: str,
) -> Run:
    """Freeze the suite and pin its cases. `target_url` is recorded here, and never called."""
    suite = pinned(suite)
    if target:
        options = replace(options, only=[_named(suite, target)])
    snapshot = freeze_for(suite, options)
    for metric in snapshot.metrics:
        if metric.python and (metric.judged or not metric.is_uploaded):
            message = (
                "A pipeline scores only with the functions of its own file, and with no judge."
            )
            raise InvalidInput(f"Metric '{metric.name}': {message}")
    if target_url:
        snapshot.targets = _moved(snapshot.targets, target_url)
    options = with_baseline(suite, options, baseline)
    selection = select_for(suite, snapshot, options)
    run = new_run(suite, snapshot, selection, options, actor=actor)
    run.origin, run.is_receiving, run.started_at = Run.Origin.IMPORTED, True, timezone.now()
    save_planned(run, selection.ids, Slice.Stage.SCORE)
    return run


@transaction.atomic
def open_file_upload(
    project: Project,
    file: IO[bytes],
    options: RunOptions,
    *,
    cases: IO[bytes] | None = None,
    prompts: dict[str, str] | None = None,
    functions: dict[str, Signature] | None = None,
    overwrite: bool = False,
    actor: str,
    **choices: str | None,
) -> Run:
    """An upload of a suite file, in the history of the stored suite of its name."""
    suite = sent_suite(
        project,
        file,
        cases=cases,
        prompts=prompts,
        functions=functions,
        overwrite=overwrite,
        actor=actor,
    )
    return open_upload(suite, options, **choices, actor=actor)


@transaction.atomic
def sent_suite(
    project: Project,
    file: IO[bytes],
    *,
    cases: IO[bytes] | None,
    prompts: dict[str, str] | None,
    functions: dict[str, Signature] | None,
    overwrite: bool,
    actor: str,
) -> Suite:
    """A pipeline's suite file, pinned. The stored suite of its name stays as it is, unless
    `overwrite` makes it follow the file."""
    suite, _ = upload_suite(
        project,
        file,
        cases=cases,
        prompts=prompts,
        functions=functions,
        overwrite=True,
        follow=True,
        as_copy=not overwrite,
        actor=actor,
    )
    return pin(suite)


def _named(suite: Suite, name: str) -> str:
    """A pipeline is told of no target but the suite's own."""
    own = [each.name for each in suite.targets]
    targets = [*own, *suite.spec.variants, *suite.spec.column_names(own)]
    if name not in targets:
        message = f"Suite '{suite.name}' has no target '{name}'.{suggest(name, targets)}"
        raise InvalidInput(Problem(message, ("target",)))
    return name


def _moved(targets: list[FrozenTarget], url: str) -> list[FrozenTarget]:
    if len({each.id for each in targets}) > 1:
        names = ", ".join(each.name for each in targets)
        message = f"Another address is for one target: name one of {names}."
        raise InvalidInput(Problem(message, ("target",)))
    if problems := list(check_for_credentials({"url": url})):
        raise InvalidInput(*problems)
    # The address is the uploader's, and nothing that this server was allowed to call.
    moved = msgspec.structs.replace
    return [
        moved(each, spec=moved(each.spec, url=url, command=[], env=[]), public_only=is_shared())
        for each in targets
    ]


class PlannedCases:
    """A run's pinned cases as a sequence that can be paged."""

    def __init__(self, run: Run) -> None:
        self._run = run

    def __len__(self) -> int:
        return self._run.cases_selected

    def __getitem__(self, part: slice) -> list[dict[str, Any]]:
        cases = cases_at(self._run, list(range(len(self))[part]))
        return [
            {"position": position, "name": case.name, "data": case.data, "turns": case.turns}
            for position, case in cases.items()
        ]


def cases_at(run: Run, positions: list[int]) -> dict[int, CaseValue]:
    size = run.cases_per_slice
    firsts = {position - position % size for position in positions}
    plan = dict(run.slices.filter(first__in=firsts).values_list("first", "case_ids"))
    ids = {at: plan[at - at % size][at % size] for at in positions}
    return dict(zip(ids, load_cases(list(ids.values())), strict=True))


def add_trials(run: Run, document: Any) -> Run:
    """Store all or none. A trial that was sent before is kept as it was.

    Any call, even with no trials, shows that the pipeline is still alive.
    """
    trials = parse_trials(document, run)
    cases = cases_at(run, [trial.position for trial in trials])
    batch = Batch()
    for index, trial in enumerate(trials):
        check_steps(index, trial, cases[trial.position], run)
        check_scores(index, trial, run)
        keys = trial_keys(run, trial.position, cases[trial.position])
        key = keys[trial.target * run.repeats + trial.repeat]
        batch.played.append(
            played_trial(run, key, cases[trial.position], trial.steps, None, trial.scores)
        )
    with transaction.atomic():
        hold_open(run)
        snapshot = msgspec.convert(run.snapshot, Snapshot)
        if learn_outputs(snapshot, [grade for trial in trials for grade in trial.scores]):
            batch.snapshot = msgspec.to_builtins(snapshot)
        store_batch(run.id, batch)
    run.refresh_from_db()
    return run


@transaction.atomic
def finish_upload(run: Run, *, stop_reason: str = "", stop_message: str = "") -> Run:
    """Hand a whole upload to the workers, or end one that stopped short. Safe to repeat."""
    if not _touch(run):
        return run
    missing = run.trials_total - run.trials_played
    if not missing:
        return finish_receiving(run)
    if not stop_reason:
        raise Conflict(f"{missing:,} trial(s) are missing. Send them, or give a `stop_reason`.")
    if stop_reason == Run.StopReason.BUDGET:  # the pipeline has left money for the scores
        standing = {"reason": stop_reason, "message": storable(stop_message), "left_out": missing}
        Run.objects.filter(id=run.id).update(standing_stop=standing)
        return finish_receiving(run)
    advice = UNSCORED if run.trials_played > run.trials_finished else ""
    run.request_stop(Run.StopReason(stop_reason), f"{stop_message} {advice}".strip())
    settle(run.id)
    run.refresh_from_db()
    return run


@transaction.atomic
def discard_upload(run: Run, *, actor: str) -> None:
    hold_open(run)
    delete_run(run, actor=actor)


def _touch(run: Run) -> bool:
    """Whether the upload is open. If so it is locked, and won't be taken for abandoned."""
    still_open = Run.objects.filter(id=run.id, is_receiving=True, status=Run.Status.PENDING)
    touched = still_open.update(updated_at=timezone.now())
    run.refresh_from_db()
    return bool(touched)


def hold_open(run: Run) -> None:
    if not _touch(run):
        state = (
            "being scored" if run.status in (Run.Status.PENDING, Run.Status.RUNNING) else run.status
        )
        raise Conflict(f"The upload is closed: run {run.short_id} is {state}.")
