"""The list of datasets, a dataset's page, and its properties."""

from collections.abc import Iterable
from typing import Any
from uuid import UUID

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render

from datasets import services
from datasets.models import Dataset
from datasets.services.catalogue import MAX_NAME_LENGTH
from datasets.views.common import asked_version, done, editable, readable
from datasets.views.grid import CaseGrid
from evalsite.accounts.scope import Scope
from evalsite.core.cases.conversations import ITEM_FIELDS
from evalsite.core.cases.values import Field
from evalsite.web import columns
from evalsite.web.actions import Action
from evalsite.web.forms import ChoiceCards, Form
from evalsite.web.grid import Empty, Grid
from evalsite.web.pages import PageRequest, action, edit_page, page

STARTING_FIELDS = {
    "table": [Field("question"), Field("expected")],
    "turns": [Field("question", per_turn=True), Field("expected", per_turn=True)],
    "items": ITEM_FIELDS,
}


class DatasetGrid(Grid):
    name = columns.LinkColumn("dataset-detail")
    id = columns.IdColumn("ID", hidden=True)
    description = columns.TextColumn()
    case_count = columns.NumberColumn("Cases")
    schema = columns.Column("Fields", orderable=False, css="preview muted")
    version = columns.NumberColumn()
    created_by = columns.Column("Created by")
    created_at = columns.TimeColumn("Created", hidden=True)
    updated_at = columns.TimeColumn("Updated")
    label = "Datasets"
    search_fields = ["name", "description"]
    default_order = ["-updated_at"]
    empty = Empty(
        "No datasets yet",
        "A dataset holds test cases that any suite in this project can use.",
        icon="table-2",
    )

    def render_schema(self, value: list[dict[str, Any]]) -> str:
        return ", ".join(field["name"] for field in value[:20])

    def row_actions(self, record: Dataset) -> Iterable[Action]:
        def url(name: str) -> str:
            return self.request.scope.url(name, record.pk)

        yield Action("Properties", url("dataset-edit"), icon="pencil", opens="dialog")
        yield Action("Export", url("dataset-export"), icon="download", opens="dialog")
        yield Action("Duplicate", url("dataset-copy"), icon="copy", opens="dialog")
        confirm = f"Delete {record}? Its history goes too. Past runs keep their cases."
        yield Action("Delete", url("dataset-delete"), icon="trash-2", danger=True, confirm=confirm)

    def empty_actions(self) -> Iterable[Action]:
        url = self.request.scope.url
        yield Action("Import a file", url("dataset-import-new"), icon="upload", opens="dialog")
        yield Action("Start from scratch", url("dataset-create"), icon="plus", opens="dialog")


class PropertiesForm(Form):
    name = forms.CharField(max_length=MAX_NAME_LENGTH)
    description = forms.CharField(required=False, widget=forms.Textarea({"rows": 2}))


class NewDatasetForm(PropertiesForm):
    start = forms.ChoiceField(
        label="Start with",
        help_text="You can change the fields at any time.",
        initial="table",
        choices={"table": "Questions", "turns": "Conversations", "items": "Message lists"},
        widget=ChoiceCards(
            notes={
                "table": "A question and its expected answer.",
                "turns": "Turns that are sent and scored one by one.",
                "items": "Ready-made messages, sent in one call.",
            },
            icons={"table": "table-2", "turns": "list-ordered", "items": "messages-square"},
        ),
    )


@page
def dataset_list(request: PageRequest, scope: Scope) -> HttpResponse:
    grid = DatasetGrid(request, services.public_datasets(scope.project))
    return render(request, "datasets/list.html", {"grid": grid})


@page
def dataset_detail(request: PageRequest, scope: Scope, pk: UUID) -> HttpResponse:
    dataset, version = readable(scope, pk), asked_version(request)
    context = {
        "dataset": dataset,
        "grid": CaseGrid(request, dataset, version=version),
        "version": None if version == dataset.version else version,
        "invalid": dataset.cases_at(version).invalid().count(),
        "suites": services.suites_using(dataset),
    }
    return render(request, "datasets/cases.html", context)


@edit_page
def dataset_create(request: PageRequest, scope: Scope) -> HttpResponse:
    form = NewDatasetForm(request)
    if form.is_valid():
        with form.catching():
            fields = STARTING_FIELDS[form.cleaned_data.pop("start")]
            dataset = services.create_dataset(
                scope.project, **form.cleaned_data, fields=fields, actor=scope.actor
            )
            return redirect(scope.url("dataset-detail", dataset.pk))
    context = {"title": "New dataset", "form": form, "submit": "Create"}
    return render(request, "dialog.html", context)


@edit_page
def dataset_edit(request: PageRequest, scope: Scope, pk: UUID) -> HttpResponse:
    dataset = editable(scope, pk)
    form = PropertiesForm(request, initial=vars(dataset), edits=dataset)
    if form.is_valid():
        with form.catching(), form.saving():
            services.update_dataset(dataset, **form.cleaned_data, actor=scope.actor)
            return done(request, dataset)
    return render(request, "dialog.html", {"title": "Properties", "form": form})


@edit_page
def dataset_copy(request: PageRequest, scope: Scope, pk: UUID) -> HttpResponse:
    dataset = readable(scope, pk)
    form = PropertiesForm(request, initial={**vars(dataset), "name": f"{dataset} copy"})
    if form.is_valid():
        with form.catching():
            copy = services.copy_dataset(
                dataset, **form.cleaned_data, private=False, actor=scope.actor
            )
            return redirect(scope.url("dataset-detail", copy.pk))
    context = {"title": f"Duplicate {dataset}", "form": form, "submit": "Duplicate"}
    return render(request, "dialog.html", context)


@action
def dataset_delete(request: PageRequest, scope: Scope, pk: UUID) -> HttpResponse:
    dataset = editable(scope, pk)
    with request.seen.unchanged(dataset):
        services.delete_public_dataset(dataset, actor=scope.actor)
    messages.success(request, f"Deleted {dataset}.")
    return redirect(scope.url("dataset-list"))
