"""Whether a case suits its schema. One that does not is stored, marked and left out of runs."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

from evalsite.core.cases import config
from evalsite.core.cases.conversations import EXPECTED_OUTPUT, INPUT, messages_fault
from evalsite.core.cases.values import NAME_COLUMN, TURN_COLUMN, Field, FieldType, Values
from evalsite.errors import Path, Problem
from evalsite.jsontext import storable

TYPE_OF: dict[type, FieldType] = {
    str: "string",
    int: "integer",
    float: "number",
    bool: "boolean",
    dict: "object",
    list: "array",
}
IN_WORDS = {
    "string": "text",
    "integer": "a whole number",
    "number": "a number",
    "boolean": "true or false",
    "object": "an object",
    "array": "an array",
    "file": "a file of this dataset",
}


def has_type(value: Any, wanted: FieldType) -> bool:
    """Null suits every type. A file's value is its reference, which is text."""
    found = TYPE_OF.get(type(value))
    if found == wanted or value is None or wanted == "any":
        return True
    if (found, wanted) == ("number", "integer"):
        return bool(value.is_integer())
    return (found, wanted) in (("integer", "number"), ("string", "file"))


class Validator:
    def __init__(self, fields: list[Field], has_file: Callable[[str], bool]) -> None:
        self._fields = {field.name: field for field in fields}
        self._required = [field for field in fields if field.required]
        self._has_file = has_file
        self._plain = {
            field.name: kind
            for field in fields
            for kind, name in TYPE_OF.items()
            if name == field.type and field.name != INPUT
        }

    def suits_schema(self, data: Values, turns: list[Values] | None) -> bool:
        """Leaves the limit on turns aside, since that is a setting and may change."""
        if not turns and not self._required:
            plain = self._plain.get
            for name, value in data.items():
                if plain(name) is not type(value):
                    break
            else:
                return True
        return next(self._schema_problems(data, turns), None) is None

    def problems(self, data: Values, turns: list[Values] | None) -> list[Problem]:
        found = list(self._schema_problems(data, turns))
        if turns and len(turns) > (limit := config.max_turns()):
            message = f"It has {len(turns)} turns, and the limit is {limit}."
            found.append(Problem(message, ("turns",), "TOO_MANY_TURNS"))
        return found

    def _schema_problems(self, data: Values, turns: list[Values] | None) -> Iterator[Problem]:
        yield from self._value_problems(data, ("data",), "")
        for index, turn in enumerate(turns or ()):
            yield from self._value_problems(turn, ("turns", index), f" in turn {index + 1}")
        yield from self._scope_problems(turns or [])
        for field in self._required:
            name = field.name
            if turns and field.per_turn:
                for index, turn in enumerate(turns):
                    if turn.get(name, data.get(name)) is None:
                        message = f"'{name}' is required in turn {index + 1}."
                        yield Problem(message, ("turns", index, name), "REQUIRED")
            elif data.get(name) is None:
                yield Problem(f"'{name}' is required.", ("data", name), "REQUIRED")

    def _scope_problems(self, turns: list[Values]) -> Iterator[Problem]:
        own: dict[str, list[int]] = {}
        for index, turn in enumerate(turns):
            for name in turn:
                if name in self._fields and not self._fields[name].per_turn:
                    own.setdefault(name, []).append(index)
        for name, (first, *others) in own.items():
            odd = next((at for at in others if turns[at][name] != turns[first][name]), None)
            fault = f"has a value of its own in turn {first + 1}."
            if odd is not None:
                fault = (
                    f"differs between turns {first + 1} and {odd + 1}. "
                    "Give them one value, or make the field per turn."
                )
            message = f"'{name}' is shared by all turns, but {fault}"
            yield Problem(message, ("turns", first, name), "INVALID_SCOPE")

    def _value_problems(self, values: Values, path: Path, turn: str) -> Iterator[Problem]:
        for name, value in values.items():
            field, place = self._fields.get(name), (*path, name)
            if field is None:
                continue  # the value of a removed field, which is kept
            if turn and not field.per_turn:
                continue  # `_scope_problems` tells it once for all turns
            if not self._suits(value, field):
                yield Problem(f"'{name}'{turn} must be {IN_WORDS[field.type]}.", place, "TYPE")
        yield from _item_problems(values, path)

    def _suits(self, value: Any, field: Field) -> bool:
        if field.type == "file" and isinstance(value, str):
            return self._has_file(value)
        return has_type(value, field.type)


def _item_problems(values: Values, path: Path) -> Iterator[Problem]:
    item = values.get(INPUT)
    if not isinstance(item, dict) or "messages" not in item:
        return
    if fault := messages_fault(item["messages"]):
        yield Problem(f"In '{INPUT}', {fault}.", (*path, INPUT), "MESSAGES")
    expected = values.get(EXPECTED_OUTPUT)
    if expected and isinstance(expected, list) and (fault := messages_fault(expected)):
        yield Problem(f"In '{EXPECTED_OUTPUT}', {fault}.", (*path, EXPECTED_OUTPUT), "MESSAGES")


def name_fault(name: str) -> str | None:
    """Why this can't name a case or a field, or None if it can."""
    if not name.strip():
        return "it is empty"
    if len(name) > config.MAX_NAME_LENGTH:
        return f"it is longer than {config.MAX_NAME_LENGTH} characters"
    if not name.isprintable() and storable(name) != name:
        return "it holds a character that can't be stored"
    return None


def check_fields(fields: list[Field]) -> list[Problem]:
    """What is wrong with a schema itself. Paths start at the field's index."""
    if len(fields) > config.MAX_FIELDS:
        return [Problem(f"There are {len(fields):,} fields; the limit is {config.MAX_FIELDS}.")]
    problems = []
    seen: Counter[str] = Counter()
    for index, field in enumerate(fields):
        seen[field.name] += 1
        fault = name_fault(field.name)
        if field.name.lower() in (NAME_COLUMN.lower(), TURN_COLUMN.lower()):
            fault = "files use that column for something else"
        elif seen[field.name] == 2:
            fault = "another field has that name"
        if fault:
            shown = storable(field.name[:60])
            problems.append(Problem(f"A field can't be named '{shown}': {fault}.", (index, "name")))
    return problems
