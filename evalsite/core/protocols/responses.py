"""OpenAI Responses."""

from typing import Any

from evalsite.core.protocols import conversation
from evalsite.core.protocols.base import (
    Assembler,
    Json,
    after_hosted_calls,
    ending_of,
    is_strict,
    tool_call,
)
from evalsite.core.protocols.reasoning import joined_reasoning
from evalsite.core.protocols.usage import openai_usage
from evalsite.core.targets.calls import CallError, Reply, Tool
from evalsite.core.targets.decoding import parse_event
from evalsite.core.targets.failures import reported_failure
from evalsite.core.targets.spec import TargetSpec
from evalsite.core.transcript import Message, ToolCall
from evalsite.jsontext import as_text

_END_EVENTS = ("response.completed", "response.incomplete", "response.failed")
# The calls that wait for a result from us. The provider runs the others.
_OWN_CALLS = ("function_call", "custom_tool_call")


class Responses(conversation.ChatProtocol):
    name = "responses"
    label = "Responses"
    default_path = "/responses"
    output_settings = "text"
    token_limit_key = "max_output_tokens"
    messages_key = "input"
    system_key = "instructions"

    def items_in(self, body: Any) -> list[Any] | None:
        if isinstance(text := _as_dict(body).get("input"), str):
            return [{"type": "message", "role": "user", "content": text}]
        return super().items_in(body)

    def items_for(self, message: Json) -> list[Json]:
        role, content = conversation.role_of(message), _as_dict(message).get("content")
        if role is None:
            return [message]
        if role == "tool":
            call_id = message.get("tool_call_id")
            return [{"type": "function_call_output", "call_id": call_id, "output": content}]
        calls = [
            {"type": "function_call", "call_id": call.get("id"), **call.get("function", {})}
            for call in message.get("tool_calls") or ()
        ]
        if isinstance(content, list):
            content = [_part_for(part, role) for part in content]
        said = {"type": "message", "role": role, "content": content}
        return [said, *calls] if content or not calls else calls

    def part_for(self, part: Json) -> Json:
        return _part_for(part, "user")

    def read_item(self, item: Json) -> list[Message]:
        if "role" in item:
            content = item["content"]
            parts = list(map(_part_of, content)) if isinstance(content, list) else content
            return [Message(str(item["role"]), parts)]
        if item["type"] == "reasoning":
            return [Message("assistant", reasoning=_reasoning([item]))]
        if _is_call(item):
            return [Message("assistant", tool_calls=[_tool_call(item)])]
        if "call_id" in item:
            return [Message("tool", item["output"], tool_call_id=item["call_id"])]
        return [Message("assistant", as_text(item))]

    def messages_in(self, body: Any) -> list[Message] | None:
        """The reasoning, text and calls of one answer are items of their own, but one message."""
        if (items := super().messages_in(body)) is None:
            return None
        messages = items[:1]
        for item in items[1:]:
            last = messages[-1]
            if last.role == item.role == "assistant" and not (last.content and item.content):
                last.content = last.content or item.content
                last.tool_calls = [*last.tool_calls, *item.tool_calls]
                last.reasoning = joined_reasoning(last.reasoning, item.reasoning)
                last.native = [*(last.native or ()), *(item.native or ())]
            else:
                messages.append(item)
        return messages

    def recognises(self, items: list[Json]) -> bool:
        return any("role" not in each and "type" in each for each in items)

    def declaration(self, tool: Tool) -> Json:
        function = {"type": "function", "name": tool.name, "description": tool.description}
        # Left out, strict mode makes every optional argument a required one.
        return function | {"parameters": tool.input_schema, "strict": False}

    def waiting_calls(self, items: list[Any]) -> list[ToolCall]:
        return [_tool_call(item) for item in items if item.get("type") in _OWN_CALLS]

    def with_results(self, items: list[Any], results: list[Message]) -> list[Any]:
        calls = (item for item in items if item.get("type") in _OWN_CALLS)
        return items + [
            {"type": f"{call['type']}_output", "call_id": call.get("call_id"), "output": r.content}
            for call, r in zip(calls, results, strict=True)
        ]

    def body_saying(self, text: str) -> Any:
        content = [{"type": "output_text", "text": text}]
        return {"output": [{"type": "message", "role": "assistant", "content": content}]}

    def completed(self, body: Json, spec: TargetSpec) -> Json:
        body = super().completed(body, spec)
        # `max_tokens` among a target's params means the same in every protocol.
        if "max_tokens" in spec.params:
            body.setdefault("max_output_tokens", body.pop("max_tokens"))
        if body.get("store") is False:  # Reasoning can then go back only in its encrypted form.
            body.setdefault("include", ["reasoning.encrypted_content"])
        return body

    def with_history(self, body: Any, earlier: list[Message], spec: TargetSpec) -> Any:
        if any(map(_as_dict(body).get, ("previous_response_id", "conversation"))):
            return body  # the server keeps the history
        return super().with_history(body, earlier, spec)

    def with_schema(self, body: Json, schema: Json) -> Json:
        shape = {"name": "answer", "schema": schema, "strict": is_strict(schema)}
        return {**body, "text": {"format": {"type": "json_schema", **shape}}}

    def check_body(self, body: Any, spec: TargetSpec) -> list[str]:
        if conversation.is_variable(body):
            return []
        if not isinstance(body, dict) or not body.keys() & {"input", "prompt"}:
            return ["A Responses body must be an object with `input`."]
        if "messages" in body:
            return ["A Responses body has `input` in place of `messages`."]
        if not isinstance(body.get("input", ""), str | list):
            return ["`input` must be text or a list of items."]
        return []

    def _read(self, body: Any) -> Reply:
        status = body.get("status")
        if body.get("error") or status == "failed":
            raise reported_failure(body)
        if status in ("queued", "in_progress"):
            raise CallError("bad_reply", f"The response is {status}, not finished.", body=body)
        if status == "incomplete":
            status = (body.get("incomplete_details") or {}).get("reason") or "max_output_tokens"
        ending, output = ending_of(status, body), body["output"]
        parts = _answer_parts(output)
        text = "".join(part["text"] for part in parts if part.get("type") == "output_text")
        refusal = "".join(part["refusal"] for part in parts if part.get("type") == "refusal")
        calls = [item for item in output if _is_call(item)]
        usage = openai_usage(body)
        if calls:
            usage.web_searches = sum(map(_is_web_search, calls))
            usage.file_searches = sum(call["type"] == "file_search_call" for call in calls)
        return Reply(
            text=text or refusal,
            reasoning=_reasoning(output),
            tool_calls=list(map(_tool_call, calls)),
            native=_to_send_back(output),
            refused=bool(refusal) or ending == "refused",
            cut_off=ending == "cut_off",
            usage=usage,
        )

    def reached_limit(self, body_sent: Any, reply: Reply) -> bool:
        # llama.cpp calls a response that was cut off "completed".
        limit = _as_dict(body_sent).get("max_output_tokens")
        return limit is not None and reply.usage.output_tokens == limit

    def assembler(self) -> Assembler:
        return _ResponsesAssembler()


def _as_dict(item: Any) -> Json:
    return item if isinstance(item, dict) else {}


def _is_text(part: Json) -> bool:
    return part.get("type") == "output_text"


def _is_call(item: Json) -> bool:
    return str(item.get("type")).endswith("_call")


def _is_hosted_call(item: Json) -> bool:
    return _is_call(item) and item["type"] not in _OWN_CALLS


def _is_web_search(call: Json) -> bool:
    """Opening a page that was found is not billed."""
    action = _as_dict(call.get("action")).get("type", "search")
    return bool(call["type"] == "web_search_call" and action == "search")


def _tool_call(item: Json) -> ToolCall:
    call_id = item.get("call_id") or item.get("id")
    if "name" in item or item["type"] in _OWN_CALLS:
        return tool_call(call_id, item.get("name"), item.get("arguments", item.get("input")))
    # A built-in tool is named by its type, as Anthropic names its own.
    arguments = _as_dict(item.get("action") or item.get("operation") or item.get("arguments"))
    arguments = arguments | {key: item[key] for key in ("queries", "code") if key in item}
    if _is_web_search(item):
        arguments = {key: arguments[key] for key in ("query", "queries") if key in arguments}
    return tool_call(call_id, item["type"].removesuffix("_call"), arguments)


def _answer_parts(output: list[Json]) -> list[Json]:
    messages = [item for item in output if item.get("phase") == "final_answer"]
    if any(item.get("type") == "message" and not item.get("phase") for item in output):
        output = [item for item in output if item.get("phase") != "commentary"]
    messages = messages or after_hosted_calls(output, _is_hosted_call, "message")
    return [part for message in messages for part in message.get("content") or ()]


def _reasoning(output: list[Json]) -> str:
    """The reasoning itself where the provider shows it, or else its summary."""
    return joined_reasoning(
        *(
            _as_dict(part).get("text")
            for item in output
            if item.get("type") == "reasoning"
            for part in item.get("content") or item.get("summary") or ()
        )
    )


def _to_send_back(output: list[Any]) -> list[Any]:
    items = []
    for item in output:
        parts = conversation.list_at(item, "content")
        if _as_dict(item).get("type") in _OWN_CALLS and not item.get("name"):
            continue
        if parts is None or item.get("type") != "message":
            items.append(item)
        elif kept := conversation.without_written_reasoning(parts, _is_text):
            items.append({**item, "content": kept})
    return items


def _part_of(part: Any) -> Any:
    """As Chat Completions has it, where that has the like."""
    match part:
        case {"type": "input_text" | "output_text", "text": text}:
            return {"type": "text", "text": text}
        case {"type": "input_image", "image_url": str(url)}:
            return {"type": "image_url", "image_url": {"url": url}}
        case {"type": "input_file", "file_data": str(), **others}:
            return {"type": "file", "file": {**others, "file_data": part["file_data"]}}
    return part


def _part_for(part: Any, role: str) -> Any:
    kind = _as_dict(part).get("type")
    if kind == "text":
        return {**part, "type": "output_text" if role == "assistant" else "input_text"}
    if kind == "image_url":
        return {"type": "input_image", "image_url": _as_dict(part.get("image_url")).get("url")}
    if kind == "file":
        return {"type": "input_file", **_as_dict(part.get("file"))}
    return part


class _ResponsesAssembler(Assembler):
    """The last event holds the whole response, but some gateways leave its output out."""

    def __init__(self) -> None:
        self._response: Json = {}
        self._items: list[Json] = []

    def feed(self, data: bytes) -> bool:
        if data.strip() == b"[DONE]":
            return False
        event = parse_event(data)
        kind = event.get("type")
        if kind == "error" or event.get("error"):
            raise reported_failure(event)
        if kind == "response.output_item.done":
            self._items.append(event["item"])
        elif kind in _END_EVENTS:
            self._response, self.finished = event["response"], True
        return bool(event.get("delta"))

    def body(self) -> Json:
        return {**self._response, "output": self._response.get("output") or self._items}
