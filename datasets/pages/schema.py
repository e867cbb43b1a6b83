"""The schema editor. A change to a dataset that has cases is previewed before it is applied."""

import hashlib
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from django.contrib import messages
from django.http import HttpResponse, QueryDict
from django.shortcuts import render

from datasets import services
from datasets.models import Dataset
from datasets.pages.cells import field_key
from datasets.pages.common import done, editable, readable, rearrange
from datasets.services.schemas import SchemaReport
from datasets.values import FIELD_TYPES, Field
from evalsite.accounts.scope import Scope
from evalsite.errors import Conflict, InvalidInput
from evalsite.web.pages import PageRequest, page


@dataclass
class Line:
    """A field in the form, and the stored field that it started as."""

    field: Field
    was: Field | None = None

    @property
    def origin(self) -> str:
        return field_key(self.was.name) if self.was else ""


@page
def dataset_schema(request: PageRequest, scope: Scope, pk: UUID) -> HttpResponse:
    dataset = editable(scope, pk) if request.method == "POST" else readable(scope, pk)
    lines = [Line(field, field) for field in dataset.fields] or [Line(Field(""))]
    context: dict[str, Any] = {"opened": request.POST.get("opened") or _mark(dataset.fields)}
    if request.method == "POST":
        lines = _posted_lines(request.POST, dataset.fields)
        verb, _, position = request.POST.get("step", "").partition(":")
        if verb == "add":
            lines.append(Line(Field("")))
        elif verb:
            rearrange(lines, verb, position)
        else:
            try:
                if (report := _preview_or_apply(request, dataset, lines)) is None:
                    return done(request, dataset)
                context |= {"report": report, "previewed": _mark(lines)}
            except (InvalidInput, Conflict) as error:
                context["errors"] = [p.message for p in getattr(error, "problems", [])] or [error]
    is_locked = not scope.can_edit or dataset.archived or bool(request.GET.get("view"))
    context |= {"dataset": dataset, "lines": lines, "types": FIELD_TYPES, "is_locked": is_locked}
    return render(request, "datasets/schema.html", context)


def _preview_or_apply(
    request: PageRequest, dataset: Dataset, lines: list[Line]
) -> SchemaReport | None:
    """The preview, or None once the change has been made."""
    if request.POST.get("opened") != _mark(dataset.fields):
        raise Conflict("Someone has changed the schema since you opened it. Open it again.")
    named = [line for line in lines if line.field.name or line.was]
    is_preview = bool(dataset.case_count) and request.POST.get("previewed") != _mark(lines)
    report = services.change_schema(
        dataset,
        [line.field for line in named],
        renames={line.was.name: line.field.name for line in named if line.was},
        preview=is_preview,
        seen_fields=dataset.fields,
        actor=request.scope.actor,
    )
    if report.changes and is_preview:
        return report
    messages.success(request, "Changed the schema." if report.changes else "Nothing was changed.")
    return None


def _posted_lines(posted: QueryDict, stored: list[Field]) -> list[Line]:
    by_key = {field_key(field.name): field for field in stored}
    keys = ("origin", "name", "type", "scope", "description")
    lines = []
    for index, row in enumerate(zip(*map(posted.getlist, keys), strict=False)):
        origin, name, kind, scope, description = row
        was = by_key.get(origin)
        # An input drops line breaks, which a spreadsheet's header may have.
        is_untouched = was and name == was.name.replace("\r", "").replace("\n", "")
        field = Field(
            was.name if was and is_untouched else name.strip(),
            next((each for each in FIELD_TYPES if each == kind), "string"),
            required=str(index) in posted.getlist("required"),
            per_turn=scope == "turn",
            description=description.strip(),
        )
        lines.append(Line(field, was))
    return lines


def _mark(value: Any) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:16]
