"""Every refusal in one shape: `{"error": {"code", "message", "problems"}}`."""

from collections.abc import Iterator
from typing import Any

from rest_framework import exceptions
from rest_framework.response import Response
from rest_framework.settings import api_settings
from rest_framework.views import exception_handler

from evalsite.errors import EvalsiteError, InvalidInput, Path, Problem
from evalsite.web.failures import error_body

CODES = {400: "invalid", 401: "not_authenticated", 403: "forbidden", 404: "not_found"}
NO_CREDENTIAL = "Send an API key in the Api-Key header, or a key or token as Authorization: Bearer."


class Stale(EvalsiteError):
    code = "precondition_failed"
    status = 412


def handle(error: Exception, context: dict[str, Any]) -> Response | None:
    if isinstance(error, exceptions.ValidationError):
        error = InvalidInput(*_problems(error.detail, ()))
    if isinstance(error, EvalsiteError):
        body = error_body(error.code, str(error), getattr(error, "problems", ()))
        return Response(body, error.status, content_type="application/json")
    response = exception_handler(error, context)
    if response is not None:
        detail = response.data["detail"]
        message = NO_CREDENTIAL if isinstance(error, exceptions.NotAuthenticated) else str(detail)
        response.data = error_body(CODES.get(response.status_code, detail.code), message)
    return response


def _problems(detail: Any, path: Path) -> Iterator[Problem]:
    if isinstance(detail, dict):
        for key, inner in detail.items():
            general = key == api_settings.NON_FIELD_ERRORS_KEY
            yield from _problems(inner, path if general else (*path, key))
    elif isinstance(detail, list):
        for index, inner in enumerate(detail):
            yield from _problems(inner, path if isinstance(inner, str) else (*path, index))
    else:
        yield Problem(str(detail), path)
