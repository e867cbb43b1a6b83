"""The first pass over incoming cases, which finds their fields, and the schema that follows."""

from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import replace

from datasets import config
from datasets.cells import type_of_text
from datasets.importing.drafts import Draft
from datasets.importing.intake import Intake
from datasets.validation import TYPE_OF, check_fields
from datasets.values import Field, FieldType, Values
from evalsite.errors import InvalidInput, TooLarge


@dataclass
class Column:
    types: set[FieldType] = field(default_factory=set)
    per_turn: bool = False


class Survey:
    def __init__(self, intake: Intake) -> None:
        self._intake = intake
        self._is_text = intake.is_text
        self.columns = {name: Column() for name in intake.columns}
        self.case_count = 0
        self._flat_turn_columns: set[str] = set()
        self._check_names(intake.columns, None)
        limit = config.max_cases()
        for draft in intake.drafts:
            if draft.fault:
                continue
            self.case_count += 1
            if self.case_count > limit:
                message = f"There are more than {limit:,} cases, which is the limit."
                raise TooLarge(intake.problem(message, draft.place))
            try:
                self._see(draft)
            except TooLarge as error:
                raise TooLarge(intake.problem(str(error), draft.place)) from None
        if not any(column.per_turn for column in self.columns.values()):
            for name in self._flat_turn_columns:
                self.columns[name].per_turn = True

    def _see(self, draft: Draft) -> None:
        self._see_values(draft.data, draft.place)
        if not (turns := draft.turns):
            return
        for turn in turns:
            self._see_values(turn, draft.place)
        for name in {name for turn in turns for name in turn}:
            if draft.flat_turns:
                self._flat_turn_columns.add(name)
            if not draft.flat_turns or any(turn.get(name) != turns[0].get(name) for turn in turns):
                self.columns[name].per_turn = True

    def _see_values(self, values: Values, place: int) -> None:
        for name, value in values.items():
            if (column := self.columns.get(name)) is None:
                column = self._new_column(name, place)
            if value is not None and not (type(value) is str and "string" in column.types):
                column.types.add(self._type_of(value, place))

    def _new_column(self, name: Any, place: int) -> Column:
        if not isinstance(name, str):
            message = f"A field's name must be text: put {name} in quotes."
            raise InvalidInput(self._intake.problem(message, place))
        self._check_names([name], place)
        if len(self.columns) >= config.MAX_FIELDS:
            raise TooLarge(f"There are more than {config.MAX_FIELDS} fields, which is the limit.")
        return self.columns.setdefault(name, Column())

    def _check_names(self, names: list[str], place: int | None) -> None:
        for problem in check_fields([Field(name) for name in names]):
            at = 1 if place is None else place
            raise InvalidInput(self._intake.problem(problem.message, at))

    def _type_of(self, value: Any, place: int) -> FieldType:
        if self._intake.brings_file(value):
            return "file"
        if self._is_text:
            return type_of_text(value)
        if type(value) not in TYPE_OF:
            message = f"'{value}' is not a JSON value. Put it in quotes."
            raise InvalidInput(self._intake.problem(message, place))
        return TYPE_OF[type(value)]

    def found_fields(self) -> list[Field]:
        """The schema that came with the cases, and then the columns that it does not have."""
        given = self._intake.fields or []
        known = {each.name for each in given}
        return given + [
            Field(name, self._common_type(column.types), per_turn=column.per_turn)
            for name, column in self.columns.items()
            if name not in known
        ]

    def _common_type(self, types: set[FieldType]) -> FieldType:
        if len(types) == 1:
            return next(iter(types))
        if types == {"integer", "number"}:
            return "number"
        return "string" if self._is_text or types <= {"string", "file"} else "any"

    def joined_to(self, declared: list[Field]) -> list[Field]:
        """The schema when cases are added: it only grows, and a file may widen its fields."""
        found = {each.name: each for each in self.found_fields()}
        if not declared:
            return list(found.values())
        if self._intake.source:
            declared = [_widened(each, found.get(each.name, each)) for each in declared]
        known = {each.name for each in declared}
        new = [replace(each, required=False) for each in found.values() if each.name not in known]
        return declared + new

    def in_place_of(self, declared: list[Field]) -> list[Field]:
        """The schema when all cases are replaced: the file's, with the settings that still suit."""
        if self._intake.fields is not None:
            return self.found_fields()
        before = {each.name: each for each in declared}
        return [self._kept(before.get(each.name), each) for each in self.found_fields()]

    def _kept(self, old: Field | None, new: Field) -> Field:
        if old is None:
            return new
        types = self.columns[new.name].types
        suits = (
            old.type == "any"
            or types <= ({"integer", "number"} if old.type == "number" else {old.type})
            or (old.type == "file" and new.type == "string")
            or (old.type == "string" and self._is_text and new.type != "file")
        )
        kind = old.type if suits else new.type
        return replace(old, type=kind, per_turn=old.per_turn or new.per_turn)


def _widened(old: Field, new: Field) -> Field:
    kind = new.type if (old.type, new.type) == ("integer", "number") else old.type
    return replace(old, type=kind, per_turn=old.per_turn or new.per_turn)
