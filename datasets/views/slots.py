"""The inputs that edit one value. A value whose text was left alone is kept exactly as it was."""

import json
from dataclasses import dataclass
from typing import Any

from django.http import HttpRequest

from datasets.files import FileStore, file_name
from datasets.views.cells import field_key
from datasets.views.common import rearrange
from evalsite.core.cases import config
from evalsite.core.cases.cells import from_text, parse_json
from evalsite.core.cases.conversations import EXPECTED_OUTPUT, INPUT, ROLES, messages_fault
from evalsite.core.cases.values import CaseValue, Field, Values
from evalsite.errors import InvalidInput
from evalsite.jsontext import as_text, storable

ABSENT: Any = object()


def as_typed(text: str) -> str:
    """Browsers rewrite line breaks, and can't hold a NUL."""
    return storable(text).replace("\r\n", "\n").replace("\r", "\n")


def pretty(value: Any) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False)


def json_of(text: str) -> Any:
    try:
        return parse_json(text)
    except ValueError as error:
        raise InvalidInput(f"This is not valid JSON: {error}.") from None


class Slot:
    """Text, a number or a boolean. Text that does not suit the type is saved, and marked."""

    def __init__(self, prefix: str, field: Field, original: Any, text: str | None = None) -> None:
        self.prefix, self.field, self.original = prefix, field, original
        self.error = ""
        self.text = self._original_text = as_typed(text or self._text_of(original))

    @property
    def key(self) -> str:
        return f"{self.prefix}-{field_key(self.field.name)}"

    @property
    def kind(self) -> str:
        return self.field.type if self.field.type in ("string", "boolean") else "number"

    @property
    def choices(self) -> list[str]:
        return list(dict.fromkeys(["", "true", "false", self.text]))

    def read(self, request: HttpRequest, files: FileStore) -> None:
        self.text = as_typed(request.POST.get(self.key, self.text))

    def step(self, verb: str, position: str) -> None:
        """Carries out a button of a list's editor."""

    def value(self) -> Any:
        if self.text == self._original_text:
            return self.original
        return self._parsed() if self.text else ABSENT

    @property
    def typed_number(self) -> str | None:
        """Its text is kept beside it, so that `19.90` stays so."""
        is_edited = self.text not in ("", self._original_text)
        return self.text if self.kind == "number" and is_edited else None

    def _text_of(self, value: Any) -> str:
        return "" if value is ABSENT or value is None else as_text(value)

    def _parsed(self) -> Any:
        return from_text(self.text, self.field.type)


class JsonSlot(Slot):
    kind = "json"

    def _text_of(self, value: Any) -> str:
        return "" if value is ABSENT else pretty(value)

    def _parsed(self) -> Any:
        return json_of(self.text) if self.text.strip() else ABSENT


class FileSlot(Slot):
    kind = "file"
    max_bytes = config.MAX_ATTACHMENT_BYTES
    limit = config.megabytes(max_bytes)

    @property
    def filename(self) -> str:
        return file_name(self.text)

    def read(self, request: HttpRequest, files: FileStore) -> None:
        super().read(request, files)
        if request.POST.get(f"{self.key}-clear"):
            self.text = ""
        upload: Any = request.FILES.get(f"{self.key}-upload")
        if upload is not None and upload.name:
            self.text = files.add(upload.name, upload)


@dataclass
class Message:
    role: str
    text: str = ""
    is_parts: bool = False
    # Its index among the stored messages, which may have further keys to keep.
    origin: str = ""

    @classmethod
    def of(cls, index: int, stored: Values) -> "Message":
        content = stored.get("content")
        is_parts = isinstance(content, list)
        text = as_typed(pretty(content) if is_parts else content or "")
        return cls(stored["role"], text, is_parts, str(index))

    @property
    def roles(self) -> list[str]:
        return list(dict.fromkeys([*ROLES, self.role]))

    def content(self) -> Any:
        return json_of(self.text) if self.is_parts else self.text


class MessagesSlot(Slot):
    """An item's `input`, which wraps its messages in an object, or its `expectedOutput`."""

    kind = "messages"

    def __init__(self, prefix: str, field: Field, original: Any) -> None:
        super().__init__(prefix, field, original)
        self._stored = {str(at): each for at, each in enumerate(_messages(field, original) or [])}
        self.messages = [Message.of(int(at), each) for at, each in self._stored.items()]
        if not self.messages:
            self._add()

    def read(self, request: HttpRequest, files: FileStore) -> None:
        parts = (request.POST.getlist(f"{self.key}-{p}") for p in ("role", "text", "as", "origin"))
        self.messages = [
            Message(role, as_typed(text), form == "parts", origin)
            for role, text, form, origin in zip(*parts, strict=False)
        ]

    def step(self, verb: str, position: str) -> None:
        if verb == "add":
            self._add()
        for index, message in enumerate(self.messages):
            if verb == "parts" and str(index) == position and not message.is_parts:
                message.text = pretty([{"type": "text", "text": message.text}])
                message.is_parts = True
        rearrange(self.messages, verb, position)

    def value(self) -> Any:
        given = [each for each in self.messages if each.text or each.origin in self._stored]
        messages = [self._message(each) for each in given]
        if messages == list(self._stored.values()):
            return self.original
        if not messages:
            return ABSENT
        if self.field.name != INPUT:
            return messages
        return {**(self.original if isinstance(self.original, dict) else {}), "messages": messages}

    def _add(self) -> None:
        answers = self.field.name != INPUT or (self.messages and self.messages[-1].role == "user")
        self.messages.append(Message("assistant" if answers else "user"))

    def _message(self, message: Message) -> Values:
        stored = self._stored.get(message.origin)
        if stored and Message.of(int(message.origin), stored) == message:
            return stored
        return {**(stored or {}), "role": message.role, "content": message.content()}


def _messages(field: Field, value: Any) -> list[Values] | None:
    """None if the message editor can't show this value."""
    if value is ABSENT or value is None:
        return []
    if field.name == INPUT:
        value = value.get("messages") if isinstance(value, dict) else None
    if messages_fault(value):
        return None
    return value if all(isinstance(m.get("content") or "", str | list) for m in value) else None


def slot_for(
    prefix: str, field: Field, values: Values, case: CaseValue, *, holds_items: bool = False
) -> Slot:
    """`values` are the shared ones of `case`, or one turn's."""
    original = values.get(field.name, ABSENT)
    is_item_field = (field.name, field.type) in ((INPUT, "object"), (EXPECTED_OUTPUT, "array"))
    if holds_items and is_item_field and _messages(field, original) is not None:
        return MessagesSlot(prefix, field, original)
    if field.type in ("object", "array", "any"):
        return JsonSlot(prefix, field, original)
    if field.type in ("integer", "number") and original is not ABSENT:
        return Slot(prefix, field, original, case.spelling_of(field.name, original))
    return (FileSlot if field.type == "file" else Slot)(prefix, field, original)
