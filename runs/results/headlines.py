"""What lists say of a run: its interval, and how it stands against the run that it is held to."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Annotated, Any

import msgspec
from django.db import IntegrityError
from msgspec import Struct

from evalsite.core.summary import Bounds, Comparison, ComparisonVerdict, Id, Summary, about
from evalsite.errors import InvalidInput
from evalsite.storage import unless_busy
from runs.models import Run
from runs.results.baselines import Baseline, compare_with, pinned_run
from runs.results.models import Headline
from runs.results.tally import own_summary
from runs.results.trends import completed_runs

# Comparing this many keeps a page waiting for about as long as drawing it does.
TRIALS_WHILE_WAITING = 10_000
_TRIALS_A_RUN = 1000  # what reading a run costs, however small it is


class Change(Struct):
    """Of the target that did worst."""

    verdict: ComparisonVerdict
    difference: float
    interval: Bounds
    sentence: str
    has_worse_slice: bool
    target: str
    base: Annotated[Id | None, about("Null for a file.")]
    base_target: str
    against: Annotated[str, about("`the baseline`, or with none `the run before`.")]


class RunHeadline(Struct):
    interval: Bounds | None
    targets: int
    change: Change | None


def headlines_of(run_ids: Iterable[Any], *, patient: bool = False) -> dict[Any, RunHeadline]:
    """Of runs that have ended. Unless `patient`, those that would take long are left out."""
    wanted = list(run_ids)
    kept = Headline.objects.filter(run__in=wanted).values_list("run", "facts")
    found = {run_id: msgspec.convert(facts, RunHeadline) for run_id, facts in kept}
    if not (missing := [each for each in wanted if each not in found]):
        return found
    ended = Run.objects.filter(pk__in=missing, summary__isnull=False).exclude(status__in=Run.ACTIVE)
    left = TRIALS_WHILE_WAITING
    for run_id, trials in ended.values_list("pk", "trials_total"):
        if patient or trials <= left:
            left -= max(trials, _TRIALS_A_RUN)
            found |= {run.pk: keep_headline(run) for run in ended.filter(pk=run_id)}
    return found


def keep_headline(run: Run) -> RunHeadline:
    summary = own_summary(run)
    base, against = (run.baseline, "the baseline") if run.has_baseline else _usual_base(run)
    comparisons = [each.comparison for each in summary.targets if each.comparison]
    if base:  # It may have been retried since the summary's comparison. A file can't have been.
        with suppress(InvalidInput):  # they share no target's name
            held_to = Baseline(base, target=run.baseline_target or None)
            comparisons = list(compare_with(held_to, run, margin=run.margin))
    headline = RunHeadline(
        _interval(summary), len(summary.targets), _worst(comparisons, summary, against)
    )
    unchanged = Run.objects.filter(pk=run.pk, finished_at=run.finished_at)
    if not (base and base.is_active) and unchanged.exists():
        with suppress(IntegrityError), unless_busy():  # a run was deleted meanwhile
            values = {"base": base, "facts": msgspec.to_builtins(headline)}
            Headline.objects.update_or_create(run=run, defaults=values)
    return headline


def _usual_base(run: Run) -> tuple[Run | None, str]:
    pinned = pinned_run(run.suite)
    if pinned and pinned.created_at < run.created_at:
        base, against = pinned, "the baseline"
    else:
        earlier = completed_runs(run.suite).filter(Run.WHOLE, created_at__lt=run.created_at)
        base, against = earlier.first(), "the run before"  # type: ignore[assignment]
    # The same replies under other metrics tell nothing of the target.
    has_its_replies = base and run.origin == Run.Origin.RESCORED and run.source_id == base.pk
    is_aside = any(each.is_pairwise for each in run.frozen.metrics) and run.partial
    return (None if has_its_replies or is_aside else base), against


def _interval(summary: Summary) -> list[float] | None:
    return next((each.interval for each in summary.targets if each.score == summary.score), None)


def _worst(comparisons: list[Comparison], summary: Summary, against: str) -> Change | None:
    dropped = {each.name for each in summary.targets if each.dropped}
    changes = [
        Change(
            each.verdict,
            each.difference,
            each.interval,
            each.sentence + " The runs were scored by different rules." * (not each.same_rules),
            any(found.difference < 0 for found in each.slices or ()),
            each.candidate.target,
            each.base.run,
            each.base.target,
            against,
        )
        for each in comparisons
        if each.difference is not None and each.interval and each.candidate.target not in dropped
    ]
    return min(
        changes,
        key=lambda each: (each.verdict != "worse", not each.has_worse_slice, each.difference),
        default=None,
    )
