"""The list of queues, drawing one, and its calibration page."""

from typing import Any

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render

from evalsite.accounts.scope import Scope
from evalsite.web.pages import PageRequest, action, edit_page, page
from runs.models import Run
from runs.results.views.context import run_context
from runs.review.calibration import calibrate
from runs.review.corrected import corrected_scores
from runs.review.judges import ReviewedOutput, choose_judge
from runs.review.labels import progress, waiting_for
from runs.review.models import ReviewQueue
from runs.review.queues import create_queue, delete_queue, queues_for, update_queue
from runs.review.views.forms import NewQueueForm, QueueSettingsForm
from runs.review.views.grids import QueueGrid

RECENT_RUNS = 12


def queue_context(scope: Scope, pk: Any) -> dict[str, Any]:
    """What `review/queue_base.html` needs."""
    queue = scope.get(ReviewQueue.objects.select_related("run"), pk)
    waiting = waiting_for(queue, scope.actor).count()
    return {"queue": queue, "progress": progress(queue), "waiting": waiting}


@page
def review_list(request: PageRequest, scope: Scope) -> HttpResponse:
    queues = scope.all(ReviewQueue.objects.select_related("run").defer("run__summary"))
    return render(request, "review/list.html", {"grid": QueueGrid(request, queues)})


@page
def run_review(request: PageRequest, scope: Scope, pk: Any) -> HttpResponse:
    context = run_context(request, scope, pk)
    scores = {each.queue: each for each in corrected_scores(context["run"])}
    context["queues"] = [
        {"queue": queue, "progress": progress(queue), "score": scores.get(str(queue.id))}
        for queue in queues_for(context["run"])
    ]
    context["can_draw"] = not context["run"].is_active and bool(ReviewedOutput.all(context["run"]))
    return render(request, "review/run.html", context)


@edit_page
def review_choose_run(request: PageRequest, scope: Scope) -> HttpResponse:
    ended = scope.all(Run).filter(score__isnull=False).select_related("suite").defer("summary")
    return render(request, "review/choose_run.html", {"runs": ended[:RECENT_RUNS]})


@edit_page
def review_create(request: PageRequest, scope: Scope, pk: Any) -> HttpResponse:
    run = scope.get(Run, pk)
    form = NewQueueForm(request, run, initial={"output": choose_judge(run).key})
    if form.is_valid():
        with form.catching():
            queue = create_queue(run, **form.cleaned_data, actor=scope.actor)
            return redirect(scope.url("review-next", queue.pk))
    context = {"title": f"Draw a sample of {run}", "form": form, "submit": "Draw and label"}
    return render(request, "dialog.html", context)


@page
def review_detail(request: PageRequest, scope: Scope, pk: Any) -> HttpResponse:
    context = queue_context(scope, pk)
    reveal = "reveal" in request.GET
    report = calibrate(context["queue"], reveal=reveal)
    versions = report["versions"]
    asked = [each for each in versions if str(each["number"]) == request.GET.get("version")]
    shown = next(iter(asked or versions[-1:]), None)
    context |= {"report": report, "shown": shown, "reveal": reveal}
    return render(request, "review/calibration.html", context)


@edit_page
def review_edit(request: PageRequest, scope: Scope, pk: Any) -> HttpResponse:
    queue = scope.get(ReviewQueue, pk)
    present = {name: getattr(queue, name) for name in QueueSettingsForm.base_fields}
    form = QueueSettingsForm(request, initial=present, edits=queue)
    if form.is_valid():
        with form.catching(), form.saving():
            update_queue(queue, **form.cleaned_data, actor=scope.actor)
            return redirect(scope.url("review-detail", queue.pk))
    return render(request, "dialog.html", {"title": "Queue settings", "form": form})


@action
def review_delete(request: PageRequest, scope: Scope, pk: Any) -> HttpResponse:
    queue = scope.get(ReviewQueue, pk)
    with request.seen.unchanged(queue):
        delete_queue(queue, actor=scope.actor)
    messages.success(request, "The queue is deleted. Its labels are kept.")
    return redirect(scope.url("review-list"))
