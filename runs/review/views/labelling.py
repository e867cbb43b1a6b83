"""Labelling a queue, blind to the judge and to other reviewers; and labels as files."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from django.contrib import messages
from django.http import HttpResponse
from django.http.response import HttpResponseBase
from django.shortcuts import redirect, render

from datasets import uploads
from evalsite.accounts.scope import Scope
from evalsite.web.pages import PageRequest, edit_page, page
from evalsite.web.stale import Stale
from runs.results.views.conversation import exchanges, shortened
from runs.review.answers import find_answer
from runs.review.judges import judge_of
from runs.review.label_export import labels_response
from runs.review.label_import import import_labels
from runs.review.labels import find_item, give_label, labels_of, waiting_for
from runs.review.models import Label, ReviewItem, ReviewQueue
from runs.review.queues import LONGEST_TEXT
from runs.review.views.forms import ImportLabelsForm
from runs.review.views.grids import LabelGrid
from runs.review.views.queues import queue_context
from runs.review.wording import import_note

# A reviewer has to read all that the judge read.
LONGEST_SHOWN = 200_000


@edit_page
def review_next(request: PageRequest, scope: Scope, pk: Any) -> HttpResponse:
    return _go_on(request, scope, scope.get(ReviewQueue, pk), after=0)


def _go_on(request: PageRequest, scope: Scope, queue: ReviewQueue, after: int) -> HttpResponse:
    waiting = waiting_for(queue, scope.actor)
    if item := waiting.filter(number__gt=after).first() or waiting.first():
        return redirect(scope.url("review-item", queue.pk, item.number))
    messages.success(request, "You have labelled every answer in this queue.")
    return redirect(scope.url("review-detail", queue.pk))


@edit_page
def review_item(request: PageRequest, scope: Scope, pk: Any, number: int) -> HttpResponse:
    context = queue_context(scope, pk)
    queue = context["queue"]
    item = find_item(queue, number)
    mine = _own_label(request, queue, item)
    comment = mine.comment if mine else ""
    if request.method == "POST":
        verdict = request.POST.get("verdict", "")
        comment = request.POST.get("comment", "").replace("\r\n", "\n")
        with suppress(Stale), request.seen.saving(queue):
            mine = _own_label(request, queue, item)  # again, now that it can't change
            request.seen.require("The question")
            label = request.seen.merge({"Your verdict": verdict, "Your comment": comment or None})
            verdict, comment = label["Your verdict"] or verdict, label["Your comment"] or ""
            give_label(item, verdict, comment=comment, actor=scope.actor)
            if (wanted := request.POST.get("then", "")).isascii() and wanted.isdecimal():
                return redirect(scope.url("review-item", queue.pk, wanted))
            return _go_on(request, scope, queue, after=number)
    total = context["progress"]["answers"]
    context |= {
        "item": item,
        "done": total - context["waiting"],
        "previous": number - 1,
        "next": number + 1 if number < total else 0,
        "mine": mine,
        "comment": comment,
        "longest_comment": LONGEST_TEXT,
    }
    context |= (
        _pair(queue, item) if queue.is_of_pairs else {"exchanges": list(_exchanges(queue, item))}
    )
    return render(request, "review/item.html", context)


def _own_label(request: PageRequest, queue: ReviewQueue, item: ReviewItem) -> Label | None:
    label = labels_of(item).filter(reviewer=request.scope.actor).first()
    request.seen.watch(
        {
            "The question": queue.instructions,
            "Your verdict": label and label.verdict,
            "Your comment": (label and label.comment) or None,
        }
    )
    return label


def _pair(queue: ReviewQueue, item: ReviewItem) -> dict[str, Any]:
    """Without the prompts, which would tell whose each answer is."""
    answer, judge = find_answer(queue.run, item.trial_number), judge_of(queue)
    parts = {
        "asked": {"Question": answer.question},
        "pair": judge.shown(answer),
        "given": judge.references(answer.records[-1]),
    }
    return {
        part: {title: shortened(text, LONGEST_SHOWN) for title, text in texts.items()}
        for part, texts in parts.items()
    }


def _exchanges(queue: ReviewQueue, item: ReviewItem) -> Iterator[dict[str, Any]]:
    records, judge = find_answer(queue.run, item.trial_number).records, judge_of(queue)
    for exchange, record in zip(exchanges(queue.run, records), records, strict=True):
        given = judge.references(record)
        yield exchange | {
            "answer": shortened(record.step.columns.get("answer") or "", LONGEST_SHOWN),
            "given": {name: shortened(text, LONGEST_SHOWN) for name, text in given.items()},
        }


@page
def review_labels(request: PageRequest, scope: Scope, pk: Any) -> HttpResponse:
    context = queue_context(scope, pk)
    context["grid"] = LabelGrid(request, context["queue"].labels)
    return render(request, "review/labels.html", context)


@edit_page
def review_import(request: PageRequest, scope: Scope, pk: Any) -> HttpResponse:
    queue = scope.get(ReviewQueue, pk)
    form = ImportLabelsForm(request)
    if form.is_valid():
        upload = form.cleaned_data.pop("file")
        with form.catching(), uploads.as_path(upload) as path:
            options = {"name": upload.name, "actor": scope.actor, **form.cleaned_data}
            messages.success(request, import_note(import_labels(queue, path, **options)))
            return redirect(scope.url("review-detail", queue.pk))
    context = {"title": "Import labels", "form": form, "submit": "Import"}
    return render(request, "dialog.html", context)


@page
def review_export(request: PageRequest, scope: Scope, pk: Any) -> HttpResponseBase:
    queue = scope.get(ReviewQueue, pk)
    return labels_response(queue, request.GET.get("format", "csv"), blank="blank" in request.GET)
