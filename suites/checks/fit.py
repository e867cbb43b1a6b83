"""Whether the requests suit a target."""

from collections.abc import Collection, Iterable, Iterator

from datasets.conversations import INPUT
from evalsite.errors import Problem
from evalsite.targets.protocols import protocol_for
from evalsite.targets.protocols.conversation import is_variable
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
    elif request.body is not None and not is_variable(request.body):
        messages = protocol.check_body(request.body, target)
        yield from (Problem(message, ("body",), MISFIT) for message in messages)
    if protocol.name in ("messages", "responses") and _other_model(compiled, target) is not None:
        message = f"The model must be '{target.model}', as in '{name}'. Or leave `model` out."
        yield Problem(message, ("jsonata",) if compiled.jsonata else ("body", "model"), MISFIT)


def other_models(requests: list[RequestSpec], targets: Iterable[TargetSpec]) -> list[str]:
    """Warnings about a Chat Completions body whose own `model` would get the target's score."""
    chain = compile_chain(requests, ())
    return [
        f"Request {index + 1} asks '{target.display_name}' for the model '{model}', not for its "
        f"own '{target.model}'. Leave `model` out of the body to use the target's."
        for target in targets
        for index, request in enumerate(chain)
        if protocol_for(target, request.spec.path).name == "chat"
        and (model := _other_model(request, target))
    ]


def _other_model(compiled: CompiledRequest, target: TargetSpec) -> str | None:
    """The model that the body spells out, if it is not the target's."""
    body = compiled.spec.body
    model = body.get("model") if isinstance(body, dict) else None
    if compiled.jsonata:
        from suites.expressions.syntax import literal_text

        model = literal_text(compiled.jsonata.expression.text, "model")
    if not target.model or model in (None, target.model) or is_variable(model):
        return None
    return str(model)
