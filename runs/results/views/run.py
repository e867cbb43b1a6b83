"""The run page and its tabs, a case's drill-down, exports and pinning."""

from typing import Any
from urllib.parse import urlsplit

from django.contrib import messages
from django.http import HttpResponse, QueryDict
from django.http.response import HttpResponseBase
from django.shortcuts import render
from django_htmx.http import HttpResponseClientRefresh
from msgspec.structs import asdict

from evalsite.accounts.scope import Scope
from evalsite.web.pages import PageRequest, action, back, page
from runs.models import Run
from runs.results.baselines import pin_baseline, unpin_baseline
from runs.results.breakdowns import breakdown, ways_to_group
from runs.results.cases import is_stored
from runs.results.confusion import confusions
from runs.results.downloads import download
from runs.results.exports import FORMATS
from runs.results.exports.spreadsheets import PAYLOADS, available_columns
from runs.results.failures import failures
from runs.results.models import PinnedBaseline
from runs.results.views.case import case_parameters, listing_for
from runs.results.views.case_grid import CaseGrid
from runs.results.views.context import run_context
from runs.results.views.waiting import if_ready, with_progress
from runs.services.control import end_abandoned_runs
from suites.models import Suite


@page
@with_progress
def run_detail(request: PageRequest, scope: Scope, pk: Any) -> HttpResponse:
    context = run_context(request, scope, pk)
    listing = listing_for(context["run"], request.GET)
    listing = listing.but(target=context["target_index"], search="")  # the grid searches
    grid = CaseGrid(request, listing, asdict(context["target"].cases))
    # The grid's own requests have no use for the failures.
    if is_stored(listing.run) and request.htmx.target in (None, "failures", "content"):
        found = if_ready(request, lambda: failures(listing.run, listing.target))
        context |= {"failures": found, "failures_are_coming": found is None}
    return render(request, "results/run.html", {**context, "grid": grid})


@page
@with_progress
def run_fields(request: PageRequest, scope: Scope, pk: Any) -> HttpResponse:
    context = run_context(request, scope, pk)
    run, target = context["run"], context["target_index"]
    ways = {kind: names for kind, names in ways_to_group(run).items() if names}
    field = request.GET.get("field") or next(iter(ways.values()))[0]
    context |= {
        "ways": ways,
        "breakdown": breakdown(run, target, field),
        "confusions": if_ready(request, lambda: confusions(run, target)),
    }
    return render(request, "results/fields.html", context)


@page
def run_ended(request: PageRequest, scope: Scope, pk: Any) -> HttpResponse:
    """What the tabs that don't refresh themselves ask while the run is active."""
    run = scope.get(Run, pk)
    if run.is_active and not run.is_for_workers:
        end_abandoned_runs()
    return HttpResponse(status=204) if run.is_active else HttpResponseClientRefresh()


@page
def run_setup(request: PageRequest, scope: Scope, pk: Any) -> HttpResponse:
    context = run_context(request, scope, pk)
    snapshot = context["run"].snapshot
    for part in (*(each["spec"] for each in snapshot["targets"]), *snapshot.get("metrics", ())):
        if signature := part.pop("signature", None):  # The rest of it is for the engine.
            part["code"] = signature.get("digest")
    return render(request, "results/setup.html", context)


@page
def run_export(request: PageRequest, scope: Scope, pk: Any) -> HttpResponseBase:
    """The dialog, and with `format` the file that it asks for."""
    run = scope.get(Run, pk)
    names, asked = list(available_columns(run)), request.GET
    if format_name := asked.get("format"):
        kind = FORMATS.get(format_name)
        # By their places: hundreds of names would not fit in an address.
        places = set(asked.getlist("c")) if kind and kind.has_columns else set()
        columns = [name for place, name in enumerate(names) if str(place) in places]
        is_narrowed = kind and kind.has_rows and asked.get("cases") == "shown"
        return download(run, format_name, columns, [listing_for(run, asked)] if is_narrowed else [])
    # The grid changes the page's address after the button was drawn.
    opened_from = urlsplit(request.htmx.current_url or "")
    is_the_grid = opened_from.path == scope.url("run-detail", run.pk)
    listing = listing_for(run, QueryDict(opened_from.query) if is_the_grid else asked)
    context = {
        "run": run,
        "formats": FORMATS,
        "columns": {name: name not in PAYLOADS for name in names},
        "shown": len(listing) if listing.is_narrowed else None,
        "filter": case_parameters(listing),
    }
    return render(request, "results/export.html", context)


def _pin_of(suite: Suite) -> PinnedBaseline | None:
    return PinnedBaseline.objects.filter(suite=suite).first()


@action
def run_pin(request: PageRequest, scope: Scope, pk: Any) -> HttpResponse:
    run = scope.get(Run, pk)
    with request.seen.unchanged(_pin_of(run.suite)):
        pin_baseline(run, actor=scope.actor)
    messages.success(request, f"This run is now the baseline of {run.suite}.")
    return back(request, scope.url("run-detail", run.pk))


@action
def suite_unpin(request: PageRequest, scope: Scope, pk: Any) -> HttpResponse:
    suite = scope.get(Suite, pk)
    with request.seen.unchanged(_pin_of(suite)):
        unpin_baseline(suite, actor=scope.actor)
    messages.success(request, f"{suite} has no baseline now.")
    return back(request, scope.url("suite-trends", suite.pk))
