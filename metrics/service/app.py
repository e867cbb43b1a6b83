"""The service's routes."""

import asyncio
import hmac
import inspect
from collections.abc import Awaitable, Sequence
from typing import Any

import msgspec
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from evalsite.core.metrics.catalog import (
    INSTALL_HINT,
    all_metrics,
    find_metric,
    is_installed,
    needs_judge,
)
from evalsite.core.metrics.declarations import (
    Declaration,
    build,
    declare,
    inputs_type,
    type_problem,
)
from evalsite.core.metrics.interface import JudgedMetric, Metric, NotScorable, Output, Scores
from evalsite.core.metrics.schemas import required_of
from evalsite.core.metrics.scoring import as_not_scorable
from evalsite.core.metrics.wire import (
    USAGE_KEY,
    Catalog,
    EvaluateReply,
    EvaluateRequest,
    write_outputs,
)
from evalsite.errors import InvalidInput, Problem, suggest
from evalsite.jsontext import to_json
from metrics.service.docs import docs_routes
from metrics.service.judges import Judges

MAX_BODY_MB = 32


def create_app(token: str | None, judges: Judges) -> Starlette:
    async def list_metrics(request: Request) -> Response:
        _authorize(request, token)
        return _json(
            Catalog(
                [
                    _listed(metric, judges)
                    for metric in all_metrics().values()
                    if not metric.needs_suite
                ]
            )
        )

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


async def evaluate(request: EvaluateRequest, judges: Judges) -> EvaluateReply:
    """Raises InvalidInput for a request that doesn't fit the metric's schemas."""
    if (kind := find_metric(request.metric_name)) is None or kind.needs_suite:
        hint = suggest(request.metric_name, all_metrics())
        raise InvalidInput(Problem(f"There is no such metric.{hint}", ("metric_name",)))
    metric, inputs = build(kind, request.config or {}), _inputs(kind, request.input)
    try:
        await asyncio.to_thread(_check, metric, inputs)  # which may wait for a sandbox
    except NotScorable as error:
        return EvaluateReply(kind.id, write_outputs(_all_failed(kind.outputs, error), kind.outputs))
    outputs = metric.configured_outputs()
    if not isinstance(metric, JudgedMetric):
        return EvaluateReply(kind.id, write_outputs(await _score(metric, inputs), outputs))
    async with judges.open(request.judge or judges.access_for(metric)) as judge:
        written = write_outputs(await _score(metric, inputs, judge), outputs)
    first = written[outputs[0].name]
    first.details = {**(first.details or {}), USAGE_KEY: msgspec.to_builtins(judge.usage)}
    return EvaluateReply(kind.id, written)


def _inputs(kind: type[Metric], given: dict[str, Any]) -> dict[str, Any]:
    missing = [name for name in required_of(declare(kind).input_schema) if name not in given]
    if missing:
        raise InvalidInput(*(Problem("Field required", ("input", n), "REQUIRED") for n in missing))
    try:
        return msgspec.structs.asdict(msgspec.convert(given, inputs_type(kind)))
    except msgspec.ValidationError as error:
        raise InvalidInput(type_problem(error, "input")) from error


def _check(metric: Metric, inputs: dict[str, Any]) -> None:
    if not is_installed(type(metric)):
        raise NotScorable(f"{metric.id} is not installed in the metrics service. {INSTALL_HINT}")
    metric.check()
    if missing := [name for name in metric.needed_inputs() if inputs.get(name) is None]:
        raise NotScorable(f"This configuration needs the input '{missing[0]}'.")


async def _score(metric: Metric, inputs: dict[str, Any], *judge: object) -> Scores:
    try:
        if inspect.iscoroutinefunction(metric.score):
            return dict(await metric.score(*judge, **inputs))
        return dict(await asyncio.to_thread(metric.score, **inputs))
    except Exception as error:
        return _all_failed(metric.configured_outputs(), as_not_scorable(error))


def _all_failed(outputs: Sequence[Output], error: NotScorable) -> Scores:
    return {output.name: error for output in outputs}
