"""Adding, editing and deleting cases."""

from urllib.parse import parse_qsl, urlencode, urlsplit
from uuid import UUID

from django.contrib import messages
from django.db import transaction
from django.http import HttpResponse
from django.http.response import HttpResponseBase
from django.shortcuts import redirect, render
from django_htmx.http import HttpResponseClientRedirect

from datasets import services
from datasets.downloads import file_response
from datasets.files import FileStore
from datasets.models import Case, Dataset
from datasets.services.cases import free_name
from datasets.services.history import case_history
from datasets.views.case_editor import CaseEditor, merge_edits, watched
from datasets.views.cells import IN_PLACE_TYPES, Cells, field_key
from datasets.views.checks import CHECKS
from datasets.views.common import asked_version, done, editable, readable
from datasets.views.grid import CaseGrid
from datasets.views.slots import ABSENT, FileSlot, Slot, slot_for
from evalsite.accounts.scope import Scope
from evalsite.core.cases import config
from evalsite.core.cases.validation import Validator
from evalsite.core.cases.values import CaseValue, Field
from evalsite.errors import Conflict, InvalidInput, NotFound
from evalsite.web.pages import PageRequest, action, back, edit_page, page
from evalsite.web.stale import SHOWN_ROWS, Change, Stale, Value, place_now

CHANGED_EVENT = "cases-changed"


@action
def case_add(request: PageRequest, scope: Scope, pk: UUID) -> HttpResponse:
    """A blank case, shown on the grid's last page."""
    dataset = editable(scope, pk)
    name = free_name(dataset, f"case-{dataset.last_case_number + 1}")
    return _show_added(
        request, dataset, services.add_case(dataset, {}, name=name, actor=scope.actor)
    )


def _show_added(request: PageRequest, dataset: Dataset, case: Case) -> HttpResponse:
    """The grid's last page, at the new row, with no search, filter or order that could hide it."""
    own_page = request.scope.url("dataset-detail", dataset.pk)
    origin = urlsplit(back(request, own_page)["Location"])
    if origin.path == request.path:
        origin = urlsplit(own_page)
    shown = ("size", "show", "hide", "columns")
    kept = [pair for pair in parse_qsl(origin.query) if pair[0] in shown]
    query = urlencode([*kept, ("page", dataset.case_count)])
    url = origin._replace(query=query, fragment=f"case-{case.number}").geturl()
    return HttpResponseClientRedirect(url) if request.htmx else redirect(url)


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
    """The form keeps the fields and the case of the version that it was opened at."""
    version = _number(request.POST.get("version", ""))
    version = version if version and version < dataset.version else None
    opened = case
    if case:
        request.seen.watch(watched(case.value, dataset.fields))
        if version:
            opened = dataset.cases_at(version).filter(number=case.number).first() or case
    start = opened.value if opened else CaseValue(0, "", {})
    editor, error = CaseEditor(start, _with_checks(services.fields_at(dataset, version))), ""
    if request.method == "POST":
        editor.read(request, FileStore(dataset.pk))
        if step := request.POST.get("step"):
            editor.step(step)
        elif edited := editor.result():
            try:
                with transaction.atomic():
                    response = _save(request, dataset, opened, edited, editor)
                    _keep_checks(dataset, edited, request.scope.actor)
                return response
            except Stale:
                pass
            except (InvalidInput, Conflict) as refusal:
                error = str(refusal)
    context = {
        "editor": editor,
        "error": error,
        "max_turns": config.max_turns(),
        "opened_version": version or dataset.version,
    }
    return render(request, "datasets/case.html", _about(dataset, case, dataset.fields) | context)


def _with_checks(fields: list[Field]) -> list[Field]:
    """Any case can be given checks. The first that is makes them a field of the dataset."""
    is_there = any(each.name.casefold() == CHECKS.name for each in fields)
    return fields if is_there else [*fields, CHECKS]


def _keep_checks(dataset: Dataset, case: CaseValue, actor: str) -> None:
    if case.data.get(CHECKS.name):
        dataset.refresh_from_db()
        if (fields := _with_checks(dataset.fields)) != dataset.fields:
            services.change_schema(dataset, fields, actor=actor)


def _number(text: str) -> int | None:
    return int(text) if text.isdecimal() and len(text) <= 18 else None


def _save(
    request: PageRequest,
    dataset: Dataset,
    opened: Case | None,
    edited: CaseValue,
    editor: CaseEditor,
) -> HttpResponse:
    actor = request.scope.actor
    if opened is None:
        editor.keep_spellings(edited)
        return _show_added(request, dataset, _add(dataset, edited, edited.name, actor))

    def edit(case: CaseValue) -> None:
        merge_edits(request.seen, case, opened.value, edited, dataset.fields)
        editor.keep_spellings(case)

    services.edit_case(dataset, opened.number, edit, actor=actor)
    return done(request, dataset)


def _add(dataset: Dataset, case: CaseValue, name: str, actor: str) -> Case:
    return services.add_case(
        dataset, case.data, name=name, turns=case.turns, spellings=case.spellings, actor=actor
    )


@edit_page
def case_cell(request: PageRequest, scope: Scope, pk: UUID, number: int) -> HttpResponse:
    """One value: in its place in the grid, or in a dialog if it is JSON or a file."""
    dataset = editable(scope, pk)
    case = services.find_case(dataset, number).value
    field, turn = _addressed(request, dataset, case, number)
    in_place = field.type in IN_PLACE_TYPES and request.htmx
    values = case.data if turn is None else case.turn_data()[turn]
    slot = slot_for("cell", field, values, case)
    request.seen.watch({field.name: Value(slot.text, text=_shown_as(slot))})
    url = scope.url("case-detail", pk, number)
    if request.method == "POST":
        try:
            slot.read(request, FileStore(pk))
            with request.seen.saving(dataset):
                is_theirs = request.seen.theirs({field.name: slot.text})
                if not is_theirs and (slot.value() is not slot.original or slot.typed_number):
                    case = _set_cell(dataset, number, turn, slot, scope.actor)
        except Stale:
            pass
        except InvalidInput as error:
            slot.error = str(error)
        else:
            if not in_place:
                return done(request, dataset)
            button = Cells(case, number, url, editable=True).one(field, turn)
            return HttpResponse(button, headers={"HX-Trigger-After-Settle": CHANGED_EVENT})
    cells = Cells(case, number, url, editable=True)
    context = {"dataset": dataset, "case": case, "slot": slot}
    context |= {"button": cells.one(field, turn), "address": cells.address(field, turn)}
    return render(request, f"datasets/cell{'' if in_place else '_dialog'}.html", context)


def _set_cell(dataset: Dataset, number: int, turn: int | None, slot: Slot, actor: str) -> CaseValue:
    value = None if slot.value() is ABSENT else slot.value()
    return services.set_case_field(
        dataset, number, slot.field.name, value, turn=turn, written=slot.typed_number, actor=actor
    ).value


def _shown_as(slot: Slot) -> str | None:
    return f"is now “{slot.filename}”" if isinstance(slot, FileSlot) and slot.text else None


def _addressed(
    request: PageRequest, dataset: Dataset, case: CaseValue, number: int
) -> tuple[Field, int | None]:
    """The address counts turns as they were in the revision that the grid showed."""
    fields = {field_key(each.name): each for each in dataset.fields}
    if (field := fields.get(request.GET.get("field", ""))) is None:
        raise NotFound("This field has been renamed or removed. Reload the page.")
    asked, present = request.GET.get("turn", ""), case.turns or []
    if not asked and not (field.per_turn and present and "revision" in request.GET):
        return field, None
    revisions = Case.objects.filter(dataset=dataset, number=number)
    shown = revisions.filter(pk=_number(request.GET.get("revision", "")) or case.id).first()
    turns, index = (shown and shown.turns) or [], _number(asked)
    if index is None or index >= len(turns) or (turn := place_now(turns, present, index)) is None:
        raise NotFound("Someone has removed this turn, or rearranged the turns. Reload the page.")
    return field, turn


@action
def case_copy(request: PageRequest, scope: Scope, pk: UUID, number: int) -> HttpResponse:
    dataset = editable(scope, pk)
    case = services.find_case(dataset, number)
    name = free_name(dataset, f"{case.name[: config.MAX_NAME_LENGTH - 15]}-copy")
    _add(dataset, case.value, name, scope.actor)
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
    with request.seen.saving(dataset):
        request.seen.refuse(cases_changed_since(request, dataset, numbers))
        count = services.delete_cases(dataset, numbers, actor=request.scope.actor)
    messages.success(request, f"Deleted {count:,} case{'' if count == 1 else 's'}.")
    return back(request, request.scope.url("dataset-detail", dataset.pk))


def cases_changed_since(request: PageRequest, dataset: Dataset, numbers: list[int]) -> list[Change]:
    """Of these cases, those that were added or edited after the page was opened."""
    if request.seen.since is None:
        return []
    later = dataset.versions.filter(created_at__gt=request.seen.since).values("number")
    revisions = Case.objects.filter(dataset=dataset, added_in__in=later)
    edits = revisions.exclude(change=Case.Change.CARRIED).order_by("-added_in")
    doomed = set(numbers)
    found = {
        number: Change(f"The case “{name}”", f"was {change}")
        for number, name, change in edits.values_list("number", "name", "change").iterator()
        if number in doomed
    }
    if len(found) > SHOWN_ROWS:
        return [Change(f"{len(found):,} of these cases", "were added or changed")]
    return list(found.values())


@page
def dataset_file(request: PageRequest, scope: Scope, pk: UUID) -> HttpResponseBase:
    return file_response(readable(scope, pk), request.GET.get("reference", ""))
