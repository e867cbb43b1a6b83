"""Adding, editing and deleting cases."""

from urllib.parse import parse_qsl, urlencode, urlsplit
from uuid import UUID

from django.contrib import messages
from django.http import HttpResponse
from django.http.response import HttpResponseBase
from django.shortcuts import redirect, render

from datasets import config, services
from datasets.downloads import file_response
from datasets.files import FileStore
from datasets.models import Case, Dataset
from datasets.pages.case_editor import CaseEditor
from datasets.pages.cells import IN_PLACE_TYPES, Cells, field_key
from datasets.pages.common import asked_version, done, editable, readable
from datasets.pages.grid import CaseGrid
from datasets.pages.slots import ABSENT, slot_for
from datasets.services.cases import free_name
from datasets.services.history import case_history
from datasets.validation import Validator
from datasets.values import CaseValue, Field
from evalsite.accounts.scope import Scope
from evalsite.errors import Conflict, InvalidInput, NotFound
from evalsite.web.pages import PageRequest, action, back, edit_page, page

CHANGED_EVENT = "cases-changed"


@action
def case_add(request: PageRequest, scope: Scope, pk: UUID) -> HttpResponse:
    """A blank case, shown on the grid's last page."""
    dataset = editable(scope, pk)
    name = free_name(dataset, f"case-{dataset.last_case_number + 1}")
    services.add_case(dataset, {}, name=name, actor=scope.actor)
    origin = urlsplit(back(request, scope.url("dataset-detail", pk))["Location"])
    kept = [pair for pair in parse_qsl(origin.query) if pair[0] in ("size", "show", "hide")]
    query = urlencode([*kept, ("page", dataset.case_count)])
    return redirect(origin._replace(query=query, fragment="").geturl())


@edit_page
def case_create(request: PageRequest, scope: Scope, pk: UUID) -> HttpResponse:
    return _editor(request, editable(scope, pk), None)


@page
def case_detail(request: PageRequest, scope: Scope, pk: UUID, number: int) -> HttpResponse:
    dataset = editable(scope, pk) if request.method == "POST" else readable(scope, pk)
    version = asked_version(request)
    fields = services.fields_at(dataset, version)
    case = services.find_case(dataset, number, version=version)
    if scope.can_edit and not (version or dataset.archived or request.GET.get("view")):
        return _editor(request, dataset, case)
    context = {**_about(dataset, case, fields), "editor": CaseEditor(case.value, fields)}
    return render(request, "datasets/case_view.html", context)


def _about(dataset: Dataset, case: Case | None, fields: list[Field]) -> dict[str, object]:
    validator = Validator(fields, FileStore(dataset.pk).has)
    return {
        "dataset": dataset,
        "case": case,
        "problems": validator.problems(case.data, case.turns) if case else [],
        "history": case_history(dataset, case.number) if case else [],
    }


def _editor(request: PageRequest, dataset: Dataset, case: Case | None) -> HttpResponse:
    opened = _opened_revision(request, case)
    editor = CaseEditor(opened.value if opened else CaseValue(0, "", {}), dataset.fields)
    error = ""
    if request.method == "POST":
        editor.read(request, FileStore(dataset.pk))
        if step := request.POST.get("step"):
            editor.step(step)
        elif edited := editor.result():
            try:
                _save(request.scope, dataset, opened, edited)
                return done(request, dataset)
            except (InvalidInput, Conflict) as refusal:
                error = str(refusal)
    context = {"editor": editor, "error": error, "max_turns": config.max_turns()}
    return render(request, "datasets/case.html", _about(dataset, case, dataset.fields) | context)


def _opened_revision(request: PageRequest, case: Case | None) -> Case | None:
    """The revision that the form was filled from, which someone may have replaced since."""
    posted = request.POST.get("revision", "")
    if case is None or not posted.isdecimal() or len(posted) > 18:
        return case
    revisions = Case.objects.filter(dataset_id=case.dataset_id, number=case.number)
    return revisions.filter(pk=int(posted)).first() or case


def _save(scope: Scope, dataset: Dataset, opened: Case | None, edited: CaseValue) -> None:
    def overwrite(case: CaseValue) -> None:
        case.name, case.data, case.turns = edited.name, edited.data, edited.turns

    if opened:
        services.edit_case(
            dataset, opened.number, overwrite, actor=scope.actor, seen_revision=opened.pk
        )
    else:
        services.add_case(
            dataset, edited.data, name=edited.name, turns=edited.turns, actor=scope.actor
        )


@edit_page
def case_cell(request: PageRequest, scope: Scope, pk: UUID, number: int) -> HttpResponse:
    """One value: in its place in the grid, or in a dialog if it is JSON or a file."""
    dataset = editable(scope, pk)
    case = services.find_case(dataset, number).value
    field, turn = _addressed(request, dataset, case)
    in_place = field.type in IN_PLACE_TYPES and request.htmx
    slot = slot_for("cell", field, case.data if turn is None else case.turn_data()[turn])
    url = scope.url("case-detail", pk, number)
    if request.method == "POST":
        try:
            slot.read(request, FileStore(pk))
            if (value := slot.value()) is not slot.original:
                value = None if value is ABSENT else value
                case = services.set_case_field(
                    dataset, number, field.name, value, turn=turn, actor=scope.actor
                ).value
        except InvalidInput as error:
            slot.error = str(error)
        else:
            if not in_place:
                return done(request, dataset)
            button = Cells(case, number, url, editable=True).one(field, turn)
            return HttpResponse(button, headers={"HX-Trigger-After-Settle": CHANGED_EVENT})
    context = {"dataset": dataset, "case": case, "slot": slot}
    context["button"] = Cells(case, number, url, editable=True).one(field, turn)
    return render(request, f"datasets/cell{'' if in_place else '_dialog'}.html", context)


def _addressed(request: PageRequest, dataset: Dataset, case: CaseValue) -> tuple[Field, int | None]:
    fields = {field_key(each.name): each for each in dataset.fields}
    turns: dict[str, int | None] = {str(at): at for at in range(len(case.turns or []))}
    try:
        return fields[request.GET.get("field", "")], {"": None, **turns}[
            request.GET.get("turn", "")
        ]
    except KeyError:
        raise NotFound("The case has no such field or turn now. Reload the page.") from None


@action
def case_copy(request: PageRequest, scope: Scope, pk: UUID, number: int) -> HttpResponse:
    dataset = editable(scope, pk)
    case = services.find_case(dataset, number)
    name = free_name(dataset, f"{case.name[: config.MAX_NAME_LENGTH - 15]}-copy")
    services.add_case(dataset, case.data, name=name, turns=case.turns, actor=scope.actor)
    messages.success(request, f"Added {name} at the end.")
    return back(request, scope.url("dataset-detail", pk))


@action
def case_delete(request: PageRequest, scope: Scope, pk: UUID, number: int) -> HttpResponse:
    return _delete(request, editable(scope, pk), [number])


@action
def case_bulk_delete(request: PageRequest, scope: Scope, pk: UUID) -> HttpResponse:
    dataset = editable(scope, pk)
    return _delete(request, dataset, CaseGrid.as_posted(request, dataset).selected_numbers())


def _delete(request: PageRequest, dataset: Dataset, numbers: list[int]) -> HttpResponse:
    count = services.delete_cases(dataset, numbers, actor=request.scope.actor)
    messages.success(request, f"Deleted {count:,} case{'' if count == 1 else 's'}.")
    return back(request, request.scope.url("dataset-detail", dataset.pk))


@page
def dataset_file(request: PageRequest, scope: Scope, pk: UUID) -> HttpResponseBase:
    return file_response(readable(scope, pk), request.GET.get("reference", ""))
