"""The Run dialog, for a suite, a run configuration or a rerun."""

from dataclasses import asdict, replace
from typing import Any

import msgspec
from django import forms
from django.core import signing
from django.http import HttpResponse
from django.shortcuts import redirect, render

from datasets.services import select_cases
from evalsite.accounts.scope import Scope
from evalsite.core.spec import MOST_REPEATS
from evalsite.errors import InvalidInput
from evalsite.web.forms import Form
from evalsite.web.pages import PageRequest, edit_page
from metrics.models import Evaluator
from runs.estimates.estimate import estimate_run
from runs.estimates.history import USUAL_SAMPLE, take_sample
from runs.estimates.rates import Rates
from runs.models import Run, RunConfig
from runs.services import RunOptions, start_run
from runs.services.creating import freeze_for
from runs.services.options import evaluators_of, options_of, rerun_options, with_baseline
from runs.views.fields import AgentsField, BudgetField, baseline_choices, evaluators_field
from suites.models import Suite
from suites.services.freezing import notices


class RunForm(Form):
    repeats = forms.IntegerField(
        label="Number of runs per test case", min_value=1, max_value=MOST_REPEATS, required=False
    )
    concurrency = forms.IntegerField(label="Calls at once", min_value=1, required=False)
    budget = BudgetField()
    use_cache = forms.BooleanField(
        label="Reuse cached replies",
        required=False,
        help_text="A request that an earlier run with the cache made is not sent again.",
    )
    baseline = forms.ChoiceField(label="Compare with", required=False)
    margin = forms.FloatField(
        label="Margin",
        required=False,
        min_value=0,
        max_value=1,
        widget=forms.NumberInput({"placeholder": "None"}),
        help_text="Asks if the run is at most this much worse. 0.02 is two points.",
    )
    until_decided = forms.BooleanField(
        label="Stop when decided",
        required=False,
        help_text="Takes the cases in random order, and stops once the comparison is settled.",
    )
    race = forms.BooleanField(
        label="Race",
        required=False,
        help_text="Stops playing each target or variant once it is shown to be worse.",
    )
    race_margin = forms.FloatField(
        label="Good enough within",
        required=False,
        min_value=0,
        max_value=1,
        widget=forms.NumberInput({"placeholder": "None"}),
        help_text="Lets a race among equals end. 0.05 is five points.",
    )
    limit = forms.IntegerField(
        label="Cases to sample",
        min_value=1,
        required=False,
        widget=forms.NumberInput({"placeholder": "All cases"}),
    )
    name = forms.CharField(label="Run name", max_length=255, required=False)

    def __init__(self, request: PageRequest, suite: Suite, usual: RunOptions) -> None:
        self.suite, self.usual = suite, usual
        initial = {
            "repeats": usual.repeats or suite.spec.run.repeats,
            "concurrency": suite.spec.run.concurrency,
            "budget": usual.budget,
            "targets": suite.targets,
            "evaluators": usual.evaluators,
        }
        super().__init__(request, initial=initial)

    def prepare(self) -> None:
        self.fields["name"].widget.attrs["placeholder"] = (self.usual.config or self.suite).name
        self.baselines = dict(baseline_choices(self.suite))
        baseline: Any = self.fields["baseline"]
        baseline.choices = {"": "No baseline"} | self.baselines
        agents = AgentsField(self.suite, others=False, label="Targets")
        if self.usual.config is None and len({*agents.own, *agents.linked}) > 1:
            self.fields["targets"] = agents
        targets = self.usual.targets or {*agents.own, *agents.linked}
        if len(targets) * len(self.suite.spec.chains) < 2:
            del self.fields["race"], self.fields["race_margin"]
        if self.request.scope.all(Evaluator).exists():
            self.fields["evaluators"] = evaluators_field()

    def options(self) -> RunOptions:
        values = dict(self.cleaned_data)
        if not (reference := values.pop("baseline")):  # the dialog hides these then
            values.update(margin=None, until_decided=False)
        race_margin = values.pop("race_margin", None)
        if values.get("race") and race_margin is not None:
            values["margin"] = race_margin
        values["repeats"] = values["repeats"] or self.usual.repeats
        return with_baseline(self.suite, replace(self.usual, **values), reference)


@edit_page
def suite_run(request: PageRequest, scope: Scope, pk: str) -> HttpResponse:
    return _dialog(request, "Run evaluation", scope.get(Suite, pk), RunOptions())


@edit_page
def config_run(request: PageRequest, scope: Scope, pk: str) -> HttpResponse:
    config = scope.get(RunConfig, pk)
    return _dialog(request, f"Run {config}", config.suite, options_of(config))


@edit_page
def rerun(request: PageRequest, scope: Scope, pk: str) -> HttpResponse:
    source = scope.get(Run, pk)
    usual = rerun_options(source, evaluators_of(source))
    return _dialog(request, f"Rerun {source.config}", source.suite, usual)


def _dialog(request: PageRequest, title: str, suite: Suite, usual: RunOptions) -> HttpResponse:
    form = RunForm(request, suite, usual)
    if "sample" in request.POST:
        return _estimate(request, form)
    # A run changes nothing that is stored, but these two decide what it costs.
    targets = ", ".join(each.name for each in usual.targets or suite.targets)
    case_count = suite.dataset and suite.dataset.case_count
    request.seen.watch({"What is evaluated": targets, "The number of test cases": case_count})
    if form.is_valid():
        with form.catching():
            request.seen.require()
            run = start_run(suite, form.options(), actor=request.scope.actor)
            return redirect(request.scope.url("run-detail", run.pk))
    context = {
        "title": title,
        "form": form,
        "suite": suite,
        "usual": usual,
        "sample_size": USUAL_SAMPLE,
    }
    return render(request, "runs/start.html", context | _readiness(suite, usual))


def _readiness(suite: Suite, usual: RunOptions) -> dict[str, Any]:
    """What keeps the suite from being run whatever is chosen, or else its selected cases."""
    try:
        snapshot = freeze_for(suite, replace(usual, evaluators=(), budget=None))
    except InvalidInput as error:
        return {"problems": error.problems}
    assert suite.dataset
    cases = select_cases(suite.dataset, snapshot.dataset_version, snapshot.filter)
    selected = len(cases.ids)
    return {
        "doubts": [each.message for each in notices(suite)],
        "cases": cases,
        "selected": selected,
        "total": selected + cases.invalid + cases.filtered,
    }


def _estimate(request: PageRequest, form: RunForm) -> HttpResponse:
    """For the form as it stands. A sample was paid for, so the dialog carries it along."""
    context: dict[str, Any] = {"form": form, "measured": request.POST.get("measured", "")}
    if form.is_valid():
        with form.catching():
            options, sample = form.options(), _carried_sample(context["measured"])
            if request.POST["sample"] == "yes":
                sample = take_sample(form.suite, options, USUAL_SAMPLE)
                context["measured"] = signing.dumps(asdict(sample), salt=__name__)
            context["estimate"] = estimate_run(form.suite, options, sample)
    return render(request, "runs/_estimate.html", context)


def _carried_sample(signed: str) -> Rates | None:
    try:
        return msgspec.convert(signing.loads(signed, salt=__name__), Rates)
    except signing.BadSignature:
        return None
