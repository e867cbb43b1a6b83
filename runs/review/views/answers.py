"""The buttons under an answer that take it back to the data. Each is answered in place."""

from typing import Any

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import render
from django.utils import timezone

from datasets.models import Case
from datasets.views.cases import cases_changed_since
from evalsite.accounts.scope import Scope
from evalsite.web.pages import PageRequest, action, back
from evalsite.web.stale import Token
from runs.models import Run
from runs.review.answers import find_answer
from runs.review.to_datasets import accept_answer, add_as_case, file_warning


@action
def answer_accept(request: PageRequest, scope: Scope, pk: Any, number: int) -> HttpResponse:
    answer = find_answer(scope.get(Run, pk), number)
    dataset = answer.run.dataset
    with request.seen.saving(dataset):
        numbers = list(Case.objects.filter(pk=answer.case.id).values_list("number", flat=True))
        request.seen.refuse(cases_changed_since(request, dataset, numbers))
        case, field = accept_answer(answer, field=request.POST.get("field", ""), actor=scope.actor)
    text = f"From now on, {case.name} has this answer as its {field}."
    return _done(request, scope, case, text, file_warning(answer.run))


@action
def answer_add_case(request: PageRequest, scope: Scope, pk: Any, number: int) -> HttpResponse:
    answer = find_answer(scope.get(Run, pk), number)
    case, field = add_as_case(answer, request.POST.get("dataset", ""), actor=scope.actor)
    text = f"Added {case.name} to {case.dataset}, with this answer as its {field}."
    return _done(request, scope, case, text)


def _done(
    request: PageRequest, scope: Scope, case: Case, text: str, warning: str = ""
) -> HttpResponse:
    if not request.htmx:
        messages.success(request, f"{text} {warning}".strip())
        return back(request, scope.url("dataset-detail", case.dataset_id))
    context = {"case": case, "text": text, "warning": warning, "seen": Token(timezone.now())}
    return render(request, "review/_answer_kept.html", context, status=201)
