"""What the chat protocols share: a body is a list of messages, which grows from turn to turn."""

from collections.abc import Callable, Collection, Iterator
from typing import Any

from evalsite.core.protocols.base import WRONG_SHAPE, Json, WireProtocol, text_of
from evalsite.core.protocols.reasoning import split_reasoning
from evalsite.core.targets.calls import Tool
from evalsite.core.targets.spec import TargetSpec
from evalsite.core.transcript import RESULT_ROLES, SYSTEM_ROLES, Message, ToolCall
from evalsite.jsontext import as_text

# Providers refuse a call without a result, and a turn that brings none goes on all the same.
NO_RESULT = "The tool was not run, so there is no result."


class ChatProtocol(WireProtocol):
    """An *item* is an entry of a body's list of messages, in the provider's own shape."""

    kind = "model"
    is_chat = takes_prompt = True
    system_key = ""  # where the system prompt goes, if not among the items

    def items_for(self, message: Json) -> list[Json]:
        """The items that say what a Chat Completions message says."""
        raise NotImplementedError

    def read_item(self, item: Json) -> list[Message]:
        """The messages that an item holds. Raises one of `WRONG_SHAPE` if it is none."""
        raise NotImplementedError

    def read_system(self, system: Any) -> Any:
        """The content of the message that `system_key` holds."""
        return system

    def waiting_calls(self, items: list[Any]) -> list[ToolCall]:
        """Those of an answer's calls that wait for a result from us, each with an id."""
        raise NotImplementedError

    def with_results(self, items: list[Any], results: list[Message]) -> list[Any]:
        """An answer's items, and after them the results of its waiting calls."""
        raise NotImplementedError

    def declaration(self, tool: Tool) -> Json:
        raise NotImplementedError

    def with_tools(self, body: Json, tools: list[Tool], spec: TargetSpec) -> Json:
        """Besides those that the body or the target has, such as the provider's own."""
        others = list_at(body, "tools") or list_at(spec.params, "tools") or []
        return {**body, "tools": [*others, *map(self.declaration, tools)]}

    def with_items(self, body: Json, items: list[Any]) -> Json:
        return {**body, self.messages_key: [*(self.items_in(body) or ()), *items]}

    def _with_stand_ins(self, items: list[Any]) -> list[Any]:
        calls = self.waiting_calls(items)
        results = [Message("tool", NO_RESULT, [], each["id"], each["name"]) for each in calls]
        return self.with_results(items, results) if calls else items

    def items_in(self, body: Any) -> list[Any] | None:
        return list_at(body, self.messages_key)

    def body_for(self, messages: list[Json]) -> Json:
        system = []
        if self.system_key:
            system = [text_of(m.get("content")) for m in messages if role_of(m) in SYSTEM_ROLES]
            messages = [each for each in messages if role_of(each) not in SYSTEM_ROLES]
        body = {self.messages_key: [item for each in messages for item in self.items_for(each)]}
        return {self.system_key: text, **body} if (text := "\n\n".join(system)) else body

    def messages_in(self, body: Any) -> list[Message] | None:
        if (items := self.items_in(body)) is None:
            return None
        messages = list(self._messages_of(items))
        if self.system_key and (system := body.get(self.system_key)):
            return [Message("system", self.read_system(system), native=[]), *messages]
        return messages

    def _messages_of(self, items: list[Any]) -> Iterator[Message]:
        for item in items:
            try:
                messages = self.read_item(item)
            except WRONG_SHAPE:  # The user wrote it, and the target may know what it means.
                messages = [Message(str(role_of(item) or "tool"), as_text(item))]
            for message in messages:
                message.native = [item] if message is messages[-1] else []
                yield message

    def with_history(self, body: Any, earlier: list[Message], spec: TargetSpec) -> Any:
        *asked, answer = earlier
        current = self.messages_in(body)
        if current is None or any(each.is_request for each in asked):
            return body  # One of the two requests is no conversation.
        said = self._items_of(answer)
        if not any(each.role in RESULT_ROLES for each in current):
            said = self._with_stand_ins(said)
        messages = continued(asked, list(self._messages_of(said)), current)
        system = [m.content for m in messages[:1] if m.role == "system" and m.native == []]
        kept = {self.system_key: system[0]} if system else {}
        items = [item for message in messages for item in self._items_of(message)]
        return {**kept, **body, self.messages_key: items}

    def _items_of(self, message: Message) -> list[Any]:
        return self.items_for(message.as_chat()) if message.native is None else message.native


def role_of(message: Any) -> Any:
    return message.get("role") if isinstance(message, dict) else None


def continued(
    earlier: list[Message], answer: list[Message], current: list[Message]
) -> list[Message]:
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
    if shared and shared == len(earlier) and current[shared].role == "assistant":
        return [*(system or old_system), *current]  # the template carries the history itself
    return [*(system or old_system), *earlier, *answer, *current[shared:]]


def _split_leading_system(messages: list[Message]) -> tuple[list[Message], list[Message]]:
    others = (i for i, message in enumerate(messages) if message.role not in SYSTEM_ROLES)
    start = next(others, len(messages))
    return messages[:start], messages[start:]


def without_written_reasoning(parts: list[Any], is_text: Callable[[Json], bool]) -> list[Any]:
    """A reply's parts, to send back. Reasoning in parts of its own is signed, and stays."""
    texts = [part for part in parts if isinstance(part, dict) and is_text(part)]
    whole = "".join(part.get("text") or "" for part in texts)
    answer = split_reasoning(whole).answer
    if answer == whole:
        return parts
    kept = []
    for part in parts:
        if part is texts[-1] and answer:
            kept.append({**part, "text": answer})
        elif not (isinstance(part, dict) and is_text(part)):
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
