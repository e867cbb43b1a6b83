"""Whether the requests suit a target."""

from collections.abc import Collection, Iterator
from typing import Any

from evalsite.core.cases.conversations import INPUT
from evalsite.core.protocols import CHAT_PROTOCOLS, get_protocol, protocol_for
from evalsite.core.protocols.conversation import is_variable
from evalsite.core.requests import CompiledRequest, compile_chain
from evalsite.core.spec import RequestSpec
from evalsite.core.targets.credentials import REQUEST_PARTS, references
from evalsite.core.targets.spec import TargetSpec
from evalsite.core.templating.placeholders import RenderError
from evalsite.core.templating.templates import TemplateCompiler
from evalsite.errors import Path, Problem, under

MISFIT = "REQUEST_BODY_VALIDATION_ERROR"
_VARIES = object()


def check_fit(
    requests: list[RequestSpec], target: TargetSpec, fields: Collection[str] | None
) -> list[Problem]:
    """`fields` is None while the suite has no dataset."""
    if get_protocol(target.protocol).calls_tools and len(requests) > 1:
        message = "Multi-request chains are not supported for MCP tool suites."
        return [Problem(message, ("requests", 1), MISFIT)]
    return [
        problem
        for index, request in enumerate(compile_chain(requests, fields or ()))
        for problem in under(("requests", index), _misfits(request, target, fields))
    ]


def check_fields_given(
    requests: list[RequestSpec], targets: list[TargetSpec], fields: Collection[str]
) -> Iterator[Problem]:
    """Whether the cases have what each target takes of them by itself, as a function does."""
    has_prompt = all(request.prompt is not None for request in requests)
    for index, target in enumerate(targets):
        path: Path = ("targets", index) if len(targets) > 1 else ("target",)
        for message in get_protocol(target.protocol).check_fields(target, fields, has_prompt):
            yield Problem(message, path, "UNKNOWN_FIELD")


def check_secrets(
    requests: list[RequestSpec], target: TargetSpec, stored: Collection[str]
) -> Iterator[Problem]:
    """`stored` names the secrets that are stored with the target."""
    for index, request in enumerate(requests):
        written = {key: getattr(request, key) for key in REQUEST_PARTS}
        for place, name in references(written):
            if name not in target.secrets_env and name not in stored:
                message = (
                    f"'{target.display_name}' has no secret '{name}'. Store one with it, or name "
                    f"its variable: `secrets_env: {{{name}: VARIABLE}}`."
                )
                yield Problem(message, ("requests", index, *place.path), "UNRESOLVED_REFERENCE")


def _misfits(
    compiled: CompiledRequest, target: TargetSpec, fields: Collection[str] | None
) -> Iterator[Problem]:
    request, name = compiled.spec, target.display_name
    protocol = protocol_for(target, request.path)
    if (request.tool is None) == protocol.calls_tools:
        toolset = f"'{name}' is an MCP toolset, so the request needs a `tool` and its `arguments`."
        message = toolset if request.tool is None else f"'{name}' is not an MCP toolset."
        yield Problem(message, tuple(request.body_kinds[:1]), MISFIT)
    elif not protocol.takes_prompt and (request.prompt or request.system):
        message = f"'{name}' is a plain HTTP service, so the request needs a `body`, not a prompt."
        yield Problem(message, ("prompt" if request.prompt else "system",), MISFIT)
    elif compiled.sends_input(protocol) and fields is not None and INPUT not in fields:
        message = "The request needs a `prompt` or a `body`, or the cases an `input` field to send."
        yield Problem(message, (), "REQUIRED")
    elif request.body is not None and not is_variable(request.body):
        messages = protocol.check_body(request.body, target)
        yield from (Problem(message, ("body",), MISFIT) for message in messages)
    if protocol.is_chat and target.model:
        model = _model_asked(compiled, fields or ())
        if model not in (None, _VARIES, target.model):
            message = f"The model must be '{target.model}', as in '{name}'. Or leave `model` out."
            yield Problem(message, _model_path(compiled), MISFIT)
        elif model is None and target.params.get("model", target.model) != target.model:
            message = f"The `params` of '{name}' name another model. Leave `model` out of them."
            yield Problem(message, (), MISFIT)


def check_models_differ(
    requests: list[RequestSpec], targets: list[TargetSpec], fields: Collection[str]
) -> list[Problem]:
    """A body's `model` is the same for every target, so their scores would be one model's."""
    if len({each.model for each in targets if each.protocol in CHAT_PROTOCOLS} - {""}) < 2:
        return []
    message = "Every target would be asked for the same model. Leave `model` out of the body."
    return [
        Problem(message, ("requests", index, *_model_path(request)), MISFIT)
        for index, request in enumerate(compile_chain(requests, fields))
        if _model_asked(request, fields) is _VARIES
    ]


def _model_path(compiled: CompiledRequest) -> Path:
    if compiled.jsonata:
        return ("jsonata",)
    return (compiled.spec.body_kinds[0], "model")


def _model_asked(compiled: CompiledRequest, fields: Collection[str]) -> Any:
    """The body's own `model`: None if it has none, and _VARIES if only a case can tell."""
    request = compiled.spec
    if compiled.jsonata:
        from evalsite.core.templating.expressions.syntax import written_keys

        keys = written_keys(compiled.jsonata.expression.text)
        return (keys["model"] or _VARIES) if "model" in keys else None
    body = request.body or request.form or request.multipart
    model = body.get("model") if isinstance(body, dict) else None
    if not isinstance(model, str) or compiled.problems:
        return model
    compiler = TemplateCompiler({*fields, *request.bindings})
    render = compiler.text(model, ())
    names = [placeholder.name for _, placeholder in compiler.placeholders]
    constants = compiled.values({}, {})
    if any(compiled.can_vary(name) for name in names):
        return _VARIES
    try:
        return render(constants) or None
    except RenderError:
        return None  # reported as an unbound variable
