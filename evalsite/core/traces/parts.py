"""What is kept of a span or a log record, whichever library wrote it. The rest is dropped."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from hashlib import blake2b
from typing import Any, Literal

from msgspec import Struct

from evalsite.core.protocols.usage import MAX_TOKENS, openai_usage
from evalsite.core.targets.calls import CallError
from evalsite.core.traces.messages import first, messages_in, parsed, unflattened
from evalsite.core.traces.otlp import Attributes, Record
from evalsite.core.transcript import Message
from evalsite.jsontext import as_text, to_json

_SESSION_KEYS = (
    *("sessionId", "session_id", "conversationId", "conversation_id"),
    *("chatId", "chat_id", "threadId", "thread_id"),
)
_EVENTS = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}
_EVENTS["gen_ai.choice"] = "assistant"
_CONVERSATION = ("gen_ai.conversation.id", "session.id", "langfuse.session.id")
_METADATA_PREFIXES = (
    *("ai.telemetry.metadata.", "ai.settings.context.", "traceloop.association.properties."),
    *("langfuse.trace.metadata.", "langsmith.metadata.", "metadata.", "app."),
)
_METADATA = ("user.id", "enduser.id", "release", "gen_ai.agent.name")
_MACHINE = ("telemetry.", "process.", "host.", "os.", "container.", "k8s.", "service.instance.")
_OPERATIONS = ("chat", "generate_content", "text_completion", "completion")
_DETAILS = "gen_ai.client.inference.operation.details"
_INPUTS = ("gen_ai.input.messages", "ai.prompt.messages", "gen_ai.prompt")
_OUTPUTS = ("gen_ai.output.messages", "gen_ai.completion")
_RAW_INPUTS = ("input.value", "langfuse.observation.input", "gcp.vertex.agent.llm_request")
_RAW_OUTPUTS = ("output.value", "langfuse.observation.output", "gcp.vertex.agent.llm_response")
_TOKENS_IN = (
    *("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt"),
    *("ai.usage.inputTokens", "ai.usage.promptTokens"),
)
_TOKENS_OUT = (
    *("gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens"),
    *("llm.token_count.completion", "ai.usage.outputTokens", "ai.usage.completionTokens"),
)
_MODEL = ("gen_ai.response.model", "llm.model_name", "gen_ai.request.model", "ai.model.id")
_TOOL_NAME = ("gen_ai.tool.name", "tool.name", "ai.toolCall.name", "traceloop.entity.name")
_TOOL_RESULT = (
    *("gen_ai.tool.call.result", "ai.toolCall.result", "tool_response"),
    *("traceloop.entity.output", "output.value"),
)
UNREADABLE = (ValueError, TypeError, AttributeError, RecursionError, CallError)


class Part(Struct, omit_defaults=True, gc=False):
    """`event` is one message of the model's call with that span id."""

    kind: Literal["model", "tool", "event", "other"]
    span: str
    start: int
    end: int = 0
    parent: str = ""
    conversation: str = ""
    metadata: dict[str, Any] = {}
    inputs: list[Message] = []
    outputs: list[Message] = []
    input_tokens: int | None = None
    output_tokens: int | None = None
    model: str = ""
    error: str | None = None
    is_cut_off: bool = False
    place: int = 0  # in its request, for events that share a time


def parts_of(records: Iterable[Record]) -> Iterator[tuple[str, str, Part]]:
    """Each with its trace, and a key that is the same when it is sent again."""
    seen: Counter[str] = Counter()
    for place, record in enumerate(records):
        if not (part := _log(record) if record.is_log else _span(record)):
            continue
        key = record.span_id
        part.start, part.end = (min(max(0, at), 2**63 - 1) for at in (part.start, part.end))
        if record.is_log:
            digest = blake2b(to_json(part).encode(), digest_size=8).hexdigest()
            seen[digest] += 1
            key, part.place = f"{digest}-{seen[digest]}", place
            part.span = part.span or key
        yield record.trace_id if record.trace_id.strip("0") else key, key, part


def _span(record: Record) -> Part:
    attributes = record.attributes
    part = Part("other", record.span_id, record.start, record.end, record.parent_id)
    for name, more in record.events:
        if name.startswith("gen_ai.") and name not in _EVENTS:
            attributes = more | attributes
    kind = attributes.get("openinference.span.kind")
    operation = attributes.get("gen_ai.operation.name") or attributes.get("llm.request.type")
    own_id = as_text(attributes.get("ai.operationId", ""))
    if (
        kind == "LLM"
        or (operation in _OPERATIONS and kind is None)
        or own_id.endswith((".doGenerate", ".doStream"))
        or attributes.get("langfuse.observation.type") == "generation"
        or ("gcp.vertex.agent.llm_request" in attributes and operation != "execute_tool")
    ):
        _read_call(part, attributes)
        for name, more in record.events if not (part.inputs or part.outputs) else ():
            _add_event(part, name, more)
        if record.error is not None or "error.type" in attributes:
            # Only its first line, since a stack trace may follow.
            said = (record.error or "").partition("Traceback")[0].strip().partition("\n")[0]
            part.error = said[:300] or as_text(attributes.get("error.type", "error"))[:300]
    elif (
        kind == "TOOL"
        or operation == "execute_tool"
        or own_id == "ai.toolCall"
        or attributes.get("traceloop.span.kind") == "tool"
    ):
        part.kind = "tool"
        if (result := first(attributes, *_TOOL_RESULT)) is not None:
            call_id = first(attributes, "gen_ai.tool.call.id", "ai.toolCall.id", "tool.id")
            name = as_text(first(attributes, *_TOOL_NAME) or record.name)
            part.outputs = [
                Message("tool", as_text(result), [], call_id and as_text(call_id), name)
            ]
    _read_context(part, attributes, record.resource)
    return part


def _log(record: Record) -> Part | None:
    name = record.name or as_text(record.attributes.get("event.name", ""))
    part = Part("event", record.span_id if record.span_id.strip("0") else "", record.start)
    body = record.body if isinstance(record.body, dict) else {}
    if name == _DETAILS:
        _read_call(part, body | record.attributes)
        part.kind = "event"
    elif name in _EVENTS and part.span:
        _add_event(part, name, record.body or {})
    else:
        return None
    _read_context(part, record.attributes, record.resource if name == _DETAILS else {})
    return part


def _add_event(part: Part, name: str, body: Any) -> None:
    with suppress(*UNREADABLE):
        if name not in _EVENTS or (body := parsed(body)).get("index"):
            return
        body = {k: parsed(v) if k in ("content", "message") else v for k, v in body.items()}
        if name != "gen_ai.choice":
            part.inputs = [*part.inputs, *messages_in({"role": _EVENTS[name]} | body, "user")]
        else:
            part.outputs = messages_in(body.get("message") or body, "assistant")


def _read_call(part: Part, attributes: Attributes) -> None:
    part.kind, part.model = "model", as_text(first(attributes, *_MODEL) or "")[:200]
    part.input_tokens = _tokens(first(attributes, *_TOKENS_IN))
    part.output_tokens = _tokens(first(attributes, *_TOKENS_OUT))
    try:
        part.inputs, part.outputs = _inputs(attributes), _outputs(attributes)
    except UNREADABLE:
        part.is_cut_off = True
    if part.input_tokens is None:
        with suppress(*UNREADABLE):
            reply = parsed(first(attributes, *_RAW_OUTPUTS))
            usage = openai_usage(reply)
            part.input_tokens, part.output_tokens = usage.input_tokens, usage.output_tokens
            part.model = part.model or usage.model or ""


def _inputs(attributes: Attributes) -> list[Message]:
    if (written := first(attributes, *_INPUTS)) is not None:
        messages = messages_in(parsed(written), "user")
        system = messages_in(parsed(attributes.get("gen_ai.system_instructions")), "system")
        return messages if any(each.role == "system" for each in messages) else system + messages
    return _fuller(attributes, ("llm.input_messages.", "gen_ai.prompt."), _RAW_INPUTS, "user")


def _outputs(attributes: Attributes) -> list[Message]:
    if (written := parsed(first(attributes, *_OUTPUTS))) is not None:
        is_choices = isinstance(written, list) and all("finish_reason" in m for m in written)
        return _as_one(messages_in(written[:1] if is_choices else written, "assistant"))
    text = first(attributes, "ai.response.text", "ai.response.object")
    if (calls := parsed(attributes.get("ai.response.toolCalls"))) or text is not None:
        return messages_in({"role": "assistant", "content": text, "tool_calls": calls}, "assistant")
    prefixes = ("llm.output_messages.", "gen_ai.completion.")
    return _as_one(_fuller(attributes, prefixes, _RAW_OUTPUTS, "assistant"))


def _fuller(
    attributes: Attributes, prefixes: tuple[str, ...], raw_keys: tuple[str, ...], role: str
) -> list[Message]:
    """A span keeps only so many attributes, and then the raw request or reply holds more."""
    spelled = next(filter(None, (unflattened(attributes, each) for each in prefixes)), None)
    messages = messages_in(spelled, role)
    if messages and len(attributes) < 100 and all(m.content or m.tool_calls for m in messages):
        return messages
    try:
        raw = messages_in(parsed(first(attributes, *raw_keys)), role)
    except UNREADABLE:
        if messages and len(attributes) < 100:
            return messages
        raise
    return raw if len(raw) >= len(messages) and any(m.content for m in raw) else messages or raw


def _as_one(messages: list[Message]) -> list[Message]:
    """Responses gives an answer's reasoning, text and calls as items of their own."""
    joined = messages[:1]
    for each in messages[1:]:
        last = joined[-1]
        if last.role == each.role == "assistant" and not (last.content and each.content):
            last.content = last.content or each.content
            last.tool_calls = [*last.tool_calls, *each.tool_calls]
        else:
            joined.append(each)
    return joined


def _tokens(value: Any) -> int | None:
    with suppress(TypeError, ValueError, OverflowError):
        if 0 <= (count := int(value)) <= MAX_TOKENS:
            return count
    return None


def _read_context(part: Part, attributes: Attributes, resource: Attributes) -> None:
    metadata = {}
    if part.kind == "model" or (part.kind == "event" and resource):
        metadata = {k: v for k, v in resource.items() if not k.startswith(_MACHINE)}
    if "metadata" in attributes:
        with suppress(*UNREADABLE):
            metadata |= dict(parsed(attributes["metadata"]).items())
    for key, value in attributes.items():
        if key in _METADATA:
            metadata[key] = value
        elif key.startswith(_METADATA_PREFIXES):
            metadata[next(key[len(p) :] for p in _METADATA_PREFIXES if key.startswith(p))] = value
    named = first(attributes, *_CONVERSATION) or first(metadata, *_SESSION_KEYS)
    part.conversation = "" if named is None else as_text(named)
    part.metadata = {k: v for k, v in metadata.items() if k not in _SESSION_KEYS}
