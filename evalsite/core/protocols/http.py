"""Any service that speaks JSON, or plain text, over HTTP."""

from typing import Any

from evalsite.core.protocols.base import Assembler, WireProtocol
from evalsite.core.protocols.chat import Chat
from evalsite.core.protocols.reasoning import has_reasoning_mark, joined_reasoning, split_reasoning
from evalsite.core.protocols.responses import Responses
from evalsite.core.protocols.usage import openai_usage
from evalsite.core.targets.calls import Reply
from evalsite.core.targets.decoding import parse_event
from evalsite.core.transcript import Message
from evalsite.jsontext import to_json


class Http(WireProtocol):
    name = "http"
    label = "HTTP"

    def messages_in(self, body: Any) -> list[Message] | None:
        """Many services take a conversation as a model does."""
        if (messages := Chat().messages_in(body)) is None:
            return Responses().messages_in(body)
        system = body.get("system") or body.get("instructions")
        return [Message("system", system), *messages] if system else messages

    def _read(self, body: Any) -> Reply:
        """The answer is the whole body as text. A `usage` object like a model's is understood."""
        text = body if isinstance(body, str) else "" if body is None else to_json(body)
        reasoning: list[str] = []
        if isinstance(body, dict | list) and has_reasoning_mark(text):
            text = to_json(_without_reasoning(body, reasoning))
        return Reply(
            text=text,
            reasoning=joined_reasoning(*reasoning),
            usage=openai_usage(body),
        )

    def assembler(self) -> Assembler:
        return _EventList()


def _without_reasoning(value: Any, found: list[str]) -> Any:
    """A service passes its model's text on in some field. The reasoning is added to `found`."""
    if isinstance(value, dict):
        return {key: _without_reasoning(item, found) for key, item in value.items()}
    if isinstance(value, list):
        return [_without_reasoning(item, found) for item in value]
    if isinstance(value, str):
        value, reasoning = split_reasoning(value)
        found.append(reasoning)
    return value


class _EventList(Assembler):
    """The body of an event stream is `{"events": [data, …]}`."""

    is_whole = True

    def __init__(self) -> None:
        self._events: list[Any] = []

    def feed(self, data: bytes) -> bool:
        if data.strip() == b"[DONE]":
            self.finished = True
            return False
        try:
            self._events.append(parse_event(data))
        except ValueError:
            self._events.append(data.decode(errors="replace"))
        return True

    def body(self) -> Any:
        return {"events": self._events}
