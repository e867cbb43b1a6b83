"""The pages of evaluators."""

from collections.abc import Iterator
from typing import Any

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render

from evalsite.accounts.scope import Scope
from evalsite.core.metrics.judging.criteria import describe_criteria
from evalsite.core.metrics.judging.llm_judge import DEFAULT_SCHEMA
from evalsite.core.metrics.judging.ready import READY_EVALUATORS
from evalsite.errors import InvalidInput
from evalsite.web import columns
from evalsite.web.actions import Action
from evalsite.web.grid import Empty, Grid
from evalsite.web.pages import PageRequest, action, edit_page, page
from evalsite.web.stale import Stale
from metrics.evaluators import delete_evaluator, save_evaluator
from metrics.listing import evaluator_entries
from metrics.models import Evaluator
from metrics.reference import example_for
from metrics.views.evaluator_form import EvaluatorForm, initial_for

DELETE_QUESTION = "Delete this evaluator? Past runs keep their verdicts."


class EvaluatorGrid(Grid):
    name = columns.LinkColumn("evaluator-detail")
    description = columns.TextColumn("Description")
    judge = columns.Column("Judge", default="The suite's", order_by="judge__name")
    pass_criteria = columns.TextColumn("Pass criteria", orderable=False)
    id = columns.IdColumn("ID", hidden=True)
    created_by = columns.Column("Created by", hidden=True)
    updated_at = columns.TimeColumn("Updated")
    label = "Evaluators"
    search_fields = ["name", "description", "prompt"]
    default_order = ["name"]
    empty = Empty(
        "No evaluators of your own yet",
        "Write one, or copy a ready one from below and change it.",
        icon="scale",
    )

    def render_pass_criteria(self, value: dict[str, Any]) -> str:
        return describe_criteria(value)

    def row_actions(self, record: Evaluator) -> Iterator[Action]:
        url = self.request.scope.url
        yield Action("Edit", url("evaluator-edit", record.pk), icon="pencil")
        yield Action("Duplicate", f"{url('evaluator-create')}?copy={record.pk}", icon="copy")
        delete = url("evaluator-delete", record.pk)
        yield Action("Delete", delete, icon="trash-2", danger=True, confirm=DELETE_QUESTION)


@page
def evaluator_list(request: PageRequest, scope: Scope) -> HttpResponse:
    grid = EvaluatorGrid(request, scope.all(Evaluator).select_related("judge"))
    context = {"grid": grid, "ready": READY_EVALUATORS.values()}
    return render(request, "metrics/evaluators.html", context)


@page
def evaluator_detail(request: PageRequest, scope: Scope, pk: str) -> HttpResponse:
    evaluator = scope.get(Evaluator, pk)
    entry = evaluator_entries([evaluator])[0]
    context = {
        "evaluator": evaluator,
        "outputs": entry.outputs,
        "schema": evaluator.schema or DEFAULT_SCHEMA,
        "criteria": evaluator.pass_criteria and describe_criteria(evaluator.pass_criteria),
        "example": example_for(entry),
        "delete_question": DELETE_QUESTION,
    }
    return render(request, "metrics/evaluator.html", context)


@edit_page
def evaluator_form(request: PageRequest, scope: Scope, pk: str | None = None) -> HttpResponse:
    existing = scope.get(Evaluator, pk) if pk else None
    initial = _initial(existing) if existing else _copied(request)
    form = EvaluatorForm(request, initial=initial, edits=existing)
    if form.is_valid():
        try:
            with form.saving():
                saved = save_evaluator(
                    scope.project, form.values(), existing=existing, actor=scope.actor
                )
        except Stale:
            pass
        except InvalidInput as error:
            form.show(error.problems)
        else:
            messages.success(request, "Saved.")
            return redirect(scope.url("evaluator-detail", saved.pk))
    return render(request, "metrics/evaluator_form.html", {"form": form, "evaluator": existing})


@action
def evaluator_delete(request: PageRequest, scope: Scope, pk: str) -> HttpResponse:
    evaluator = scope.get(Evaluator, pk)
    with request.seen.unchanged(evaluator):
        delete_evaluator(evaluator, actor=scope.actor)
    messages.success(request, "Deleted.")
    return redirect(scope.url("evaluator-list"))


def _initial(source: Any) -> dict[str, Any]:
    own = {"name": source.name, "description": source.description}
    return initial_for(source.config) | own | {"judge": getattr(source, "judge", None)}


def _copied(request: PageRequest) -> dict[str, Any]:
    if not (name := request.GET.get("copy")):
        return initial_for({})
    source = READY_EVALUATORS.get(name) or request.scope.get(Evaluator, name)
    return _initial(source) | {"name": f"{source.name} (copy)"}
