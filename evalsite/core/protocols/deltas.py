"""Merges the pieces of a streamed value, in time that grows with their total size."""

from typing import Any

# Servers repeat these in every piece, where other text continues.
_WHOLE_VALUES = frozenset(("id", "role", "type", "format", "status", "severity")) | {
    "finish_reason",
    "native_finish_reason",
    "stop_reason",
}


class _Text(list[str]):
    """The pieces of one text."""


class _Items(dict[Any, Any]):
    """The items of one list, by their `index`."""


class CallNumbers:
    """Tells which tool call a piece belongs to. Some servers give every call index 0, or none."""

    def __init__(self) -> None:
        self._ids: list[Any] = []
        self._names: list[Any] = []
        self._is_closed: list[bool] = []  # whether its arguments so far end in a brace
        self._by_index: dict[Any, int] = {}
        self._by_id: dict[tuple[Any, Any], int] = {}

    def number_of(self, piece: dict[str, Any]) -> int:
        index, call_id = piece.get("index"), piece.get("id")
        function = piece.get("function") or piece.get("custom") or {}
        arguments = str(function.get("arguments") or "").strip()
        number = self._by_id.get((index, call_id), self._by_index.get(index))
        if number is None or (
            function.get("name") and self._is_another(number, call_id, function["name"], arguments)
        ):
            number = len(self._ids)
            self._ids.append(call_id)
            self._names.append(function.get("name"))
            self._is_closed.append(False)
        self._by_index[index] = number
        if call_id:
            self._by_id[index, call_id] = number
        if arguments:
            self._is_closed[number] = arguments.endswith("}")
        return number

    def _is_another(self, number: int, call_id: Any, name: Any, arguments: str) -> bool:
        if call_id and self._ids[number] and call_id != self._ids[number]:
            return True
        starts_anew = arguments.startswith("{") or self._names[number] not in (None, "", name)
        return self._is_closed[number] and starts_anew


def merge(whole: dict[str, Any], piece: dict[str, Any]) -> None:
    for key, value in piece.items():
        known = whole.get(key)
        if value is None:
            whole.setdefault(key, None)
        elif isinstance(value, str) and key not in _WHOLE_VALUES:
            if type(known) is not _Text:
                known = whole[key] = _Text()
            # Some servers repeat a tool's name, while DIAL continues a stage's.
            if key != "name" or known != [value]:
                known.append(value)
        elif isinstance(value, dict):
            if type(known) is not dict:
                known = whole[key] = {}
            merge(known, value)
        elif isinstance(value, list):
            if type(known) is not _Items:
                known = whole[key] = _Items()
            _merge_items(known, value)
        elif value != "" or known is None:
            whole[key] = value


def _merge_items(items: _Items, pieces: list[Any]) -> None:
    for piece in pieces:
        if isinstance(piece, dict) and type(piece.get("index")) is int:
            merge(items.setdefault(piece.pop("index"), {}), piece)
        else:
            items[None, len(items)] = piece


def joined(value: Any) -> Any:
    """The plain value that the merged pieces make."""
    if type(value) is _Text:
        # The round trip mends a surrogate pair that was split between two events.
        return "".join(value).encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
    if type(value) is _Items:
        return [joined(item) for item in value.values()]
    if type(value) is dict:
        return {key: joined(item) for key, item in value.items()}
    return value
