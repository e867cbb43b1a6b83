from itertools import count
from typing import Any
from urllib.parse import urlencode

import msgspec
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.utils.html import format_html

from evalsite.accounts.scope import Scope
from evalsite.core.metrics.catalog import needs_judge
from evalsite.core.metrics.spec import SEPARATOR, MetricSpec
from evalsite.errors import Conflict, InvalidInput, NotFound, Problem
from evalsite.targets.models import Target
from evalsite.web.pages import PageRequest, action, edit_page, page
from evalsite.web.stale import Value
from metrics.listing import Entry, catalog_entries, evaluator_entries
from metrics.lookup import ResolvedMetric, resolve_metric
from metrics.models import Evaluator, ProviderMetric
from metrics.resolving import outputs_of
from metrics.views.catalog import CatalogGrid
from metrics.views.evaluator_form import possible_judges
from suites.models import Suite
from suites.services import update_suite
from suites.views.detail import suite_context
from suites.views.metrics.cards import card_for
from suites.views.metrics.controls_form import ControlsForm
from suites.views.metrics.forms import JsonForm, MetricForm
from suites.views.metrics.score_form import ScoreForm
from suites.views.metrics.services import (
    find_suite_metric,
    metric_problems,
    remove_metric,
    save_metric,
)

VIEWS: dict[str, type[MetricForm]] = {"controls": ControlsForm, "json": JsonForm}


class ChoiceGrid(CatalogGrid):
    """The Add metric step."""

    def render_display_name(self, value: str, record: Entry) -> str:
        url = f"../new/?{urlencode(record.reference)}"
        return format_html('<a class="row-link" href="{}">{}</a>', url, value)


@page
def metrics_tab(request: PageRequest, scope: Scope, pk: str) -> HttpResponse:
    suite = scope.get(Suite, pk)
    cards = [card_for(suite, metric) for metric in suite.spec.metrics]
    form = ScoreForm(request, suite, [key for card in cards for key in card.weighable])
    if form.is_valid():
        with form.catching(), form.saving():
            update_suite(suite, actor=scope.actor, score=form.settings())
            return _done(request, suite, "Score settings saved.")
    context = {**suite_context(scope, suite), "cards": cards, "form": form}
    return render(request, "suites/metrics_tab/tab.html", context)


@edit_page
def choose_metric(request: PageRequest, scope: Scope, pk: str) -> HttpResponse:
    suite = _with_dataset(scope.get(Suite, pk))
    entries = _everyday_first(
        catalog_entries(scope.all(ProviderMetric)) + evaluator_entries(scope.all(Evaluator))
    )
    context = {"suite": suite, "grid": ChoiceGrid(request, entries)}
    return render(request, "suites/metrics_tab/choose.html", context)


@edit_page
def add_metric(request: PageRequest, scope: Scope, pk: str) -> HttpResponse:
    suite, chosen = _with_dataset(scope.get(Suite, pk)), request.GET
    spec = MetricSpec(
        type=chosen.get("type", ""),
        evaluator=chosen.get("evaluator"),
        provider=chosen.get("provider"),
    )
    definition = _definition(scope, spec)
    spec.name = _free_name(
        suite, spec.evaluator or definition.declaration.display_name or spec.type
    )
    spec.version = definition.provider.version if definition.provider else None
    has_default = suite.judge or (definition.evaluator and definition.evaluator.judge)
    if definition.metric and needs_judge(definition.metric) and not has_default:
        models = scope.all(possible_judges()).filter(kind="model")
        judge = next((each for each in models if not _is_under_test(suite, each)), None)
        spec.config = {"model": judge.name} if judge else {}
    return _configure(request, suite, spec, definition, replacing=None)


@edit_page
def edit_metric(request: PageRequest, scope: Scope, pk: str) -> HttpResponse:
    suite = scope.get(Suite, pk)
    spec = find_suite_metric(suite, request.GET.get("name", ""))
    if spec.python:
        raise Conflict(f"'{spec.name}' is a Python function. Change it where its code is.")
    if "latest" in request.GET:
        spec.version = None
    definition = _definition(scope, spec)
    spec.version = definition.provider.version if definition.provider else None
    return _configure(request, suite, spec, definition, replacing=spec.name)


@action
def delete_metric(request: PageRequest, scope: Scope, pk: str) -> HttpResponse:
    suite = scope.get(Suite, pk)
    metric = find_suite_metric(suite, request.GET.get("name", ""))
    with request.seen.saving(suite):
        request.seen.expect(f"The metric “{metric.name}”", metric)
        remove_metric(suite, metric.name, actor=scope.actor)
    return _done(request, suite, "Metric deleted.")


def _configure(
    request: PageRequest,
    suite: Suite,
    base: MetricSpec,
    definition: ResolvedMetric,
    replacing: str | None,
) -> HttpResponse:
    stored = msgspec.structs.asdict(find_suite_metric(suite, replacing)) if replacing else {}
    request.seen.watch({key: Value(part, f"The {key}") for key, part in stored.items()})
    form = VIEWS.get(request.POST.get("view", ""), ControlsForm)(request, suite, base, definition)
    draft = form.draft() if form.is_valid() else None
    problems = form.blocking(metric_problems(suite, draft, replacing=replacing)) if draft else []
    if request.htmx:
        return render(
            request, "suites/metrics_tab/configure.html#readiness", _readiness(form, problems)
        )
    if draft and (other := VIEWS.get(request.POST.get("switch", ""))):
        form = other(request, suite, draft, definition, data=None)
    elif draft and not problems:
        with form.catching(), request.seen.saving(suite):
            if replacing:
                draft = MetricSpec(**request.seen.merge(msgspec.structs.asdict(draft)))
            save_metric(suite, draft, replacing=replacing, actor=request.scope.actor)
            return _done(request, suite, "Metric saved." if replacing else "Metric added.")
    else:
        for problem in problems:
            form.show(problem)
    context = {
        "suite": suite,
        "form": form,
        "definition": definition,
        "outputs": outputs_of(suite.project, draft or base),
        "editing": replacing is not None,
    }
    return render(request, "suites/metrics_tab/configure.html", context)


def _is_under_test(suite: Suite, judge: Target) -> bool:
    """A model favours its own answers, under whatever name or address it is reached."""
    tested = [*suite.targets, *Target.objects.filter(run_configs__suite=suite)]
    return any((each.model or each.url) == (judge.model or judge.url) for each in tested)


def _everyday_first(entries: list[Entry]) -> list[Entry]:
    """The libraries' metrics, which have dotted names, would bury the project's evaluators."""
    return sorted(entries, key=lambda entry: ("." in entry.id, entry.needs_judge))


def _readiness(form: MetricForm, problems: list[Problem]) -> dict[str, Any]:
    reasons = [f"{form[name].label}: {errors[0]}" for name, errors in form.errors.items()]
    reasons += [problem.message for problem in problems]
    return {"reasons": reasons}


def _definition(scope: Scope, spec: MetricSpec) -> ResolvedMetric:
    try:
        return resolve_metric(scope.project, spec)
    except InvalidInput as error:
        raise NotFound(error.problems[0].message) from error


def _with_dataset(suite: Suite) -> Suite:
    if suite.dataset is None:
        raise Conflict("Add or attach test cases first: a metric's inputs read their fields.")
    return suite


def _free_name(suite: Suite, wanted: str) -> str:
    wanted = wanted.replace(SEPARATOR, " ")
    taken = {metric.name for metric in suite.spec.metrics}
    names = (wanted if number == 1 else f"{wanted} {number}" for number in count(1))
    return next(name for name in names if name not in taken)


def _done(request: PageRequest, suite: Suite, message: str) -> HttpResponse:
    messages.success(request, message)
    return redirect(request.scope.url("suite-metrics", suite.pk))
