"""Reads messages in any of the shapes that tracing libraries write. Files become a mention."""

from typing import Any

from evalsite.core.protocols.base import tool_call
from evalsite.core.protocols.reasoning import joined_reasoning, split_reasoning
from evalsite.core.targets.decoding import parse_json
from evalsite.core.transcript import Message
from evalsite.jsontext import as_text

_ROLES = {
    **dict.fromkeys(("assistant", "ai", "model", "aimessage", "chatbot"), "assistant"),
    **dict.fromkeys(("user", "human", "humanmessage"), "user"),
    **dict.fromkeys(("system", "developer", "systemmessage"), "system"),
    **dict.fromkeys(("tool", "function", "toolmessage"), "tool"),
}
_CALLS = ("tool_call", "tool-call", "tool_use", "function_call", "function")
_RESULTS = ("tool_call_response", "tool-result", "tool_result", "function_call_output")
# Parts that are an object under one key, as Gemini's and Bedrock's are.
_UNTYPED = {
    **dict.fromkeys(("functionCall", "function_call", "toolUse"), "tool_call"),
    **dict.fromkeys(("functionResponse", "function_response", "toolResult"), "tool_result"),
}
_LISTS = ("messages", "contents", "choices", "candidates", "output", "input", "prompt")
_SYSTEM = ("system", "instructions", "system_instruction", "systemInstruction")
_IDS = ("call_id", "toolCallId", "toolUseId", "tool_use_id", "tool_call_id", "id")
HIDDEN = "__REDACTED__"  # OpenInference's mark


def parsed(value: Any) -> Any:
    """Most libraries write a structure as JSON text. Raises ValueError if that is cut off."""
    if isinstance(value, str) and value.startswith(("[{", '{"', "[\n", "{\n", "[]")):
        return parse_json(value.encode())
    return value


def first(holder: dict[str, Any], *keys: str) -> Any:
    for key in keys:
        if (value := holder.get(key)) is not None and value != "":
            return value
    return None


def messages_in(value: Any, role: str) -> list[Message]:
    """Of a list of messages, a whole request or reply, or a text. `role` is for where none is."""
    if isinstance(value, list):
        if all(isinstance(each, dict) and _is_part(each) for each in value):
            return _message({"parts": value}, role) if value else []
        return [message for each in value for message in messages_in(each, role)]
    if not isinstance(value, dict):
        return [] if value in (None, HIDDEN) else _message({"content": as_text(value)}, role)
    if "role" not in value and (key := next((k for k in _LISTS if value.get(k)), None)):
        items = value[key][:1] if key in ("choices", "candidates") else value[key]
        system = first(value, *_SYSTEM) if role == "user" else None
        return [*messages_in(system, "system"), *messages_in(items, role)]
    for key in ("message", "content", "kwargs"):
        if "role" not in value and isinstance(value.get(key), dict):
            return messages_in(value[key], role)
    return _message({"parts": [value]} if _is_part(value) else value, role)


def _is_part(item: dict[str, Any]) -> bool:
    kind = item.get("type")
    is_message = "role" in item or "parts" in item or str(kind).lower() in (*_ROLES, "message")
    return not is_message and (kind is not None or "text" in item)


def _message(item: dict[str, Any], usual: str) -> list[Message]:
    """Tools' results are messages of their own, wherever they stand."""
    role = _ROLES.get(str(item.get("role") or item.get("type")).lower(), usual)
    content = first(item, "parts", "contents", "content")
    if role == "tool" and not _holds_results(content):
        return [_result(item)]
    calls = item.get("tool_calls")
    parts = [*(content if isinstance(content, list) else [content])]
    for call in calls if isinstance(calls, list) else ():
        parts.append({**call, "type": "tool_call"} if isinstance(call, dict) else None)
    found, said = [], Message(role)
    for part in map(_typed, filter(None, parts)):
        kind, text = part.get("type"), first(part, "text", "content", "refusal")
        if kind in _RESULTS:
            found += [said, _result(part)] if said.content or said.tool_calls else [_result(part)]
            said = Message(role)
        elif kind in _CALLS:
            said.role, said.tool_calls = "assistant", [*said.tool_calls, _call(part)]
        elif kind in ("reasoning", "thinking") or part.get("thought"):
            said.reasoning = joined_reasoning(said.reasoning, text or part.get("thinking"))
        elif kind in (None, "text", "input_text", "output_text", "refusal") and text != HIDDEN:
            said.content += ("\n" if said.content and text else "") + as_text(text or "")
        elif text != HIDDEN:
            said.content += "\n" * bool(said.content) + f"[{part.get('modality') or kind}]"
    if said.role == "assistant":
        said.content, written = split_reasoning(said.content)
        said.reasoning = said.reasoning or written
    return [*found, said] if said.content or said.tool_calls or not found else found


def _typed(part: Any) -> dict[str, Any]:
    if not isinstance(part, dict):
        return {"text": part}
    for key in () if "type" in part else _UNTYPED:
        if isinstance(part.get(key), dict):
            return {**part[key], "type": _UNTYPED[key]}
    return part


def _holds_results(content: Any) -> bool:
    return isinstance(content, list) and any(_typed(p).get("type") in _RESULTS for p in content)


def _call(part: dict[str, Any]) -> Any:
    named = part["function"] if isinstance(part.get("function"), dict) else part
    name, arguments = first(named, "name", "toolName"), first(named, "arguments", "input", "args")
    return tool_call(_text(first(part, *_IDS)), _text(name), arguments)


def _result(part: dict[str, Any]) -> Message:
    value = first(part, "response", "result", "output", "content", "parts", "contents")
    if isinstance(value, dict) and value.keys() == {"type", "value"}:  # the AI SDK's wrapping
        value = value["value"]
    if (
        isinstance(value, list)
        and value
        and all(isinstance(p, dict) and _is_text(p) for p in value)
    ):
        value = "\n".join(as_text(first(each, "text", "content") or "") for each in value)
    name = _text(first(part, "name", "toolName"))
    return Message("tool", _text(value) or "", tool_call_id=_text(first(part, *_IDS)), name=name)


def _is_text(part: dict[str, Any]) -> bool:
    return part.get("type") == "text" or part.keys() == {"text"}


def _text(value: Any) -> str | None:
    return None if value is None else as_text(value)


def unflattened(attributes: dict[str, Any], prefix: str) -> Any:
    """The list that attributes such as `PREFIX.0.message.role` spell, if there are any."""
    root: dict[str, Any] = {}
    for key, value in attributes.items():
        if key.startswith(prefix) and key[len(prefix) : len(prefix) + 1].isdecimal():
            steps = key[len(prefix) :].split(".", 8)
            *path, last = (s for s in steps if s not in ("message", "message_content", "tool_call"))
            holder = root
            for step in path:
                if not isinstance(holder.get(step), dict):
                    holder[step] = {}
                holder = holder[step]
            holder[last] = value
    return _with_lists(root) if root else None


def _with_lists(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    if all(key.isdecimal() and len(key) < 9 for key in value):
        return [_with_lists(value[key]) for key in sorted(value, key=int)]
    return {key: _with_lists(item) for key, item in value.items()}
