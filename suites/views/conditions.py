"""The chips of a suite's run condition."""

from django.db import transaction
from django.http import HttpResponse
from django.shortcuts import render

from datasets.filters import Condition, conditions_of
from evalsite.accounts.scope import Scope
from evalsite.errors import Conflict, InvalidInput
from evalsite.web.pages import PageRequest, action, back, edit_page
from suites.forms.condition import ChipEditor
from suites.models import Suite
from suites.services import update_suite
from suites.services.catalogue import lock
from suites.values import fingerprint
from suites.views.cases import return_to_cases


def _position(chips: list[Condition], request: PageRequest) -> int:
    """A chip is named by its content, so that another user's edit can't shift which is meant."""
    keys = [fingerprint(chip) for chip in chips]
    if (key := request.GET.get("chip")) not in keys:
        raise Conflict("That filter has been changed or removed. Reload the page.")
    return keys.index(key)


@edit_page
def edit(request: PageRequest, scope: Scope, pk: str) -> HttpResponse:
    suite, errors = scope.get(Suite, pk), []
    chips = conditions_of(suite.spec.filter)
    chip = chips[_position(chips, request)] if "chip" in request.GET else None
    editor = ChipEditor(suite.fields, chip)
    if request.method == "POST":
        editor.read(request.POST)
    if "apply" in request.POST:
        try:
            _save(request, suite, editor.chip())
            return return_to_cases(request, suite)
        except InvalidInput as error:
            errors = error.problems
    title = "Edit the filter" if chip else "Add a filter"
    context = {"title": title, "editor": editor, "errors": errors}
    return render(request, "suites/cases/condition.html", context)


@transaction.atomic
def _save(request: PageRequest, suite: Suite, chip: Condition) -> None:
    lock(suite)
    chips = conditions_of(suite.spec.filter)
    if "chip" in request.GET:
        chips[_position(chips, request)] = chip
    else:
        chips.append(chip)
    update_suite(suite, actor=request.scope.actor, filter=chips)


@action
@transaction.atomic
def remove(request: PageRequest, scope: Scope, pk: str) -> HttpResponse:
    suite = scope.get(Suite, pk)
    lock(suite)
    chips = conditions_of(suite.spec.filter)
    del chips[_position(chips, request)]
    update_suite(suite, actor=scope.actor, filter=chips or None)
    return back(request, scope.url("suite-cases", suite.pk))
