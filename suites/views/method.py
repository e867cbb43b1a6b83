"""The Method tab: the chain of requests, and the editor of one of them."""

import re
from contextlib import suppress
from typing import Any

import msgspec
from django import forms
from django.contrib import messages
from django.db import transaction
from django.http import HttpResponse
from django.shortcuts import redirect, render

from evalsite.accounts.scope import Scope
from evalsite.core.checks.fit import check_fit
from evalsite.core.checks.references import check_references, lookalikes
from evalsite.core.checks.syntax import check_syntax
from evalsite.core.documents.shape import convert_document
from evalsite.core.protocols import get_protocol, protocol_for
from evalsite.core.requests import compile_chain
from evalsite.core.spec import (
    BODY_KINDS,
    MAX_NAME_LENGTH,
    MAX_REQUESTS,
    ColumnSpec,
    Definition,
    RequestSpec,
)
from evalsite.core.templating.columns import VARIABLES, Column
from evalsite.core.templating.values import TYPES, preview
from evalsite.errors import Conflict, InvalidInput, NotFound, Problem
from evalsite.web.forms import Form
from evalsite.web.pages import PageRequest, action, edit_page, page
from evalsite.web.stale import Seen, Stale, Value, digest, place_now
from suites.forms.request import RequestForm
from suites.forms.rows import bindings_in_use, posted_new_fields, read_value, variable_rows
from suites.models import Suite
from suites.services import update_suite
from suites.services.cases import add_fields
from suites.services.catalogue import lock
from suites.services.dependents import refuse_if_request_is_used
from suites.starters import PROMPT, http_request
from suites.views.detail import request_label, suite_context

MAX_REPLY_BYTES = 20 * 2**20
LABELS = {
    "system": "The system message",
    "prompt": "The user message",
    "jsonata": "The JSONata body",
}
# A request has one body, so an edit of one kind can't be merged with an edit of another.
BODY = (*BODY_KINDS, "tool", "arguments")


class Editing:
    """One request of a suite, and the form that edits it."""

    def __init__(self, request: PageRequest, suite: Suite) -> None:
        self.suite = suite
        self.requests = suite.spec.requests
        self.fields = [field.name for field in suite.fields]
        self.dataset_fields = self.fields if suite.dataset else None
        self.index = chosen_index(request, self.requests)
        self.query = f"?request={self.index}&chain={'-'.join(map(digest, self.requests))}"
        saved = self.requests[self.index]
        targets = suite.targets
        self.protocol = (
            protocol_for(targets[0].spec, saved.path) if targets else get_protocol("chat")
        )
        self.form = RequestForm(request, saved, self.protocol)

    def take_draft(self) -> None:
        """Puts the posted request in the chain, without the bindings that it no longer uses."""
        self.requests[self.index] = draft = self.form.draft()
        used = bindings_in_use(draft, compile_chain(self.requests, self.fields)[self.index])
        draft.bindings = {name: draft.bindings[name] for name in used}

    def merged(self, seen: Seen) -> list[RequestSpec]:
        """The chain with the draft, and with the parts of it that only someone else changed."""
        requests = list(self.requests)
        theirs = seen.theirs(_parts(requests[self.index]), together=[BODY])
        kept = {key: getattr(self.form.saved, key) for key in theirs}
        requests[self.index] = msgspec.structs.replace(requests[self.index], **kept)
        return requests

    def review(self) -> list[Problem]:
        """Everything that is wrong with the posted request."""
        try:
            self.take_draft()
        except InvalidInput as error:
            return error.problems
        problems = check_syntax(self.requests, self.fields)
        if self.suite.dataset:
            problems += check_references(self.requests, self.suite.fields)
        for target in self.suite.targets:
            problems += check_fit(self.requests, target.spec, self.dataset_fields)
        return self.own(problems + lookalikes(Definition(requests=self.requests), self.fields))

    def own(self, problems: list[Problem]) -> list[Problem]:
        """With paths inside this request. What it breaks in a later one is told there too."""
        return [
            Problem(each.message, each.path[2:], each.code)
            if each.path[:1] == ("requests",)
            else each
            for each in problems
            if each.path[:1] != ("requests",) or each.path[1:2] == (self.index,)
        ]

    def context(self, problems: list[Problem]) -> dict[str, Any]:
        return {
            "suite": self.suite,
            "index": self.index,
            "variables": variable_rows(self.requests, self.index, self.dataset_fields),
            "problems": [{"problem": each, "line": _line_of(each)} for each in problems],
        }


def chosen_index(request: PageRequest, requests: list[RequestSpec]) -> int:
    """`request` counts in the `chain` that the page showed, which may have changed since."""
    present = [digest(each) for each in requests]
    opened = request.GET["chain"].split("-") if "chain" in request.GET else present
    text = request.GET.get("request", "0")
    if text not in map(str, range(len(opened))):
        raise NotFound("The suite has no such request.")
    if (index := place_now(opened, present, int(text))) is None:
        raise NotFound("Someone has removed this request, or rearranged the chain.")
    return index


def _parts(spec: RequestSpec) -> dict[str, Any]:
    parts = msgspec.structs.asdict(spec) | {"method": (spec.method or "POST").upper()}
    del parts["name"]  # a dialog of its own edits it
    return parts


def _line_of(problem: Problem) -> int:
    found = re.search(r"\bline (\d+)", problem.message)
    return int(found[1]) if found else 1


def method_tab(scope: Scope, suite: Suite, index: int) -> HttpResponse:
    return redirect(f"{scope.url('suite-method', suite.pk)}?request={index}")


@page
def method(request: PageRequest, scope: Scope, pk: str) -> HttpResponse:
    suite, refused = scope.get(Suite, pk), []
    editing = Editing(request, suite)
    for key, part in _parts(editing.form.saved).items():
        request.seen.watch({key: Value(part, LABELS.get(key, f"The {key}"))})
    if request.method == "POST":
        try:
            with suppress(Stale), request.seen.saving(suite):
                editing.take_draft()
                update_suite(suite, actor=scope.actor, requests=editing.merged(request.seen))
                add_fields(suite, posted_new_fields(request.POST), actor=scope.actor)
                messages.success(request, "Saved.")
                return method_tab(scope, suite, editing.index)
        except InvalidInput as error:
            refused = editing.own(error.problems) or error.problems
    context = suite_context(scope, suite) | editing.context(refused)
    context |= {
        "form": editing.form,
        "protocol": editing.protocol,
        "chain": [request_label(suite.spec, index) for index in range(len(editing.requests))],
        "can_add": len(editing.requests) < MAX_REQUESTS,
        "refused": bool(refused),
        "query": editing.query,
        "types": TYPES,
        "warnings": [each for each in context["suite_warnings"] if each.tab == "suite-method"],
    }
    return render(request, "suites/method.html", context)


@action
def review(request: PageRequest, scope: Scope, pk: str) -> HttpResponse:
    """The variables and the problems of a request as it is being typed."""
    editing = Editing(request, scope.get(Suite, pk))
    context = editing.context(editing.review())
    # While the text can't be read, the variables stay as they are.
    compiled = compile_chain(editing.requests, editing.fields)[editing.index]
    is_readable = compiled.spec is not editing.form.saved and not compiled.problems
    context |= {"is_readable": is_readable, "examples": editing.form.examples()}
    return render(request, "suites/method/review.html", context)


@action
def column_value(request: PageRequest, scope: Scope, pk: str) -> HttpResponse:
    """An expression's value on a reply that the browser kept from Try Out."""
    scope.get(Suite, pk)
    expression, kept = request.POST.get("expression", ""), request.FILES.get("reply")
    reply = read_value(kept.read(MAX_REPLY_BYTES).decode(errors="replace")) if kept else None
    try:
        written = {"expression": expression, "type": request.POST.get("type") or None}
        column = Column("", convert_document(written, ColumnSpec))
    except InvalidInput as error:
        mistake = error.problems[0].message if expression.strip() else ""
        return render(request, "suites/method/column_value.html", {"mistake": mistake})
    context = {}
    if isinstance(reply, dict):
        value, warning = column.read({name: reply.get(name) for name in VARIABLES})
        context = {"warning": warning and warning.partition(": ")[2], "value": preview(value, 500)}
    return render(request, "suites/method/column_value.html", context)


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
