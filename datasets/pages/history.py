"""A dataset's versions, what each changed, and restoring one."""

from collections.abc import Iterable, Iterator
from typing import Any
from uuid import UUID

from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.utils.html import format_html, format_html_join

from datasets import services
from datasets.models import Dataset, DatasetVersion
from datasets.pages.common import editable, readable
from datasets.services.history import CaseChange, changes_of, touched_cases
from datasets.values import CaseValue
from evalsite.accounts.scope import Scope
from evalsite.jsontext import as_text, storable
from evalsite.web import columns, markup
from evalsite.web.actions import Action
from evalsite.web.grid import Empty, Grid
from evalsite.web.pages import PageRequest, action, page

CHANGES_PER_PAGE = 50
SHOWN_CHARACTERS = 1000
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
        {"change": each, "tone": TONES[each.kind], "lines": list(_differences(each)) or [NO_VALUES]}
        for each in changes_of(dataset, number, list(shown))
    ]
    context = {"dataset": dataset, "entry": version, "page": shown, "changes": changes}
    return render(request, "datasets/version.html", context)


def _differences(change: CaseChange) -> Iterator[tuple[str, str | None, str | None]]:
    before, after = _flattened(change.before), _flattened(change.after)
    if change.before and change.after and change.before.name != change.after.name:
        yield "Name", change.before.name, change.after.name
    for label in {**before, **after}:
        if repr(before.get(label)) != repr(after.get(label)):
            yield label, _shown(before, label), _shown(after, label)


def _flattened(case: CaseValue | None) -> dict[str, Any]:
    values = dict(case.data) if case else {}
    for number, turn in enumerate((case and case.turns) or [], start=1):
        values |= {f"Turn {number}: {name}": value for name, value in turn.items()}
    return values


def _shown(values: dict[str, Any], label: str) -> str | None:
    if label not in values:
        return None
    text = as_text(values[label])
    return storable(text[:SHOWN_CHARACTERS]) + ("…" if len(text) > SHOWN_CHARACTERS else "")


@action
def dataset_restore(request: PageRequest, scope: Scope, pk: UUID, number: int) -> HttpResponse:
    dataset = editable(scope, pk)
    with request.seen.unchanged(dataset):
        services.restore_version(dataset, number, actor=scope.actor)
    messages.success(request, f"Restored version {number}.")
    return redirect(scope.url("dataset-detail", pk))
