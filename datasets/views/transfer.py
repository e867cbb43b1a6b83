"""The import and export dialogs."""

from typing import Any
from uuid import UUID

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.http.response import HttpResponseBase
from django.shortcuts import redirect, render

from datasets import services, uploads
from datasets.downloads import export_response
from datasets.models import Dataset
from datasets.reading import EXTENSIONS, ReadOptions, stem_of
from datasets.services import ImportReport
from datasets.services.catalogue import MAX_NAME_LENGTH
from datasets.views.cells import Cells
from datasets.views.common import asked_version, done, editable, readable
from evalsite.accounts.scope import Scope
from evalsite.core.cases import config
from evalsite.errors import InvalidInput, Problem, TooLarge
from evalsite.web.forms import ChoiceCards, Form
from evalsite.web.pages import PageRequest, edit_page, page

FORMATS = {
    "csv": ("CSV", "For any spreadsheet or script. Every cell is text."),
    "xlsx": ("Excel workbook", "Keeps names, types and turns."),
    "jsonl": ("JSON Lines", "Keeps every value and the schema, with files inside the lines."),
    "zip": ("ZIP", "Keeps everything: values, files and the schema."),
}
OUTCOMES = {
    "added": ("to add", "good"),
    "changed": ("to change", "info"),
    "unchanged": ("unchanged", "neutral"),
    "removed": ("to remove", "bad"),
    "skipped": ("skipped", "warn"),
    "invalid": ("invalid", "warn"),
}


class ImportForm(Form):
    name = forms.CharField(label="Name of the dataset", max_length=MAX_NAME_LENGTH, required=False)
    mode = forms.ChoiceField(
        required=False,
        choices={"update": "Update by name", "append": "Append", "replace": "Replace"},
        widget=ChoiceCards(
            notes={
                "append": "Add these cases to those that are there.",
                "update": "Change cases of the same name, and add the rest.",
                "replace": "Keep only these. History keeps the others.",
            }
        ),
    )
    encoding = forms.CharField(
        required=False, widget=forms.TextInput({"placeholder": "utf-8", "list": "encodings"})
    )
    delimiter = forms.ChoiceField(
        label="Separator",
        required=False,
        choices={"": "Find it", ",": "Comma", ";": "Semicolon", "tab": "Tab", "|": "Bar"},
    )
    sheet = forms.CharField(required=False, widget=forms.TextInput({"placeholder": "The first"}))
    columns = forms.CharField(
        label="Columns, if it has no header",
        required=False,
        widget=forms.TextInput({"placeholder": "question, expected"}),
    )
    token = forms.CharField(required=False, widget=forms.HiddenInput)
    filename = forms.CharField(required=False, widget=forms.HiddenInput)

    def settings(self) -> dict[str, Any]:
        given = self.cleaned_data
        options = {key: given[key] or None for key in ReadOptions.__struct_fields__}
        mode = given["mode"] or "update"
        return {"mode": mode, "options": ReadOptions(**options), "filename": given["filename"]}


@edit_page
def dataset_import(request: PageRequest, scope: Scope, pk: UUID | None = None) -> HttpResponse:
    """Into a dataset or, without one, as a new one. Each POST previews until Import is pressed."""
    dataset = editable(scope, pk) if pk else None
    posted = request.POST.copy() if request.method == "POST" else None
    form = ImportForm(request, data=posted, initial={"mode": "update"})
    report = None
    if posted is not None:
        try:
            _keep_upload(request, posted)
        except InvalidInput as error:
            form.add_error(None, str(error))
    if form.is_valid():
        if request.POST.get("previewed") == _signature(form, dataset) and "go" in request.POST:
            with form.catching():
                return _import(request, form, dataset)
        if form.is_valid():
            with form.catching():
                report = _run(scope, form, dataset, preview=True)[1]
    return render(request, "datasets/import.html", _import_context(form, dataset, report))


def _keep_upload(request: PageRequest, posted: Any) -> None:
    upload: Any = request.FILES.get("file")
    if upload is not None and upload.name:
        posted["token"], posted["filename"] = (
            uploads.keep(request.scope.project, upload),
            upload.name,
        )
        posted["name"] = posted.get("name") or stem_of(upload.name)[:MAX_NAME_LENGTH]
    elif not posted.get("token"):
        raise InvalidInput("Choose a file.")


def _signature(form: ImportForm, dataset: Dataset | None) -> str:
    """Of all that decides the outcome, so that only what was previewed is ever imported."""
    return ascii((form.cleaned_data["token"], form.settings(), dataset and dataset.version))


def _run(
    scope: Scope, form: ImportForm, dataset: Dataset | None, *, preview: bool
) -> tuple[Dataset, ImportReport]:
    settings = {**form.settings(), "actor": scope.actor, "preview": preview}
    with uploads.kept(scope.project, form.cleaned_data["token"]) as path:
        if dataset:
            version = dataset.version
            return dataset, services.import_file(
                dataset, path, previewed_version=version, **settings
            )
        name = form.cleaned_data["name"]
        if services.public_datasets(scope.project).filter(name=name).exists():
            taken = "A dataset has this name. Choose another, or open that one and import there."
            raise InvalidInput(Problem(taken, ("name",)))
        return services.import_into(scope.project, name, path, **settings)


def _import(request: PageRequest, form: ImportForm, into: Dataset | None) -> HttpResponse:
    scope = request.scope
    dataset, report = _run(scope, form, into, preview=False)
    uploads.forget(scope.project, form.cleaned_data["token"])
    tell = messages.warning if report.skipped or report.invalid else messages.success
    tell(request, f"Imported {form.cleaned_data['filename']}: {report.in_words()}.")
    return done(request, dataset) if into else redirect(scope.url("dataset-detail", dataset.pk))


def _import_context(
    form: ImportForm, dataset: Dataset | None, report: ImportReport | None
) -> dict[str, Any]:
    context: dict[str, Any] = {
        "form": form,
        "dataset": dataset,
        "report": report,
        "accept": ",".join(EXTENSIONS),
        "max_bytes": config.max_file_bytes(),
        "limit": config.megabytes(config.max_file_bytes()),
    }
    if report:
        context["previewed"] = _signature(form, dataset)
        context["outcome"] = [
            (f"{count:,} {words}", tone)
            for key, (words, tone) in OUTCOMES.items()
            if (count := getattr(report, key))
        ]
        context["more_changes"] = report.changed + report.removed - len(report.changes)
        context["sample"] = [
            (
                case.name,
                [Cells(case, 0, "", editable=False).of(field) for field in report.fields],
            )
            for case in report.sample
        ]
    return context


@page
def dataset_export(request: PageRequest, scope: Scope, pk: UUID) -> HttpResponse:
    dataset, version = readable(scope, pk), asked_version(request)
    if not (chosen := request.GET.get("format")):
        context = {"dataset": dataset, "version": version, "formats": FORMATS}
        return render(request, "datasets/export.html", context)
    try:
        found: dict[str, Any] = {
            "warnings": services.export_warnings(dataset, chosen, version=version)
        }
    except TooLarge as error:
        found = {"refusal": str(error)}
    return render(request, "datasets/export_warnings.html", found)


@page
def dataset_download(request: PageRequest, scope: Scope, pk: UUID) -> HttpResponseBase:
    dataset, chosen = readable(scope, pk), request.GET.get("format", "csv")
    export = services.export_dataset(dataset, chosen, version=asked_version(request), bom=True)
    return export_response(export)
