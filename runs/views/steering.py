"""Cancelling, resuming, retrying, rescoring and deleting one run."""

import math
from collections.abc import Callable
from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render

from evalsite.accounts.models import AuditEntry
from evalsite.accounts.scope import Scope
from evalsite.core.runner.budget import is_spent
from evalsite.web.forms import Form
from evalsite.web.pages import PageRequest, action, back, edit_page
from metrics.models import Evaluator
from metrics.views.evaluator_form import possible_judges
from runs import services
from runs.estimates.history import cost_to_go_on
from runs.models import Run
from runs.results.models import PinnedBaseline
from runs.review.models import ReviewQueue
from runs.services.options import evaluators_of
from runs.services.rescoring import judge_pairs
from runs.views.fields import BudgetField, evaluators_field

# A suggested budget is this many times what the whole run is expected to cost.
HEADROOM = 1.2


class BudgetForm(Form):
    budget = BudgetField(help_text="For the whole run, with what it has spent so far.")


class RescoreForm(Form):
    budget = BudgetField(help_text="Only judges are paid.")

    def prepare(self) -> None:
        if self.request.scope.all(Evaluator).exists():
            self.fields = {"evaluators": evaluators_field(), **self.fields}


class PairsForm(Form):
    prompt = forms.CharField(
        label="What makes an answer better",
        initial="Which answer is more helpful and correct?",
        widget=forms.Textarea({"rows": 3}),
    )
    judge = forms.ChoiceField(required=False)
    budget = BudgetField(help_text="The judge is asked twice for each pair. No target is called.")

    def __init__(self, request: PageRequest, run: Run) -> None:
        self.suite = run.suite
        super().__init__(request)

    def prepare(self) -> None:
        own = [("", f"The suite's: {self.suite.judge}")] if self.suite.judge else []
        judge: Any = self.fields["judge"]
        stored = self.request.scope.all(possible_judges())
        judge.choices = [*own, *((each.name, each.name) for each in stored)]


@action
def cancel(request: PageRequest, scope: Scope, pk: str) -> HttpResponse:
    run = services.cancel_run(scope.get(Run, pk), actor=scope.actor)
    messages.success(request, f"Run {run.short_id} is {run.status}. Its finished trials are kept.")
    return back(request, scope.url("run-detail", run.pk))


@edit_page
def resume(request: PageRequest, scope: Scope, pk: str) -> HttpResponse:
    return _go_on(request, scope.get(Run, pk), services.resume_run, "Resume")


@edit_page
def retry(request: PageRequest, scope: Scope, pk: str) -> HttpResponse:
    return _go_on(request, scope.get(Run, pk), services.retry_run, "Retry")


def _go_on(request: PageRequest, run: Run, service: Callable[..., Run], verb: str) -> HttpResponse:
    rest = cost_to_go_on(run, retrying=service is services.retry_run)
    whole = run.spent + rest if rest else None
    budget = run.budget
    if budget is not None and is_spent(run.spent, budget):
        budget = math.ceil(max(whole or 0, run.spent) * HEADROOM * 100) / 100
    form = BudgetForm(request, initial={"budget": budget})
    request.seen.watch({"The run's budget": run.budget})
    if run.budget is not None:
        form.fields["budget"].widget.attrs["placeholder"] = f"{run.budget:g}"
    if form.is_valid():
        with form.catching(), request.seen.saving(run):
            request.seen.require()
            if not service(run, **form.cleaned_data, actor=request.scope.actor).is_active:
                messages.info(request, f"There is nothing to {verb.lower()}.")
            return redirect(request.scope.url("run-detail", run.pk))
    context = {"title": f"{verb} run {run.short_id}", "submit": verb, "whole_cost": whole}
    return render(request, "runs/go_on.html", {"run": run, "form": form, **context})


@edit_page
def rescore(request: PageRequest, scope: Scope, pk: str) -> HttpResponse:
    source = scope.get(Run, pk)
    form = RescoreForm(request, initial={"evaluators": evaluators_of(source)})
    if form.is_valid():
        with form.catching():
            options = services.RunOptions(**form.cleaned_data)
            run = services.rescore_run(source, options=options, actor=scope.actor)
            return redirect(scope.url("run-detail", run.pk))
    return render(request, "runs/rescore.html", {"run": source, "form": form})


@edit_page
def pairwise(request: PageRequest, scope: Scope, pk: str) -> HttpResponse:
    source = scope.get(Run, pk)
    form = PairsForm(request, source)
    if form.is_valid():
        with form.catching():
            against = request.GET.get("against", "pinned")
            run = judge_pairs(source, against, **form.cleaned_data, actor=scope.actor)
            return redirect(scope.url("run-detail", run.pk))
    context = {"title": "Ask a judge which answers are better", "form": form, "submit": "Judge"}
    return render(request, "dialog.html", context)


def delete_unless_changed(request: PageRequest, runs: list[Run]) -> None:
    """A run's progress is no news. That it is new, resumed, pinned or being reviewed is."""
    ids = [run.pk for run in runs]
    pins = PinnedBaseline.objects.filter(run__in=ids)
    queues = ReviewQueue.objects.filter(run__in=ids)
    entries = AuditEntry.objects.filter(object_id__in=[str(each) for each in ids])
    resumed = entries.filter(action__in=("resume", "retry"))
    with request.seen.unchanged(*pins, queues, resumed, Run.objects.filter(pk__in=ids)):
        for run in runs:
            services.delete_run(run, actor=request.scope.actor)


@action
def delete(request: PageRequest, scope: Scope, pk: str) -> HttpResponse:
    run = scope.get(Run, pk)
    done = f"Deleted run {run.short_id}."
    suite_runs = scope.url("suite-runs", run.suite_id)
    delete_unless_changed(request, [run])
    messages.success(request, done)
    on_its_page = str(pk) in request.headers.get("Referer", "")
    return redirect(suite_runs) if on_its_page else back(request, suite_runs)
