"""The grid of run configurations."""

from collections.abc import Iterator
from typing import Any

from django.template.loader import render_to_string
from django.utils import timezone
from django.utils.html import format_html

from evalsite.accounts.scope import Scope
from evalsite.web import columns
from evalsite.web.actions import Action
from evalsite.web.grid import Empty, Grid
from runs.models import Run, RunConfig
from runs.services.schedules import next_due
from runs.views.grid import some_names

CUSTOM = "custom"
USUAL = {
    "": "Only when started",
    "0 * * * *": "Every hour",
    "0 3 * * *": "Every day at 03:00",
    "0 3 * * 1-5": "Weekdays at 03:00",
    "0 3 * * 1": "Mondays at 03:00",
}


def with_last_runs(configs: list[Any]) -> list[RunConfig]:
    """Adds what the cells show to rows of `listed_configs`."""
    runs = Run.objects.defer("snapshot").in_bulk([config.last_run_id for config in configs])
    for config in configs:
        config.last_run = runs.get(config.last_run_id)
        config.timing, config.next_due = (
            described(config.schedule),
            next_due(config.schedule),
        )
    return configs


class ConfigGrid(Grid):
    scope: Scope
    name = columns.Column("Name", css="name")
    suite = columns.Column("Suite", order_by="suite__name")
    targets = columns.Column("Agents", orderable=False)
    evaluators = columns.Column("Evaluators", orderable=False)
    schedule = columns.Column("Schedule", empty_values=())
    last_run = columns.Column("Last run", orderable=False, empty_values=())
    id = columns.IdColumn("ID", hidden=True)
    label = "Run configurations"
    search_fields = ["name", "description", "suite__name"]
    default_order = ["name"]
    empty = Empty(
        "No run configurations yet",
        "A configuration runs a suite on several agents with the evaluators that you choose, "
        "when you ask or on a schedule.",
        icon="sliders-horizontal",
    )

    def prepare_page(self, records: list[Any]) -> None:
        with_last_runs(records)

    def render_name(self, record: RunConfig) -> str:
        return self._cell("config_name", record)

    def render_schedule(self, record: RunConfig) -> str:
        return self._cell("schedule", record)

    def render_last_run(self, record: RunConfig) -> str:
        return self._cell("last_run", record)

    def render_suite(self, value: Any) -> str:
        return format_html('<a href="{}">{}</a>', self.scope.url("suite-runs", value.pk), value)

    def render_targets(self, value: Any) -> str:
        return some_names([each.name for each in value.all()])

    render_evaluators = render_targets

    def row_actions(self, config: RunConfig) -> Iterator[Action]:
        def to(name: str) -> str:
            return self.scope.url(name, config.pk)

        yield Action("Run", to("run-config-run"), icon="play", opens="dialog")
        yield Action("Edit", to("run-config-edit"), icon="pencil", opens="dialog")
        question = f"Delete {config}? Its runs are kept, but can't be rerun."
        yield Action(
            "Delete", to("run-config-delete"), icon="trash-2", danger=True, confirm=question
        )

    def empty_actions(self) -> Iterator[Action]:
        url = self.scope.url("run-config-create")
        yield Action("Create the first one", url, icon="plus", opens="dialog")

    def _cell(self, name: str, config: RunConfig) -> str:
        return render_to_string(f"runs/cells/{name}.html", {"config": config, "scope": self.scope})


def described(schedule: str) -> str:
    return USUAL.get(schedule, schedule)


def zone_note() -> str:
    return f"Times are in {timezone.get_current_timezone_name()}."
