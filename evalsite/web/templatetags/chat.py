"""What an agent did in a turn, for any page that shows one: `{% load chat %}`."""

from collections.abc import Sequence
from typing import Any

from django import template

from evalsite.core.transcript import RESULT_ROLES, Message
from evalsite.jsontext import as_text

register = template.Library()


@register.inclusion_tag("components/work.html")
def work(messages: Sequence[Message]) -> dict[str, Any]:
    """Each call is shown with its result."""
    parts: list[dict[str, Any]] = []
    waiting: list[dict[str, Any]] = []
    for message in messages:
        if message.role not in RESULT_ROLES:
            waiting = [
                {
                    "id": c["id"],
                    "name": c["name"],
                    "args": c.get("raw_args") or _arguments(c["args"]),
                }
                for c in message.tool_calls
            ]
            parts.append({"message": message, "calls": list(waiting)})
        elif waiting:  # Some servers give no ids, and results come in the order of their calls.
            call = next((c for c in waiting if c["id"] == message.tool_call_id), waiting[0])
            waiting.remove(call)
            call["result"] = message
        else:
            parts.append({"calls": [{"name": message.name or "result", "result": message}]})
    return {"parts": parts}


def _arguments(args: Any) -> str:
    if not isinstance(args, dict):
        return as_text(args)
    return ", ".join(f"{name}: {as_text([value])[1:-1]}" for name, value in args.items())
