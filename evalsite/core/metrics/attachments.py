"""The images and files in what a judge is to see, whichever protocol they were written for."""

import re
from typing import Any

from evalsite.core.metrics.interface import NotScorable

Part = dict[str, Any]

_DATA_URL = re.compile(r"data:(image/(?:png|jpeg|gif|webp)|application/pdf);base64,[\w+/]+={0,2}")
# A part of each of these types holds its content under one of these keys.
_TYPES = ("image_url", "input_image", "image", "file", "input_file", "document", "input_audio",
          "audio_url", "video_url")  # fmt: skip
_CONTENT_KEYS = ("image_url", "source", "file", "file_data", "file_id", "file_url", "input_audio",
                 "audio_url", "video_url")  # fmt: skip


class Attachments:
    """Takes them out of values, as Chat Completions parts, and leaves a numbered mark for each."""

    def __init__(self) -> None:
        self._parts: list[Part] = []

    @property
    def labelled(self) -> list[Part]:
        """For the end of a message, each after its mark."""
        return [
            each
            for index, part in enumerate(self._parts)
            for each in ({"type": "text", "text": _mark(index)}, part)
        ]

    def take_from(self, value: Any) -> Any:
        """Raises NotScorable for one that no judge could be shown."""
        if isinstance(value, str):
            if ";" not in value or ";base64," not in value:  # one character is found quickest
                return value
            return _DATA_URL.sub(lambda found: self._keep(_from_url(found[0])), value)
        if isinstance(value, list):
            return [self.take_from(item) for item in value]
        if not isinstance(value, dict):
            return value
        if not _is_attachment(value):
            return {key: self.take_from(item) for key, item in value.items()}
        part = _chat_part(value)
        return part if part["type"] == "text" else {"type": "text", "text": self._keep(part)}

    def _keep(self, part: Part) -> str:
        if part not in self._parts:
            self._parts.append(part)
        return _mark(self._parts.index(part))


def has_attachment(value: Any) -> bool:
    if isinstance(value, str):
        return _DATA_URL.search(value) is not None
    if isinstance(value, dict):
        return _is_attachment(value) or any(map(has_attachment, value.values()))
    return isinstance(value, list) and any(map(has_attachment, value))


def _mark(index: int) -> str:
    return f"[attachment {index + 1}]"


def _is_attachment(value: Part) -> bool:
    if value.get("type") not in _TYPES:
        return False
    # A retrieved chunk may be {"type": "document", "source": "faq.md"}.
    keys = (key for key in _CONTENT_KEYS if value.get(key))
    return any(key not in ("source", "file") or isinstance(value[key], dict) for key in keys)


def _from_url(url: str, filename: str | None = None) -> Part:
    if url.startswith("data:image/"):
        return {"type": "image_url", "image_url": {"url": url}}
    return {"type": "file", "file": {"filename": filename or "file.pdf", "file_data": url}}


def _chat_part(part: Part) -> Part:
    match part:
        case {"image_url": {"url": str(url)} | str(url)} | (
            {"type": "image", "source": {"url": str(url)}}
        ):
            return {"type": "image_url", "image_url": {"url": url}}
        case {"source": {"type": "base64", "media_type": str(kind), "data": str(data)}}:
            return _from_url(f"data:{kind};base64,{data}")
        case {"source": {"type": "text", "data": str(text)}}:
            return {"type": "text", "text": text}
        case {"file": {"file_data": str(url), **others}} | {"file_data": str(url), **others}:
            return _from_url(url, str(others.get("filename") or ""))
        case {"type": "input_audio" | "audio_url" | "video_url"}:
            return part
    raise NotScorable(
        f"The judge can't be shown this case's '{part['type']}', which the request only refers "
        "to. Send the file itself, from a field of the type file."
    )
