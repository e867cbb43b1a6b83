"""Puts text where the chat protocols need text, and files where they take files."""

from typing import Any

from evalsite.core.cases.conversations import INPUT, message_text
from evalsite.core.protocols.base import WireProtocol
from evalsite.core.templating.placeholders import RenderError
from evalsite.core.templating.values import Attachment, Spelled, as_json
from evalsite.jsontext import as_text


def message_content(value: Any, protocol: WireProtocol) -> Any:
    """Text or content parts. Any other value becomes its JSON text."""
    if isinstance(value, str) or value is None:
        return value
    if isinstance(value, Spelled):
        has_parts = isinstance(value.value, list) and any(map(_is_part, value.value))
        is_item = isinstance(value.value, dict) and message_text(value.value)
        return message_content(value.value, protocol) if has_parts or is_item else value.text
    if isinstance(value, Attachment):
        return [protocol.part_for(value.as_part())]
    if isinstance(value, list) and any(_is_part(item) for item in value):
        return [_as_part(item, protocol) for item in value]
    # A conversation item's `input` stands for its last message.
    return (isinstance(value, dict) and message_text(value)) or _text(value)


def _text(value: Any) -> str:
    return value.text if isinstance(value, Spelled) else as_text(as_json(value))


def _is_part(item: Any) -> bool:
    return isinstance(item, Attachment) or (isinstance(item, dict) and "type" in item)


def _as_part(item: Any, protocol: WireProtocol) -> Any:
    if isinstance(item, Attachment):
        return protocol.part_for(item.as_part())
    if not _is_part(item):
        return protocol.part_for({"type": "text", "text": _text(item)})
    return _with_text(item)


def _with_text(part: dict[str, Any]) -> dict[str, Any]:
    return {**part, "text": _text(part["text"])} if part.get("text") is not None else part


def with_text_content(body: dict[str, Any], protocol: WireProtocol) -> dict[str, Any]:
    body = dict(body)
    for key in ("system", "instructions"):
        if key in body:
            body[key] = _written_content(body[key], protocol)
    key = protocol.messages_key
    messages = body.get(key)
    if isinstance(messages, Spelled) and isinstance(messages.value, list):
        messages = messages.value
    if isinstance(messages, list):
        body[key] = [_with_content(message, protocol) for message in messages]
    # Some protocols take a text in place of the messages.
    elif isinstance(as_json(messages), int | float) and protocol.messages_in({key: ""}):
        body[key] = _text(messages)
    return body


def _with_content(message: Any, protocol: WireProtocol) -> Any:
    key = protocol.content_key
    if isinstance(message, dict) and "role" in message and key in message:
        return {**message, key: _written_content(message[key], protocol)}
    return message


def _written_content(content: Any, protocol: WireProtocol) -> Any:
    """In a body, any object is a part where parts say no `type`."""
    if protocol.has_typed_parts or not isinstance(content, list):
        return message_content(content, protocol)
    return [_with_text(i) if isinstance(i, dict) else _as_part(i, protocol) for i in content]


def respell_content(body: dict[str, Any], spelled: list[Spelled]) -> None:
    """JSONata knows only values, so a message that is just a number gets its text back here."""
    messages = body.get("messages") or body.get("input")
    for message in messages if isinstance(messages, list) else ():
        if _is_message(message) and isinstance(content := message.get("content"), int | float):
            texts = {
                each.text
                for each in spelled
                if each.value == content
                and isinstance(each.value, bool) == isinstance(content, bool)
            }
            if len(texts) == 1:
                message["content"] = texts.pop()


def messages_of(value: Any) -> list[dict[str, Any]]:
    """What a case's `input` sends when the suite has no template."""
    if isinstance(value, Spelled):
        value = as_json(value, texts=True)
    if value is None:
        raise RenderError(f"'{INPUT}' has no value, and the suite has no prompt or body.")
    if not isinstance(value, dict | list):
        return [{"role": "user", "content": as_text(value)}]
    messages = value.get("messages") if isinstance(value, dict) else value
    if not isinstance(messages, list) or not messages or not all(map(_is_message, messages)):
        raise RenderError(
            f"'{INPUT}' must be text, or hold `messages` that each have a role and content."
        )
    return messages


def _is_message(item: Any) -> bool:
    return isinstance(item, dict) and isinstance(item.get("role"), str)
