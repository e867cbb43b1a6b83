"""A run's summary, and the exit code that follows from it."""

from collections.abc import Callable
from time import perf_counter
from typing import Any

from django.core.cache import cache
from django.db import transaction
from django.utils import timezone

from evalsite.core.snapshot import EDITION
from evalsite.storage import unless_busy
from runs.models import Run
from runs.results.cases import is_stored, pack
from runs.results.models import Analysis, CaseBlock
from runs.results.rules import Rules
from runs.results.tally import TargetTally, known_sum, tidy
from runs.results.trials import CaseFolder, CaseResult, stretches
from runs.results.turns import shown_answers, worst_repeat
from runs.sequential.savings import savings

Summary = dict[str, Any]

PASSED, FAILED, COULD_NOT_TELL = 0, 1, 3
_WORTH_SHARING = 10_000
# A smaller run needs no head start, and a larger one would keep a worker from its leases.
_WORTH_PREPARING = range(20_000, 200_001)
_WORST_FIRST = ("incomplete", "fail", "pass", None)


def summarise(run: Run) -> Summary:
    """Work the summary out from the stored trials, in one pass. Right for a run in any status."""
    return _summarise(run, lambda target, index, cases: None)


def store_summary(run: Run) -> Summary:
    """Keep the results of a run that has stopped, compared with its baseline if it has one."""

    def keep(target: int, index: int, cases: list[CaseResult]) -> None:
        pack(run, target, index, cases).save()

    with transaction.atomic():
        # Two workers may both find that theirs was the last slice.
        Run.objects.filter(pk=run.pk).update(updated_at=timezone.now())
        CaseBlock.objects.filter(run=run).delete()
        Analysis.objects.filter(run=run).delete()
        summary = _summarise(run, keep)
        run.summary, run.score, run.cost = summary, summary["score"], summary["cost"]
        run.verdict = summary["verdict"] or ""
        run.save(update_fields=["summary", "score", "verdict", "cost", "updated_at"])
    if run.has_baseline:
        # Imported here because comparisons are made of summaries, and most runs have no baseline.
        from runs.results.baselines import attach_comparisons

        summary = attach_comparisons(run)
    if run.trials_total in _WORTH_PREPARING and run.status == Run.Status.COMPLETED:
        from runs.results.preparing import prepare_pages

        transaction.on_commit(lambda: prepare_pages(run), robust=True)
    return summary


def summary_of(run: Run) -> Summary:
    """The stored summary of a run that has stopped, or else the summary so far."""
    if is_stored(run) and _baseline_has_changed(run):
        from runs.results.baselines import attach_comparisons

        return attach_comparisons(run, refreshing=True)
    return own_summary(run)


def _baseline_has_changed(run: Run) -> bool:
    """A retry or a resume of the baseline changes what this run is held against."""
    if run.baseline_id is None:
        return False
    compared_at = run.summary.get("compared_at") or run.finished_at
    return not Run.objects.filter(pk=run.baseline_id, finished_at__lte=compared_at).exists()


def own_summary(run: Run) -> Summary:
    """As `summary_of`, but its comparisons may be out of date."""
    if is_stored(run):
        return _with_state(run, run.summary)
    if not run.is_active or run.trials_played < _WORTH_SHARING:
        return summarise(run)
    # Pages and pipelines ask again and again, and must not keep the server busy with a large run.
    key = f"summary-so-far:{run.pk}"
    summary = None
    with unless_busy():  # the cache deletes what it finds expired
        summary = cache.get(key)
    if summary is None:
        began = perf_counter()
        summary = summarise(run)
        with unless_busy():
            cache.set(key, summary, 2 + 10 * (perf_counter() - began))
    return _with_state(run, summary)


def exit_code(summary: Summary) -> int:
    """An incomplete run can't tell; otherwise any failure comes before an open question."""
    if summary["verdict"] == "incomplete" or summary["status"] != Run.Status.COMPLETED:
        return COULD_NOT_TELL
    if summary["verdict"] == "fail":
        return FAILED
    comparisons = [each["comparison"] for each in summary["targets"] if "comparison" in each]
    is_open = summary.get("unpaired_targets") or (summary["early_stop"] or {}).get("unsettled")
    return comparison_exit_code(comparisons, is_open=bool(is_open))


def comparison_exit_code(comparisons: list[dict[str, Any]], *, is_open: bool = False) -> int:
    """`is_open`: something else is not known, such as how a target with no partner did."""
    codes = set(map(_comparison_code, comparisons))
    if FAILED in codes:
        return FAILED
    return COULD_NOT_TELL if is_open or COULD_NOT_TELL in codes else PASSED


def _comparison_code(comparison: dict[str, Any]) -> int:
    if comparison["difference"] is None:
        return COULD_NOT_TELL
    if "within_margin" in comparison:
        return {True: PASSED, False: FAILED, None: COULD_NOT_TELL}[comparison["within_margin"]]
    if comparison["verdict"] == "worse":
        return FAILED
    return COULD_NOT_TELL if comparison.get("incomplete") else PASSED


def _summarise(run: Run, keep: Callable[[int, int, list[CaseResult]], None]) -> Summary:
    rules = Rules(run.frozen)
    folder = CaseFolder(rules)
    tallies = [TargetTally(rules, stopped_early=bool(run.early_stop)) for _ in run.frozen.targets]
    for index, by_target in enumerate(stretches(run)):
        for target, trials in enumerate(by_target):
            cases = folder.fold(trials)
            tallies[target].add(trials, cases)
            if cases:
                keep(target, index, cases)
    total = run.trials_total // len(tallies)
    unsettled = (run.early_stop or {}).get("unsettled", ())
    failed = run.status == Run.Status.FAILED
    targets = [
        tally.summary(
            target.name, total, run.repeats, unsettled=target.name in unsettled, failed=failed
        )
        for tally, target in zip(tallies, run.frozen.targets, strict=True)
    ]
    for index, figures in enumerate(targets):
        for case in figures["worst_cases"]:
            first = run.trial_number(case["position"], index, 0)
            repeats = run.trials.filter(number__range=(first, first + run.repeats - 1))
            trial = worst_repeat(repeats.order_by("number"), rules)
            case["preview"] = shown_answers(run, [trial], rules)[trial.id].preview
    return _with_state(run, _whole(run, targets))


def _with_state(run: Run, summary: Summary) -> Summary:
    summary = summary | _state(run)
    return summary | {"exit_code": exit_code(summary)}


def _whole(run: Run, targets: list[dict[str, Any]]) -> Summary:
    scores = [target["score"] for target in targets if target["score"] is not None]
    return {
        "id": str(run.id),
        "suite": run.frozen.name,
        **_state(run),
        "verdict": min((target["verdict"] for target in targets), key=_WORST_FIRST.index),
        "score": min(scores, default=None),
        "threshold": run.frozen.score.threshold,
        "pass_mark": Rules(run.frozen).pass_mark,
        "cost": tidy(known_sum(cost for target in targets for cost in target["costs"].values())),
        "saved": savings(run, targets),
        "repeats": run.repeats,
        "edition": EDITION,
        "cases": {
            "selected": run.cases_selected,
            "invalid": run.cases_invalid,
            "filtered": run.cases_filtered,
        },
        "trials": {
            name: sum(target["trials"][name] for target in targets) for name in targets[0]["trials"]
        },
        "targets": targets,
    }


def _state(run: Run) -> Summary:
    """What may change after the summary is stored."""
    return {
        "name": run.name,
        "status": str(run.status),
        "stop_reason": str(run.stop_reason) or None,
        "stop_message": run.stop_message or None,
        "early_stop": run.early_stop,
        "started_at": run.started_at and run.started_at.isoformat(),
        "finished_at": run.finished_at and run.finished_at.isoformat(),
    }
