"""Cancelling, resuming, retrying and deleting runs."""

from collections import defaultdict
from datetime import timedelta

from django.db import transaction
from django.db.models import Count, Exists, OuterRef, Q, QuerySet
from django.utils import timezone

from evalsite.accounts import audit
from evalsite.core.playing import OVER_BUDGET
from evalsite.core.runner.budget import is_spent
from evalsite.errors import Conflict, InvalidInput, Problem
from runs.engine.leases import revoke_expired_leases, revoke_leases
from runs.engine.lifecycle import settle
from runs.models import Run, Score, Slice, Step, Trial
from runs.services.creating import check_budget, wake_workers
from suites.services.functions import check_functions

ONLY_RETRIED = "Its errors were retried. Resume the run for the trials that it never got to."


def cancel_run(run: Run, *, actor: str) -> Run:
    """Stop a run, keeping the trials that have finished."""
    reason = Run.StopReason.CANCELLED
    cancelled = Run.objects.filter(id=run.id, status__in=Run.ACTIVE).update(
        status=Run.Status.CANCELLING, stop_reason=reason, stop_message=f"Cancelled by {actor}."
    )
    if cancelled:
        audit.record(actor, "cancel", run)
        revoke_expired_leases()
        settle(run.id)
    run.refresh_from_db()
    if not cancelled:
        raise Conflict(f"Run {run.short_id} has ended already: it is {run.status}.")
    return run


def resume_run(run: Run, *, actor: str, budget: float | None = None, local: bool = False) -> Run:
    """Go on with what is missing. A `local` caller takes the run from whoever holds it."""
    with transaction.atomic():
        run = _locked(run)
        if run.is_active and run.is_for_workers and not local:
            raise Conflict(f"Run {run.short_id} is {run.status} already.")
        first_stage = Slice.Stage.PLAY if run.origin == Run.Origin.PLAYED else Slice.Stage.SCORE
        if run.trials_finished < run.trials_total:  # a retry may have set these aside
            run.slices.filter(only__isnull=False).update(only=None, stage=first_stage)
        if run.origin == Run.Origin.PLAYED:
            run.standing_stop = None
            if (
                not run.is_active
                and (cut_short := run.trials.filter(error_cause=OVER_BUDGET)).exists()
            ):
                _send_back(run, cut_short, Slice.Stage.PLAY)
                _forget(cut_short)
        # A race that is over is resumed for all that it skipped.
        if run.race and run.status == Run.Status.COMPLETED:
            if run.trials_finished < run.trials_total:
                run.slices.update(stage=Slice.Stage.PLAY)
            run.race, run.dropped = False, None
        if run.is_active or _unfinished(run).exists():
            _reopen(run, actor, "resume", budget, local)
    return run


def retry_run(run: Run, *, actor: str, budget: float | None = None, local: bool = False) -> Run:
    """Call the target again where it failed, and score again where a metric did.

    Trials that the run never got to are left for a resume.
    """
    with transaction.atomic():
        run = _locked(run)
        if run.is_active:
            raise Conflict(f"Run {run.short_id} is {run.status}: let it end, or resume it.")
        unscored = run.trials.filter(status=Trial.Status.METRIC_ERROR)
        unplayed = run.trials.filter(status__in=Trial.UNANSWERED)
        if run.origin != Run.Origin.PLAYED:  # its replies were never ours to ask for
            unplayed = unplayed.none()
        if unscored.exists() or unplayed.exists():
            if run.trials_finished < run.trials_total and not run.early_stop:
                _set_the_rest_aside(run, unscored | unplayed)
            _send_back(run, unscored, Slice.Stage.SCORE)
            _send_back(run, unplayed, Slice.Stage.PLAY)
            unscored.update(status=Trial.Status.PLAYED, outputs={}, error="", error_cause="")
            _forget(unplayed)
            _reopen(run, actor, "retry", budget, local)
    return run


def delete_run(run: Run, *, actor: str) -> None:
    """Whoever works on the run loses its lease with it, and stops."""
    with transaction.atomic():
        if Run.objects.filter(pk=run.pk, pin__isnull=False).exists():
            raise Conflict(
                f"Run {run.short_id} is the pinned baseline of the suite '{run.suite}'. "
                "Pin another run, or unpin it, before you delete it."
            )
        audit.record(actor, "delete", run)
        run.delete()


def end_abandoned_runs() -> None:
    """Mark the runs of commands that were killed, so that a dead run never looks alive."""
    revoke_expired_leases()
    quiet_since = timezone.now() - timedelta(minutes=10)
    # A pending one may be a moment old, or still being filled with replies.
    begun = ~Q(status=Run.Status.PENDING) | Q(updated_at__lt=quiet_since)
    abandoned = Run.objects.filter(begun, ~Run.FOR_WORKERS, status__in=Run.ACTIVE, leases=None)
    for run in abandoned.only("id"):
        run.request_stop(Run.StopReason.INTERRUPTED, "The command that played it was killed.")
        settle(run.id)


def _locked(run: Run) -> Run:
    return Run.objects.select_for_update(no_key=True).get(id=run.id)


def _unfinished(run: Run) -> QuerySet[Slice]:
    return run.slices.filter(stage__lt=Slice.Stage.DONE)


def _send_back(run: Run, trials: QuerySet[Trial], stage: Slice.Stage) -> None:
    """Put the slices that hold these trials back to an earlier stage."""
    first = OuterRef("first") * run.trials_per_case
    end = first + run.cases_per_slice * run.trials_per_case
    holds_one = Exists(trials.filter(number__gte=first, number__lt=end))
    run.slices.filter(holds_one, stage__gt=stage).update(stage=stage)


def _set_the_rest_aside(run: Run, errors: QuerySet[Trial]) -> None:
    """Leave only these trials to be done, and those that an earlier retry did not get to."""
    if run.stop_reason and not run.standing_stop:
        run.standing_stop = {
            "reason": Run.StopReason.CANCELLED,
            "message": ONLY_RETRIED,
            "left_out": run.trials_total - run.trials_finished,
        }
    _unfinished(run).filter(only__isnull=True).update(only=[], stage=Slice.Stage.DONE)
    size, numbers = run.cases_per_slice, defaultdict(list)
    for position, number in errors.values_list("position", "number").iterator():
        numbers[position - position % size].append(number)
    for each in run.slices.filter(only__isnull=False).only("run", "first", "only").iterator():
        if each.first in numbers:
            only = sorted({*each.only, *numbers[each.first]})
            Slice.objects.filter(id=each.id).update(only=only)


def _forget(trials: QuerySet[Trial]) -> None:
    Score.objects.filter(trial__in=trials).delete()
    Step.objects.filter(trial__in=trials).delete()
    trials.only("id").delete()


def _reopen(run: Run, actor: str, action: str, budget: float | None, local: bool) -> None:
    if budget is not None:
        run.budget = budget
    plays = run.slices.filter(stage=Slice.Stage.PLAY).exists()
    check_functions(run.frozen, local=local, plays=plays)
    if run.budget is not None:
        check_budget(run.frozen, run.budget, plays=plays)
        _check_money_left(run, run.budget, plays=plays)
    if run.early_stop:  # a retry asks the question again; a resume wants all the cases
        run.until_decided, run.early_stop = run.until_decided and action == "retry", None
    revoke_leases(run.leases.all())
    _recount(run)
    run.status, run.local, run.is_receiving = Run.Status.PENDING, local, False
    run.worked_until = run.worked_until or run.finished_at
    run.stop_reason, run.stop_message, run.finished_at = "", "", None
    run.summary, run.score, run.verdict = None, None, ""
    run.save()
    audit.record(actor, action, run)
    if not local:
        wake_workers()


def _check_money_left(run: Run, budget: float, *, plays: bool) -> None:
    """Rule-based metrics cost nothing, so they need none."""
    pays = plays or any(metric.judged for metric in run.frozen.metrics)
    if pays and is_spent(run.spent, budget):
        message = f"The run has spent ${run.spent:.4g} of ${budget:g}: give a larger budget."
        raise InvalidInput(Problem(message, ("budget",)))


def _recount(run: Run) -> None:
    counts = run.trials.aggregate(
        played=Count("id"),
        finished=Count("id", filter=~Q(status=Trial.Status.PLAYED)),
        errored=Count("id", filter=Q(status__in=Trial.ERRORS)),
    )
    run.trials_played, run.trials_finished = counts["played"], counts["finished"]
    run.trials_errored = counts["errored"]
