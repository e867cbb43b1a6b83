"""The dialogs that ask a judge why a run's cases fail, and that rename its causes."""

from typing import Any
from urllib.parse import urlencode

from django import forms
from django.http import HttpResponse
from django.shortcuts import redirect, render

from evalsite.accounts.scope import Scope
from evalsite.core.explaining import LONGEST_NAME
from evalsite.web.forms import Form
from evalsite.web.pages import PageRequest, back, edit_page
from metrics.views.evaluator_form import possible_judges
from runs.models import Run
from runs.results.listing import target_index
from runs.results.models import find_cause
from runs.services.explaining import quote, rename_cause, start_explaining, usual_judge
from runs.views.fields import BudgetField
from suites.models import Suite


class ExplainForm(Form):
    judge = forms.ChoiceField(required=False)
    budget = BudgetField(help_text="It stops once it has cost this much. No target is called.")


class CauseForm(Form):
    name = forms.CharField(
        max_length=LONGEST_NAME,
        help_text="The name of another cause merges the two, in every run. “other” drops it.",
        widget=forms.TextInput({"list": "cause-names", "autocomplete": "off"}),
    )


@edit_page
def explain(request: PageRequest, scope: Scope, pk: str) -> HttpResponse:
    run = scope.get(Run, pk)
    target, own = target_index(run, request.GET.get("target")), usual_judge(run)
    choices = [("", f"The suite's: {own.name}")] if own else []
    choices += [(each.name, each.name) for each in scope.all(possible_judges())]
    chosen = request.GET.get("judge", choices[0][0] if choices else "")
    form = ExplainForm(request, initial={"judge": chosen})
    judge: Any = form.fields["judge"]
    judge.choices = choices
    query = urlencode({"target": run.frozen.targets[target].name})
    judge.widget.attrs |= {
        "hx-get": f"{request.path}?{query}",
        "hx-select": "#quote",
        "hx-target": "#quote",
        "hx-swap": "outerHTML",
    }
    if form.is_valid():
        with form.catching():
            start_explaining(run, target, **form.cleaned_data, actor=scope.actor)
            return redirect(f"{scope.url('run-detail', run.pk)}?{query}")
    chosen = getattr(form, "cleaned_data", {}).get("judge", chosen)
    price = quote(run, target, chosen) if choices else None
    return render(request, "runs/explain.html", {"form": form, "quote": price})


@edit_page
def cause_edit(request: PageRequest, scope: Scope, pk: str, cause_id: str) -> HttpResponse:
    suite = scope.get(Suite, pk)
    cause = find_cause(suite, str(cause_id))
    form = CauseForm(request, initial={"name": cause.name}, edits=cause)
    if form.is_valid():
        with form.catching(), form.saving():
            rename_cause(cause, form.cleaned_data["name"], actor=scope.actor)
            return back(request, scope.url("suite-trends", suite.pk))
    context = {"form": form, "cause": cause, "others": suite.causes.exclude(pk=cause.pk)}
    return render(request, "runs/cause.html", context)
