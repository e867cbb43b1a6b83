"""Error replies: a page for people, and the API's one error shape for programs."""

import re
from collections.abc import Iterable
from typing import Any

from django.core.exceptions import RequestDataTooBig, TooManyFieldsSent
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import render
from django.template.loader import render_to_string

from evalsite.errors import Problem

API_PREFIX = "/api/"
# Secrets, and what a form sends besides the user's own words.
UNSHOWN_FIELDS = re.compile("key|token|secret|password|^(again|current|once|seen|select.*)$")
KINDS = {
    400: ("invalid", "That can't be done"),
    403: ("forbidden", "You don't have access"),
    404: ("not_found", "Not found"),
    409: ("conflict", "That can't be done now"),
    413: ("too_large", "That is too large"),
    500: ("server_error", "Something went wrong"),
}


def error_body(code: str, message: str, problems: Iterable[Problem] = ()) -> dict[str, Any]:
    listed = [
        {"path": each.dotted_path, "code": each.code, "message": each.message, "line": each.line}
        for each in problems
    ]
    return {"error": {"code": code, "message": message, "problems": listed}}


def failure(request: HttpRequest, status: int, message: str) -> HttpResponse:
    code, title = KINDS.get(status, KINDS[400])
    if request.path.startswith(API_PREFIX) or "HX-Request" in request.headers:
        return JsonResponse(error_body(code, message), status=status)
    context: dict[str, Any] = {"status": status, "title": title, "message": message}
    if status in (403, 404) and getattr(request, "csrf_processing_done", False):
        context["typed"] = _typed(request)
    if hasattr(request, "caller") and status < 500:
        return render(request, "failure.html", {**context, "frame": "base.html"}, status=status)
    # Without the request, since the session or the database may be what failed.
    text = render_to_string("failure.html", {**context, "frame": "plain.html"})
    return HttpResponse(text, status=status)


def _typed(request: HttpRequest) -> list[tuple[str, str]]:
    """The texts of a form that can't be shown again, since what it edits is out of reach."""
    if "once" not in request.POST:
        return []
    texts = ((name, text) for name, values in request.POST.lists() for text in values)
    return [(name, text) for name, text in texts if text and not UNSHOWN_FIELDS.search(name)]


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    if isinstance(exception, RequestDataTooBig | TooManyFieldsSent):
        return failure(request, 413, "The request is larger than this server accepts.")
    return failure(request, 400, "The request can't be read.")


def forbidden(request: HttpRequest, exception: Exception) -> HttpResponse:
    return failure(request, 403, "You aren't allowed to do this.")


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    return failure(request, 404, "There is nothing at this address.")


def server_error(request: HttpRequest) -> HttpResponse:
    return failure(request, 500, "The server failed. Its log has the details.")


def stale_form(request: HttpRequest, reason: str = "") -> HttpResponse:
    return failure(request, 403, f"Reload the page and try again. {reason}")
