"""The project's runs, a suite's Runs tab, and what is done with a selection of runs."""

from django.contrib import messages
from django.db.models import QuerySet
from django.http import HttpResponse
from django.shortcuts import redirect, render

from evalsite.accounts.models import Role
from evalsite.accounts.scope import Scope
from evalsite.core.wording import count
from evalsite.errors import InvalidInput
from evalsite.web.pages import PageRequest, action, back, guarded, page
from runs.listing import listed_configs
from runs.models import Run, RunConfig
from runs.views.config_grid import with_last_runs
from runs.views.grid import ConfigRunGrid, RunGrid, SuiteRunGrid
from runs.views.steering import delete_unless_changed
from suites.models import Suite
from suites.views.detail import suite_context


@page
def run_list(request: PageRequest, scope: Scope) -> HttpResponse:
    runs = scope.all(Run)
    return render(request, "runs/list.html", {"grid": RunGrid(request, runs), "runs": runs})


@page
def suite_runs(request: PageRequest, scope: Scope, pk: str) -> HttpResponse:
    suite = scope.get(Suite, pk)
    context = {
        "grid": SuiteRunGrid(request, suite),
        "runs": suite.runs.all(),
        "configs": with_last_runs(list(listed_configs(suite.run_configs.all()))),
    }
    return render(request, "runs/suite_tab.html", suite_context(scope, suite) | context)


@guarded(read=None, write=Role.VIEWER)
def compare_selected(request: PageRequest, scope: Scope) -> HttpResponse:
    """The later run is the candidate."""
    chosen = list(_selected(request, scope)[:3])
    if len(chosen) != 2:
        raise InvalidInput("Select two runs to compare.")
    base, candidate = sorted(chosen, key=lambda run: run.created_at)
    for run in chosen:
        if run.status != Run.Status.COMPLETED:
            raise InvalidInput(f"Run {run.short_id} is {run.status}: select completed runs.")
    return redirect(f"{scope.url('run-compare', candidate.pk)}?base={base.pk}")


@action
def delete_selected(request: PageRequest, scope: Scope) -> HttpResponse:
    chosen = list(_selected(request, scope).defer("snapshot", "summary"))
    delete_unless_changed(request, chosen)
    messages.success(request, f"Deleted {count(len(chosen), 'run')}.")
    return back(request, scope.url("run-list"))


def _selected(request: PageRequest, scope: Scope) -> QuerySet[Run]:
    if suite_id := request.GET.get("of_suite"):
        return SuiteRunGrid(request, scope.get(Suite, suite_id)).selected()
    if config_id := request.GET.get("of_config"):
        return ConfigRunGrid(request, scope.get(RunConfig, config_id)).selected()
    return RunGrid(request, scope.all(Run)).selected()
