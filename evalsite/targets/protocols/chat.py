"""OpenAI Chat Completions, which DIAL Core, vLLM, Ollama and llama.cpp speak as well."""

from typing import Any

from evalsite.targets.calls import Reply, Usage
from evalsite.targets.decoding import parse_event
from evalsite.targets.failures import reported_failure
from evalsite.targets.protocols import conversation
from evalsite.targets.protocols.base import (
    Assembler,
    Json,
    WireProtocol,
    count,
    is_strict,
    text_of,
    thinking_of,
    tool_call,
)
from evalsite.targets.protocols.deltas import joined, merge
from evalsite.targets.protocols.reasoning import joined_reasoning
from evalsite.targets.spec import TargetSpec

_ROLES = ("system", "developer", "user", "assistant", "tool", "function")
# Servers that have several of these repeat the same text in each.
_REASONING_FIELDS = ("reasoning_content", "reasoning", "reasoning_text", "thinking")


class Chat(WireProtocol):
    name = "chat"
    label = "Chat Completions"
    default_path = "/chat/completions"

    def completed(self, body: Json, spec: TargetSpec) -> Json:
        body = super().completed(body, spec)
        if body.get("stream") is not True:
            return body
        # OpenAI reports a stream's usage only on request. A null leaves the request out.
        if body.setdefault("stream_options", {"include_usage": True}) is None:
            del body["stream_options"]
        return body

    def with_history(self, body: Any, previous_body_sent: Any, previous_reply: Reply) -> Any:
        current = conversation.list_at(body, "messages")
        earlier = conversation.list_at(previous_body_sent, "messages")
        if current is None or earlier is None:
            return body
        has_results = any(conversation.role_of(message) == "tool" for message in current)
        answer = _answer(previous_reply, has_results)
        return {**body, "messages": conversation.continued(earlier, [answer], current)}

    def with_schema(self, body: Json, schema: Json) -> Json:
        shape = {"name": "answer", "schema": schema, "strict": is_strict(schema)}
        return {**body, "response_format": {"type": "json_schema", "json_schema": shape}}

    def check_body(self, body: Any, spec: TargetSpec) -> list[str]:
        return conversation.check_messages(body, self.label, _ROLES)

    def _read(self, body: Any) -> Reply:
        if body.get("error"):
            raise reported_failure(body)
        choice = body["choices"][0]
        finish, usage = choice.get("finish_reason"), body.get("usage")
        message = choice.get("message") or {} if finish == "content_filter" else choice["message"]
        refusal = message.get("refusal")
        return Reply(
            text=text_of(message.get("content")) or text_of(refusal),
            reasoning=_reasoning(message),
            tool_calls=_tool_calls(message),
            refused=bool(refusal) or finish == "content_filter",
            cut_off=finish == "length",
            usage=Usage(
                count(usage, "prompt_tokens"),
                count(usage, "completion_tokens"),
                count(usage, "prompt_tokens_details", "cached_tokens"),
                count(usage, "completion_tokens_details", "reasoning_tokens"),
                count(usage, "prompt_tokens_details", "cache_write_tokens"),
            ),
        )

    def assembler(self) -> Assembler:
        return _ChatAssembler()


def _reasoning(message: Json) -> str:
    for key in _REASONING_FIELDS:
        if isinstance(text := message.get(key), str) and text.strip():
            return text.strip()
    if details := conversation.list_at(message, "reasoning_details"):
        parts = (each for each in details if isinstance(each, dict))
        return joined_reasoning(*(each.get("text") or each.get("summary") for each in parts))
    return thinking_of(message.get("content"))


def _tool_calls(message: Json) -> list[Json]:
    calls = message.get("tool_calls") or []
    if legacy := message.get("function_call"):
        calls = [*calls, {"function": legacy}]
    found = []
    for call in calls:
        function = call.get("function") or call["custom"]
        arguments = function.get("arguments", function.get("input"))
        found.append(tool_call(call.get("id"), function.get("name"), arguments))
    return found


def _answer(reply: Reply, with_tool_calls: bool) -> Json:
    """The reply as a message. Providers refuse a tool call that is not followed by its result."""
    answer: Json = {"role": "assistant", "content": reply.text}
    choices = conversation.list_at(reply.body, "choices")
    message = choices[0].get("message") if choices and isinstance(choices[0], dict) else None
    if not isinstance(message, dict):
        return answer
    if with_tool_calls and message.get("tool_calls"):
        # A model that reasons wants its reasoning back with its calls' results, and only then.
        kept = ("tool_calls", "reasoning_details", *_REASONING_FIELDS)
        answer |= {key: message[key] for key in kept if message.get(key)}
    custom = message.get("custom_content")
    if isinstance(custom, dict) and "state" in custom:
        answer["custom_content"] = {"state": custom["state"]}
    return answer


class _ChatAssembler(Assembler):
    def __init__(self) -> None:
        self._shell: Json = {}
        self._choices: dict[int, Json] = {}

    def feed(self, data: bytes) -> bool:
        if data.strip() == b"[DONE]":
            self.finished = True
            return False
        chunk = parse_event(data)
        if chunk.get("error"):
            raise reported_failure(chunk)
        has_content = False
        for piece in chunk.pop("choices", None) or ():
            delta = piece.pop("delta", None) or {}
            has_content |= any(value for key, value in delta.items() if key != "role")
            merge(self._choices.setdefault(piece.get("index") or 0, {}), piece | {"message": delta})
        self._shell.update((key, value) for key, value in chunk.items() if value is not None)
        return has_content

    def body(self) -> Json:
        choices = [joined(self._choices[index]) for index in sorted(self._choices)]
        for choice in choices:
            choice["message"] = {"role": "assistant", "content": None, **choice["message"]}
        return {**self._shell, "object": "chat.completion", "choices": choices}
