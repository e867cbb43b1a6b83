"""Pages show progress, where a large run's answer has yet to be worked out."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar

from django.http import HttpResponse
from django.shortcuts import render

from evalsite.accounts.scope import Scope
from evalsite.web.pages import PageRequest
from runs.results.analyses import NotReady, unless_slow
from runs.results.views.context import run_context

T = TypeVar("T")


def if_ready(request: PageRequest, work_out: Callable[[], T]) -> T | None:
    """None if the page should go out without it, and then ask again."""
    try:
        with unless_slow(not request.htmx):
            return work_out()
    except NotReady:
        return None


def with_progress(view: Callable[..., HttpResponse]) -> Callable[..., HttpResponse]:
    """For a tab of the run page."""

    @wraps(view)
    def patient(request: PageRequest, scope: Scope, pk: Any) -> HttpResponse:
        ready = if_ready(request, lambda: view(request, scope, pk))
        return ready or render(request, "results/waiting.html", run_context(request, scope, pk))

    return patient
