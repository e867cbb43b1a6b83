"""The Request chain sidebar: adding, renaming and removing requests."""

from django import forms
from django.db import transaction
from django.http import HttpResponse
from django.shortcuts import render

from evalsite.accounts.scope import Scope
from evalsite.core.spec import MAX_NAME_LENGTH, RequestSpec
from evalsite.errors import Conflict
from evalsite.web.forms import Form
from evalsite.web.pages import PageRequest, action, edit_page
from suites.models import Suite
from suites.services import update_suite
from suites.services.catalogue import lock
from suites.services.dependents import refuse_if_request_is_used
from suites.starters import PROMPT, http_request
from suites.views.method import chosen_index, method_tab


class RenameForm(Form):
    name = forms.CharField(
        required=False,
        max_length=MAX_NAME_LENGTH,
        help_text="A metric's condition reads it as request.name, and follows this change.",
    )


@action
@transaction.atomic
def add_request(request: PageRequest, scope: Scope, pk: str) -> HttpResponse:
    suite = scope.get(Suite, pk)
    lock(suite)
    if suite.type == "MCP_TOOL":
        raise Conflict("Multi-request chains are not supported for MCP tool suites.")
    requests = suite.spec.requests
    added = http_request("GET", "")
    if all(target.wire.takes_prompt for target in suite.targets):
        added = RequestSpec(path=requests[0].path, prompt=PROMPT)
    update_suite(suite, actor=scope.actor, requests=[*requests, added])
    return method_tab(scope, suite, len(requests))


@action
def remove_request(request: PageRequest, scope: Scope, pk: str) -> HttpResponse:
    suite = scope.get(Suite, pk)
    requests = suite.spec.requests
    index = chosen_index(request, requests)
    with request.seen.saving(suite):
        request.seen.expect("This request", requests.pop(index))
        refuse_if_request_is_used(suite, index)
        update_suite(suite, actor=scope.actor, requests=requests)
    return method_tab(scope, suite, max(index - 1, 0))


@edit_page
def rename_request(request: PageRequest, scope: Scope, pk: str) -> HttpResponse:
    suite = scope.get(Suite, pk)
    requests = suite.spec.requests
    index = chosen_index(request, requests)
    form = RenameForm(request, initial={"name": requests[index].name}, edits=suite)
    if form.is_valid():
        with form.catching(), form.saving():
            requests[index].name = form.cleaned_data["name"]
            update_suite(suite, actor=scope.actor, requests=requests)
            return method_tab(scope, suite, index)
    return render(request, "dialog.html", {"title": "Rename the request", "form": form})
