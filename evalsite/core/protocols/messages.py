"""Anthropic Messages."""

from typing import Any

from evalsite.core.protocols import conversation
from evalsite.core.protocols.base import (
    Assembler,
    Json,
    after_hosted_calls,
    calls_in,
    ending_of,
    text_of,
    thinking_of,
    tool_call,
)
from evalsite.core.protocols.deltas import joined, merge
from evalsite.core.protocols.usage import anthropic_usage
from evalsite.core.targets.calls import CallError, Reply, Tool
from evalsite.core.targets.decoding import parse_event
from evalsite.core.targets.failures import reported_failure
from evalsite.core.targets.spec import TargetSpec
from evalsite.core.transcript import Message, ToolCall
from evalsite.jsontext import storable

DEFAULT_MAX_TOKENS = 4096

_HOSTED_CALLS = ("server_tool_use", "mcp_tool_use")
_CALL_BLOCKS = ("tool_use", *_HOSTED_CALLS)
_NOT_CONTENT = (*_CALL_BLOCKS, "tool_result", "thinking", "redacted_thinking")


class Messages(conversation.ChatProtocol):
    name = "messages"
    label = "Messages"
    default_path = "/messages"
    default_headers = {"anthropic-version": "2023-06-01"}
    key_header = "x-api-key"
    output_settings = "output_config"
    system_key = "system"

    def items_for(self, message: Json) -> list[Json]:
        return [_message_for(message)]

    def part_for(self, part: Json) -> Json:
        return _block_for(part)

    def read_item(self, item: Json) -> list[Message]:
        role, blocks = str(item["role"]), item["content"]
        if not isinstance(blocks, list):
            return [Message(role, blocks)]
        results = [
            Message("tool", block.get("content"), tool_call_id=block.get("tool_use_id"))
            for block in blocks
            if block["type"] == "tool_result"
        ]
        parts = [_part_of(block) for block in blocks if block["type"] not in _NOT_CONTENT]
        said = Message(role, parts, _tool_calls(blocks), reasoning=thinking_of(blocks))
        return results if results and not parts else [*results, said]

    def recognises(self, items: list[Json]) -> bool:
        blocks = (each for item in items for each in conversation.list_at(item, "content") or ())
        return any(isinstance(each, dict) and each.get("type") in _NOT_CONTENT for each in blocks)

    def declaration(self, tool: Tool) -> Json:
        return {
            "name": tool.name,
            "description": tool.description,
            "input_schema": tool.input_schema,
        }

    def waiting_calls(self, items: list[Any]) -> list[ToolCall]:
        blocks = (each for item in items for each in conversation.list_at(item, "content") or ())
        return _tool_calls([each for each in blocks if each.get("type") == "tool_use"])

    def with_results(self, items: list[Any], results: list[Message]) -> list[Any]:
        blocks = [
            {"type": "tool_result", "tool_use_id": each.tool_call_id, "content": each.content}
            | ({"is_error": True} if each.error else {})
            for each in results
        ]
        return [*items, {"role": "user", "content": blocks}]

    def body_saying(self, text: str) -> Any:
        return {"role": "assistant", "content": [{"type": "text", "text": text}]}

    def completed(self, body: Json, spec: TargetSpec) -> Json:
        body = super().completed(body, spec)
        body.setdefault("max_tokens", DEFAULT_MAX_TOKENS)
        return body

    def with_schema(self, body: Json, schema: Json) -> Json:
        return {**body, "output_config": {"format": {"type": "json_schema", "schema": schema}}}

    def check_body(self, body: Any, spec: TargetSpec) -> list[str]:
        messages = conversation.list_at(body, "messages") or []
        if any(conversation.role_of(message) == "system" for message in messages):
            return ["In a Messages body, the system prompt is `system`, beside `messages`."]
        return conversation.check_messages(body, self.label, ("user", "assistant"))

    def _read(self, body: Any) -> Reply:
        if body.get("error"):
            raise reported_failure(body)
        stop, blocks = body.get("stop_reason"), body.get("content")
        if blocks is None and stop and ending_of(stop, body) == "refused":
            blocks = []
        if not isinstance(blocks, list):
            raise TypeError("content is not a list")
        if stop == "schema_enforcement_failed":
            raise CallError("bad_reply", "The model could not keep to the schema.", body=body)
        ending = ending_of(stop, body)
        return Reply(
            text=text_of(after_hosted_calls(blocks, _is_hosted_call, "text")),
            reasoning=thinking_of(blocks),
            tool_calls=_tool_calls(blocks),
            native=_to_send_back(blocks),
            refused=ending == "refused",
            cut_off=ending == "cut_off",
            usage=anthropic_usage(body),
        )

    def assembler(self) -> Assembler:
        return _MessagesAssembler()


def _is_hosted_call(block: Json) -> bool:
    return block.get("type") in _HOSTED_CALLS


def _tool_calls(blocks: list[Json]) -> list[ToolCall]:
    calls = (block for block in blocks if block.get("type") in _CALL_BLOCKS)
    return [tool_call(call.get("id"), call.get("name"), call.get("input")) for call in calls]


def _to_send_back(blocks: list[Json]) -> list[Json]:
    kept = []
    for block in blocks:
        is_call = block.get("type") == "tool_use"
        if block.get("text") == "" or (is_call and not block.get("name")):  # these are refused
            continue
        is_cut_off = is_call and not isinstance(block.get("input"), dict)
        kept.append({**block, "input": {}} if is_cut_off else block)
    kept = conversation.without_written_reasoning(kept, lambda block: block.get("type") == "text")
    return [{"role": "assistant", "content": kept}] if kept else []


def _message_for(message: Json) -> Json:
    """The message that says what a Chat Completions message says."""
    role = conversation.role_of(message)
    if role == "tool":
        result = {"tool_use_id": message.get("tool_call_id"), "content": message.get("content")}
        return {"role": "user", "content": [{"type": "tool_result", **result}]}
    if role == "user" and isinstance(message.get("content"), list):
        return {**message, "content": [_block_for(part) for part in message["content"]]}
    if role != "assistant" or not message.get("tool_calls"):
        return message
    blocks = [{"type": "text", "text": text}] if (text := text_of(message.get("content"))) else []
    for call in calls_in(message):
        blocks.append(
            {"type": "tool_use", "id": call["id"], "name": call["name"], "input": call["args"]}
        )
    return {"role": role, "content": blocks}


def _block_for(part: Any) -> Any:
    match part:
        case {"type": "image_url", "image_url": {"url": str(url)}}:
            return {"type": "image", "source": _source_for(url)}
        case {"type": "file", "file": {"file_data": str(url)}}:
            return {"type": "document", "source": _source_for(url)}
    return part


def _part_of(block: Json) -> Json:
    """As Chat Completions has it, where that has the like."""
    match block.get("source"):
        case {"type": "base64", "media_type": str(kind), "data": str(data)}:
            url = f"data:{kind};base64,{data}"
        case {"url": str(url)} if block["type"] == "image":
            pass
        case _:
            return block
    if block["type"] == "image":
        return {"type": "image_url", "image_url": {"url": url}}
    return {"type": "file", "file": {"file_data": url}}


def _source_for(url: str) -> Json:
    head, is_inline, data = url.partition(";base64,")
    if not (is_inline and head.startswith("data:")):
        return {"type": "url", "url": url}
    return {"type": "base64", "media_type": head.removeprefix("data:"), "data": data}


class _MessagesAssembler(Assembler):
    def __init__(self) -> None:
        self._message: Json = {}
        self._blocks: dict[int, Json] = {}

    def feed(self, data: bytes) -> bool:
        event = parse_event(data)
        kind = event.get("type")
        if kind == "error" or event.get("error"):
            raise reported_failure(event)
        if kind == "content_block_delta":
            delta = event["delta"]
            delta.pop("type", None)
            piece = {"citations": [delta["citation"]]} if "citation" in delta else delta
            merge(self._blocks[event["index"]], piece)
            return True
        if kind == "message_start":
            self._message = event["message"]
        elif kind == "content_block_start":
            merge(self._blocks.setdefault(event["index"], {}), event["content_block"])
        elif kind == "message_delta":
            totals = {k: v for k, v in (event.get("usage") or {}).items() if v is not None}
            usage = {**(self._message.get("usage") or {}), **totals}
            self._message |= {**event["delta"], "usage": usage}
        elif kind == "message_stop":
            self.finished = True
        return False

    def body(self) -> Json:
        blocks = [joined(block) for block in self._blocks.values()]
        for block in blocks:
            if arguments := block.pop("partial_json", None):
                call = tool_call(None, None, storable(arguments))
                block["input"] = call.get("raw_args", call["args"])
            elif block.get("type") in _CALL_BLOCKS:
                block.setdefault("input", {})
        return {**self._message, "content": blocks}
