"""What the dataset pages share."""

import re
from typing import TypeVar
from uuid import UUID

from django.http import HttpResponse
from django.shortcuts import redirect
from django_htmx.http import HttpResponseClientRedirect

from datasets.models import Dataset
from evalsite.accounts.scope import Scope
from evalsite.errors import NotFound
from evalsite.web.pages import PageRequest, back

T = TypeVar("T")


def readable(scope: Scope, pk: UUID) -> Dataset:
    """An archived dataset can still be read, since runs link to it."""
    return scope.get(Dataset, pk)


def editable(scope: Scope, pk: UUID) -> Dataset:
    return scope.get(Dataset.objects.filter(archived=False), pk)


def asked_version(request: PageRequest) -> int | None:
    text = request.GET.get("version", "")
    if text and not re.fullmatch("[0-9]{1,9}", text):
        raise NotFound("There is no such version.")
    return int(text) if text else None


def done(request: PageRequest, dataset: Dataset) -> HttpResponse:
    """Back to the page under the dialog, which may be a suite's."""
    own_page = request.scope.url("dataset-detail", dataset.pk)
    if request.htmx:
        return HttpResponseClientRedirect(back(request, own_page)["Location"])
    return redirect(own_page)


def rearrange(items: list[T], verb: str, position: str) -> None:
    """Carry out a list editor's `up`, `down` or `delete` button."""
    if not re.fullmatch("[0-9]{1,6}", position) or (index := int(position)) >= len(items):
        return
    if verb == "delete":
        del items[index]
    elif verb in ("up", "down"):
        items.insert(max(index - 1, 0) if verb == "up" else index + 1, items.pop(index))
