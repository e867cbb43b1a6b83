"""Lists of messages, which the three chat protocols treat much alike."""

from collections.abc import Collection
from typing import Any

from evalsite.core.protocols.base import SYSTEM_ROLES, Json, text_of
from evalsite.core.protocols.reasoning import split_reasoning

# Providers refuse a call without a result, and a turn that brings none goes on all the same.
NO_RESULT = "The tool was not run, so there is no result."


def role_of(message: Any) -> Any:
    return message.get("role") if isinstance(message, dict) else None


def split_system(messages: list[Json]) -> tuple[str, list[Json]]:
    """The text of the system messages, and the other messages."""
    system = [text_of(each.get("content")) for each in messages if role_of(each) in SYSTEM_ROLES]
    return "\n\n".join(system), [each for each in messages if role_of(each) not in SYSTEM_ROLES]


def continued(earlier: list[Any], answer: list[Any], current: list[Any]) -> list[Any]:
    """The earlier messages, the target's answer to them, and what is new in this turn.

    A template repeats its system message and any examples at each turn. They are sent once.
    """
    old_system, earlier = _split_leading_system(earlier)
    system, current = _split_leading_system(current)
    shared = 0
    for old, new in zip(earlier, current[:-1], strict=False):
        if old != new:
            break
        shared += 1
    if shared and shared == len(earlier) and role_of(current[shared]) == "assistant":
        return [*(system or old_system), *current]  # the template carries the history itself
    return [*(system or old_system), *earlier, *answer, *current[shared:]]


def _split_leading_system(messages: list[Any]) -> tuple[list[Any], list[Any]]:
    others = (i for i, message in enumerate(messages) if role_of(message) not in SYSTEM_ROLES)
    start = next(others, len(messages))
    return messages[:start], messages[start:]


def without_written_reasoning(parts: list[Any], kind: str) -> list[Any]:
    """A reply's parts, to send back. Reasoning in parts of its own is signed, and stays."""
    texts = [part for part in parts if isinstance(part, dict) and part.get("type") == kind]
    whole = "".join(part.get("text") or "" for part in texts)
    answer = split_reasoning(whole).answer
    if answer == whole:
        return parts
    kept = []
    for part in parts:
        if part is texts[-1] and answer:
            kept.append({**part, "text": answer})
        elif not (isinstance(part, dict) and part.get("type") == kind):
            kept.append(part)
    return kept


def list_at(body: Any, key: str) -> list[Any] | None:
    value = body.get(key) if isinstance(body, dict) else None
    return value if isinstance(value, list) else None


def is_variable(value: Any) -> bool:
    return isinstance(value, str) and "${{" in value


def check_messages(body: Any, label: str, roles: Collection[str]) -> list[str]:
    if is_variable(body):
        return []
    if not isinstance(body, dict) or "messages" not in body:
        return [f"A {label} body must be an object with `messages`."]
    messages = body["messages"]
    if is_variable(messages):
        return []
    if not isinstance(messages, list) or not messages:
        return ["`messages` must be a list of at least one message."]
    return [
        f"messages[{index}] needs a `role`, one of: {', '.join(roles)}."
        for index, message in enumerate(messages)
        if not (is_variable(message) or is_variable(role_of(message)) or role_of(message) in roles)
    ]
