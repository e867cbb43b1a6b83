"""A suite's Trends tab."""

from datetime import datetime
from typing import Any
from urllib.parse import urlencode

from django.core.paginator import Paginator
from django.http import HttpResponse
from django.shortcuts import render
from django.utils import timezone
from django.utils.html import format_html, format_html_join

from evalsite.accounts.scope import Scope
from evalsite.web.pages import PageRequest, page
from runs.models import Run
from runs.results.baselines import pinned_run
from runs.results.stability import RUNS_SHOWN, stability, target_names
from runs.results.suspects import suspects
from runs.results.trends import USUAL_WINDOW, WIDEST_WINDOW, has_own_thresholds, recent_runs, trends
from runs.results.views.lines import LineChart, Point, Stop
from runs.results.views.waiting import if_ready
from suites.models import Suite
from suites.views.detail import suite_context

WINDOWS = (10, USUAL_WINDOW, 100, WIDEST_WINDOW)
CASES_A_PAGE = 20
# Above this many cases in its runs, the page does not wait for the stability table.
SLOW_STABILITY = 50_000
SIGNS = {"passed": "✓", "failed": "✕", "flaky": "~", "error": "!"}
_CELL = '<a class="cell {1}" href="{0}" hx-get="{0}" hx-target="#panel" title="{1}">{2} {3}</a>'


@page
def suite_trends(request: PageRequest, scope: Scope, pk: Any) -> HttpResponse:
    suite = scope.get(Suite, pk)
    window = next((n for n in WINDOWS if str(n) == request.GET.get("runs")), USUAL_WINDOW)
    runs, pinned = recent_runs(suite, window), pinned_run(suite)
    figures = trends(suite, runs)
    context = {
        **suite_context(scope, suite),
        "trends": figures,
        "runs": runs,
        "pinned": pinned,
        "has_own_thresholds": any(map(has_own_thresholds, runs)),
        "window": window,
        "suspects": if_ready(request, lambda: suspects(runs)),
        "windows": WINDOWS if len(runs) >= WINDOWS[0] else (),
    }
    if len(runs) > 1:
        names = target_names(runs)
        context |= _charts(scope, figures, names, pinned) | _stability(request, runs, names)
    return render(request, "results/trends.html", context)


def _charts(
    scope: Scope, figures: dict[str, Any], names: list[str], pinned: Run | None
) -> dict[str, Any]:
    points = figures["runs"]
    one_day = len({_when(point).date() for point in points}) == 1
    stops = [_stop(scope, point, pinned, one_day) for point in points]

    def series(output: str | None) -> dict[str, list[Point]]:
        lines: dict[str, list[Point]] = {name: [] for name in names}
        for stop, point in enumerate(points):
            for target in point["targets"]:
                source = target["outputs"].get(output, {}) if output else target
                if (value := source.get("mean" if output else "score")) is not None:
                    line = lines.setdefault(target["name"] if names else output or "Score", [])
                    line.append(Point(stop, value, source["interval"] or (value, value)))
        return lines

    outputs = {
        k: v for point in points for each in point["targets"] for k, v in each["outputs"].items()
    }
    return {
        "target_names": names,
        "overall": LineChart("Overall score", stops, series(None), threshold=figures["threshold"]),
        "one_day": one_day,
        "has_hollow": any(stop.hollow for stop in stops),
        "metrics": [
            {"key": key, **latest, "chart": LineChart(key, stops, series(key), small=True)}
            for key, latest in outputs.items()
        ],
    }


def _when(point: dict[str, Any]) -> datetime:
    return timezone.localtime(datetime.fromisoformat(point["created_at"]))


def _stop(scope: Scope, point: dict[str, Any], pinned: Run | None, one_day: bool) -> Stop:
    when, kind = _when(point), "Rescore" if point["rescored"] else "Run"
    hollow = "Incomplete: errors were left out" * (point["verdict"] == "incomplete")
    date = f"{when:%H:%M}" if one_day else f"{when.day} {when:%b}"
    return Stop(
        date=kind if point["rescored"] else date,  # it stands by its source, out of time's order
        title=f"{kind} {point['id'][:8]}, {when.day} {when:%b %Y %H:%M}",
        url=scope.url("run-detail", point["id"]),
        changes=point["changes"],
        hollow="Partial: stopped when decided" if point["partial"] else hollow,
        pinned=bool(pinned) and str(pinned and pinned.pk) == point["id"],
    )


def _stability(request: PageRequest, runs: list[Run], names: list[str]) -> dict[str, Any]:
    large = sum(run.cases_selected for run in runs[-RUNS_SHOWN:]) > SLOW_STABILITY
    if large and "page" not in request.GET:
        return {}
    asked = request.GET.get("target")
    target = asked if asked in names else next(iter(names), None)
    table = stability(runs, target)
    by_id = {str(run.pk): run for run in runs}
    columns = [each | {"run": by_id[each["id"]]} for each in table["runs"]]
    cases = Paginator(table["cases"], CASES_A_PAGE).get_page(request.GET.get("page"))
    return {
        "stability": table,
        "stability_target": target,
        "stability_total": sum(table["counts"].values()),
        "stability_columns": columns,
        "stability_page": cases,
        "stability_rows": [
            case | {"cells": _cells(request.scope, columns, case)} for case in cases
        ],
        "results_legend": SIGNS,
    }


def _cells(scope: Scope, columns: list[dict[str, Any]], case: dict[str, Any]) -> str:
    cells = []
    for column, cell in zip(columns, case["results"], strict=True):
        link = ""
        if cell:
            query = urlencode({"target": column["target"]})
            url = f"{scope.url('run-case', column['id'], cell['position'])}?{query}"
            score = "" if cell["score"] is None else f"{cell['score']:.2f}"
            link = format_html(_CELL, url, cell["result"], SIGNS[cell["result"]], score)
        cells.append([link])
    return format_html_join("", '<td class="run">{}</td>', cells)
