"""Conversation items: cases with `input.messages` and, optionally, `expectedOutput`."""

from typing import Any

from evalsite.core.cases.values import Field

INPUT = "input"
EXPECTED_OUTPUT = "expectedOutput"
# The field of a conversation that came as a list of texts under this key.
TURNS = "turns"
ROLES = ("user", "assistant", "system")
# Recorded conversations hold these too, and targets accept them.
OTHER_ROLES = ("developer", "tool")
ITEM_FIELDS = [Field(INPUT, "object", required=True), Field(EXPECTED_OUTPUT, "array")]


def holds_items(fields: list[Field]) -> bool:
    return any(field.name == INPUT and field.type == "object" for field in fields)


def message_text(value: Any) -> str | None:
    """The last message's text, for an `input` or an `expectedOutput`. None for any other value."""
    messages: Any = value.get("messages") if isinstance(value, dict) else value
    if messages_fault(messages):
        return None
    content = messages[-1].get("content") or ""
    if isinstance(content, str):
        return content
    return "".join(part["text"] for part in content if isinstance(part.get("text"), str))


def messages_fault(messages: Any) -> str | None:
    """Why this is not a list of messages, or None if it is one."""
    if not isinstance(messages, list) or not messages:
        return "it needs a list of at least one message"
    for number, message in enumerate(messages, start=1):
        if not isinstance(message, dict):
            return f"message {number} must be an object with a role and content"
        if message.get("role") not in (*ROLES, *OTHER_ROLES):
            return f"the role of message {number} must be user, assistant or system"
        if not _is_content(message.get("content")) and not message.get("tool_calls"):
            return f"the content of message {number} must be text or a list of parts"
    return None


def _is_content(content: Any) -> bool:
    if isinstance(content, list):
        return all(isinstance(part, dict) for part in content)
    return isinstance(content, str)
