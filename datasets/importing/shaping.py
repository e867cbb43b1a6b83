"""Gives a draft's values the types and scopes of the schema."""

from typing import Any

from datasets.files import FileStore
from datasets.importing.drafts import Draft
from datasets.importing.incoming import IncomingCases
from evalsite.core.cases.cells import (
    from_text,
    is_ambiguous_number,
    spelling_in,
    with_decimal_point,
)
from evalsite.core.cases.values import CaseValue, Field, FieldType, Spellings, Values, spell


class Shaper:
    def __init__(self, incoming: IncomingCases, fields: list[Field], files: FileStore) -> None:
        self._incoming, self._files = incoming, files
        self._is_text, self._has_decimal_commas = incoming.is_text, incoming.has_decimal_commas
        self._shared = [field.name for field in fields if not field.per_turn]
        self._file_fields = [field.name for field in fields if field.type in ("file", "any")]
        self._types = {field.name: field.type for field in fields}
        typed = [field.name for field in fields if field.type not in ("string", "file")]
        self._typed = typed if self._is_text else []

    def shape(self, draft: Draft) -> CaseValue:
        spellings = {} if self._is_text else draft.spellings or {}
        data, turns = self._typed_values(draft.data, draft, spellings), None
        if draft.turns:
            turns = [self._typed_values(turn, draft, spellings) for turn in draft.turns]
            if draft.flat_turns:
                data, turns = lift_shared(data, turns, self._shared)
        return CaseValue(0, draft.name or "", data, turns, spellings)

    def _typed_values(self, values: Values, draft: Draft, spellings: Spellings) -> Values:
        formatted = draft.spellings if self._is_text else None
        if not self._typed and not self._file_fields and not formatted:
            return values
        values = dict(values)
        for name in dict.fromkeys([*self._typed, *formatted]) if formatted else self._typed:
            if (cell := values.get(name)) is None:
                continue
            kind = self._types.get(name, "string")
            held = draft.held_under(name, cell) if formatted else None
            value = values[name] = self._value(cell, held, kind)
            if text := (cell if held and value != cell else spelling_in(cell, value)):
                spell(spellings, name, value, text)
        for name in self._file_fields:
            if name in values:
                values[name] = self._incoming.store_file(name, values[name], self._files)
        return values

    def _value(self, cell: str, held: str | None, kind: FieldType) -> Any:
        """`held` is the number or the ISO date that a sheet has under the text that it shows."""
        if (
            held is not None
            and isinstance(from_text(held, "number"), str)
            and kind in ("string", "any")
        ):
            return held
        if kind not in ("integer", "number"):
            return from_text(cell, kind)
        if self._has_decimal_commas and is_ambiguous_number(cell):
            return cell
        plain = with_decimal_point(cell) if self._has_decimal_commas else held or cell
        return cell if isinstance(value := from_text(plain, kind), str) else value


def lift_shared(
    data: Values, turns: list[Values], shared: list[str]
) -> tuple[Values, list[Values]]:
    """Move each shared field's value out of the turns, where they all agree on it."""
    data, turns = dict(data), [dict(turn) for turn in turns]
    for name in shared:
        found = [values[name] for values in (data, *turns) if name in values]
        if found and all(each == found[0] and type(each) is type(found[0]) for each in found):
            data[name] = found[0]
            for turn in turns:
                turn.pop(name, None)
    return data, turns
