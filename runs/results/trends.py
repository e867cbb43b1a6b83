"""How a suite's results have moved from run to run."""

from datetime import datetime
from itertools import pairwise
from typing import Any

from django.db.models import QuerySet

from evalsite.core.statistics.scores import reaches
from evalsite.core.summary import OutputSummary, Summary, TargetSummary
from evalsite.core.wording import misses_threshold, own_threshold
from runs.models import Run
from runs.results.changes import changes_between, kinds_of
from suites.models import Suite

USUAL_WINDOW = 30
WIDEST_WINDOW = 200


def completed_runs(suite: Suite) -> QuerySet[Run]:
    """Newest first."""
    return Run.objects.filter(suite=suite, status=Run.Status.COMPLETED, summary__isnull=False)


def recent_runs(suite: Suite, window: int = USUAL_WINDOW) -> list[Run]:
    """The latest completed runs, oldest first. A rescore stands beside the run that it scored."""
    runs = list(completed_runs(suite)[:window])
    if all(run.origin != Run.Origin.RESCORED for run in runs):
        return runs[::-1]
    history = {
        each.id: each
        for each in suite.runs.values_list("id", "origin", "source", "created_at", named=True)
    }

    def answered_at(run: Run) -> tuple[datetime, datetime]:
        first = history[run.id]
        while first.origin == Run.Origin.RESCORED and first.source in history:
            first = history[first.source]
        return first.created_at, run.created_at

    return sorted(runs, key=answered_at)


def trends(suite: Suite, runs: list[Run]) -> dict[str, Any]:
    """Runs are held against today's threshold, so that the figure agrees with the chart's line."""
    threshold = suite.spec.score.threshold
    changes = [[], *(_changes(*pair) for pair in pairwise(runs))]
    points = [_point(run, changed) for run, changed in zip(runs, changes, strict=False)]
    whole = [run for run in runs if not run.is_partial]
    played = (run for run in whole if run.origin != Run.Origin.RESCORED)
    seconds = [run.duration.total_seconds() for run in played if run.duration is not None]
    scores = [each.score for run in whole for each in stored_targets(run) if each.score is not None]
    passed = None if threshold is None else sum(_meets(run, threshold) for run in whole)
    return {
        "threshold": threshold,
        "average_seconds": sum(seconds) / len(seconds) if seconds else None,
        "score_range": [min(scores), max(scores)] if scores else None,
        "latest_score": whole[-1].score if whole else None,
        "whole_runs": len(whole),
        "passed_runs": passed,
        "passed_share": passed / len(whole) if whole and passed is not None else None,
        "runs": points,
    }


def stored_targets(run: Run) -> list[TargetSummary]:
    """Read from the run's summary alone, which is much smaller than its snapshot."""
    return Summary.from_json(run.summary).targets


def _outputs(run: Run) -> list[OutputSummary]:
    return [output for target in stored_targets(run) for output in target.outputs.values()]


def has_own_thresholds(run: Run) -> bool:
    return any(map(own_threshold, _outputs(run)))


def _meets(run: Run, threshold: float) -> bool:
    if run.verdict == "incomplete" or any(map(misses_threshold, _outputs(run))):
        return False
    return run.score is not None and reaches(run.score, threshold)


def _changes(before: Run, after: Run) -> list[str]:
    old, new = ([target.name for target in stored_targets(run)] for run in (before, after))
    pairs = [(old.index(name), at) for at, name in enumerate(new) if name in old] or [(0, 0)]
    return kinds_of(
        [each for pair in pairs for each in changes_between(before.snapshot, after.snapshot, pair)]
    )


def _point(run: Run, changes: list[str]) -> dict[str, Any]:
    return {
        "id": str(run.id),
        "name": run.name,
        "created_at": run.created_at.isoformat(),
        "verdict": run.verdict or None,
        "partial": run.is_partial,
        "rescored": run.origin == Run.Origin.RESCORED,
        "changes": changes,
        "targets": [
            {
                **{key: getattr(target, key) for key in ("name", "score", "interval", "verdict")},
                "outputs": {
                    name: {
                        key: getattr(output, key) for key in ("mean", "interval", "lower_is_better")
                    }
                    for name, output in target.outputs.items()
                },
            }
            for target in stored_targets(run)
        ],
    }
