"""OpenAI Chat Completions, which DIAL Core, vLLM, Ollama and llama.cpp speak as well."""

from collections import defaultdict
from typing import Any

from msgspec import structs

from evalsite.core.protocols import conversation
from evalsite.core.protocols.base import (
    Assembler,
    Json,
    ending_of,
    is_strict,
    text_of,
    thinking_of,
    tool_call,
)
from evalsite.core.protocols.deltas import CallNumbers, joined, merge
from evalsite.core.protocols.reasoning import joined_reasoning, split_reasoning
from evalsite.core.protocols.usage import openai_usage
from evalsite.core.targets.calls import Reply, Tool
from evalsite.core.targets.decoding import parse_event
from evalsite.core.targets.failures import reported_failure
from evalsite.core.targets.spec import TargetSpec
from evalsite.core.transcript import Message, ToolCall

_ROLES = ("system", "developer", "user", "assistant", "tool", "function")
# Servers that have several of these repeat the same text in each.
_REASONING_FIELDS = ("reasoning_content", "reasoning", "reasoning_text", "thinking")


class Chat(conversation.ChatProtocol):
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

    def items_for(self, message: Json) -> list[Json]:
        return [message]

    def read_item(self, item: Json) -> list[Message]:
        role, content, calls = str(item["role"]), item.get("content"), _tool_calls(item)
        return [Message(role, content, calls, item.get("tool_call_id"), item.get("name"))]

    def recognises(self, items: list[Json]) -> bool:
        return True

    def declaration(self, tool: Tool) -> Json:
        function = {"name": tool.name, "description": tool.description}
        return {"type": "function", "function": function | {"parameters": tool.input_schema}}

    def waiting_calls(self, items: list[Any]) -> list[ToolCall]:
        return _tool_calls({"tool_calls": _with_ids(items[0])}) if items else []

    def with_results(self, items: list[Any], results: list[Message]) -> list[Any]:
        answer = {key: value for key, value in items[0].items() if key != "function_call"}
        return [
            answer | {"tool_calls": _with_ids(items[0])},
            *(
                {"role": "tool", "content": r.content, "tool_call_id": r.tool_call_id}
                for r in results
            ),
        ]

    def with_history(self, body: Any, earlier: list[Message], spec: TargetSpec) -> Any:
        """Where tools are in play, DeepSeek wants the reasoning of every answer back."""
        tools = conversation.list_at(body, "tools") or spec.params.get("tools")
        if not (tools or any(each.tool_calls for each in earlier)):
            *asked, answer = earlier
            items = answer.native and [_without_reasoning(item) for item in answer.native]
            earlier = [*asked, structs.replace(answer, native=items)]
        return super().with_history(body, earlier, spec)

    def body_saying(self, text: str) -> Any:
        return {"choices": [{"message": {"role": "assistant", "content": text}}]}

    def with_schema(self, body: Json, schema: Json) -> Json:
        shape = {"name": "answer", "schema": schema, "strict": is_strict(schema)}
        return {**body, "response_format": {"type": "json_schema", "json_schema": shape}}

    def check_body(self, body: Any, spec: TargetSpec) -> list[str]:
        return conversation.check_messages(body, self.label, _ROLES)

    def _read(self, body: Any) -> Reply:
        if body.get("error"):
            raise reported_failure(body)
        choice = body["choices"][0]
        if choice.get("error"):
            raise reported_failure(choice)
        ending = ending_of(choice.get("finish_reason"), body)
        message = choice["message"] if ending == "finished" else choice.get("message") or {}
        parts = conversation.list_at(message, "content") or ()
        refusal = message.get("refusal") or "".join(part.get("refusal") or "" for part in parts)
        spoken = (message.get("audio") or {}).get("transcript")
        text = text_of(message.get("content")) or text_of(refusal or spoken)
        return Reply(
            text=text,
            native=_to_send_back(message, text),
            reasoning=_reasoning(message),
            tool_calls=_tool_calls(message),
            refused=bool(refusal) or ending == "refused",
            cut_off=ending == "cut_off",
            usage=openai_usage(body),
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


def _without_reasoning(message: Json) -> Json:
    return {key: value for key, value in message.items() if key != "reasoning_content"}


def _written_calls(message: Json) -> list[Json]:
    """Some servers repeat a call in the older `function_call`, or leave an empty one there."""
    calls = message.get("tool_calls") or ()
    if named := [call for call in calls if _function(call).get("name")]:
        return named
    legacy = message.get("function_call")
    return [{"type": "function", "function": legacy}] if legacy and legacy.get("name") else []


def _function(call: Json) -> Json:
    return call.get("function") or call.get("custom") or {}


def _tool_calls(message: Json) -> list[ToolCall]:
    found = []
    for call in _written_calls(message):
        function = _function(call)
        arguments = function.get("arguments", function.get("input"))
        found.append(tool_call(call.get("id"), function["name"], arguments))
    return found


def _with_ids(message: Json) -> list[Json]:
    calls = enumerate(_written_calls(message))
    return [{**call, "id": call.get("id") or f"call_{index}"} for index, call in calls]


def _to_send_back(message: Json, text: str) -> list[Json] | None:
    """None where the text is all."""
    kept: Json = {}
    custom = message.get("custom_content")
    if isinstance(custom, dict) and "state" in custom:
        kept["custom_content"] = {"state": custom["state"]}
    if isinstance(message.get("reasoning_content"), str):
        kept["reasoning_content"] = message["reasoning_content"]
    if calls := _with_ids(message):
        # A model that reasons wants its reasoning back with its calls.
        keys = ("reasoning_details", *_REASONING_FIELDS)
        kept |= {key: message[key] for key in keys if message.get(key)}
        is_legacy = not message.get("tool_calls")
        kept |= {"function_call": message["function_call"]} if is_legacy else {"tool_calls": calls}
    if not kept:
        return None
    text = split_reasoning(text).answer
    return [{"role": "assistant", "content": (text or None) if calls else text, **kept}]


class _Choice:
    """One choice of a stream."""

    def __init__(self) -> None:
        self._merged: Json = {}
        self._calls = CallNumbers()
        self._thinking: list[str] = []

    def add(self, piece: Json, delta: Json) -> None:
        # Mistral sends lists of parts while it thinks, and plain text afterwards.
        if isinstance(parts := delta.get("content"), list):
            delta["content"] = text_of(parts)
            self._thinking += [text_of(part["thinking"]) for part in parts if "thinking" in part]
        for call in delta.get("tool_calls") or ():
            call["index"] = self._calls.number_of(call)
        merge(self._merged, piece | {"message": delta})

    @property
    def has_ended(self) -> bool:
        return bool(self._merged.get("finish_reason"))

    def whole(self) -> Json:
        choice: Json = joined(self._merged)
        message = choice["message"] = {"role": "assistant", "content": None, **choice["message"]}
        if self._thinking:
            thought = {"type": "text", "text": "".join(self._thinking)}
            answer = {"type": "text", "text": message["content"] or ""}
            message["content"] = [{"type": "thinking", "thinking": [thought]}, answer]
        return choice


class _ChatAssembler(Assembler):
    def __init__(self) -> None:
        self._shell: Json = {}
        self._choices: defaultdict[int, _Choice] = defaultdict(_Choice)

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
            self._choices[piece.get("index") or 0].add(piece, delta)
        # Azure's first and last events have an empty `model`.
        self._shell.update((key, value) for key, value in chunk.items() if value not in (None, ""))
        return has_content

    @property
    def is_whole(self) -> bool:
        """Some servers send no `[DONE]`."""
        ends = [choice.has_ended for choice in self._choices.values()]
        return self.finished or (bool(ends) and all(ends))

    def body(self) -> Json:
        choices = [self._choices[index].whole() for index in sorted(self._choices)]
        return {**self._shell, "object": "chat.completion", "choices": choices}
