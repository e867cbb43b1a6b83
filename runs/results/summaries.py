"""Stores a run's summary when it stops, and keeps its comparison with the baseline up to date."""

from contextlib import nullcontext

from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from evalsite.core.summary import Summary, exit_code
from evalsite.errors import InvalidInput
from evalsite.storage import unless_busy
from runs.models import Run
from runs.models.run import MONITOR
from runs.results.analyses import unless_slow
from runs.results.cases import case_results, is_stored
from runs.results.models import Analysis, CaseBlock, CaseCause, Explanation, Headline
from runs.results.tally import own_summary, summarise

# A smaller run needs no head start, and a larger one would keep a worker from its leases.
_WORTH_PREPARING = range(20_000, 200_001)


def summary_of(run: Run) -> Summary:
    """The stored summary of a run that has stopped, or else the summary so far."""
    if is_stored(run) and _baseline_has_changed(run):
        with unless_slow(False):  # no page can do without it
            return _attach_comparisons(run, refreshing=True)
    return own_summary(run)


def store_summary(run: Run) -> Summary:
    """Keep the results of a run that has stopped, compared with its baseline if it has one."""
    with transaction.atomic():
        # Two workers may both find that theirs was the last slice.
        Run.objects.filter(pk=run.pk).update(updated_at=timezone.now())
        CaseBlock.objects.filter(run=run).delete()
        Analysis.objects.filter(run=run).delete()
        Headline.objects.filter(Q(run=run) | Q(base=run)).delete()
        summary = summarise(run, store_cases=True)
        _forget_causes_of_the_mended(run)
        run.summary, run.score, run.cost = summary.as_json(), summary.score, summary.cost
        run.verdict = summary.verdict or ""
        run.save(update_fields=["summary", "score", "verdict", "cost", "updated_at"])
    if run.has_baseline:
        summary = _attach_comparisons(run)
    if run.trials_total in _WORTH_PREPARING and run.status == Run.Status.COMPLETED:
        transaction.on_commit(lambda: _prepare_pages(run), robust=True)
    elif not run.local and run.created_by != MONITOR and run.trials_total < _WORTH_PREPARING.start:
        transaction.on_commit(lambda: _prepare_headline(run), robust=True)
    return summary


def _forget_causes_of_the_mended(run: Run) -> None:
    """A retry may turn a failure into a pass."""
    for explanation in Explanation.objects.filter(run=run):
        failing = {each.position for each in case_results(run, explanation.target, "failing")}
        assigned = explanation.assigned.values_list("pk", "position")
        mended = [key for key, position in assigned if position not in failing]
        CaseCause.objects.filter(pk__in=mended).delete()


def _baseline_has_changed(run: Run) -> bool:
    """A retry or a resume of the baseline changes what this run is held against."""
    if run.baseline_id is None:
        return False
    compared_at = own_summary(run).compared_at or run.finished_at
    return not Run.objects.filter(pk=run.baseline_id, finished_at__lte=compared_at).exists()


def _attach_comparisons(run: Run, *, refreshing: bool = False) -> Summary:
    """Add a `comparison` to each target of the summary that has a partner, and keep it.

    A reader that is `refreshing` it does not wait for the database.
    """
    # Most runs have no baseline, and start sooner without all that comparing needs.
    from runs.results.baselines import baseline_of, compare_with, targets_left_out

    summary, baseline = own_summary(run), baseline_of(run)
    summary.compared_at = timezone.now().isoformat()
    try:
        comparisons = compare_with(baseline, run, margin=run.margin) if baseline else []
    except InvalidInput:  # no target has a partner, which `unpaired_targets` says
        comparisons = []
    by_target = {each.candidate.target: each.without_lists() for each in comparisons}
    for target in summary.targets:
        target.comparison = None if target.dropped else by_target.get(target.name)
    summary.unpaired_targets = targets_left_out(run, comparisons, None)
    summary.exit_code = exit_code(summary)
    run.summary = summary.as_json()
    # Not while the baseline is still changing, nor over a retry that has begun meanwhile.
    if not (run.baseline and run.baseline.is_active):
        unchanged = Run.objects.filter(pk=run.pk, finished_at=run.finished_at)
        with unless_busy() if refreshing else nullcontext():
            unchanged.update(summary=run.summary)
    return summary


def _prepare_headline(run: Run) -> None:
    """A command does not wait for this: the first page that lists its run works it out."""
    from runs.results.headlines import keep_headline

    keep_headline(run)


def _prepare_pages(run: Run) -> None:
    """The answers are remembered, so that nobody waits for a pass over a large run's cases."""
    from runs.results.baselines import usual_sides
    from runs.results.comparisons import compare_sides
    from runs.results.stability import stability, target_names
    from runs.results.trends import recent_runs

    _prepare_headline(run)
    base, candidate = usual_sides(run)
    if base:
        compare_sides(base, candidate)
    if len(runs := recent_runs(run.suite)) > 1:
        stability(runs, next(iter(target_names(runs)), None))
