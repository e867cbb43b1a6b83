"""Fields and cases as plain values, for code that needs no database."""

from typing import Any, Literal, get_args

import msgspec

FieldType = Literal["string", "integer", "number", "boolean", "object", "array", "file", "any"]
FIELD_TYPES: tuple[FieldType, ...] = get_args(FieldType)
Values = dict[str, Any]

# The columns of a file that are not fields.
NAME_COLUMN = "testCaseName"
TURN_COLUMN = "turnIndex"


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

    def turn_data(self) -> list[Values]:
        """What each turn sees: the shared values under its own. One item if there are no turns."""
        if not self.turns:
            return [self.data]
        return [{**self.data, **turn} for turn in self.turns]
