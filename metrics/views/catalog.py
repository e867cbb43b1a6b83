"""The catalog of metrics, and each one's reference."""

from typing import Any
from urllib.parse import urlencode

from django.http import HttpResponse
from django.shortcuts import render
from django.utils.html import format_html, format_html_join

from evalsite.accounts.scope import Scope
from evalsite.web import columns, markup
from evalsite.web.grid import Grid
from evalsite.web.pages import PageRequest, page
from metrics.listing import Entry, catalog_entries, find_entry
from metrics.models import ProviderMetric
from metrics.reference import example_for

TONES = {"Rule-based": "neutral", "LLM": "accent", "Evaluator": "accent", "Provider": "info"}


class CatalogGrid(Grid):
    display_name = columns.Column("Name", css="name")
    kind = columns.Column("Scored by")
    description = columns.Column("Description", css="metric-description", orderable=False)
    outputs = columns.Column("Outputs", css="mono metric-outputs", orderable=False)
    label = "Metrics"
    search_fields = ["display_name", "id", "description", "kind", "provider"]
    page_size = 100

    def row_id(self, record: Entry) -> str:
        return urlencode(record.reference)

    def render_display_name(self, value: str, record: Entry) -> str:
        url = f"{self.request.scope.url('metric-detail')}?{self.row_id(record)}"
        link = '<a class="row-link" href="{0}" hx-get="{0}" hx-target="#panel">{1}</a>'
        return format_html(link + '<div class="mono muted small">{2}</div>', url, value, record.id)

    def render_kind(self, value: str, record: Entry) -> str:
        label = f"{record.provider} v{record.version}" if record.provider else value
        missing = markup.badge("Not installed", "warn") if record.install_hint else ""
        return format_html("{} {}", markup.badge(label, TONES[value]), missing)

    def render_outputs(self, value: Any) -> str:
        names = ((each.name, " ↓" if each.lower_is_better else "") for each in value)
        return format_html_join(", ", "{}{}", names)


@page
def metric_list(request: PageRequest, scope: Scope) -> HttpResponse:
    entries = catalog_entries(scope.all(ProviderMetric))
    hint = next((each.install_hint for each in entries if each.install_hint), None)
    context = {"grid": CatalogGrid(request, entries), "install_hint": hint}
    return render(request, "metrics/catalog.html", context)


@page
def metric_detail(request: PageRequest, scope: Scope) -> HttpResponse:
    entries = catalog_entries(scope.all(ProviderMetric))
    entry = find_entry(entries, request.GET.get("type", ""), request.GET.get("provider"))
    return render(request, "metrics/metric.html", {"entry": entry, "example": example_for(entry)})
