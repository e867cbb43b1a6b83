"""One row of a file of answers, as values."""

from typing import Any

from msgspec import Struct

from datasets.cells import check_nesting, guess
from datasets.reading import RowSource
from datasets.values import Values
from evalsite.errors import InvalidInput
from evalsite.jsontext import as_text
from runs.uploads.answers.layout import Layout
from runs.uploads.trials import CEILINGS
from suites.spec import ColumnSpec
from suites.values import convert, preview

# Under these, what a run's export has as `error` is a metric's, and the answer is sound.
_ANSWERED = ("scored", "metric_error", "pending")
_NO_ERROR = (None, "", False)


class Answer(Struct, omit_defaults=True):
    text: str = ""
    columns: Values = {}
    figures: dict[str, Any] = {}
    error: str | None = None


class RowReader:
    """Its methods raise ValueError, with words for the user."""

    def __init__(self, source: RowSource, layout: Layout, specs: dict[str, ColumnSpec]) -> None:
        self._is_text = source.is_text
        self._layout = layout
        self._types = {"tool_calls": "array"} | {name: spec.type for name, spec in specs.items()}

    def label(self, values: Values, meaning: str) -> str:
        value = values.get(self._layout.labels.get(meaning, ""))
        return "" if value is None else as_text(value).strip()

    def number(self, values: Values, meaning: str) -> int | None:
        text = self.label(values, meaning)
        return _typed(text, "integer", self._layout.labels[meaning]) if text else None

    def answer(self, values: Values) -> Answer:
        try:
            check_nesting(values)
        except InvalidInput as error:
            raise ValueError(str(error)) from None
        layout = self._layout
        text = values.get(layout.answer) if layout.answer else None
        columns = {
            name: self._column(name, values[column])
            for name, column in layout.columns.items()
            if values.get(column) is not None
        }
        figures = {
            name: _figure(name, values[column], column)
            for name, column in layout.figures.items()
            if values.get(column) is not None and as_text(values[column]).strip()
        }
        return Answer("" if text is None else as_text(text), columns, figures, self._error(values))

    def _error(self, values: Values) -> str | None:
        text = self.label(values, "error")
        if self.label(values, "status") in _ANSWERED or guess(text) in _NO_ERROR:
            return None
        return text

    def _column(self, name: str, value: Any) -> Any:
        if kind := self._types.get(name):
            return _typed(value, kind, self._layout.columns[name])
        return guess(value) if self._is_text else value


def _figure(name: str, value: Any, column: str) -> Any:
    number = _typed(value, "integer" if name.endswith("_tokens") else "number", column)
    if not 0 <= number <= CEILINGS[name]:
        raise ValueError(f"In '{column}', {preview(value)} is not from 0 to {CEILINGS[name]:,.0f}.")
    return number


def _typed(value: Any, kind: str, column: str) -> Any:
    try:
        return convert(value, kind)
    except ValueError as error:
        hint = " Write it as 1234.5, with no unit or comma." if kind == "number" else ""
        raise ValueError(f"In '{column}', {error}{hint}") from None
