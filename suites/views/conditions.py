"""The chips of a suite's run condition."""

from contextlib import suppress

from django.http import HttpResponse
from django.shortcuts import render

from evalsite.accounts.scope import Scope
from evalsite.core.cases.filters import Condition, conditions_of
from evalsite.core.templating.values import fingerprint
from evalsite.errors import Conflict, InvalidInput
from evalsite.web.pages import PageRequest, action, back, edit_page
from evalsite.web.stale import Stale, Value
from suites.forms.condition import ChipEditor
from suites.models import Suite
from suites.services import update_suite
from suites.views.cases import return_to_cases

GONE = "That filter has been changed or removed. Reload the page."


def _chosen(chips: list[Condition], request: PageRequest) -> Condition | None:
    """A chip is named by its content, so that another user's edit can't shift which is meant."""
    return next((each for each in chips if fingerprint(each) == request.GET.get("chip")), None)


@edit_page
def edit(request: PageRequest, scope: Scope, pk: str) -> HttpResponse:
    suite, errors = scope.get(Suite, pk), []
    chips = conditions_of(suite.spec.filter)
    chip = _chosen(chips, request)
    if "chip" in request.GET and chip is None and request.method != "POST":
        raise Conflict(GONE)
    gone = "was changed or removed, so yours would be added as a new one"
    request.seen.watch({"This filter": Value(chip, text=gone)})
    editor = ChipEditor(suite.fields, chip)
    if request.method == "POST":
        editor.read(request.POST)
    if "apply" in request.POST:
        try:
            with suppress(Stale), request.seen.saving(suite):
                request.seen.require()
                if chip:
                    chips[chips.index(chip)] = editor.chip()
                else:
                    chips.append(editor.chip())
                update_suite(suite, actor=scope.actor, filter=chips)
                return return_to_cases(request, suite)
        except InvalidInput as error:
            errors = error.problems
    title = "Edit the filter" if chip else "Add a filter"
    context = {"title": title, "editor": editor, "errors": errors}
    return render(request, "suites/cases/condition.html", context)


@action
def remove(request: PageRequest, scope: Scope, pk: str) -> HttpResponse:
    suite = scope.get(Suite, pk)
    chips = conditions_of(suite.spec.filter)
    if (chip := _chosen(chips, request)) is None:
        raise Conflict(GONE)
    chips.remove(chip)
    with request.seen.saving(suite):
        update_suite(suite, actor=scope.actor, filter=chips or None)
    return back(request, scope.url("suite-cases", suite.pk))
