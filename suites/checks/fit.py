"""Whether the requests suit a target."""

from collections.abc import Collection, Iterator

from datasets.conversations import INPUT
from evalsite.errors import Problem
from evalsite.targets.protocols import protocol_for
from evalsite.targets.spec import TargetSpec
from suites.checks.paths import under
from suites.requests import CompiledRequest, compile_chain
from suites.spec import RequestSpec

MISFIT = "REQUEST_BODY_VALIDATION_ERROR"


def check_fit(
    requests: list[RequestSpec], target: TargetSpec, fields: Collection[str] | None
) -> list[Problem]:
    """`fields` is None while the suite has no dataset."""
    if target.protocol == "mcp" and len(requests) > 1:
        message = "Multi-request chains are not supported for MCP tool suites."
        return [Problem(message, ("requests", 1), MISFIT)]
    return [
        problem
        for index, request in enumerate(compile_chain(requests, fields or ()))
        for problem in under(("requests", index), _misfits(request, target, fields))
    ]


def _misfits(
    compiled: CompiledRequest, target: TargetSpec, fields: Collection[str] | None
) -> Iterator[Problem]:
    request, name = compiled.spec, target.display_name
    protocol = protocol_for(target, request.path)
    if (request.tool is None) == (protocol.name == "mcp"):
        toolset = f"'{name}' is an MCP toolset, so the request needs a `tool` and its `arguments`."
        message = toolset if request.tool is None else f"'{name}' is not an MCP toolset."
        yield Problem(message, tuple(request.body_kinds[:1]), MISFIT)
    elif protocol.name == "http" and (request.prompt or request.system):
        message = f"'{name}' is a plain HTTP service, so the request needs a `body`, not a prompt."
        yield Problem(message, ("prompt" if request.prompt else "system",), MISFIT)
    elif compiled.sends_input(protocol.name) and fields is not None and INPUT not in fields:
        message = "The request needs a `prompt` or a `body`, or the cases an `input` field to send."
        yield Problem(message, (), "REQUIRED")
    elif request.body is not None and not _is_variable(request.body):
        messages = protocol.check_body(request.body, target)
        yield from (Problem(message, ("body",), MISFIT) for message in messages)
        model = request.body.get("model") if isinstance(request.body, dict) else None
        must_match = protocol.name in ("messages", "responses") and target.model
        if must_match and model not in (None, target.model) and not _is_variable(model):
            message = f"The model must be '{target.model}', as in '{name}'. Or leave `model` out."
            yield Problem(message, ("body", "model"), MISFIT)


def _is_variable(template: object) -> bool:
    return isinstance(template, str) and "${{" in template
