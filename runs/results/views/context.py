"""What every tab of the run page shows."""

from typing import Any
from urllib.parse import urlencode

from evalsite.accounts.scope import Scope
from evalsite.storage import unless_busy
from evalsite.web.pages import PageRequest
from runs.models import Run
from runs.results.listing import target_index
from runs.results.models import PinnedBaseline
from runs.results.summaries import summary_of
from runs.services.control import end_abandoned_runs


def run_context(request: PageRequest, scope: Scope, pk: Any) -> dict[str, Any]:
    """What `results/run_base.html` needs, for any tab of the run page."""
    run = scope.get(Run.objects.select_related("suite"), pk)
    if run.is_active and not run.is_for_workers:
        with unless_busy():
            end_abandoned_runs()
        run.refresh_from_db()
    summary = summary_of(run)
    # Nobody opens a race for one that it dropped.
    winner = summary.ranking[0].name if summary.ranking and summary.targets[0].dropped else None
    index = target_index(run, request.GET.get("target") or winner)
    pinned_id = PinnedBaseline.objects.filter(suite=run.suite).values_list("run", flat=True).first()
    return {
        "run": run,
        "summary": summary,
        "target_index": index,
        "target": summary.targets[index],
        # Each tab stays with the target that was chosen.
        "of_target": f"?{urlencode({'target': request.GET['target']})}"
        if request.GET.get("target")
        else "",
        "is_pinned": pinned_id == run.pk,
        "pinned_id": pinned_id,
        "can_pin": run.status == Run.Status.COMPLETED
        and run.score is not None
        and not run.is_partial,
    }
