"""A project's first page, and its grid of suites with their results."""

from typing import Any

from django.core.paginator import Paginator
from django.http import HttpResponse
from django.shortcuts import render
from django.utils.html import format_html

from evalsite.accounts.scope import Scope
from evalsite.accounts.views.projects import remember_project
from evalsite.web import columns, markup
from evalsite.web.pages import PageRequest, page
from runs.overview import Concern, SuiteStanding, add_histories, glance, standings
from runs.results.views.changes import change_badge, change_url, score_badge
from suites.models import Suite
from suites.views.catalogue import SuiteGrid

SUITES_A_PAGE = 20
CONCERNS_SHOWN = 8
_BADGES = {
    "worse": ("Worse", "bad", "trending-down"),
    "alarm": ("Alarm", "bad", "bell-ring"),
    "failed": ("Fail", "bad", "x"),
    "incomplete": ("Incomplete", "warn", "triangle-alert"),
    "invalid": ("Invalid", "warn", "triangle-alert"),
    "review": ("To review", "info", "clipboard-check"),
}
_PAGES = {"alarm": "monitor-detail", "invalid": "suite-detail", "review": "review-detail"}


@page
def project_home(request: PageRequest, scope: Scope) -> HttpResponse:
    found, is_whole = glance(scope.project, patient="patient" in request.GET)
    by_id = {row.id: row for row in found.suites}
    suites = Paginator(found.suites, SUITES_A_PAGE).get_page(request.GET.get("page"))
    add_histories(list(suites))
    shown = found.attention if "attention" in request.GET else found.attention[:CONCERNS_SHOWN]
    context = {
        "attention": [_described(scope, each, by_id.get(each.id)) for each in shown],
        "more_attention": len(found.attention) - len(shown),
        "suites": suites,
        "rows": [(row, _suite_url(scope, row), *_cells(scope, row)) for row in suites],
        "has_results": any(row.run for row in found.suites),
        "is_waiting": not is_whole and "patient" not in request.GET,
    }
    return remember_project(request, render(request, "runs/home.html", context))


def _described(scope: Scope, concern: Concern, row: SuiteStanding | None) -> dict[str, Any]:
    label, tone, icon = _BADGES[concern.kind]
    if concern.kind in _PAGES or row is None:
        url = scope.url(_PAGES[concern.kind], concern.id)
    elif concern.kind == "worse" and row.change:
        url = change_url(scope, row.run, row.change)
        label = label if row.change.verdict == "worse" else "Worse in part"
    else:
        url = scope.url("run-detail", row.run)
    return {"concern": concern, "badge": markup.badge(label, tone, icon), "url": url}


def _suite_url(scope: Scope, row: SuiteStanding) -> str:
    return scope.url("suite-trends" if row.run else "suite-detail", row.id)


def _cells(scope: Scope, row: SuiteStanding) -> tuple[str, str]:
    if not row.run:
        return markup.NOTHING, format_html('<span class="muted">{}</span>', "Not run yet")
    score = score_badge(scope.url("run-detail", row.run), row)
    if row.is_baseline:
        return score, markup.badge("Baseline", "accent", "pin")
    return score, change_badge(scope, row.run, row.change)


class ScoredSuiteGrid(SuiteGrid):
    score = columns.Column("Latest score", orderable=False, empty_values=())
    change = columns.Column("Change", orderable=False, empty_values=())

    def __init__(self, request: PageRequest) -> None:
        super().__init__(request, sequence=("name", "score", "change", "..."))

    def prepare_page(self, records: list[Suite]) -> None:
        rows, _ = standings(Suite.objects.filter(pk__in=[each.pk for each in records]))
        self._rows = {row.id: row for row in rows}

    def _row(self, suite: Suite) -> SuiteStanding:
        return self._rows.get(str(suite.pk)) or SuiteStanding(str(suite.pk), suite.name)

    def render_name(self, record: Suite) -> str:
        url = _suite_url(self.scope, self._row(record))
        return format_html('<a class="row-link" href="{}">{}</a>', url, record.name)

    def render_score(self, record: Suite) -> str:
        return _cells(self.scope, self._row(record))[0]

    def render_change(self, record: Suite) -> str:
        return _cells(self.scope, self._row(record))[1]


@page
def suite_list(request: PageRequest, scope: Scope) -> HttpResponse:
    return render(request, "suites/list.html", {"grid": ScoredSuiteGrid(request)})
