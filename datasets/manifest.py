"""The schema as it travels in a ZIP file's `manifest.json`, in DIAL's spelling."""

import msgspec

from evalsite.core.cases.values import FIELD_TYPES, Field, FieldType

MANIFEST_NAME = "manifest.json"
# The hidden sheet in which our workbooks carry the same entries, one to a row.
SCHEMA_SHEET = "evalsite schema"


class Entry(msgspec.Struct, rename="camel"):
    name: str
    type: str = "STRING"
    required: bool | None = None
    per_turn: bool | None = None
    description: str | None = None

    @classmethod
    def of(cls, field: Field) -> "Entry":
        return cls(
            field.name, field.type.upper(), field.required, field.per_turn, field.description
        )

    def field(self) -> Field:
        kind: FieldType = next((one for one in FIELD_TYPES if one == self.type.lower()), "string")
        required, per_turn = bool(self.required), bool(self.per_turn)
        return Field(self.name, kind, required, per_turn, self.description or "")


class Manifest(msgspec.Struct, rename="camel"):
    format_version: int = 1
    test_case_schema: list[Entry] | None = None
