"""From rows to drafts of cases: names, turns and conversation items, by the file's layout."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

import msgspec

from datasets.importing.turn_rows import TurnRows, name_of, turn_index
from datasets.reading import Row, RowSource
from evalsite.core.cases.cells import cell_value, parse_json, type_of_text
from evalsite.core.cases.conversations import EXPECTED_OUTPUT, INPUT, TURNS, messages_fault
from evalsite.core.cases.validation import name_fault
from evalsite.core.cases.values import NAME_COLUMN, TURN_COLUMN, Field, Spellings, Values
from evalsite.errors import InvalidInput, TooLarge
from evalsite.jsontext import as_text, to_json

_NESTED_FORMS = (("name", "data", "turns"), (NAME_COLUMN, "data", "multiTurnData"))
_EXPORTED_EXTRAS = ("spellings", "fields")
# Beside a list of messages under `turns`, these may be lists with an item for each.
_REFERENCES = ("reference", "references", "expected", "answer", "answers", "ground_truth")
_ROWS_TO_TELL_ITEMS_BY = 200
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
    spellings: Spellings | None = None

    def held_under(self, field: str, cell: str) -> str | None:
        """The number or date under the text that a sheet's cell shows."""
        known = (self.spellings or {}).get(field, {})
        return next((held for held, shown in known.items() if shown == cell), None)


def faulty(place: int, fault: str, key: str | None = None, *, name: str | None = None) -> Draft:
    return Draft(place, name, {}, fault=fault, fault_key=key)


def draft_of(place: int, name: Any, data: Any, turns: Any) -> Draft:
    """A draft from parts of any type, which are checked here."""
    if isinstance(name, dict | list):
        return faulty(place, "The name must be text.", "name")
    name = None if name is None else as_text(name).strip() or None
    if name and (fault := name_fault(name)):
        return faulty(place, f"The name can't be used: {fault}.", "name")
    if not isinstance(data, dict):
        return faulty(place, "`data` must be a mapping of fields to values.", "data", name=name)
    if _is_list_of_texts(turns):
        data, turns = _spoken_turns(data, turns)
    if turns is not None and not _is_list_of_mappings(turns):
        message = "`turns` must be a list with a mapping for each turn, or with a text for each."
        return faulty(place, message, "turns", name=name)
    return Draft(place, name, data, turns or None)


def _is_list_of_texts(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(each, str) for each in value)


def _spoken_turns(data: Values, texts: list[str]) -> tuple[Values, list[Values]]:
    """`{"turns": ["Name a fruit.", "And its colour?"]}`, as MT-Bench has a conversation."""
    data, turns = dict(data), [{TURNS: text} for text in texts]
    for name in [name for name in data if name in _REFERENCES]:
        if isinstance(data[name], list) and len(data[name]) == len(turns):
            for turn, value in zip(turns, data.pop(name), strict=True):
                turn[name] = value
    return data, turns


def with_spellings(draft: Draft, given: Any) -> Draft:
    """Adds the spellings that an export carries."""
    if not given or draft.fault:
        return draft
    try:
        draft.spellings = msgspec.convert(given, Spellings)
    except msgspec.ValidationError:
        return faulty(draft.place, "`spellings` must stay as it was exported.", name=draft.name)
    return draft


def _is_list_of_mappings(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(each, dict) for each in value)


def nested_draft(place: int, values: Values) -> Draft | None:
    """The draft, if these values are in the form that we export: name, data and turns."""
    for name, data, turns in _NESTED_FORMS:
        extras = _EXPORTED_EXTRAS if name in values and data in values else ()
        if len(values) <= 5 and values.keys() <= {name, data, turns, *extras}:
            inner, listed = values.get(data), values.get(turns)
            if isinstance(inner, dict) or (inner is None and _is_list_of_mappings(listed)):
                draft = draft_of(place, values.get(name), inner or {}, listed)
                return with_spellings(draft, values.get("spellings"))
    return None


class Layout:
    """Reads a source's rows as drafts. `declared` is the schema that they are to join."""

    def __init__(self, source: RowSource, declared: list[Field]) -> None:
        self._source = source
        self._types = {field.name: field.type for field in declared}
        folded = {column.casefold() for column in source.columns}
        # Our own exports have both columns, and their cells are what the dataset held.
        self._is_export = _RESERVED.keys() <= folded
        self._holds_items = source.is_text and self._is_item_layout(folded)
        self._renames = _renames(source.columns, declared, of_items=self._holds_items)
        columns = [self._renames.get(column, column) for column in source.columns]
        if len(set(columns)) < len(columns):
            twice = next(each for each in columns if columns.count(each) > 1)
            raise InvalidInput(source.problem(f"Duplicate header: '{twice}' appears twice."))
        if TURN_COLUMN in columns and NAME_COLUMN not in columns:
            message = f"A {TURN_COLUMN} column needs a {NAME_COLUMN} column to group the turns by."
            raise InvalidInput(source.problem(message))
        self.columns = [each for each in columns if each not in (NAME_COLUMN, TURN_COLUMN)]
        for column in self.columns:
            meant = _RESERVED.get(re.sub(r"[ _-]", "", column).casefold())
            if meant and meant not in columns:
                source.note(f"'{column}' is an ordinary field unless you call it {meant}.")
        self._reads_turns = not self._is_export and self._types.get(TURNS) not in ("array", "any")
        self._turn_rows = TurnRows(source, self._rows)

    def _is_item_layout(self, folded: set[str]) -> bool:
        """Whether this is `input,expectedOutput`, whose cells may be plain text."""
        if "input" not in folded:
            return False
        declared = {name.casefold(): kind for name, kind in self._types.items()}
        if declared.get("input", "object") != "object":
            return False
        if {INPUT, EXPECTED_OUTPUT} <= self._types.keys():
            return True
        if self._is_export:
            column = next(each for each in self._source.columns if each.casefold() == "input")
            first_rows = islice(self._source, _ROWS_TO_TELL_ITEMS_BY)
            return any(_holds_messages(row.values.get(column, "")) for row in first_rows)
        return folded - _RESERVED.keys() == {"input"} or "expectedoutput" in folded

    def __iter__(self) -> Iterator[Draft]:
        for each in self._turn_rows:
            yield _conversation(each) if isinstance(each, list) else self._single(each)

    def _rows(self) -> Iterator[Row]:
        if not self._source.is_text:
            return map(_with_reserved_keys, self._source)
        if not self._renames and not self._holds_items:
            return iter(self._source)
        return map(self._prepared, self._source)

    def _prepared(self, row: Row) -> Row:
        row.values = {self._renames.get(key, key): cell for key, cell in row.values.items()}
        if row.spellings:
            row.spellings = {self._renames.get(key, key): v for key, v in row.spellings.items()}
        if self._holds_items and not row.fault:
            row.fault = self._spell_out_item(row.values)
        return row

    def _spell_out_item(self, values: Values) -> str | None:
        """Rewrite the two cells as JSON in the full form, or say why that can't be done."""
        if not values.get(INPUT, "").strip() and not self._is_export:
            return f"'{INPUT}' is empty."
        for column, role, kind in (
            (INPUT, "user", "object"),
            (EXPECTED_OUTPUT, "assistant", "array"),
        ):
            if column not in values or self._types.get(column, kind) != kind:
                continue
            cell = values[column]
            # A dataset's objects and arrays need not be messages.
            if self._is_export and type_of_text(cell.strip()) == kind:
                continue
            try:
                item = _item_of(cell, role)
            except ValueError as error:
                return f"'{column}' is not valid JSON: {error}."
            if fault := messages_fault(item["messages"]):
                return f"In '{column}', {fault}."
            values[column] = to_json(item if column == INPUT else item["messages"])
        return None

    def _single(self, row: Row) -> Draft:
        if row.fault:
            return faulty(row.line, row.fault, name=self._sure_name(row))
        values = row.values
        draft = None if self._source.is_text else nested_draft(row.line, values)
        if draft is None:
            values.pop(TURN_COLUMN, None)
            turns = self._take_turns(values) if TURNS in values and self._reads_turns else None
            if turns or NAME_COLUMN in values:
                draft = draft_of(row.line, values.pop(NAME_COLUMN, None), values, turns)
            else:
                draft = Draft(row.line, None, values)
        if row.spellings:
            draft.spellings = (draft.spellings or {}) | row.spellings
        return draft

    def _sure_name(self, row: Row) -> str | None:
        """In a row with too many cells, only the first is known to be in its place."""
        return name_of(row) or None if next(iter(row.values), None) == NAME_COLUMN else None

    def _take_turns(self, values: Values) -> list[Any] | None:
        """A field `turns` that lists texts, or mappings of fields, makes a conversation."""
        if self._source.is_text:
            turns = _json_in(values[TURNS])
            if not _is_list_of_texts(turns):
                return None
            for name in values.keys() & set(_REFERENCES):
                if _is_list_of_texts(listed := _json_in(values[name])) and len(listed) == len(
                    turns
                ):
                    values[name] = listed
        else:
            turns = values[TURNS]
            are_fields = _is_list_of_mappings(turns) and turns and "role" not in turns[0]
            if not (are_fields or _is_list_of_texts(turns)):
                return None
        del values[TURNS]
        return turns


def _json_in(cell: str) -> Any:
    # What is nested too deep is refused later, with its line.
    with suppress(TooLarge):
        return cell_value(cell.strip())
    return None


def _holds_messages(cell: str) -> bool:
    return isinstance(value := _json_in(cell), dict) and "messages" in value


def _with_reserved_keys(row: Row) -> Row:
    for key in [key for key in row.values if len(key) in (9, 12) and key.lower() in _RESERVED]:
        if (proper := _RESERVED[key.lower()]) not in row.values:
            row.values[proper] = row.values.pop(key)
    return row


def _renames(columns: list[str], declared: list[Field], *, of_items: bool) -> dict[str, str]:
    """Headers that differ only in letter case from a reserved one, or from a field's name."""
    names = {field.name for field in declared}
    known = {name.casefold(): name for name in names - set(columns)} | _RESERVED
    if of_items:
        known |= _ITEM_COLUMNS
    proper = {each: known.get(each.casefold(), each) for each in columns if each not in names}
    return {column: name for column, name in proper.items() if column != name}


def _item_of(cell: str, role: str) -> Values:
    """JSON that holds no messages, such as a structured answer, is text like any other."""
    value = None
    if _MEANT_AS_JSON.match(cell) and isinstance(value := cell_value(cell.strip()), str):
        parse_json(cell)  # raises, with the place of the mistake
    if isinstance(value, dict) and "messages" in value:
        return value
    messages = [value] if isinstance(value, dict) else value
    if messages and "role" in messages[0] and "content" in messages[0]:
        return {"messages": messages}
    return {"messages": [{"role": role, "content": cell}]}


def _conversation(rows: list[Row]) -> Draft:
    """One bad row spoils the case: a conversation with a turn missing is another conversation."""
    line, name = rows[0].line, name_of(rows[0])
    turns: dict[int, Values] = {}
    spellings: Spellings = {}
    for row in rows:
        index, fault = turn_index(row), row.fault
        if index is None:
            fault = f"{TURN_COLUMN} must be a whole number from 0."
        elif index in turns:
            fault = f"{TURN_COLUMN} {index} appears twice."
        if fault or index is None:
            return faulty(
                row.line, f"{fault} No turn of '{name[:60]}' was read.", name=name or None
            )
        turns[index] = {k: v for k, v in row.values.items() if k not in (NAME_COLUMN, TURN_COLUMN)}
        for field, known in (row.spellings or {}).items():
            spellings.setdefault(field, {}).update(known)
    draft = draft_of(line, name, {}, [turns[index] for index in sorted(turns)])
    draft.flat_turns, draft.spellings = True, spellings
    return draft
