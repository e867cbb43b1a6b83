"""What the clouds' own protocols share: the path names the model, and parts have no `type`."""

from typing import Any
from urllib.parse import quote

from evalsite.core.protocols.base import Json, typed_params
from evalsite.core.protocols.conversation import ChatProtocol, list_at
from evalsite.core.targets.calls import CallError
from evalsite.core.targets.spec import TargetSpec
from evalsite.core.transcript import Message
from evalsite.jsontext import as_text


class RoutedProtocol(ChatProtocol):
    has_typed_parts = False
    stream_path = ""
    settings_key = ""
    # The usual names of params, which mean the same here, and their names under `settings_key`.
    settings: dict[str, str] = {}

    def system_for(self, parts: list[Json]) -> Any:
        return parts

    def joins(self, earlier: Json, item: Json) -> bool:
        """Whether two items of one role in a row must be sent as one."""
        return True

    def parts_for(self, content: Any) -> list[Any]:
        """Providers refuse an empty text."""
        parts = content if isinstance(content, list) else [content]
        return [
            self.part_for(part) if isinstance(part, dict) else {"text": as_text(part)}
            for part in parts
            if part not in (None, "", {"type": "text", "text": ""})
        ]

    def path_for(self, spec: TargetSpec, body: Any) -> str:
        given = spec.params | (body if isinstance(body, dict) else {})
        if not (model := spec.model or given.get("model")):
            message = f"A {self.label} target needs a `model`."
            raise CallError("invalid_request", message, fatal=True)
        path = self.stream_path if typed_params(given).get("stream") else self.default_path
        return path.format(model=quote(str(model).removeprefix("models/"), safe=""))

    def completed(self, body: Json, spec: TargetSpec) -> Json:
        body, params = self._nested(self._whole(body)), self._nested(typed_params(spec.params))
        for key, value in params.items():
            own = body.setdefault(key, value)
            if isinstance(own, dict) and isinstance(value, dict):
                body[key] = value | own
        if isinstance(system := body.get(self.system_key), str | list):
            body[self.system_key] = self.system_for(self.parts_for(system))
        return body

    def with_history(self, body: Any, earlier: list[Message], spec: TargetSpec) -> Any:
        whole = self._whole(body) if isinstance(body, dict) else body
        return super().with_history(whole, earlier, spec)

    def _nested(self, given: Json) -> Json:
        moved = {self.settings[key]: given[key] for key in self.settings if key in given}
        if isinstance(stop := moved.get("stopSequences"), str):
            moved["stopSequences"] = [stop]
        left_out = ("model", "stream", *self.settings)
        rest = {key: value for key, value in given.items() if key not in left_out}
        if moved and isinstance(own := rest.get(self.settings_key, {}), dict):
            rest[self.settings_key] = moved | own
        return rest

    def _whole(self, body: Json) -> Json:
        """With a list of parts in each item, and the items joined that must be."""
        key, items = self.content_key, list[Any]()
        for item in list_at(body, self.messages_key) or ():
            if isinstance(item, dict) and key in item:
                item = {**item, key: self.parts_for(item[key])}
                last = items[-1] if items and list_at(items[-1], key) is not None else None
                if last and last.get("role") == item.get("role") and self.joins(last, item):
                    item[key] = items.pop()[key] + item[key]
            items.append(item)
        return {**body, self.messages_key: items} if items else body


def inline_file(part: Json) -> tuple[str, str] | None:
    """The media type and the base64 of a Chat Completions part that holds a file."""
    head, is_inline, data = file_address(part).partition(";base64,")
    return (head.removeprefix("data:"), data) if is_inline and head.startswith("data:") else None


def file_address(part: Json) -> str:
    match part:
        case {"image_url": {"url": str(url)}} | {"file": {"file_data": str(url)}}:
            return url
        case {"input_audio": {"data": str(data), "format": str(kind)}}:
            return f"data:audio/{kind};base64,{data}"
    return ""


def file_part(media_type: str, data: str) -> Json:
    url = f"data:{media_type};base64,{data}"
    if media_type.startswith("image/"):
        return {"type": "image_url", "image_url": {"url": url}}
    return {"type": "file", "file": {"file_data": url}}


def plain(parts: list[Json]) -> Any:
    """A lone text is the content itself, as in the other protocols."""
    if len(parts) == 1 and parts[0].get("type") == "text":
        return parts[0]["text"]
    return parts or ""
