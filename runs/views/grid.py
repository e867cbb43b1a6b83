"""The grid of runs, for a suite's Runs tab and for the project."""

from collections.abc import Iterator
from datetime import timedelta
from typing import Any

import django_filters
from django.db.models import Case, DurationField, ExpressionWrapper, F, Q, QuerySet, When
from django.db.models.functions import Coalesce, Now
from django.template.loader import render_to_string
from django.utils.html import format_html
from django.utils.safestring import SafeString

from evalsite.accounts.scope import Scope
from evalsite.web import columns, markup
from evalsite.web.actions import Action
from evalsite.web.grid import MAX_SEARCH_WORDS, Empty, Grid
from evalsite.web.pages import PageRequest
from evalsite.web.templatetags.figures import milliseconds, usd
from runs import progress
from runs.listing import RunFilter, id_starts_with, listed_runs
from runs.models import Run, RunConfig
from runs.results.headlines import Change, headlines_of
from runs.results.models import PinnedBaseline
from runs.results.views.changes import change_badge
from runs.services.options import NO_CONFIG
from suites.models import Suite

NAMES_SHOWN = 2
LOST_WITH_A_RUN = "replies, scores and review queues can't be brought back."


class Unavailable(Action):
    """A disabled item. Its `confirm` says why, and its address decides who sees it."""

    def _behaviour(self, posts: bool, form: str) -> tuple[str, dict[str, Any]]:
        return "button", {"type": "button", "disabled": True, "title": self.confirm}


def some_names(names: list[str], shown: int = NAMES_SHOWN) -> SafeString:
    if not names:
        return markup.NOTHING
    more = f"+{len(names) - shown}" if len(names) > shown else ""
    return format_html(
        '<span class="names" title="{}"><span class="truncate">{}</span>'
        '<span class="count">{}</span></span>',
        ", ".join(names),
        ", ".join(names[:shown]),
        more,
    )


class ProjectRunFilter(RunFilter):
    suite = django_filters.ModelChoiceFilter(label="Suite", queryset=Suite.listed().only("name"))
    config = django_filters.ModelChoiceFilter(
        label="Run configuration", queryset=RunConfig.objects.all()
    )


class RunGrid(Grid):
    scope: Scope
    status = columns.Column("Status")
    name = columns.Column("Test suite run name", css="name")
    score = columns.Column("Overall score", css="number")
    change = columns.Column("Change", orderable=False, empty_values=())
    repeats = columns.NumberColumn("Runs")
    cases_selected = columns.NumberColumn("Test cases")
    metrics = columns.Column("Metrics", accessor="frozen__metrics", orderable=False)
    started_at = columns.TimeColumn("Start date")
    finished_at = columns.TimeColumn("End date")
    elapsed = columns.Column("Duration", css="number")
    cost = columns.Column("Cost", css="number", empty_values=())
    targets = columns.Column("Target", accessor="frozen__targets", orderable=False, hidden=True)
    created_by = columns.Column("Started by", hidden=True)
    label = "Runs"
    filterset_class: Any = ProjectRunFilter
    page_size = 25
    empty = Empty("No runs yet", "Open a suite and choose Run.", icon="circle-play")
    opens_in = "_self"

    def __init__(self, request: PageRequest, runs: QuerySet[Run]) -> None:
        waits_since = Case(When(status=Run.Status.PENDING, then="worked_until"))
        end = Coalesce("finished_at", waits_since, Now())
        elapsed = ExpressionWrapper(end - F("started_at"), DurationField()) - F("stood_still")
        runs = listed_runs(runs).annotate(elapsed=ExpressionWrapper(elapsed, DurationField()))
        attributes = {"data-run": lambda record: record.pk}
        super().__init__(request, runs.order_by("-created_at", "pk"), row_attrs=attributes)

    def search(self, rows: QuerySet[Run], query: str) -> QuerySet[Run]:
        for word in query.split()[:MAX_SEARCH_WORDS]:
            named = Q(name__icontains=word) | Q(suite__name__icontains=word)
            rows = rows.filter(named | id_starts_with(word))
        return rows

    def prepare_page(self, records: list[Run]) -> None:
        pins = PinnedBaseline.objects.filter(run__in=records)
        self.pinned = set(pins.values_list("run", flat=True))
        self.headlines = headlines_of(run.pk for run in records if not run.is_active)

    def order_score(self, runs: QuerySet[Run], is_descending: bool) -> tuple[Any, bool]:
        return _unknown_last(runs, "score", is_descending), True

    def order_cost(self, runs: QuerySet[Run], is_descending: bool) -> tuple[Any, bool]:
        return _unknown_last(runs, "cost", is_descending), True

    def render_status(self, record: Run) -> str:
        """A phone shows little else, so a run that went badly must not read as "Completed"."""
        outcome = record.status
        if outcome == Run.Status.COMPLETED:
            change = self._change(record)
            is_worse = change and change.verdict == "worse" and record.verdict in ("", "pass")
            outcome = "worse" if is_worse else record.verdict or outcome
        return self._cell("status", record, outcome=outcome)

    def render_name(self, record: Run) -> str:
        return self._cell("name", record)

    def render_score(self, record: Run) -> str:
        return self._cell("score", record)

    def render_change(self, record: Run) -> str:
        return change_badge(self.scope, record.pk, self._change(record))

    def _change(self, run: Run) -> Change | None:
        return headline.change if (headline := self.headlines.get(run.pk)) else None

    def render_metrics(self, value: list[Any]) -> str:
        return some_names([metric.name for metric in value], 1)

    def render_targets(self, value: list[Any]) -> str:
        return some_names([target.name for target in value])

    def render_elapsed(self, value: timedelta) -> str:
        return milliseconds(max(0, value.total_seconds()) * 1000)

    def render_cost(self, record: Run) -> str:
        cost = (record.spent or None) if record.is_active else record.cost
        return markup.NOTHING if cost is None else usd(cost)

    def row_actions(self, run: Run) -> Iterator[Action]:
        def to(name: str) -> str:
            return self.scope.url(name, run.pk)

        asks: Any = {"post": True} if run.budget is None else {"opens": "dialog"}
        yield Action("Open in a new tab", to("run-detail"), icon="external-link", opens="tab")
        if run.status == Run.Status.COMPLETED:
            yield Action("Export", to("run-export"), icon="download", opens="dialog")
            yield Action("Compare", to("run-compare"), icon="git-compare-arrows")
        if run.status in (Run.Status.PENDING, Run.Status.RUNNING):
            yield Action("Cancel", to("run-cancel"), icon="circle-stop")
        if progress.can_resume(run):
            yield Action("Resume", to("run-resume"), icon="play", **asks)
        if progress.can_retry(run):
            yield Action("Retry errors", to("run-retry"), icon="rotate-ccw", **asks)
        if progress.can_rescore(run):
            yield Action("Rescore", to("run-rescore"), icon="scale", opens="dialog")
        if run.config_id:
            yield Action("Rerun", to("run-rerun"), icon="repeat", opens="dialog")
        else:
            yield Unavailable("Rerun", to("run-rerun"), icon="repeat", confirm=NO_CONFIG)
        if run.pk in self.pinned:
            why = "This run is its suite's pinned baseline."
            yield Unavailable(
                "Delete (unpin it first)", to("run-delete"), icon="trash-2", confirm=why
            )
            return
        question = f"Delete run {run.short_id}? Its {LOST_WITH_A_RUN}"
        yield Action("Delete", to("run-delete"), icon="trash-2", danger=True, confirm=question)

    def bulk_actions(self) -> Iterator[Action]:
        yield Action("Compare", self._bulk_url("run-bulk-compare"), icon="git-compare-arrows")
        question = f"Delete these runs? Their {LOST_WITH_A_RUN}"
        url = self._bulk_url("run-bulk-delete")
        yield Action("Delete", url, icon="trash-2", danger=True, confirm=question)

    def empty_actions(self) -> Iterator[Action]:
        yield Action("Go to the suites", self.scope.url("suite-list"), icon="flask-conical")

    def _bulk_url(self, name: str) -> str:
        """It tells the view which grid this is, so that "all" means only these runs."""
        return self.scope.url(name)

    def _cell(self, name: str, run: Run, **more: Any) -> str:
        context = {"run": run, "grid": self, "scope": self.scope, **more}
        return render_to_string(f"runs/cells/{name}.html", context)


class SuiteRunGrid(RunGrid):
    filterset_class = RunFilter
    empty = Empty(
        "No runs yet", "A run sends every test case and scores the replies.", "circle-play"
    )
    opens_in = "_blank"

    def __init__(self, request: PageRequest, suite: Suite) -> None:
        self.suite = suite
        super().__init__(request, suite.runs.all())

    def empty_actions(self) -> Iterator[Action]:
        url = self.scope.url("suite-run", self.suite.pk)
        yield Action("Start the first run", url, icon="play", opens="dialog")

    def _bulk_url(self, name: str) -> str:
        return f"{self.scope.url(name)}?of_suite={self.suite.pk}"


class ConfigRunGrid(RunGrid):
    filterset_class = RunFilter
    empty = Empty("No runs yet", "The runs of this configuration appear here.", "circle-play")

    def __init__(self, request: PageRequest, config: RunConfig) -> None:
        self.config = config
        super().__init__(request, config.runs.all())

    def empty_actions(self) -> Iterator[Action]:
        url = self.scope.url("run-config-run", self.config.pk)
        yield Action("Start the first run", url, icon="play", opens="dialog")

    def _bulk_url(self, name: str) -> str:
        return f"{self.scope.url(name)}?of_config={self.config.pk}"


def _unknown_last(runs: QuerySet[Run], field: str, is_descending: bool) -> QuerySet[Run]:
    order = F(field).desc if is_descending else F(field).asc
    return runs.order_by(order(nulls_last=True))
