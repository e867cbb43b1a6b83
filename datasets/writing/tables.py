"""Cases as rows of a table, and an account of what a table can't hold."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from datasets.writing.spreadsheets import XLSX_MAX_TEXT
from evalsite.core.cases.cells import from_text, type_of_text
from evalsite.core.cases.values import NAME_COLUMN, TURN_COLUMN, CaseValue, Field, FieldType, Values
from evalsite.errors import TooLarge

_LOSSES = {
    "empty": "Empty text and null are written as empty cells, which import as absent values",
    "file": "Files are not included, only their names (a ZIP export has them)",
    "type": "Some values will import as another type, though with the same text",
    "scope": "A turn's own value hides the one that the turns share",
    "header": "Spaces around a field's name are dropped on import",
}


class Table:
    """Goes through the cases once to learn the columns and the losses, before any row is sent."""

    def __init__(self, cases: Iterable[CaseValue], fields: list[Field], *, typed: bool) -> None:
        """`typed` is for a workbook, which carries its schema. A CSV file has only text."""
        self._typed = typed
        self._types: dict[str, FieldType] = {field.name: field.type for field in fields}
        self._losses: dict[str, Counter[str]] = {kind: Counter() for kind in _LOSSES}
        self._seen: dict[str, set[FieldType]] = {}
        for case in cases:
            self._see(case)
        self.columns = list(self._types)
        self.header = [NAME_COLUMN, TURN_COLUMN, *self.columns]
        self._losses["header"].update(name for name in self.columns if name != name.strip())
        if not typed:
            self._losses["type"].update(filter(self._changes_type, self._seen))

    def rows(self, cases: Iterable[CaseValue]) -> Iterator[list[Any]]:
        for case in cases:
            for index, values in enumerate(case.as_written().turn_data()):
                cells = [self._cell(values.get(name)) for name in self.columns]
                yield [case.name, index if case.turns else None, *cells]

    def warnings(self) -> list[str]:
        return [
            f"{_LOSSES[kind]}: {', '.join(map(repr, names))}."
            for kind, names in self._losses.items()
            if names
        ]

    def _cell(self, value: Any) -> Any:
        # A sheet's number has 15 digits, and no difference between 1 and 1.0.
        if self._typed and type(value) is float:
            is_lost = value.is_integer() or float(f"{value:.15g}") != value
            return repr(value) if is_lost else value
        return value

    def _see(self, case: CaseValue) -> None:
        self._see_values(case, case.data)
        for turn in case.turns or ():
            self._see_values(case, turn)
            self._losses["scope"].update(k for k in turn if case.data.get(k, turn[k]) != turn[k])

    def _see_values(self, case: CaseValue, values: Values) -> None:
        for name, value in values.items():
            kind = self._types.setdefault(name, "any")
            if value is None or value == "":
                self._losses["empty"][name] += 1
            elif kind == "file":
                self._losses["file"][name] += 1
            elif self._typed:
                self._see_typed_cell(case, name, value)
            elif "string" not in (seen := self._seen.setdefault(name, set())):
                seen.add(type_of_text(case.text_of(name, value)))

    def _see_typed_cell(self, case: CaseValue, name: str, value: Any) -> None:
        if len(text := case.text_of(name, value)) > XLSX_MAX_TEXT:
            raise TooLarge(
                f"In the case '{case.name}', '{name}' has {len(text):,} characters, and a "
                f"spreadsheet cell holds at most {XLSX_MAX_TEXT:,}. Export in another format."
            )
        back = from_text(text, self._types[name])
        if back != value or isinstance(back, str) != isinstance(value, str):
            self._losses["type"][name] += 1

    def _changes_type(self, name: str) -> bool:
        seen, kind = self._seen[name], self._types[name]
        numeric = seen <= {"integer", "number"}
        if kind == "string":
            return numeric or (len(seen) == 1 and "string" not in seen)
        return not numeric if kind in ("integer", "number") else seen != {kind}
