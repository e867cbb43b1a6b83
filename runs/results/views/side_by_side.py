"""The tab that shows every target's answer to each case."""

from dataclasses import replace
from typing import Any
from urllib.parse import urlencode

from django.http import HttpResponse
from django.shortcuts import render
from django.utils.html import format_html

from datasets.services import load_cases
from evalsite.accounts.scope import Scope
from evalsite.core.wording import figure
from evalsite.web import columns, markup
from evalsite.web.grid import Empty, Grid
from evalsite.web.pages import PageRequest, page
from runs.results.side_by_side import SideBySide
from runs.results.views.case_grid import Listed, case_input
from runs.results.views.context import run_context
from runs.results.views.waiting import with_progress


class _Answer(columns.Column):
    def __init__(self, target: str) -> None:
        super().__init__(target, empty_values=(), orderable=False, css="answer")
        self.target = target

    def render(self, record: Any) -> str:
        if (answer := record["answers"].get(self.target)) is None:
            return markup.NOTHING
        is_scored = answer["result"] != "unscored"
        return format_html(
            '<a class="answer-cell {0}" href="{1}" hx-get="{1}" hx-target="#panel">'
            '<span class="row tight">{2} {3}</span><span class="answer-text">{4}</span></a>',
            answer["result"],
            f"{record['url']}?{urlencode({'target': self.target})}",
            markup.status_badge(answer["result"]) if is_scored else "",
            "" if answer["score"] in (None, 0, 1) else figure(answer["score"]),
            answer["error"] or answer["preview"] or "No text.",
        )


class SideBySideGrid(Grid):
    name = columns.Column("Case", orderable=False, css="asked")

    label = "Answers"
    page_size = 25
    toolbar_template = "results/_disagree.html"

    def __init__(self, request: PageRequest, listing: SideBySide, names: list[str]) -> None:
        self.listing = listing
        extra = [(f"target{at}", _Answer(name)) for at, name in enumerate(names)]
        super().__init__(request, Listed(listing), extra_columns=extra)
        title = "They agree on every case" if listing.disagree else "No cases yet"
        self.empty = Empty(title, icon="list-checks")

    def search(self, rows: Any, query: str) -> Any:
        return Listed(replace(rows.data, search=query))

    def prepare_page(self, records: list[Any]) -> None:
        run, cases = self.listing.run, load_cases([record["case_id"] for record in records])
        for record, case in zip(records, cases, strict=True):
            record["input"] = case_input(run, case, 0)
            record["url"] = self.scope.url("run-case", run.pk, record["position"])

    def kinds(self) -> list[dict[str, Any]]:
        return [
            {
                "label": label,
                "url": self.url_with(disagree="1" if disagree else None, page=None),
                "current": disagree == self.listing.disagree,
            }
            for label, disagree in (("All", False), ("They disagree", True))
        ]

    def render_name(self, value: str, record: Any) -> str:
        text = '<strong>{}</strong><span class="answer-text muted">{}</span>'
        return format_html(text, value, record["input"])


@page
@with_progress
def run_side_by_side(request: PageRequest, scope: Scope, pk: Any) -> HttpResponse:
    context = run_context(request, scope, pk)
    summary = context["summary"]
    names = [each.name for each in summary.ranking or summary.targets]
    listing = SideBySide(context["run"], disagree=bool(request.GET.get("disagree")))
    context["grid"] = SideBySideGrid(request, listing, names)
    return render(request, "results/side_by_side.html", context)
