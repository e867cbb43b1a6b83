"""Reads the messages of agent frameworks into Chat Completions' shape.

The frameworks are told apart by their objects' attributes, so that none has to be installed.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple

from evalsite.jsontext import as_text

Json = dict[str, Any]

_ROLES = ("system", "developer", "user", "assistant", "tool")
_LANGCHAIN_ROLES = {"system": "system", "human": "user", "ai": "assistant", "tool": "tool"}
# pydantic-ai asks for a structured answer as a call of a tool whose name starts so.
_OUTPUT_TOOL = "final_result"


@dataclass(frozen=True)
class Recorded:
    messages: list[Json]
    input_tokens: int | None = None
    output_tokens: int | None = None


class _Tokens(NamedTuple):
    input: int
    output: int


def read_messages(messages: Any, earlier_turns: int = 0) -> Recorded:
    """`messages` is a list of a framework's messages, or the result of its run.

    An agent with a memory gives its whole history. If that holds more user messages than there
    were `earlier_turns`, those turns are left out, so that no call or token counts twice.
    """
    read = list(chain.from_iterable(map(_read, _items_of(messages))))
    asked = [i for i, each in enumerate(read) if isinstance(each, dict) and each["role"] == "user"]
    if 0 < earlier_turns < len(asked):
        read = read[asked[earlier_turns] :]
    chat = _with_calls_joined(each for each in read if isinstance(each, dict))
    if not (used := [each for each in read if isinstance(each, _Tokens) and any(each)]):
        return Recorded(chat)
    return Recorded(chat, sum(each.input for each in used), sum(each.output for each in used))


def _items_of(messages: Any) -> Iterable[Any]:
    if hasattr(messages, "all_messages"):  # pydantic-ai
        return list(messages.all_messages())
    if hasattr(messages, "to_input_list"):  # the Agents SDK, whose items carry no usage
        usage = messages.context_wrapper.usage
        return [*messages.to_input_list(), _Tokens(usage.input_tokens, usage.output_tokens)]
    if isinstance(messages, Mapping) and "messages" in messages:  # a LangGraph state
        return list(messages["messages"])
    if isinstance(messages, str | bytes):
        raise TypeError("`messages` must be a list of messages, not a text.")
    is_one = isinstance(messages, Mapping) or hasattr(messages, "model_dump")
    return messages if isinstance(messages, Iterable) and not is_one else [messages]


def _read(item: Any) -> Iterator[Json | _Tokens]:
    if isinstance(item, _Tokens):
        yield item
    elif getattr(item, "kind", None) in ("request", "response"):
        yield from _from_pydantic_ai(item)
    elif hasattr(item, "additional_kwargs"):
        yield from _from_langchain(item)
    elif hasattr(item, "to_input_item"):
        yield from _from_openai(item.to_input_item())
    elif hasattr(item, "to_input_items"):
        yield from chain.from_iterable(map(_from_openai, item.to_input_items()))
        yield _Tokens(item.usage.input_tokens, item.usage.output_tokens)
    elif isinstance(item, Mapping) or hasattr(item, "model_dump"):
        yield from _from_openai(_plain(item))
    else:
        raise TypeError(f"`messages` holds a {type(item).__name__}, which is not a message.")


def _from_pydantic_ai(message: Any) -> Iterator[Json | _Tokens]:
    for part in message.parts:
        name = getattr(part, "tool_name", None) or ""
        match part.part_kind:
            case "system-prompt":
                yield {"role": "system", "content": part.content}
            case "user-prompt":
                yield {"role": "user", "content": _text(part.content)}
            case "text":
                yield _assistant(part.content)
            case "thinking":
                yield _assistant(reasoning=part.content)
            case "tool-call" if name.startswith(_OUTPUT_TOOL):
                yield _assistant(part.args_as_json_str())
            case "tool-call" | "builtin-tool-call":
                yield _assistant(calls=[_call(part.tool_call_id, name, part.args_as_json_str())])
            case "tool-return" | "builtin-tool-return" if not name.startswith(_OUTPUT_TOOL):
                yield _result(part.tool_call_id, part.model_response_str())
            case "retry-prompt" if name and not name.startswith(_OUTPUT_TOOL):
                yield _result(part.tool_call_id, part.model_response())
            case "retry-prompt" | "retry-feedback" | "tool-return" if _is_rejection(part):
                # The framework speaks here, not the user, and the answer before it was not kept.
                yield {"role": "system", "content": _text(part.content)}
    if message.kind == "response":
        yield _Tokens(message.usage.input_tokens, message.usage.output_tokens)


def _is_rejection(part: Any) -> bool:
    return part.part_kind != "tool-return" or bool(getattr(part, "retry", None))


def _from_langchain(message: Any) -> Iterator[Json | _Tokens]:
    kind = message.type.removesuffix("MessageChunk").lower()
    role, text = (
        _LANGCHAIN_ROLES.get(kind) or getattr(message, "role", "tool"),
        _text(message.content),
    )
    if role == "tool":
        yield _result(getattr(message, "tool_call_id", None), text)
    elif kind != "ai":
        yield {"role": role, "content": text}
    else:
        made = [*message.tool_calls, *message.invalid_tool_calls]
        blocks = getattr(message, "content_blocks", ())
        reasoning = "".join(each.get("reasoning", "") for each in blocks)
        calls = [_call(each["id"], each["name"], each["args"]) for each in made]
        yield _assistant(text, calls, reasoning)
        if usage := message.usage_metadata:
            yield _Tokens(usage["input_tokens"], usage["output_tokens"])


def _from_openai(item: Mapping[str, Any]) -> Iterator[Json | _Tokens]:
    """A message or a whole reply of Chat Completions, or an item or a whole reply of Responses."""
    kind, call_id = item.get("type") or "message", item.get("call_id") or item.get("id")
    if "choices" in item or item.get("object") == "response":
        parts = [item["choices"][0]["message"]] if "choices" in item else item["output"]
        yield from chain.from_iterable(map(_from_openai, parts))
        usage = item.get("usage") or {}
        yield _Tokens(
            usage.get("prompt_tokens") or usage.get("input_tokens") or 0,
            usage.get("completion_tokens") or usage.get("output_tokens") or 0,
        )
    elif kind == "reasoning":
        yield _assistant(reasoning=_text(item.get("content") or item.get("summary")))
    elif kind.endswith("_call"):
        name = item.get("name") or kind.removesuffix("_call")
        arguments = item.get("arguments", item.get("input", item.get("action")))
        yield _assistant(calls=[_call(call_id, name, arguments)])
        if "output" in item:  # the provider ran it
            yield _result(call_id, _text(item["output"]))
    elif kind.endswith("_call_output"):
        yield _result(call_id, _text(item.get("output")))
    elif kind == "message":
        yield _chat_message(item)
    elif kind in _LANGCHAIN_ROLES:
        raise TypeError("`messages` holds LangChain messages as dicts. Give the objects.")


def _chat_message(item: Mapping[str, Any]) -> Json:
    role, content = item.get("role"), item.get("content")
    if role not in _ROLES:
        raise TypeError(f"A message's `role` must be one of {', '.join(_ROLES)}, not {role!r}.")
    if role == "tool":
        return _result(item.get("tool_call_id"), _text(content))
    if role != "assistant":
        return {"role": "user" if role == "user" else "system", "content": _text(content)}
    if isinstance(content, list) and any(
        _plain(each).get("type") == "tool_use" for each in content
    ):
        raise TypeError("`messages` holds a `tool_use` block. Give calls as `tool_calls`.")
    calls = []
    for call in map(_plain, item.get("tool_calls") or ()):
        made = call.get("function") or call.get("custom") or call
        arguments = made.get("arguments", made.get("args", made.get("input")))
        calls.append(_call(call.get("id"), made.get("name"), arguments))
    reasoning = item.get("reasoning_content") or item.get("reasoning")
    return _assistant(_text(content or item.get("refusal")), calls, _text(reasoning))


def _with_calls_joined(messages: Iterable[Json]) -> list[Json]:
    """One reply's reasoning, text and calls are one message, though they came as several parts."""
    joined: list[Json] = []
    for message in messages:
        last = joined[-1] if joined else {}
        is_same_reply = last.get("role") == message["role"] == "assistant"
        if not is_same_reply or (message["content"] and (last["content"] or "tool_calls" in last)):
            joined.append(message)
            continue
        for key in message.keys() - {"role"}:
            last[key] = last[key] + message[key] if key in last else message[key]
    return joined


def _assistant(text: str = "", calls: list[Json] | None = None, reasoning: str = "") -> Json:
    extra = {"tool_calls": calls, "reasoning_content": reasoning}
    return {"role": "assistant", "content": text} | {k: v for k, v in extra.items() if v}


def _call(call_id: str | None, name: str | None, arguments: Any) -> Json:
    if not name:
        raise TypeError("A tool call in `messages` has no name.")
    function = {"name": name, "arguments": as_text(arguments or {})}
    return {"id": call_id or "", "type": "function", "function": function}


def _result(call_id: str | None, content: str) -> Json:
    return {"role": "tool", "tool_call_id": call_id or "", "content": content}


def _plain(item: Any) -> Mapping[str, Any]:
    if hasattr(item, "model_dump"):
        return dict(item.model_dump(mode="json", exclude_none=True))
    return item if isinstance(item, Mapping) else {}


def _text(content: Any) -> str:
    """The text of a content, which may be a list of parts. A file is named by its kind."""
    if not isinstance(content, list | tuple):
        return "" if content is None else as_text(content)
    return "".join(map(_part_text, content))


def _part_text(part: Any) -> str:
    if isinstance(part, str):
        return part
    if not isinstance(part, Mapping):  # pydantic-ai's
        return _text(getattr(part, "content", f"[{getattr(part, 'kind', 'file')}]"))
    if "type" not in part or "msg" in part:  # a tool's own data, or a validation error
        return as_text(part)
    if text := part.get("text") or part.get("refusal"):
        return str(text)
    is_file = any(kind in part["type"] for kind in ("image", "audio", "file", "document"))
    return f"[{part['type']}]" if is_file else ""
