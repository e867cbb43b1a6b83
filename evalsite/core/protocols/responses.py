"""OpenAI Responses."""

from typing import Any

from evalsite.core.protocols import conversation
from evalsite.core.protocols.base import (
    Assembler,
    Json,
    WireProtocol,
    after_hosted_calls,
    ending_of,
    is_strict,
    tool_call,
)
from evalsite.core.protocols.reasoning import joined_reasoning
from evalsite.core.protocols.usage import openai_usage
from evalsite.core.targets.calls import CallError, Reply
from evalsite.core.targets.decoding import parse_event
from evalsite.core.targets.failures import reported_failure
from evalsite.core.targets.spec import TargetSpec

_END_EVENTS = ("response.completed", "response.incomplete", "response.failed")
# The calls that wait for a result from us. The provider runs the others.
_OWN_CALLS = ("function_call", "custom_tool_call")


class Responses(WireProtocol):
    name = "responses"
    label = "Responses"
    default_path = "/responses"
    output_settings = "text"

    def body_for(self, messages: list[Json]) -> Json:
        system, others = conversation.split_system(messages)
        items = [item for message in others for item in _items_for(message)]
        return {"instructions": system, "input": items} if system else {"input": items}

    def completed(self, body: Json, spec: TargetSpec) -> Json:
        body = super().completed(body, spec)
        # `max_tokens` among a target's params means the same in every protocol.
        if "max_tokens" in spec.params:
            body.setdefault("max_output_tokens", body.pop("max_tokens"))
        return body

    def with_history(self, body: Any, previous_body_sent: Any, previous_reply: Reply) -> Any:
        current, earlier = _input_items(body), _input_items(previous_body_sent)
        if current is None or earlier is None:
            return body
        if body.get("previous_response_id") or body.get("conversation"):
            return body  # the server keeps the history
        output = _to_send_back(conversation.list_at(previous_reply.body, "output") or [])
        if not any("call_id" in _as_dict(each) for each in current):
            output += [
                {
                    "type": f"{item['type']}_output",
                    "call_id": item.get("call_id"),
                    "output": conversation.NO_RESULT,
                }
                for item in output
                if _as_dict(item).get("type") in _OWN_CALLS
            ]
        kept = {
            key: previous_body_sent[key] for key in ("instructions",) & previous_body_sent.keys()
        }
        items = conversation.continued(earlier, output, current)
        return {**kept, **body, "input": items, "store": previous_body_sent.get("store", False)}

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


def _is_call(item: Json) -> bool:
    return str(item.get("type")).endswith("_call")


def _is_hosted_call(item: Json) -> bool:
    return _is_call(item) and item["type"] not in _OWN_CALLS


def _is_web_search(call: Json) -> bool:
    """Opening a page that was found is not billed."""
    action = _as_dict(call.get("action")).get("type", "search")
    return bool(call["type"] == "web_search_call" and action == "search")


def _tool_call(item: Json) -> Json:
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
        elif kept := conversation.without_written_reasoning(parts, "output_text"):
            items.append({**item, "content": kept})
    return items


def _input_items(body: Any) -> list[Any] | None:
    items = _as_dict(body).get("input")
    if isinstance(items, str):
        return [{"type": "message", "role": "user", "content": items}]
    return items if isinstance(items, list) else None


def _items_for(message: Json) -> list[Json]:
    """The items that say what a Chat Completions message says."""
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
    said = [{"type": "message", "role": role, "content": content}] if content or not calls else []
    return [*said, *calls]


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
