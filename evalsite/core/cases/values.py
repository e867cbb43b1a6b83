"""Fields and cases as plain values, for code that needs no database."""

from hashlib import blake2b
from typing import Any, Literal, get_args

import msgspec

from evalsite.jsontext import as_text

FieldType = Literal["string", "integer", "number", "boolean", "object", "array", "file", "any"]
FIELD_TYPES: tuple[FieldType, ...] = get_args(FieldType)
Values = dict[str, Any]
# How values were written, where JSON writes them otherwise: `{"price": {"19.9": "19.90"}}`.
# They go by field and value, so they follow a turn that moves and lapse when a value is edited.
Spellings = dict[str, dict[str, str]]

# The columns of a file that are not fields.
NAME_COLUMN = "testCaseName"
TURN_COLUMN = "turnIndex"
# Inline, `name` and `turns` are reserved, so fields with those names go under this key.
FIELDS_KEY = "$data"
SPELLINGS_KEY = "$spellings"


class Field(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """A column of a dataset. `any` is for one whose values are of several types."""

    name: str
    type: FieldType = "string"
    required: bool = False
    per_turn: bool = False
    description: str = ""


class CaseValue(msgspec.Struct):
    """One revision of a case. `id` is the stored revision's, or 0 if it is not stored."""

    id: int
    name: str
    data: Values
    turns: list[Values] | None = None
    spellings: Spellings | None = None

    def turn_data(self) -> list[Values]:
        """What each turn sees: the shared values under its own. One item if there are no turns."""
        if not self.turns:
            return [self.data]
        return [{**self.data, **turn} for turn in self.turns]

    def spelling_of(self, field: str, value: Any) -> str | None:
        """The text that the user wrote for this value, if it is not the value's own."""
        known = self.spellings.get(field) if self.spellings else None
        if not known or value is None:
            return None
        if found := known.get(spelling_key(value)):
            return found
        if isinstance(value, bool) and (opposite := known.get(spelling_key(not value))):
            return str(value).upper() if opposite.isupper() else str(value)
        return None

    def text_of(self, field: str, value: Any) -> str:
        return self.spelling_of(field, value) or as_text(value)

    def as_written(self) -> "CaseValue":
        """The case with the user's text in place of each value that has a spelling."""
        if not self.spellings:
            return self
        data, *turns = (
            {field: self.spelling_of(field, value) or value for field, value in part.items()}
            for part in (self.data, *(self.turns or ()))
        )
        return CaseValue(self.id, self.name, data, turns or None)

    def spellings_in_use(self) -> Spellings:
        used: Spellings = {}
        for field in sorted(self.spellings or ()):
            for part in (self.data, *(self.turns or ())):
                if text := self.spelling_of(field, part.get(field)):
                    spell(used, field, part[field], text)
        return used


def spelling_key(value: Any) -> str:
    if isinstance(value, bool):
        return "true" if value else "false"
    text = as_text(value)
    return text if len(text) <= 40 else blake2b(ascii(text).encode(), digest_size=8).hexdigest()


def spell(spellings: Spellings, field: str, value: Any, text: str) -> None:
    """Record that the value was written as this text."""
    spellings.setdefault(field, {})[spelling_key(value)] = text
