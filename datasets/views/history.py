"""A dataset's versions, what each changed, and restoring one."""

from collections.abc import Iterable
from typing import Any
from uuid import UUID

from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.utils.html import format_html, format_html_join

from datasets import services
from datasets.differences import differences
from datasets.models import Dataset, DatasetVersion
from datasets.services.history import CaseChange, changes_of, touched_cases
from datasets.views.common import editable, readable
from evalsite.accounts.scope import Scope
from evalsite.web import columns, markup
from evalsite.web.actions import Action
from evalsite.web.grid import Empty, Grid
from evalsite.web.pages import PageRequest, action, page

CHANGES_PER_PAGE = 50
TONES = {"added": "good", "changed": "info", "removed": "bad"}
NO_VALUES = ("", None, None)


class VersionGrid(Grid):
    number = columns.Column("Version", css="name")
    summary = columns.TextColumn("Change", orderable=False)
    added = columns.Column("Cases changed", orderable=False)
    case_count = columns.NumberColumn("Cases")
    created_by = columns.Column("By")
    created_at = columns.TimeColumn("When")
    label = "Versions"
    search_fields = ["summary", "created_by"]
    default_order = ["-number"]
    empty = Empty(
        "No versions yet", "Every change to the cases or the schema makes one.", "history"
    )

    def __init__(self, request: PageRequest, dataset: Dataset) -> None:
        self.dataset = dataset
        super().__init__(request, dataset.versions.defer("schema"), count=dataset.version)

    def render_number(self, value: int) -> str:
        url = self.request.scope.url("dataset-version", self.dataset.pk, value)
        current = markup.badge("Current", "accent") if value == self.dataset.version else ""
        return format_html('<a class="row-link" href="{}">Version {}</a> {}', url, value, current)

    def render_added(self, record: DatasetVersion) -> str:
        counts = ((getattr(record, word), word, tone) for word, tone in TONES.items())
        badges = ((markup.badge(f"{n:,} {word}", tone),) for n, word, tone in counts if n)
        return format_html_join(" ", "{}", badges) or markup.NOTHING

    def row_actions(self, record: DatasetVersion) -> Iterable[Action]:
        url, pk, query = self.request.scope.url, self.dataset.pk, f"?version={record.number}"
        yield Action("View cases", url("dataset-detail", pk) + query, icon="table-2")
        yield Action("Export", url("dataset-export", pk) + query, icon="download", opens="dialog")
        if record.number != self.dataset.version and not self.dataset.archived:
            confirm = f"Restore version {record.number}? Later versions stay in the history."
            restore = url("dataset-restore", pk, record.number)
            yield Action("Restore", restore, icon="rotate-ccw", confirm=confirm)


@page
def dataset_history(request: PageRequest, scope: Scope, pk: UUID) -> HttpResponse:
    dataset = readable(scope, pk)
    context = {"dataset": dataset, "grid": VersionGrid(request, dataset)}
    return render(request, "datasets/history.html", context)


@page
def dataset_version(request: PageRequest, scope: Scope, pk: UUID, number: int) -> HttpResponse:
    dataset = readable(scope, pk)
    version = services.find_version(dataset, number)
    paginator = Paginator(touched_cases(dataset, number), CHANGES_PER_PAGE)
    paginator.count = version.added + version.changed + version.removed
    shown = paginator.get_page(request.GET.get("page"))
    changes = [
        {"change": each, "tone": TONES[each.kind], "lines": _lines(each)}
        for each in changes_of(dataset, number, list(shown))
    ]
    context = {"dataset": dataset, "entry": version, "page": shown, "changes": changes}
    return render(request, "datasets/version.html", context)


def _lines(change: CaseChange) -> list[Any]:
    return list(differences(change.before, change.after)) or [NO_VALUES]


@action
def dataset_restore(request: PageRequest, scope: Scope, pk: UUID, number: int) -> HttpResponse:
    dataset = editable(scope, pk)
    with request.seen.unchanged(dataset):
        services.restore_version(dataset, number, actor=scope.actor)
    messages.success(request, f"Restored version {number}.")
    return redirect(scope.url("dataset-detail", pk))
