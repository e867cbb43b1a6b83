"""The service's routes."""

import asyncio
import hmac
from collections.abc import Awaitable
from typing import Any

import msgspec
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from evalsite.core.metrics.catalog import INSTALL_HINT, all_metrics, is_installed, needs_judge
from evalsite.core.metrics.configuration import type_problem
from evalsite.core.metrics.declarations import Declaration, declare
from evalsite.core.metrics.interface import Metric
from evalsite.core.metrics.wire import Catalog, EvaluateRequest
from evalsite.errors import InvalidInput, Problem
from evalsite.jsontext import to_json
from metrics.service.docs import docs_routes
from metrics.service.evaluating import evaluate
from metrics.service.judges import Judges

MAX_BODY_MB = 32


def create_app(token: str | None, judges: Judges) -> Starlette:
    async def list_metrics(request: Request) -> Response:
        _authorize(request, token)
        return _json(Catalog([_listed(metric, judges) for metric in all_metrics().values()]))

    async def post_evaluation(request: Request) -> Response:
        _authorize(request, token)
        return _json(await _while_wanted(request, evaluate(await _read(request), judges)))

    async def health(_: Request) -> Response:
        return _json({"status": "ok"})

    routes = [
        Route("/metrics", list_metrics),
        Route("/evaluate", post_evaluation, methods=["POST"]),
        Route("/health", health),
        *docs_routes(),
    ]
    handlers: dict[Any, Any] = dict.fromkeys(
        (InvalidInput, HTTPException, ClientDisconnect), _error
    )
    return Starlette(routes=routes, exception_handlers=handlers)


def _authorize(request: Request, token: str | None) -> None:
    scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
    given = bearer if scheme.lower() == "bearer" else request.headers.get("api-key", "")
    if token and not hmac.compare_digest(given.strip().encode(), token.encode()):
        message = "Send the service's token as `Authorization: Bearer TOKEN`."
        raise HTTPException(401, message, {"WWW-Authenticate": "Bearer"})


async def _read(request: Request) -> EvaluateRequest:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_BODY_MB * 2**20:
            raise HTTPException(413, f"A request may have at most {MAX_BODY_MB} MB.")
    try:
        return msgspec.json.decode(body, type=EvaluateRequest)
    except msgspec.ValidationError as error:
        problem = type_problem(error, "")
        raise InvalidInput(Problem(problem.message, problem.path[1:], problem.code)) from error
    except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
        raise InvalidInput(f"The body is not JSON that can be read: {error}") from error


async def _while_wanted(request: Request, work: Awaitable[Any]) -> Any:
    """A caller that hangs up, as a cancelled run does, stops the calls to its judge."""
    working, hang_up = asyncio.ensure_future(work), asyncio.ensure_future(request.receive())
    try:
        await asyncio.wait((working, hang_up), return_when=asyncio.FIRST_COMPLETED)
        if not working.done():
            raise ClientDisconnect
        return working.result()
    finally:
        working.cancel()
        hang_up.cancel()


def _listed(metric: type[Metric], judges: Judges) -> Declaration:
    declaration = declare(metric)
    if not is_installed(metric):
        description = f"{declaration.description} Not installed. {INSTALL_HINT}"
        declaration = msgspec.structs.replace(declaration, description=description)
    if needs_judge(metric) and judges.own:
        model = {"type": "string", "enum": list(judges.own), "default": judges.default}
        schema = declaration.config_schema
        properties = schema["properties"] | {"model": model | {"description": "The judge."}}
        return msgspec.structs.replace(
            declaration, config_schema=schema | {"properties": properties}
        )
    return declaration


async def _error(_: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return _json({"detail": error.detail}, error.status_code, error.headers)
    if not isinstance(error, InvalidInput):
        return Response(status_code=400)
    types = {"REQUIRED": "missing", "ADDITIONAL": "extra_forbidden"}
    detail = [
        {
            "loc": ["body", *each.path],
            "msg": each.message,
            "type": types.get(each.code, "value_error"),
        }
        for each in error.problems
    ]
    return _json({"detail": detail}, 422)


def _json(value: Any, status: int = 200, headers: Any = None) -> Response:
    return Response(to_json(value), status, headers, "application/json")
