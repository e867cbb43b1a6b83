"""The list of monitors, a monitor's page and its form."""

from collections.abc import Iterator
from statistics import median
from typing import Any, cast

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone
from django.utils.html import format_html

from evalsite.accounts.scope import Scope
from evalsite.core.cases.filters import conditions_of, describe
from evalsite.core.statistics.drops import REFERENCE_SIZE
from evalsite.core.wording import figure, money
from evalsite.web import columns, markup
from evalsite.web.actions import Action
from evalsite.web.forms import CodeEditor, Form, JSONField
from evalsite.web.grid import Empty, Grid
from evalsite.web.pages import PageRequest, action, back, edit_page, page
from runs.live import monitors, trends, webhooks
from runs.live.inbox import inbox_of
from runs.live.models import Monitor
from runs.live.views.fields import evaluator_choices, judge_field, webhook_field
from runs.live.watching import alarm_sentence
from runs.results.views.lines import LineChart, Point, Stop
from runs.views.fields import BudgetField

WINDOWS = (1, 7, 30, 365)
WORST_SHOWN = 5
# The alarm's worst conversations are sought among so many of the latest.
LOOKED_THROUGH = 1000


class MonitorGrid(Grid):
    name = columns.LinkColumn("monitor-detail", "Name")
    status = columns.Column("Status", orderable=False)
    score = columns.Column("Recent score", css="number", orderable=False)
    scored = columns.NumberColumn("Scored")
    sample = columns.Column("Sample", css="number")
    spent_today = columns.Column("Spent today", css="number", orderable=False)

    label = "Monitors"
    default_order = ["name"]
    empty = Empty(
        "No monitors yet",
        "A monitor scores a sample of the conversations that come in, and tells you when their "
        "quality has really dropped.",
        icon="activity",
    )

    def render_status(self, record: Monitor) -> str:
        problem = markup.badge("Not scoring", "warn", "triangle-alert") if record.problem else ""
        return format_html("{} {}", markup.status_badge(record.status), problem)

    def render_score(self, value: float) -> str:
        return figure(value)

    def render_sample(self, value: float) -> str:
        return f"{value * 100:g}%" if value else "Paused"

    def render_spent_today(self, value: float) -> str:
        return money(value)

    def empty_actions(self) -> Iterator[Action]:
        yield Action("New monitor", self.scope.url("monitor-create"), icon="plus", opens="dialog")


@page
def monitor_list(request: PageRequest, scope: Scope) -> HttpResponse:
    grid = MonitorGrid(request, monitors.monitors_of(scope.project))
    return render(request, "live/monitors.html", {"grid": grid, "inbox": inbox_of(scope.project)})


@page
def monitor_detail(request: PageRequest, scope: Scope, pk: Any) -> HttpResponse:
    monitor = scope.get(monitors.monitors_of(scope.project).select_related("suite"), pk)
    by = request.GET.get("by", "")
    days = next((each for each in WINDOWS if str(each) == request.GET.get("days")), 30)
    trend = trends.trend(monitor, by := by if by in trends.keys_of(monitor) else "", days)
    spec, watch = monitor.suite.spec, monitor.watch
    context = {
        "monitor": monitor,
        "reference": watch.reference,
        "reference_size": REFERENCE_SIZE,
        "metrics": [each.name for each in spec.metrics],
        "conditions": list(map(describe, conditions_of(spec.filter))),
        "webhook": webhooks.described(monitor),
        "sentence": alarm_sentence(monitor),
        "trend": trend,
        "chart": _chart(scope, monitor, trend, by) if trend.points else None,
        "by": by,
        "days": days,
        "windows": WINDOWS,
        "comparison": _comparison(request, monitor, trend, by),
    }
    if watch.has_dropped:
        start = max(monitor.low_from, monitor.scored - LOOKED_THROUGH)
        low = monitor.ratings.filter(number__gte=start, score__lt=watch.floor)
        worst = low.select_related("conversation").defer("conversation__transcript")
        context["worst"] = worst.order_by("score", "-number")[:WORST_SHOWN]
    return render(request, "live/monitor.html", context)


def _comparison(request: PageRequest, monitor: Monitor, trend: Any, by: str) -> Any:
    """Of the two latest values, unless others are chosen."""
    values = [each.value for each in trend.groups]
    if not by or len(values) < 2:
        return None
    asked = (request.GET.get("base"), request.GET.get("candidate"))
    base, candidate = (a if a in values else b for a, b in zip(asked, values[-2:], strict=True))
    return trends.compare_groups(monitor, by, str(base), str(candidate))


def _chart(scope: Scope, monitor: Monitor, trend: trends.MonitorTrend, by: str) -> LineChart:
    # The stub of an hour or of a release, with a score or two, would look like a leap.
    least = median(each.conversations for each in trend.points) / 5
    points = [each for each in trend.points if each.conversations >= least]
    places = list(dict.fromkeys((each.at, each.edition) for each in points))
    began = monitor.low_since if monitor.watch.has_dropped else None
    drop = max((n for n, (at, _) in enumerate(places) if began and at <= began), default=None)
    stops = []
    for index, (at, edition) in enumerate(places):
        changes = ["metrics or judge"] * (index > 0 and edition != places[index - 1][1])
        when = timezone.localtime(at)
        date = f"{when.day} {when:%b}" + f" {when:%H:%M}" * (trend.hours < 24)
        stops.append(Stop(date, date, "", changes + ["drop began"] * (index == drop)))
    series: dict[str, list[Point]] = {}
    for each in points:
        point = Point(places.index((each.at, each.edition)), each.score, each.interval)
        series.setdefault(each.value or "Score", []).append(point)
    reference = None if monitor.status == "learning" else monitor.watch.reference.mean
    return LineChart("Score over time", stops, series, threshold=reference, dates=4)


class MonitorForm(Form):
    name = forms.CharField(max_length=monitors.LONGEST_NAME)
    evaluators = forms.MultipleChoiceField(required=False, widget=forms.CheckboxSelectMultiple)
    judge = judge_field()
    metrics = JSONField(
        label="Other metrics",
        required=False,
        widget=CodeEditor(rows=3),
        help_text='As in a suite, such as [{"type": "valid_json"}].',
    )
    filter = JSONField(
        label="Only conversations with this metadata",
        required=False,
        widget=CodeEditor(rows=1),
        help_text='Such as {"channel": "web"}.',
    )
    sample = forms.FloatField(label="Sample (%)", min_value=0, max_value=100)
    daily_budget = BudgetField(label="Budget a day (USD)")
    settle_seconds = forms.IntegerField(label="Quiet for (seconds)", min_value=0)
    webhook = webhook_field("Is told of an alarm. Slack's incoming hooks work as they are.")

    def __init__(self, request: PageRequest, monitor: Monitor) -> None:
        self.monitor, self.choices = monitor, dict(evaluator_choices(monitor.project))
        initial: dict[str, Any] = {"sample": 100, "settle_seconds": monitor.settle_seconds}
        if not monitor._state.adding:
            initial = monitors.settings_of(monitor)
            plain = [{"evaluator": name} for name in self.choices]
            written = initial["metrics"] or []
            initial |= {
                "evaluators": [each["evaluator"] for each in written if each in plain],
                "metrics": [each for each in written if each not in plain] or None,
                "judge": monitor.suite.judge,
                "sample": f"{monitor.sample * 100:g}",
                "webhook": (webhooks.described(monitor) or {}).get("url"),
            }
        super().__init__(request, initial=initial, edits=monitor)

    def prepare(self) -> None:
        note = '{} <span class="muted truncate">{}</span>'
        field = cast(forms.ChoiceField, self.fields["evaluators"])
        field.choices = [
            (name, format_html(note, name, text)) for name, text in self.choices.items()
        ]
        field.widget.template_name = "runs/checklist.html"
        own = not self.monitor._state.adding and self.monitor.suite.judge
        if own and own.private:
            del self.fields["judge"]

    def values(self) -> dict[str, Any]:
        values = dict(self.cleaned_data)
        others = values["metrics"] or []
        others = others if isinstance(others, list) else [others]
        values["metrics"] = [*({"evaluator": name} for name in values.pop("evaluators")), *others]
        if "judge" in values:
            values["judge"] = values["judge"] and values["judge"].name
        return values | {"sample": values["sample"] / 100, "webhook": {"url": values["webhook"]}}


@edit_page
def monitor_create(request: PageRequest, scope: Scope) -> HttpResponse:
    return _form_page(request, scope, Monitor(project=scope.project), "New monitor")


@edit_page
def monitor_edit(request: PageRequest, scope: Scope, pk: Any) -> HttpResponse:
    return _form_page(request, scope, scope.get(Monitor, pk), "Edit the monitor")


def _form_page(request: PageRequest, scope: Scope, monitor: Monitor, title: str) -> HttpResponse:
    form = MonitorForm(request, monitor)
    if form.is_valid():
        with form.catching(), form.saving():
            _, secret = monitors.save_monitor(monitor, **form.values(), actor=scope.actor)
            return after_saving(request, scope.url("monitor-detail", monitor.pk), secret)
    return render(request, "live/monitor_form.html", {"title": title, "form": form})


def after_saving(request: PageRequest, url: str, secret: str | None) -> HttpResponse:
    if secret is None:
        return redirect(url)
    return render(request, "live/webhook_secret.html", {"secret": secret, "url": url}, status=201)


@action
def monitor_reset(request: PageRequest, scope: Scope, pk: Any) -> HttpResponse:
    monitor = scope.get(Monitor, pk)
    with request.seen.unchanged(monitor):
        monitors.start_reference(monitor, actor=scope.actor)
    return back(request, scope.url("monitor-detail", monitor.pk))


@action
def monitor_delete(request: PageRequest, scope: Scope, pk: Any) -> HttpResponse:
    monitor = scope.get(Monitor, pk)
    with request.seen.unchanged(monitor):
        monitors.delete_monitor(monitor, actor=scope.actor)
    messages.success(request, f"Deleted {monitor}.")
    return redirect(scope.url("live"))
