"""The run page's grid: one row for each case."""

from typing import Any

from django.utils.html import format_html
from django_tables2.data import TableData

from datasets.services import load_cases
from evalsite.core.cases.conversations import message_text
from evalsite.core.cases.values import CaseValue
from evalsite.core.wording import figure, milliseconds
from evalsite.jsontext import as_text
from evalsite.web import columns, markup
from evalsite.web.grid import Empty, Grid
from evalsite.web.pages import PageRequest
from runs.models import Run
from runs.results.failures import title_of
from runs.results.listing import TRIES_SHOWN, CaseListing
from runs.results.views.case import case_query

OUTPUTS_SHOWN = 4


def case_input(run: Run, case: CaseValue, turn: int) -> str:
    """The start of what a turn asks: the longest text among the fields that the requests read."""
    turns = case.turn_data()
    data = turns[min(turn, len(turns) - 1)]
    values = (data[name] for name in run.frozen.request_fields if data.get(name) is not None)
    texts = [message_text(value) or as_text(value) for value in values]
    asked = next((text for text in texts if text.rstrip().endswith("?")), None)
    label = f"Turn {turn + 1}: " if len(turns) > 1 else ""
    return (label + (asked or max(texts, key=len, default="")))[: columns.PREVIEW_LENGTH + 1]


class Listed(TableData):
    """django-tables2 would turn anything but a queryset into a list."""

    data: Any

    def __len__(self) -> int:
        return len(self.data)

    def order_by(self, aliases: Any) -> None:
        column = self.table.columns[aliases[0].bare].column
        order = getattr(column, "key", aliases[0].bare)
        self.data = self.data.but(order="-" * aliases[0].is_descending + order)


class _Chance(columns.NumberColumn):
    def render(self, value: Any) -> str:
        return f"{value:.0%}"


class _Output(columns.NumberColumn):
    def __init__(self, key: str, label: str, hidden: bool) -> None:
        super().__init__(label, empty_values=(), hidden=hidden)
        self.key = key

    def render(self, record: Any) -> str:
        value = record["outputs"].get(self.key)
        return markup.NOTHING if value is None else figure(value)


class CaseGrid(Grid):
    name = columns.Column("Case", css="name case-name")
    result = columns.Column("Result", orderable=False)
    score = columns.NumberColumn("Score")
    passes = columns.NumberColumn("Passed")
    pass_at_k = _Chance(orderable=False)
    pass_all_k = _Chance(orderable=False)
    input = columns.TextColumn("Input", orderable=False)
    preview = columns.TextColumn("Answer", orderable=False, empty_values=())
    latency_ms = columns.NumberColumn("Latency", orderable=False, hidden=True)

    label = "Cases"
    page_size = 25
    toolbar_template = "results/_case_kinds.html"
    follows_rows = ("case-kinds",)

    def __init__(self, request: PageRequest, listing: CaseListing, counts: dict[str, int]) -> None:
        self.listing, self.counts, self.run = listing, counts, listing.run
        outputs = [(m.key(o.name), m, o) for m in self.run.frozen.metrics for o in m.outputs]
        extra = [
            (
                f"output{at}",
                _Output(key, key if len(m.outputs) > 1 else m.name, at >= OUTPUTS_SHOWN),
            )
            for at, (key, m, _) in enumerate(outputs if len(outputs) > 1 else [])
        ]
        self.project_url = request.scope.url
        super().__init__(
            request,
            Listed(listing),
            extra_columns=extra,
            exclude=("passes", "pass_at_k", "pass_all_k") if self.run.repeats == 1 else (),
            sequence=("...", "input", "preview", "latency_ms"),
        )
        k = min(TRIES_SHOWN, self.run.repeats)
        for name, heading in (("pass_at_k", f"pass@{k}"), ("pass_all_k", f"pass^{k}")):
            if name in self.columns:
                self.columns[name].column.verbose_name = heading
        kind = "" if listing.kind == "all" else f"{listing.kind} "
        text = "Results appear here as they arrive." if self.run.is_active else ""
        self.empty = Empty(f"No {kind}cases{' yet' * self.run.is_active}", text, "list-checks")

    def search(self, rows: Any, query: str) -> Any:
        return Listed(rows.data.but(search=query))

    def prepare_page(self, records: list[Any]) -> None:
        cases = load_cases([record["case_id"] for record in records])
        for record, case in zip(records, cases, strict=True):
            record["input"] = case_input(self.run, case, record["turn"])

    def kinds(self) -> list[dict[str, Any]]:
        return [
            {
                "label": kind.capitalize(),
                "count": None
                if self.listing.group or self.listing.failure or self.query
                else count,
                "url": self.url_with(kind=None if kind == "all" else kind, page=None),
                "current": kind == self.listing.kind,
            }
            for kind, count in self.counts.items()
            if kind != "flaky" or self.run.repeats > 1
        ]

    def ungrouped_url(self) -> str:
        return self.url_with(field=None, value=None, page=None)

    def failure_filter(self) -> tuple[str, str] | None:
        """Its title, and the address without it."""
        key = self.listing.failure
        return (title_of(self.run, key), self.url_with(failure=None, page=None)) if key else None

    def render_name(self, value: str, record: Any) -> str:
        query = case_query(self.data.data)
        url = f"{self.project_url('run-case', self.run.pk, record['position'])}?{query}"
        return format_html(
            '<a class="row-link" href="{0}" hx-get="{0}" hx-target="#panel">{1}</a>', url, value
        )

    def render_result(self, value: str, record: Any) -> str:
        flaky = 0 < record["passes"] < record["tries"]
        return format_html(
            "{} {}", markup.status_badge(value), markup.status_badge("flaky") if flaky else ""
        )

    def render_score(self, value: float, record: Any) -> str:
        if record["passed"]:
            return figure(value)
        return format_html(
            '<span class="bad">{} {}</span>', markup.icon("arrow-down"), figure(value)
        )

    def render_passes(self, value: int, record: Any) -> str:
        return f"{value} of {record['tries']}"

    def render_preview(self, value: str, record: Any) -> str:
        if record["error"]:
            return format_html('<span class="bad">{}</span>', record["error"])
        return value or markup.NOTHING

    def render_latency_ms(self, value: float) -> str:
        return milliseconds(value)
