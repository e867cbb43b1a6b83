"""`3.10`, `1e3` and `True` have their types, but where text is needed they are that text."""

from collections.abc import Iterator, Mapping
from typing import Any

from msgspec.structs import replace

from evalsite.core.cases.filters import Filter, filterable
from evalsite.core.cases.values import (
    FIELDS_KEY,
    NAME_COLUMN,
    SPELLINGS_KEY,
    Field,
    Spellings,
    spell,
    spelling_key,
)
from evalsite.core.documents.yaml_text import plain_scalar
from evalsite.core.templating.values import Spelled
from evalsite.errors import Path
from evalsite.jsontext import as_text

_ALWAYS_TEXT = ("query", "headers", "form", "multipart")
_TEXTS = ("text", "input_text")
_MESSAGE_LISTS = ("messages", "input", "system")


def keep_spellings(document: dict[str, Any], spellings: Mapping[Path, str]) -> None:
    """Puts the file's spellings into a document whose shape is sound."""
    for index, request in enumerate(document.get("requests") or ()):
        _keep_in_request(request, ("requests", index), spellings)
    for name, variant in (document.get("variants") or {}).items():
        for index, request in enumerate(variant.get("requests") or ()):
            _keep_in_request(request, ("variants", name, "requests", index), spellings)
    for index, metric in enumerate(document.get("metrics") or ()):
        for name, source in metric.get("inputs", {}).items():
            _keep_in_constant(source, ("metrics", index, "inputs", name), spellings)
    texts = {
        each["name"]
        for each in document.get("fields") or ()
        if each.get("type", "string") == "string"
    }
    for index, case in enumerate(document.get("cases") or () if spellings else ()):
        _keep_in_case(case, ("cases", index), spellings, texts)


def with_texts(value: Any, path: Path, spellings: Mapping[Path, str]) -> Any:
    """The value with the user's text in place of each number or boolean that has a spelling."""
    if isinstance(value, dict):
        return {key: with_texts(item, (*path, key), spellings) for key, item in value.items()}
    if isinstance(value, list):
        return [with_texts(item, (*path, at), spellings) for at, item in enumerate(value)]
    return spellings.get(path, value) if isinstance(value, int | float) else value


def filter_as_written(
    filter: Filter | None, path: Path, spellings: Mapping[Path, str], fields: list[Field]
) -> Any:
    """A text field is compared with the text that was written."""
    if isinstance(filter, list):
        return [
            filter_as_written(each, (*path, at), spellings, fields)
            for at, each in enumerate(filter)
        ]
    if filter is None:
        return None
    if filter.field is None:
        groups = {
            key: filter_as_written(getattr(filter, key), (*path, key), spellings, fields)
            for key in ("all", "any")
        }
        return replace(filter, **groups)
    if filterable(fields).get(filter.field) not in ("string", "any"):
        return filter
    return replace(filter, value=with_texts(filter.value, (*path, "value"), spellings))


def _keep_in_request(request: dict[str, Any], path: Path, spellings: Mapping[Path, str]) -> None:
    for key in request.keys() & _ALWAYS_TEXT:
        request[key] = with_texts(request[key], (*path, key), spellings)
    for name, source in request.get("bindings", {}).items():
        _keep_in_constant(source, (*path, "bindings", name), spellings)
    if isinstance(body := request.get("body"), dict):
        for key in _MESSAGE_LISTS:
            _keep_in_messages(body.get(key), (*path, "body", key), spellings)


def _keep_in_messages(items: Any, path: Path, spellings: Mapping[Path, str]) -> None:
    for index, item in enumerate(items if isinstance(items, list) else ()):
        is_message = isinstance(item, dict) and ("role" in item or item.get("type") in _TEXTS)
        for key in item.keys() & {"content", "text"} if is_message else ():
            _keep_in_messages(item[key], (*path, index, key), spellings)
            item[key] = spellings.get((*path, index, key), item[key])


def _keep_in_constant(source: dict[str, Any], path: Path, spellings: Mapping[Path, str]) -> None:
    constant = source.get("constant")
    if (written := with_texts(constant, (*path, "constant"), spellings)) != constant:
        source["written"] = written
    elif not _spells(source.get("written"), constant):  # the constant has been edited since
        source.pop("written", None)


def _spells(written: Any, value: Any) -> bool:
    if isinstance(written, dict) and isinstance(value, dict):
        return written.keys() == value.keys() and all(_spells(written[k], value[k]) for k in value)
    if isinstance(written, list) and isinstance(value, list):
        return len(written) == len(value) and all(map(_spells, written, value))
    return written == value or _plain(value, written) is not None


def _keep_in_case(
    case: dict[str, Any], path: Path, spellings: Mapping[Path, str], texts: set[str]
) -> None:
    """`texts` are the fields that the file declares to be text."""
    name_key = NAME_COLUMN if NAME_COLUMN in case else "name"
    found: Spellings = {}
    for values, place in _parts_of(case, path):
        for field, value in values.items():
            if values is case and field in ("turns", FIELDS_KEY, SPELLINGS_KEY):
                continue
            is_text = field in texts or (values is case and field == name_key)
            if is_text and isinstance(value, int | float):
                values[field] = spellings.get((*place, field)) or as_text(value)
            elif not isinstance(value, str) and value is not None:
                messages = value.get("messages") if isinstance(value, dict) else None
                _keep_in_messages(messages, (*place, field, "messages"), spellings)
                if (text := _json_as_written(value, (*place, field), spellings)) != as_text(value):
                    spell(found, field, value, text)
    if found and isinstance(given := case.get(SPELLINGS_KEY, {}), dict):
        case[SPELLINGS_KEY] = given | found


def _parts_of(case: dict[str, Any], path: Path) -> Iterator[tuple[dict[str, Any], Path]]:
    yield case, path
    if isinstance(case.get(FIELDS_KEY), dict):
        yield case[FIELDS_KEY], (*path, FIELDS_KEY)
    turns = case.get("turns")
    for index, turn in enumerate(turns if isinstance(turns, list) else ()):
        if isinstance(turn, dict):
            yield turn, (*path, "turns", index)


def _json_as_written(value: Any, path: Path, spellings: Mapping[Path, str]) -> str:
    if isinstance(value, dict):
        items = (
            f"{as_text([key])[1:-1]}: {_json_as_written(item, (*path, key), spellings)}"
            for key, item in value.items()
        )
        return f"{{{', '.join(items)}}}"
    if isinstance(value, list):
        items = (_json_as_written(item, (*path, at), spellings) for at, item in enumerate(value))
        return f"[{', '.join(items)}]"
    spelling = spellings.get(path) if isinstance(value, int | float) else None
    return spelling or as_text([value])[1:-1]


def respelled(document: dict[str, Any]) -> dict[str, Any]:
    """For YAML, which can spell a value in its place: the reverse of `keep_spellings`."""
    sources = [
        *(
            each
            for part in document.get("requests", ())
            for each in part.get("bindings", {}).values()
        ),
        *(each for part in document.get("metrics", ()) for each in part.get("inputs", {}).values()),
    ]
    for source in sources:
        if spelled := _plain(source.get("constant"), source.get("written")):
            source["constant"] = spelled
            del source["written"]
    for case in document.get("cases", ()):
        known, rest = case.pop(SPELLINGS_KEY, {}), Spellings()
        for values, _ in _parts_of(case, ()) if known else ():
            for field, value in values.items():
                if text := field in known and known[field].get(spelling_key(value)):
                    values[field] = _plain(value, text) or value
                    if values[field] is value:
                        spell(rest, field, value, text)
        if rest:
            case[SPELLINGS_KEY] = rest
    return document


def _plain(value: Any, text: Any) -> Spelled | None:
    is_same = isinstance(text, str) and as_text([plain_scalar(text)]) == as_text([value])
    return Spelled(value, text) if is_same else None
