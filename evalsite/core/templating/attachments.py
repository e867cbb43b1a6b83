"""A file field's content, in the shapes that requests need."""

from base64 import b64encode
from dataclasses import dataclass
from typing import Any

from evalsite.core.templating.values import Spelled


@dataclass(frozen=True)
class Attachment:
    filename: str
    content_type: str
    content: bytes

    @property
    def base64(self) -> str:
        return b64encode(self.content).decode()

    @property
    def data_url(self) -> str:
        return f"data:{self.content_type};base64,{self.base64}"

    def as_part(self) -> dict[str, Any]:
        """This file as one part of a message's content, as Chat Completions has it."""
        if self.content_type.startswith("text/") or self.content_type == "application/json":
            return {"type": "text", "text": self.content.decode("utf-8-sig", "replace")}
        if self.content_type.startswith("image/"):
            return {"type": "image_url", "image_url": {"url": self.data_url}}
        return {"type": "file", "file": {"filename": self.filename, "file_data": self.data_url}}


def as_json(value: Any, *, texts: bool = False) -> Any:
    """A file becomes a `data:` URL, and a spelled value itself or, with `texts`, its text."""
    if isinstance(value, Spelled):
        return value.text if texts and not isinstance(value.value, dict | list) else value.value
    if isinstance(value, Attachment):
        return value.data_url
    if isinstance(value, dict):
        return {key: as_json(item, texts=texts) for key, item in value.items()}
    if isinstance(value, list):
        return [as_json(item, texts=texts) for item in value]
    return value
