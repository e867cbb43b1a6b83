"""One chip of the run condition: tests on fields, joined by And or Or."""

import csv
from dataclasses import dataclass
from io import StringIO
from typing import Any

import msgspec
from django.http import QueryDict

from evalsite.core.cases.cells import from_text
from evalsite.core.cases.filters import (
    OPERATOR_LABELS,
    OPERATORS,
    WITH_LIST,
    WITHOUT_VALUE,
    Condition,
    check_filter,
    filterable,
)
from evalsite.core.cases.values import NAME_COLUMN, Field, FieldType
from evalsite.core.documents.shape import convert_document
from evalsite.errors import InvalidInput
from evalsite.jsontext import as_text, storable
from suites.forms.rows import read_value

MAX_TESTS = 20


@dataclass
class Test:
    field: str
    kind: FieldType
    op: Any
    text: str

    def __post_init__(self) -> None:
        if self.op not in OPERATORS[self.kind]:
            self.op = OPERATORS[self.kind][0]

    @property
    def operators(self) -> dict[str, str]:
        return {op: OPERATOR_LABELS[op] for op in OPERATORS[self.kind]}

    @property
    def control(self) -> str:
        if self.op in WITHOUT_VALUE:
            return "none"
        return "list" if self.op in WITH_LIST else "boolean" if self.kind == "boolean" else "text"

    def condition(self) -> Condition:
        value: Any = None
        if self.control == "list":
            items = next(csv.reader([self.text.replace("\n", " ")], skipinitialspace=True), [])
            value = [self._typed(item.strip()) for item in items] or None
        elif self.control != "none" and self.text:
            value = self._typed(self.text)
        return Condition(field=self.field, op=self.op, value=value)

    def _typed(self, text: str) -> Any:
        return from_text(text, self.kind) if self.kind in ("integer", "number", "boolean") else text


class ChipEditor:
    """A chip with groups inside groups, which only a file or the API makes, is edited as JSON."""

    def __init__(self, fields: list[Field], chip: Condition | None) -> None:
        self._fields = fields
        self._types = filterable(fields)
        self.names = {name: "Name" if name == NAME_COLUMN else name for name in self._types}
        members = (chip.all or chip.any or [chip]) if chip else []
        is_flat = all(member.field for member in members)
        self.json = "" if is_flat else msgspec.json.format(msgspec.json.encode(chip)).decode()
        self.join = "all" if chip and chip.all else "any"
        self.tests = [self._test(m.field or "", m.op, _written(m)) for m in members if is_flat]
        if not members:
            self.tests = [self._test(fields[0].name if fields else NAME_COLUMN, "", "")]

    def _test(self, field: str, op: str, text: str) -> Test:
        field = field if field in self._types else NAME_COLUMN
        return Test(field, self._types[field], op, text)

    def read(self, data: QueryDict) -> None:
        self.json = data.get("json", "")
        self.join = "all" if data.get("join") == "all" else "any"
        rows = zip(*(data.getlist(key) for key in ("field", "op", "value")), strict=False)
        self.tests = [self._test(field, op, storable(text)) for field, op, text in rows]
        removed = data.get("remove")
        self.tests = [test for index, test in enumerate(self.tests) if str(index) != removed]
        if "add" in data and 0 < len(self.tests) < MAX_TESTS:
            self.tests.append(self._test(self.tests[-1].field, self.tests[-1].op, ""))

    def chip(self) -> Condition:
        if self.json:
            chip = convert_document(read_value(self.json), Condition)
        elif len(self.tests) == 1:
            chip = self.tests[0].condition()
        else:
            group: dict[str, Any] = {self.join: [test.condition() for test in self.tests]}
            chip = Condition(**group)
        if problems := check_filter(chip, self._fields):
            raise InvalidInput(*(problem.message for problem in problems))
        return chip


def _written(test: Condition) -> str:
    if test.op in WITH_LIST and isinstance(test.value, list):
        csv.writer(text := StringIO(), lineterminator="").writerow(map(as_text, test.value))
        return text.getvalue()
    return "" if test.value is None else as_text(test.value)
