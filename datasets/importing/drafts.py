"""From rows to drafts of cases: names, turns and conversation items, by the file's layout."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from datasets import config
from datasets.cells import parse_json
from datasets.conversations import EXPECTED_OUTPUT, INPUT, messages_fault
from datasets.reading import Row, RowSource
from datasets.validation import name_fault
from datasets.values import NAME_COLUMN, TURN_COLUMN, Field, Values
from evalsite.errors import InvalidInput
from evalsite.jsontext import as_text, to_json

_NESTED_FORMS = (("name", "data", "turns"), (NAME_COLUMN, "data", "multiTurnData"))
_MEANT_AS_JSON = re.compile(r'\s*(\{\s*["\']|\[\s*\{)')
_RESERVED = {each.casefold(): each for each in (NAME_COLUMN, TURN_COLUMN)}
_ITEM_COLUMNS = {"input": INPUT, "expectedoutput": EXPECTED_OUTPUT}


class Draft(msgspec.Struct, gc=False):
    """A case on its way in. `place` is its line in a file, or its index in a list."""

    place: int
    name: str | None
    data: Values
    turns: list[Values] | None = None
    # Whether each turn is a whole row, which repeats the values that the turns share.
    flat_turns: bool = False
    fault: str | None = None
    fault_key: str | None = None


def faulty(place: int, fault: str, key: str | None = None) -> Draft:
    return Draft(place, None, {}, fault=fault, fault_key=key)


def draft_of(place: int, name: Any, data: Any, turns: Any) -> Draft:
    """A draft from parts of any type, which are checked here."""
    if isinstance(name, dict | list):
        return faulty(place, "The name must be text.", "name")
    name = None if name is None else as_text(name).strip() or None
    if name and (fault := name_fault(name)):
        return faulty(place, f"The name can't be used: {fault}.", "name")
    if not isinstance(data, dict):
        return faulty(place, "`data` must be a mapping of fields to values.", "data")
    if turns is not None and not _is_list_of_mappings(turns):
        return faulty(place, "`turns` must be a list with a mapping for each turn.", "turns")
    return Draft(place, name, data, turns or None)


def _is_list_of_mappings(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(each, dict) for each in value)


def nested_draft(place: int, values: Values) -> Draft | None:
    """The draft, if these values are in the form that we export: name, data and turns."""
    for name, data, turns in _NESTED_FORMS:
        if len(values) <= 3 and values.keys() <= {name, data, turns}:
            inner, listed = values.get(data), values.get(turns)
            if isinstance(inner, dict) or (inner is None and _is_list_of_mappings(listed)):
                return draft_of(place, values.get(name), inner or {}, listed)
    return None


class Layout:
    """Reads a source's rows as drafts. `declared` is the schema that they are to join."""

    def __init__(self, source: RowSource, declared: list[Field]) -> None:
        self._source = source
        self._renames = _renames(source.columns, declared)
        columns = [self._renames.get(column, column) for column in source.columns]
        if len(set(columns)) < len(columns):
            twice = next(each for each in columns if columns.count(each) > 1)
            raise InvalidInput(source.problem(f"Duplicate header: '{twice}' appears twice."))
        if TURN_COLUMN in columns and NAME_COLUMN not in columns:
            message = f"A {TURN_COLUMN} column needs a {NAME_COLUMN} column to group the turns by."
            raise InvalidInput(source.problem(message))
        self.columns = [each for each in columns if each not in (NAME_COLUMN, TURN_COLUMN)]
        self._holds_items = _holds_items(source.columns, declared)
        for column in self.columns:
            meant = _RESERVED.get(re.sub(r"[ _-]", "", column).casefold())
            if meant and meant not in columns:
                source.note(f"'{column}' is an ordinary field unless you call it {meant}.")

    def __iter__(self) -> Iterator[Draft]:
        group: list[Row] = []
        for row in self._rows():
            if group and not _continues(group[0], row):
                yield _conversation(group)
                group = []
            if row.values.get(TURN_COLUMN) is None:
                yield self._single(row)
            else:
                group.append(row)
                if len(group) > 100 * config.max_turns():
                    message = f"This case goes on for more than {len(group) - 1:,} turns."
                    raise InvalidInput(self._source.problem(message, group[0].line))
        if group:
            yield _conversation(group)

    def _rows(self) -> Iterable[Row]:
        if not self._source.is_text:
            return map(_with_reserved_keys, self._source)
        if not self._renames and not self._holds_items:
            return self._source
        return map(self._prepared, self._source)

    def _prepared(self, row: Row) -> Row:
        row.values = {self._renames.get(key, key): cell for key, cell in row.values.items()}
        if self._holds_items and not row.fault:
            row.fault = _spell_out_item(row.values)
        return row

    def _single(self, row: Row) -> Draft:
        if row.fault:
            return faulty(row.line, row.fault)
        values = row.values
        if not self._source.is_text:
            if nested := nested_draft(row.line, values):
                return nested
            values.pop(TURN_COLUMN, None)
        if NAME_COLUMN in values:
            return draft_of(row.line, values.pop(NAME_COLUMN), values, None)
        return Draft(row.line, None, values)


def _with_reserved_keys(row: Row) -> Row:
    for key in [key for key in row.values if len(key) in (9, 12) and key.lower() in _RESERVED]:
        if (proper := _RESERVED[key.lower()]) not in row.values:
            row.values[proper] = row.values.pop(key)
    return row


def _renames(columns: list[str], declared: list[Field]) -> dict[str, str]:
    """Headers that differ only in letter case from a reserved one, or from a field's name."""
    names = {field.name for field in declared}
    known = {name.casefold(): name for name in names - set(columns)} | _RESERVED
    if _holds_items(columns, declared):
        known |= _ITEM_COLUMNS
    proper = {each: known.get(each.casefold(), each) for each in columns if each not in names}
    return {column: name for column, name in proper.items() if column != name}


def _holds_items(columns: list[str], declared: list[Field]) -> bool:
    """Whether this is the `input,expectedOutput` layout, whose cells may be plain text."""
    folded = {column.casefold() for column in columns}
    if "input" not in folded or NAME_COLUMN.casefold() in folded:
        return False
    if any(field.name.casefold() == "input" and field.type != "object" for field in declared):
        return False
    has_item_fields = {INPUT, EXPECTED_OUTPUT} <= {field.name for field in declared}
    return folded == {"input"} or "expectedoutput" in folded or has_item_fields


def _spell_out_item(values: Values) -> str | None:
    """Rewrite the two cells as JSON in the full form, or say why that can't be done."""
    if not values.get(INPUT, "").strip():
        return f"'{INPUT}' is empty."
    for column, role in ((INPUT, "user"), (EXPECTED_OUTPUT, "assistant")):
        if column not in values:
            continue
        try:
            item = _item_of(values[column], role)
        except ValueError as error:
            return f"'{column}' is not valid JSON: {error}."
        if fault := messages_fault(item["messages"]):
            return f"In '{column}', {fault}."
        values[column] = to_json(item if column == INPUT else item["messages"])
    return None


def _item_of(cell: str, role: str) -> Values:
    """JSON that holds no messages, such as a structured answer, is text like any other."""
    value = parse_json(cell) if _MEANT_AS_JSON.match(cell) else None
    if isinstance(value, dict) and "messages" in value:
        return value
    messages = [value] if isinstance(value, dict) else value
    if messages and "role" in messages[0] and "content" in messages[0]:
        return {"messages": messages}
    return {"messages": [{"role": role, "content": cell}]}


def _name_of(row: Row) -> str:
    name = row.values.get(NAME_COLUMN)
    return "" if name is None else as_text(name).strip()


def _turn_index(row: Row) -> int | None:
    text = as_text(row.values[TURN_COLUMN]).strip()
    match = re.fullmatch(r"([0-9]{1,9})(\.0+)?", text)
    return int(match[1]) if match else None


def _continues(first: Row, row: Row) -> bool:
    """People often write a conversation's name on its first row only."""
    if row.values.get(TURN_COLUMN) is None:
        return False
    if name := _name_of(row):
        return name == _name_of(first)
    return (_turn_index(row) or 0) > (_turn_index(first) or 0)


def _conversation(rows: list[Row]) -> Draft:
    """One bad row spoils the case: a conversation with a turn missing is another conversation."""
    line, name = rows[0].line, _name_of(rows[0])
    turns: dict[int, Values] = {}
    for row in rows:
        index, fault = _turn_index(row), row.fault
        if index is None:
            fault = f"{TURN_COLUMN} must be a whole number from 0."
        elif index in turns:
            fault = f"{TURN_COLUMN} {index} appears twice."
        if fault or index is None:
            return faulty(row.line, f"{fault} No turn of '{name[:60]}' was read.")
        turns[index] = {k: v for k, v in row.values.items() if k not in (NAME_COLUMN, TURN_COLUMN)}
    draft = draft_of(line, name, {}, [turns[index] for index in sorted(turns)])
    draft.flat_turns = True
    return draft
