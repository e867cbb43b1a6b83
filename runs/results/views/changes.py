"""A score and its change, as the cells of a list."""

from typing import Any
from urllib.parse import urlencode

from django.utils.html import format_html

from evalsite.accounts.scope import Scope
from evalsite.core.wording import figure, points
from evalsite.web import markup
from runs.results.headlines import Change


def change_url(scope: Scope, run_id: Any, change: Change) -> str:
    if not change.base:
        return scope.url("run-detail", run_id)
    query = urlencode({"base": f"{change.base}:{change.base_target}", "target": change.target})
    return f"{scope.url('run-compare', run_id)}?{query}"


def change_badge(scope: Scope, run_id: Any, change: Change | None) -> str:
    if not change:
        return markup.NOTHING
    return format_html(
        '<a class="figures" href="{}" title="Against {}: {}">{}'
        '<span class="below">{} points</span></a>',
        change_url(scope, run_id, change),
        change.against,
        change.sentence,
        markup.status_badge(change.verdict),
        points(change.difference),
    )


def score_badge(url: str, row: Any) -> str:
    notes = [" to ".join(f"{end:.2f}" for end in row.interval)] if row.interval else []
    notes += [f"lowest of {row.targets}"] * (row.targets > 1)
    return format_html(
        '<a class="figures" href="{}"><span class="nowrap"><strong>{}</strong> {}</span>'
        '<span class="below" title="95% interval">{}</span></a>',
        url,
        figure(row.score),
        markup.status_badge(row.verdict) if row.verdict else "",
        ", ".join(notes),
    )
