"""Gives a draft's values the types and scopes of the schema."""

from datasets.cells import from_text
from datasets.files import FileStore
from datasets.importing.drafts import Draft
from datasets.importing.intake import Intake
from datasets.values import Field, Values


class Shaper:
    def __init__(self, intake: Intake, fields: list[Field], files: FileStore) -> None:
        self._intake, self._files = intake, files
        self._shared = [field.name for field in fields if not field.per_turn]
        self._file_fields = [field.name for field in fields if field.type in ("file", "any")]
        typed = [field for field in fields if field.type not in ("string", "file")]
        self._typed = [(field.name, field.type) for field in typed] if intake.is_text else []

    def shape(self, draft: Draft) -> tuple[Values, list[Values] | None]:
        data = self._typed_values(draft.data)
        if not draft.turns:
            return data, None
        turns = [self._typed_values(turn) for turn in draft.turns]
        return lift_shared(data, turns, self._shared) if draft.flat_turns else (data, turns)

    def _typed_values(self, values: Values) -> Values:
        if not self._typed and not self._file_fields:
            return values
        values = dict(values)
        for name, kind in self._typed:
            if name in values:
                values[name] = from_text(values[name], kind)
        for name in self._file_fields:
            if name in values:
                values[name] = self._intake.store_file(values[name], self._files)
        return values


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
