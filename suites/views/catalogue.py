"""The list of suites, and what is done to a whole suite."""

from collections.abc import Iterator
from io import BytesIO
from typing import Any

from django import forms
from django.contrib import messages
from django.http import FileResponse, HttpResponse
from django.http.response import HttpResponseBase
from django.shortcuts import redirect, render

from evalsite.accounts.scope import Scope
from evalsite.core.protocols import protocol_for
from evalsite.web import columns
from evalsite.web.actions import Action
from evalsite.web.forms import Form
from evalsite.web.grid import Empty, Grid
from evalsite.web.markup import NOTHING
from evalsite.web.pages import PageRequest, action, back, edit_page, page
from suites.forms.properties import NameForm
from suites.listing import SUITE_TYPES, SuiteFilter, listed_suites
from suites.models import Suite
from suites.services import delete_suite, duplicate_suite
from suites.services.catalogue import free_name
from suites.services.transfer import file_stem, suite_file, upload_suite

CONSEQUENCES = "runs and private test cases are deleted too. A public dataset is kept."


class SuiteGrid(Grid):
    name = columns.LinkColumn("suite-detail", "Display name")
    id = columns.IdColumn("ID")
    suite_type = columns.Column("Suite type")
    application = columns.Column("Application")
    created_at = columns.TimeColumn("Creation time")
    updated_at = columns.TimeColumn("Updated time")
    created_by = columns.Column("Created by", css="muted")
    method = columns.Column("Method", hidden=True, orderable=False, empty_values=(), css="mono")
    url = columns.Column("URL", hidden=True, orderable=False, empty_values=(), css="mono")

    scope: Scope
    label = "Test suites"
    search_fields = ["name", "description", "application", "created_by"]
    filterset_class = SuiteFilter
    default_order = ["-created_at"]
    empty = Empty(
        "No test suites yet",
        "A suite bundles a target, test cases, requests and metrics, so that you can run them.",
        icon="flask-conical",
    )

    def __init__(self, request: PageRequest, **options: Any) -> None:
        super().__init__(request, listed_suites(request.scope.all(Suite.listed())), **options)

    def render_suite_type(self, value: str) -> str:
        return SUITE_TYPES[value]

    def render_application(self, record: Suite) -> str:
        return ", ".join(f"{each.name} {each.version}".strip() for each in record.targets)

    def render_method(self, record: Suite) -> str:
        return _endpoint(record)[0] or NOTHING

    def render_url(self, record: Suite) -> str:
        return _endpoint(record)[1] or NOTHING

    def row_actions(self, suite: Suite) -> Iterator[Action]:
        def url(name: str) -> str:
            return self.scope.url(name, suite.pk)

        yield Action("Open in a new tab", url("suite-detail"), icon="external-link", opens="tab")
        yield Action("Run", url("suite-run"), icon="play", opens="dialog")
        yield Action("Duplicate", url("suite-duplicate"), icon="copy", opens="dialog")
        question = f"Delete {suite}? Its {CONSEQUENCES}"
        yield Action("Delete", url("suite-delete"), icon="trash-2", danger=True, confirm=question)

    def bulk_actions(self) -> Iterator[Action]:
        question = f"Delete the selected suites? Their {CONSEQUENCES}"
        url = self.scope.url("suite-bulk-delete")
        yield Action("Delete", url, icon="trash-2", danger=True, confirm=question)

    def empty_actions(self) -> Iterator[Action]:
        yield Action("Create a suite", self.scope.url("suite-create"), icon="plus", opens="dialog")


def _endpoint(suite: Suite) -> tuple[str | None, str | None]:
    request = suite.spec.requests[0]
    if request.tool:
        return "tools/call", request.tool
    if not suite.targets:
        return request.method, request.path
    if suite.targets[0].spec.python:
        return "Python", None
    protocol = protocol_for(suite.targets[0].spec, request.path)
    return (
        request.method or protocol.default_method
    ).upper(), request.path or protocol.default_path


@action
def delete(request: PageRequest, scope: Scope, pk: str) -> HttpResponse:
    suite = scope.get(Suite, pk)
    _delete(request, [suite])
    messages.success(request, f"Deleted {suite}.")
    return redirect(scope.url("suite-list"))


@action
def bulk_delete(request: PageRequest, scope: Scope) -> HttpResponse:
    suites = list(SuiteGrid(request).selected())
    _delete(request, suites)
    messages.success(request, f"Deleted {len(suites)} suite{'' if len(suites) == 1 else 's'}.")
    return back(request, scope.url("suite-list"))


def _delete(request: PageRequest, suites: list[Suite]) -> None:
    own_cases = [each.dataset for each in suites if each.dataset and each.dataset.private]
    with request.seen.unchanged(*suites, *own_cases, *(each.runs.all() for each in suites)):
        for suite in suites:
            delete_suite(suite, actor=request.scope.actor)


@edit_page
def duplicate(request: PageRequest, scope: Scope, pk: str) -> HttpResponse:
    suite = scope.get(Suite, pk)
    form = NameForm(request, initial={"name": free_name(scope.project, suite.name)})
    form.fields["name"].help_text = "Everything is copied but the runs."
    if form.is_valid():
        with form.catching():
            copy = duplicate_suite(suite, name=form.cleaned_data["name"], actor=scope.actor)
            return redirect(scope.url("suite-detail", copy.pk))
    context = {"title": f"Duplicate {suite}", "form": form, "submit": "Duplicate"}
    return render(request, "dialog.html", context)


@page
def download(request: PageRequest, scope: Scope, pk: str) -> HttpResponseBase:
    suite = scope.get(Suite, pk)
    text = suite_file(suite, standalone=bool(request.GET.get("standalone")))
    return FileResponse(
        BytesIO(text.encode()),
        as_attachment=True,
        filename=f"{file_stem(suite)}.yaml",
        content_type="application/yaml",
    )


class UploadForm(Form):
    file = forms.FileField(
        label="Suite file",
        widget=forms.FileInput({"accept": ".yaml,.yml,.json"}),
        help_text="YAML or JSON.",
    )
    cases = forms.FileField(
        label="Dataset file",
        required=False,
        help_text="If the suite names a file under dataset, add that file here.",
    )
    overwrite = forms.BooleanField(
        required=False, label="Replace a suite of the same name, keeping its runs"
    )


@edit_page
def upload(request: PageRequest, scope: Scope) -> HttpResponse:
    form = UploadForm(request)
    if form.is_valid():
        with form.catching():
            suite, warnings = upload_suite(scope.project, **form.cleaned_data, actor=scope.actor)
            for warning in warnings[:5]:
                messages.warning(request, warning)
            return redirect(scope.url("suite-detail", suite.pk))
    context = {"title": "Upload a suite file", "form": form, "submit": "Upload"}
    return render(request, "dialog.html", context)
