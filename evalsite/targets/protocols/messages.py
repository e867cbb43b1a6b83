"""Anthropic Messages."""

from typing import Any

from evalsite.jsontext import storable
from evalsite.targets.calls import CallError, Reply, Usage
from evalsite.targets.decoding import parse_event
from evalsite.targets.failures import reported_failure
from evalsite.targets.protocols import conversation
from evalsite.targets.protocols.base import (
    MAX_TOKENS,
    Assembler,
    Json,
    WireProtocol,
    count,
    text_of,
    thinking_of,
    tool_call,
)
from evalsite.targets.protocols.deltas import joined, merge
from evalsite.targets.spec import TargetSpec

DEFAULT_MAX_TOKENS = 4096

_CALL_BLOCKS = ("tool_use", "server_tool_use", "mcp_tool_use")
_CUT_OFF = ("max_tokens", "model_context_window_exceeded", "pause_turn")


class Messages(WireProtocol):
    name = "messages"
    label = "Messages"
    default_path = "/messages"
    default_headers = {"anthropic-version": "2023-06-01"}

    def body_for(self, messages: list[Json]) -> Json:
        system, others = conversation.split_system(messages)
        others = [_message_for(message) for message in others]
        return {"system": system, "messages": others} if system else {"messages": others}

    def completed(self, body: Json, spec: TargetSpec) -> Json:
        body = super().completed(body, spec)
        body.setdefault("max_tokens", DEFAULT_MAX_TOKENS)
        return body

    def with_history(self, body: Any, previous_body_sent: Any, previous_reply: Reply) -> Any:
        current = conversation.list_at(body, "messages")
        earlier = conversation.list_at(previous_body_sent, "messages")
        if current is None or earlier is None:
            return body
        # Providers refuse empty text, and a tool call that is not followed by its result.
        unanswered = () if any(map(_has_tool_result, current)) else ("tool_use",)
        blocks = [
            block
            for block in conversation.list_at(previous_reply.body, "content") or ()
            if isinstance(block, dict)
            and block.get("type") not in unanswered
            and block.get("text") != ""
        ]
        blocks = conversation.without_written_reasoning(blocks, "text")
        answer = [{"role": "assistant", "content": blocks}] if blocks else []
        kept = {key: previous_body_sent[key] for key in ("system",) & previous_body_sent.keys()}
        return {**kept, **body, "messages": conversation.continued(earlier, answer, current)}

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
        stop, blocks = body.get("stop_reason"), body["content"]
        if not isinstance(blocks, list):
            raise TypeError("content is not a list")
        if stop == "schema_enforcement_failed":
            raise CallError("bad_reply", "The model could not keep to the schema.", body=body)
        return Reply(
            text=text_of(blocks),
            reasoning=thinking_of(blocks),
            tool_calls=[
                tool_call(block.get("id"), block.get("name"), block.get("input"))
                for block in blocks
                if block.get("type") in _CALL_BLOCKS
            ],
            refused=stop == "refusal",
            cut_off=stop in _CUT_OFF,
            usage=_usage(body.get("usage")),
        )

    def assembler(self) -> Assembler:
        return _MessagesAssembler()


def _usage(usage: Any) -> Usage:
    """Anthropic counts cached input apart, where the other protocols include it."""
    fresh = count(usage, "input_tokens")
    read = count(usage, "cache_read_input_tokens")
    written = count(usage, "cache_creation_input_tokens")
    return Usage(
        None if fresh is None else min(fresh + (read or 0) + (written or 0), MAX_TOKENS),
        count(usage, "output_tokens"),
        read,
        count(usage, "output_tokens_details", "thinking_tokens"),
        written,
    )


def _has_tool_result(message: Any) -> bool:
    blocks = conversation.list_at(message, "content") or ()
    return any(isinstance(block, dict) and block.get("type") == "tool_result" for block in blocks)


def _message_for(message: Json) -> Json:
    """The message that says what a Chat Completions message says."""
    role = conversation.role_of(message)
    if role == "tool":
        result = {"tool_use_id": message.get("tool_call_id"), "content": message.get("content")}
        return {"role": "user", "content": [{"type": "tool_result", **result}]}
    if role != "assistant" or not message.get("tool_calls"):
        return message
    blocks = [{"type": "text", "text": text}] if (text := text_of(message.get("content"))) else []
    for each in message["tool_calls"]:
        function = each.get("function", {})
        call = tool_call(each.get("id"), function.get("name"), function.get("arguments"))
        blocks.append(
            {"type": "tool_use", "id": call["id"], "name": call["name"], "input": call["args"]}
        )
    return {"role": role, "content": blocks}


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
