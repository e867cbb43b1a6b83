"""The dialog that imports answers."""

from uuid import UUID

from django import forms
from django.contrib import messages
from django.http import HttpResponse, StreamingHttpResponse
from django.shortcuts import redirect, render

from datasets.reading import EXTENSIONS, ReadOptions, open_rows
from datasets.uploads import as_path
from datasets.writing.spreadsheets import CSV_TYPE
from evalsite.accounts.scope import Scope
from evalsite.web.forms import Form
from evalsite.web.pages import PageRequest, edit_page, page
from runs.results.baselines import pinned_run
from runs.uploads.answers.blank import blank_answers
from runs.uploads.answers.importing import DEFAULT_TARGET, AnswerOptions, import_answers
from suites.models import Suite


class AnswersForm(Form):
    file = forms.FileField(
        allow_empty_file=True,
        widget=forms.FileInput({"accept": ",".join(EXTENSIONS)}),
        help_text="CSV, Excel or JSON Lines.",
    )
    target = forms.CharField(
        label="Answered by",
        required=False,
        max_length=200,
        widget=forms.TextInput({"placeholder": DEFAULT_TARGET}),
        help_text="The model or version, as results name it.",
    )
    name = forms.CharField(label="Run name", required=False, max_length=255)
    only_answered = forms.BooleanField(
        label="Leave out cases that have no answer",
        required=False,
        help_text="Otherwise they count as errors.",
    )
    compare = forms.BooleanField(
        label="Compare with the pinned baseline", required=False, initial=True
    )
    answer_column = forms.CharField(
        required=False, widget=forms.TextInput({"placeholder": "answer"})
    )
    encoding = forms.CharField(required=False, widget=forms.TextInput({"placeholder": "utf-8"}))
    delimiter = forms.CharField(
        required=False, strip=False, widget=forms.TextInput({"placeholder": "Detected"})
    )
    sheet = forms.CharField(required=False, widget=forms.TextInput({"placeholder": "The first"}))
    columns = forms.CharField(
        label="Columns, if it has no header",
        required=False,
        widget=forms.TextInput({"placeholder": "case, answer"}),
    )


@edit_page
def import_dialog(request: PageRequest, scope: Scope, pk: UUID) -> HttpResponse:
    suite = scope.get(Suite, pk)
    form = AnswersForm(request)
    if not pinned_run(suite):
        del form.fields["compare"]
    if form.is_valid():
        given = dict(form.cleaned_data)
        upload = given.pop("file")
        how = ReadOptions(**{key: given.pop(key) or None for key in ReadOptions.__struct_fields__})
        options = AnswerOptions(baseline="pinned" if given.pop("compare", False) else None, **given)
        with (
            form.catching(),
            as_path(upload) as path,
            open_rows(path, how, name=upload.name) as rows,
        ):
            run, notes = import_answers(suite, rows, options, actor=scope.actor)
            messages.success(request, " ".join(notes))
            return redirect(scope.url("run-detail", run.pk))
    return render(request, "uploads/answers.html", {"form": form, "suite": suite})


@page
def blank_sheet(request: PageRequest, scope: Scope, pk: UUID) -> StreamingHttpResponse:
    return StreamingHttpResponse(
        blank_answers(scope.get(Suite, pk)),
        content_type=CSV_TYPE,
        headers={"Content-Disposition": 'attachment; filename="answers.csv"'},
    )
