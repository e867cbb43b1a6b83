"""The schema editor. A change to a dataset that has cases is previewed before it is applied."""

from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from django.contrib import messages
from django.http import HttpResponse, QueryDict
from django.shortcuts import render

from datasets import services
from datasets.models import Dataset
from datasets.services.schemas import SchemaReport
from datasets.views.cells import field_key
from datasets.views.common import done, editable, readable, rearrange
from evalsite.accounts.scope import Scope
from evalsite.core.cases.values import FIELD_TYPES, Field
from evalsite.errors import Conflict, InvalidInput
from evalsite.web.pages import PageRequest, page
from evalsite.web.stale import Seen, Stale, Value, digest


@dataclass
class Line:
    """A field in the form. `origin` is the key of the stored field that it started as."""

    field: Field
    origin: str = ""


@page
def dataset_schema(request: PageRequest, scope: Scope, pk: UUID) -> HttpResponse:
    dataset = editable(scope, pk) if request.method == "POST" else readable(scope, pk)
    stored = {field_key(field.name): field for field in dataset.fields}
    request.seen.watch({key: _watched(field) for key, field in stored.items()})
    lines = [Line(field, key) for key, field in stored.items()] or [Line(Field(""))]
    context: dict[str, Any] = {"order": request.POST.get("order", " ".join(stored))}
    if request.method == "POST":
        lines = _posted_lines(request.POST, stored)
        verb, _, position = request.POST.get("step", "").partition(":")
        if verb == "add":
            lines.append(Line(Field("")))
        elif verb:
            rearrange(lines, verb, position)
        else:
            try:
                lines = _merged(request.seen, lines, stored, context["order"].split())
                context["order"] = " ".join(stored)
                if (report := _preview_or_apply(request, dataset, lines, stored)) is None:
                    return done(request, dataset)
                context |= {"report": report, "previewed": _preview_mark(dataset, lines)}
            except Stale:
                pass
            except (InvalidInput, Conflict) as error:
                context["errors"] = [p.message for p in getattr(error, "problems", [])] or [error]
    is_locked = not scope.can_edit or dataset.archived or bool(request.GET.get("view"))
    context |= {"dataset": dataset, "lines": lines, "types": FIELD_TYPES, "is_locked": is_locked}
    return render(request, "datasets/schema.html", context)


def _watched(field: Field) -> Value:
    traits = [field.type, "per turn" if field.per_turn else "shared"]
    if field.required:
        traits.append("required")
    if field.description:
        traits.append(f"“{field.description}”")
    return Value(field, f"The field {field.name}", f"is now {', '.join(traits)}")


def _merged(
    seen: Seen, lines: list[Line], stored: dict[str, Field], opened_order: list[str]
) -> list[Line]:
    """The lines, with the fields that someone else has added, changed, moved or removed."""
    typed = {line.origin: line.field for line in lines if line.origin}
    for key in typed.keys() - stored.keys():
        seen.watch({key: Value(None, f"The field {typed[key].name}", "was renamed or removed")})
    theirs = seen.theirs(dict.fromkeys(stored) | typed)
    seen.acknowledge(theirs)
    merged = [
        Line(stored[line.origin], line.origin) if line.origin in theirs else line
        for line in lines
        if line.origin in stored or line.origin not in theirs
    ]
    merged += [Line(stored[key], key) for key in theirs if key not in typed]
    unmoved = [key for key in opened_order if key in typed]
    if unmoved and [line.origin for line in lines[: len(unmoved)]] == unmoved:
        places = {key: place for place, key in enumerate(stored)}
        merged.sort(key=lambda line: places.get(line.origin, len(places)))
    return merged


def _preview_or_apply(
    request: PageRequest, dataset: Dataset, lines: list[Line], stored: dict[str, Field]
) -> SchemaReport | None:
    """The preview, or None once the change has been made."""
    named = [line for line in lines if line.field.name or line.origin in stored]
    was_previewed = request.POST.get("previewed") == _preview_mark(dataset, lines)
    is_preview = bool(dataset.case_count) and not was_previewed
    with nullcontext() if is_preview else request.seen.saving(dataset):
        report = services.change_schema(
            dataset,
            [line.field for line in named],
            renames={
                stored[line.origin].name: line.field.name for line in named if line.origin in stored
            },
            preview=is_preview,
            actor=request.scope.actor,
        )
    if report.changes and is_preview:
        return report
    messages.success(request, "Changed the schema." if report.changes else "Nothing was changed.")
    return None


def _preview_mark(dataset: Dataset, lines: list[Line]) -> str:
    """A preview holds for these fields, and for the cases as they were then."""
    return digest([dataset.version, lines])


def _posted_lines(posted: QueryDict, stored: dict[str, Field]) -> list[Line]:
    keys = ("origin", "name", "type", "scope", "description")
    lines = []
    for index, row in enumerate(zip(*map(posted.getlist, keys), strict=False)):
        origin, name, kind, scope, description = row
        was = stored.get(origin)
        # An input drops line breaks, which a spreadsheet's header may have.
        is_untouched = was and name == was.name.replace("\r", "").replace("\n", "")
        field = Field(
            was.name if was and is_untouched else name.strip(),
            next((each for each in FIELD_TYPES if each == kind), "string"),
            required=str(index) in posted.getlist("required"),
            per_turn=scope == "turn",
            description=description.strip(),
        )
        lines.append(Line(field, origin))
    return lines
