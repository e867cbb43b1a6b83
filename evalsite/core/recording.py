"""Stores each message of a step once, and makes a stored step whole again.

A request's body and a reply's are stored as they were, so the messages in them are not: the step's
protocol reads them back, as it read them when the step was played. The rest is in `Unsent`.
"""

from typing import Any

from msgspec import Struct, convert, structs

from evalsite.core.protocols import get_protocol
from evalsite.core.protocols.base import WRONG_SHAPE, WireProtocol
from evalsite.core.protocols.reasoning import split_reasoning
from evalsite.core.targets.calls import CallError
from evalsite.core.transcript import Ending, Message, PlayedStep, UserCalls


class Unsent(Struct, omit_defaults=True):
    """The part of a transcript that no body holds: a function's, a loop's or a recording's."""

    carried: int = 0  # how many messages of the step before come first
    messages: list[Message] = []
    reply: list[Message] = []
    reply_columns: dict[str, Any] = {}
    user: UserCalls | None = None
    ended: Ending | None = None


def without_copies(step: PlayedStep) -> PlayedStep:
    """Without the messages that its bodies hold."""
    if step.protocol and not get_protocol(step.protocol).has_bodies:
        return step
    # A deployed agent that remembers is sent only the latest of a simulated user's messages.
    messages = step.messages if step.sent is None or step.user else []
    is_in_body = step.body is not None and len(step.reply) == 1 and not step.error
    return structs.replace(step, messages=messages, reply=[] if is_in_body else step.reply)


def unsent_part(step: PlayedStep, previous: PlayedStep | None) -> Unsent | None:
    step = without_copies(step)
    if not (step.messages or step.reply or step.reply_columns or step.user):
        return None
    earlier = previous.transcript if previous else []
    carried = len(earlier) if step.messages[: len(earlier)] == earlier else 0
    return Unsent(
        carried, step.messages[carried:], step.reply, step.reply_columns, step.user, step.ended
    )


def restore(step: PlayedStep, unsent: Any, previous: PlayedStep | None) -> None:
    """Gives a stored step its messages. `unsent` is as JSON holds it, or None."""
    protocol, kept = get_protocol(step.protocol), convert(unsent or {}, Unsent)
    earlier = previous.transcript[: kept.carried] if previous and kept.carried else []
    step.messages, step.reply = earlier + kept.messages, kept.reply
    step.reply_columns, step.user, step.ended = kept.reply_columns, kept.user, kept.ended
    if step.sent and isinstance(imported := step.sent.get("imported_columns"), dict):
        step.reply_columns = imported  # where 1.0 kept them
    if step.sent and not step.messages:
        step.messages = protocol.asked(step.sent)
    if not (step.error or step.reply):
        step.reply = _reply_of(step, protocol)


def _reply_of(step: PlayedStep, protocol: WireProtocol) -> list[Message]:
    try:
        return protocol.read(step.body).as_messages()
    except (CallError, *WRONG_SHAPE):  # It came from a path of the user's own, or was uploaded.
        text, reasoning = step.columns.get("answer") or "", ""
        if isinstance(text, str):
            text, reasoning = split_reasoning(text)
        calls = step.columns.get("tool_calls")
        answer = Message("assistant", text, calls if isinstance(calls, list) else [])
        answer.reasoning = step.columns.get("reasoning") or reasoning
        return [answer]
