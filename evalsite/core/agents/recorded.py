"""A conversation that took place elsewhere, as the steps of a trial."""

from typing import Any

from msgspec.structs import replace

from evalsite.core.protocols import CHAT_PROTOCOLS, get_protocol
from evalsite.core.protocols.reasoning import split_reasoning
from evalsite.core.spec import MAX_TURNS
from evalsite.core.transcript import RESULT_ROLES, SYSTEM_ROLES, Message, PlayedStep

_ROLES = (*SYSTEM_ROLES, "user", "assistant", *RESULT_ROLES)
_ALIASES = {"human": "user", "ai": "assistant", "model": "assistant", "agent": "assistant"}


def read_conversation(items: Any) -> list[Message]:
    """In the shape of any chat protocol. Raises ValueError, with words for the user."""
    if isinstance(items, dict):
        items = items.get("messages")
    if not (isinstance(items, list) and items and all(isinstance(each, dict) for each in items)):
        raise ValueError("`messages` must be a list of messages, each with a `role`.")
    items = [each | {"role": _role(each["role"])} if "role" in each else each for each in items]
    protocols = (get_protocol(name) for name in reversed(CHAT_PROTOCOLS))
    protocol = next(each for each in protocols if each.recognises(items))
    messages = protocol.messages_in({protocol.messages_key: items}) or []
    for place, message in enumerate(messages, start=1):
        (native, *_), message.native = message.native or [{"role": message.role}], None
        if message.role not in _ROLES or not native.keys() & {"role", "type"}:
            raise ValueError(f"Message {place} needs a `role`: system, user, assistant or tool.")
        message.content = "" if message.content is None else message.content
        if message.role == "assistant":
            message.content, written = split_reasoning(message.text)
            message.reasoning = (
                message.reasoning or written or native.get("reasoning_content") or ""
            )
    return messages


def _role(written: Any) -> str:
    role = str(written).strip().lower()
    return _ALIASES.get(role, role)


def turn_starts(messages: list[Message]) -> list[int]:
    """Where each answer begins. Raises ValueError, with words for the user."""
    answers = [at for at, each in enumerate(messages) if each.role == "assistant"]
    if not answers:
        raise ValueError("The conversation has no message of the assistant.")
    starts = [
        at for at in answers if not at or messages[at - 1].role not in ("assistant", *RESULT_ROLES)
    ]
    starts = starts or answers[:1]
    if len(starts) > MAX_TURNS:
        raise ValueError(f"A conversation may have {MAX_TURNS} turns, not {len(starts)}.")
    return starts


def steps_of(messages: list[Message], figures: PlayedStep | None = None) -> list[PlayedStep]:
    """A step for each turn that was answered. The last has the `figures` of the whole.

    What the user says after the last answer stays at the end of the last step's reply.
    """
    starts = turn_starts(messages)
    whole, steps = figures or PlayedStep(), []
    known = ("latency_ms", "input_tokens", "output_tokens", "cost")
    nothing: Any = {name: None if getattr(whole, name) is None else 0 for name in known}
    for turn, (start, following) in enumerate(zip(starts, [*starts[1:], None], strict=True)):
        end = following
        while end and messages[end - 1].role not in ("assistant", *RESULT_ROLES):
            end -= 1
        step = replace(whole, **nothing) if following else replace(whole, ended="recorded")
        step.turn, step.protocol = turn, step.protocol or CHAT_PROTOCOLS[0]
        step.messages, step.reply = messages[:start], messages[start:end]
        steps.append(step)
    return steps
