"""Reads tool calls in the shapes that APIs, frameworks and benchmarks give them."""

import json
import re
from typing import Any

from msgspec import Struct

from evalsite.core.metrics.interface import NotScorable
from evalsite.core.metrics.literals import read_literal
from evalsite.errors import suggest
from evalsite.jsontext import as_text

# Keys are compared without letter case and underscores, so `toolName` is `tool_name`.
_NAME_KEYS = ("name", "toolname", "tool", "functionname", "function", "action")
_ARGUMENT_KEYS = ("args", "arguments", "input", "inputparameters", "kwargs", "parameters",
                  "params", "toolinput", "toolargs", "rawargs", "actioninput")  # fmt: skip
# OpenAI, Gemini and Bedrock put the call inside one of these.
_WRAPPERS = ("function", "functioncall", "tooluse")
# What is said about a call, and is no part of it.
_REMARKS = ("id", "callid", "toolcallid", "tooluseid", "actionid", "type", "partkind", "index",
            "status", "description", "reasoning", "output", "result", "log", "info", "requestor",
            "caller", "serverlabel", "thoughtsignature")  # fmt: skip
_KNOWN_KEYS = (*_NAME_KEYS, *_ARGUMENT_KEYS, *_WRAPPERS, *_REMARKS)


class ToolCall(Struct):
    name: str
    # None in a reference that gives the name alone, and so accepts any arguments.
    args: dict[str, Any] | None


def read_calls(items: list[Any], *, is_reference: bool) -> list[ToolCall]:
    """Raises NotScorable for what can't be read, which would be taken for a wrong call."""
    return [_call(each, is_reference) for item in items for each in _calls_in(item)]


def _calls_in(item: Any) -> list[Any]:
    """A whole message stands for its calls."""
    if not isinstance(item, dict) or not ("role" in item or "tool_calls" in item):
        return [item]
    if isinstance(calls := item.get("tool_calls"), list):
        return calls
    blocks = item.get("content") or item.get("parts")
    older = {"function_call": item.get("function_call")}
    return list(filter(_is_call, [older, *(blocks if isinstance(blocks, list) else ())]))


def _is_call(part: Any) -> bool:
    if not isinstance(part, dict):
        return False
    is_wrapper = any(key.replace("_", "").lower() in _WRAPPERS and part[key] for key in part)
    return is_wrapper or part.get("type") in ("tool_use", "tool_call", "tool-call")


def _call(item: Any, is_reference: bool) -> ToolCall:
    if isinstance(item, str) and re.fullmatch(r"[\w.:/-]+(?: [\w.:/-]+){0,4}", item.strip()):
        item = {"name": item.strip()}
    if not isinstance(item, dict):
        raise NotScorable(f"{as_text(item):.80} is not a tool's name, nor {{name, args}}.")
    values = _by_key(item)
    name = next((values[key] for key in _NAME_KEYS if isinstance(values.get(key), str)), None)
    given = [values[key] for key in _ARGUMENT_KEYS if values.get(key) is not None]
    unknown = [key for key, value in values.items() if key not in _KNOWN_KEYS and value is not None]
    # A target may add keys of its own. In a reference, one may hold what was meant to be checked.
    if unknown and (is_reference or not given):
        hint = suggest(unknown[0], ("name", "args", "arguments"))
        raise NotScorable(
            f"The tool call {as_text(item):.80} has the unknown key '{unknown[0]}'.{hint} "
            "Write a call as {name, args}."
        )
    if name is None and "name" in values and not is_reference:
        name = ""  # a model's call without a name is a wrong call
    if name is None or len(given) > 1:
        fault = "no name" if name is None else "its arguments twice"
        raise NotScorable(f"The tool call {as_text(item):.80} has {fault}.")
    if not given:
        return ToolCall(name, None if is_reference else {})
    return ToolCall(name, _arguments(name, given[0], is_reference))


def _by_key(item: dict[str, Any]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for written, value in item.items():
        key = written.replace("_", "").lower()
        if key in _WRAPPERS and isinstance(value, dict):
            values |= _by_key(value)
        else:
            values[key if key in _KNOWN_KEYS else written] = value
    return values


def _arguments(name: str, given: Any, is_reference: bool) -> dict[str, Any]:
    arguments = given
    if isinstance(given, str):
        try:
            arguments = json.loads(given.strip() or "{}")
        except (ValueError, RecursionError):
            arguments = read_literal(given) if is_reference else given
    if isinstance(arguments, dict):
        return arguments
    if is_reference:
        raise NotScorable(f"The arguments of '{name}' are not an object: {as_text(given):.80}")
    # A model wrote arguments that are not JSON: a wrong call, not a metric error.
    return {"": given}
