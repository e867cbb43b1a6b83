"""The list of run configurations, a configuration's page, and its dialog."""

from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render

from evalsite.accounts.scope import Scope
from evalsite.core.spec import MOST_REPEATS
from evalsite.web.forms import Form
from evalsite.web.pages import PageRequest, action, back, edit_page, page
from runs.listing import listed_configs
from runs.live.views.fields import webhook_field
from runs.live.views.monitors import after_saving
from runs.live.webhooks import described, save_with_webhook
from runs.models import RunConfig
from runs.services.configs import delete_config
from runs.views import config_grid
from runs.views.config_grid import ConfigGrid, with_last_runs
from runs.views.fields import AgentsField, BudgetField, evaluators_field
from runs.views.grid import ConfigRunGrid
from suites.models import Suite


class SuiteChoiceForm(Form):
    suite = forms.ModelChoiceField(Suite.listed().order_by("name"), label="Suite", empty_label=None)


class ConfigForm(Form):
    together = [("when", "schedule")]

    name = forms.CharField(max_length=200)
    description = forms.CharField(required=False)
    repeats = forms.IntegerField(
        label="Runs per test case", min_value=1, max_value=MOST_REPEATS, required=False
    )
    budget = BudgetField(label="Budget for each run (USD)")
    when = forms.ChoiceField(
        label="Schedule",
        choices=config_grid.USUAL | {config_grid.CUSTOM: "Custom…"},
        required=False,
    )
    schedule = forms.CharField(
        label="Cron expression",
        max_length=100,
        required=False,
        widget=forms.TextInput({"placeholder": "30 6 * * 1-5", "class": "mono"}),
        help_text="Minute, hour, day, month and weekday.",
    )
    webhook = webhook_field("Is told when a scheduled run fails or gets worse.")

    def __init__(self, request: PageRequest, config: RunConfig) -> None:
        self.config = config
        initial: dict[str, Any] = {"targets": config.suite.targets}
        if not config._state.adding:
            initial = forms.model_to_dict(config)
            initial["webhook"] = (described(config) or {}).get("url")
            initial["when"] = (
                config.schedule if config.schedule in config_grid.USUAL else config_grid.CUSTOM
            )
        super().__init__(request, initial=initial, edits=config)

    def prepare(self) -> None:
        suite = self.config.suite
        self.fields["targets"] = AgentsField(
            suite, others=True, label="Agents", help_text="Each one answers every test case."
        )
        self.fields["evaluators"] = evaluators_field()
        self.fields["repeats"].widget.attrs["placeholder"] = (
            f"{suite.spec.run.repeats}, as the suite says"
        )
        self.fields["when"].help_text = config_grid.zone_note()

    def clean(self) -> dict[str, Any]:
        values = self.cleaned_data
        if (when := values.pop("when", "")) != config_grid.CUSTOM:
            values["schedule"] = when
        elif values.get("schedule") == "":
            self.add_error("schedule", "Give a cron expression, or choose another schedule.")
        return values


@page
def config_list(request: PageRequest, scope: Scope) -> HttpResponse:
    grid = ConfigGrid(request, listed_configs(scope.all(RunConfig)))
    return render(request, "runs/config_list.html", {"grid": grid})


@page
def config_detail(request: PageRequest, scope: Scope, pk: str) -> HttpResponse:
    (config,) = with_last_runs([scope.get(listed_configs(RunConfig.objects.all()), pk)])
    context = {"config": config, "grid": ConfigRunGrid(request, config), "runs": config.runs.all()}
    return render(request, "runs/config.html", context)


@edit_page
def config_create(request: PageRequest, scope: Scope) -> HttpResponse:
    """The suite comes first, since the choice of agents depends on it."""
    if suite_id := request.GET.get("suite"):
        config = RunConfig(suite=scope.get(Suite, suite_id))
        return _edit(request, config, "New run configuration", "Create")
    context = {
        "form": SuiteChoiceForm(request, data=None),
        "has_suites": scope.all(Suite.listed()).exists(),
    }
    return render(request, "runs/config_suite.html", context)


@edit_page
def config_edit(request: PageRequest, scope: Scope, pk: str) -> HttpResponse:
    config = scope.get(RunConfig, pk)
    return _edit(request, config, f"Edit {config}", "Save")


def _edit(request: PageRequest, config: RunConfig, title: str, submit: str) -> HttpResponse:
    form = ConfigForm(request, config)
    if form.is_valid():
        with form.catching(), form.saving():
            values: dict[str, Any] = form.cleaned_data | {
                "webhook": {"url": form.cleaned_data["webhook"]}
            }
            secret = save_with_webhook(config, **values, actor=request.scope.actor)
            messages.success(request, f"Saved {config}.")
            its_page = request.scope.url("run-config-detail", config.pk)
            if secret:
                return after_saving(request, its_page, secret)
            return back(request, its_page) if request.htmx else redirect(its_page)
    context = {"title": title, "submit": submit, "form": form, "suite": config.suite}
    return render(request, "runs/config_form.html", context)


@action
def config_delete(request: PageRequest, scope: Scope, pk: str) -> HttpResponse:
    config = scope.get(RunConfig, pk)
    with request.seen.unchanged(config):
        delete_config(config, actor=scope.actor)
    messages.success(request, f"Deleted {config}.")
    listing = scope.url("run-config-list")
    on_its_page = str(pk) in request.headers.get("Referer", "")
    return redirect(listing) if on_its_page else back(request, listing)
