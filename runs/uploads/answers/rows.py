"""One row of a file of answers, as values."""

import re
import unicodedata
from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from datasets.reading import Row, RowSource
from evalsite.core.agents.recorded import read_conversation, steps_of
from evalsite.core.cases.cells import (
    cell_value,
    check_nesting,
    guess,
    is_ambiguous_number,
    number_in,
    with_decimal_point,
)
from evalsite.core.cases.values import Values, spelling_key
from evalsite.core.metrics.literals import read_literal
from evalsite.core.spec import ColumnSpec
from evalsite.core.templating.values import convert, preview
from evalsite.core.transcript import Message
from evalsite.errors import InvalidInput
from evalsite.jsontext import as_text, storable
from runs.uploads.answers.layout import Layout
from runs.uploads.trials import CEILINGS

# Under these, what a run's export has as `error` is a metric's, and the answer is sound.
_ANSWERED = ("scored", "metric_error", "pending")
_NO_ERROR = (None, "", False)
_NO_FIGURE = ("", "-", "–", "—", "na", "n/a", "#n/a", "nan", "null", "none", "unknown")
_IN_THOUSANDS = re.compile(r"[1-9][0-9]{0,2}(?:[.,\s][0-9]{3})+")
# The unit that a figure is in anyway.
_OWN_UNIT = {"cost": r"^(?:US)?\$|^USD|\$$|USD$", "latency_ms": r"ms$"}


class Answer(Struct, omit_defaults=True):
    text: str = ""
    columns: Values = {}
    figures: dict[str, Any] = {}
    error: str | None = None
    messages: list[Message] = []


class RowReader:
    """Its methods raise ValueError, with words for the user."""

    def __init__(self, source: RowSource, layout: Layout, specs: dict[str, ColumnSpec]) -> None:
        self.unread_figures = 0
        self.first_unread = ""
        self._is_text = source.is_text
        self._has_decimal_commas = source.has_decimal_commas
        self._layout = layout
        self._types = {"tool_calls": "array"} | {name: spec.type for name, spec in specs.items()}

    def label(self, values: Values, meaning: str) -> str:
        value = values.get(self._layout.labels.get(meaning, ""))
        return "" if value is None else as_text(value).strip()

    def number(self, values: Values, meaning: str) -> int | None:
        text = self.label(values, meaning)
        return _typed(text, "integer", self._layout.labels[meaning]) if text else None

    def respelt(self, row: Row) -> Values:
        """An answer is its text, as `3.10` in JSON. A figure is its number, which a cell rounds."""
        spellings = row.spellings or {}
        if self._is_text:
            figures = spellings.keys() & set(self._layout.figures.values())
            return {column: next(iter(spellings[column])) for column in figures}
        answer = self._layout.answer or ""
        text = spellings.get(answer, {}).get(spelling_key(row.values.get(answer)))
        return {answer: text} if text else {}

    def answer(self, values: Values, line: int) -> Answer:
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
        figures = dict(self._figures(values, line))
        answer = Answer(
            "" if text is None else as_text(text), columns, figures, self._error(values)
        )
        if layout.messages and not answer.error:
            written = values.get(layout.messages)
            answer.messages = read_conversation(
                read_literal(written) if isinstance(written, str) else written
            )
            steps_of(answer.messages)
        return answer

    def _figures(self, values: Values, line: int) -> Iterator[tuple[str, Any]]:
        """They are optional, so a text that is no figure does not cost the file its answers."""
        for name, column in self._layout.figures.items():
            value = values.get(column)
            if as_text(value).strip().lower() in _NO_FIGURE:
                continue
            try:
                yield name, _figure(name, self._plain_figure(name, value, column), column)
            except ValueError as error:
                if not isinstance(value, str):
                    raise
                self.unread_figures += 1
                self.first_unread = self.first_unread or storable(f"Line {line}: {error}")

    def _error(self, values: Values) -> str | None:
        text = self.label(values, "error")
        if self.label(values, "status") in _ANSWERED or guess(text) in _NO_ERROR:
            return None
        return text

    def _column(self, name: str, value: Any) -> Any:
        kind = self._types.get(name)
        if self._is_text and kind in (None, "array", "object"):
            read = cell_value(value)
            value = read if kind is None or isinstance(read, dict | list) else value
        elif self._has_decimal_commas and kind == "number" and not is_ambiguous_number(value):
            value = with_decimal_point(value)
        return _typed(value, kind, self._layout.columns[name]) if kind else value

    def _plain_figure(self, name: str, value: Any, column: str) -> Any:
        """A figure as a region or a cell's format writes it: `0,25`, `1,200`, `$0.25`, `830 ms`."""
        if not isinstance(value, str):
            return value
        text = re.sub(_OWN_UNIT.get(name, "tokens$"), "", value.strip()).strip()
        text = re.sub(r"(?<=[0-9])\s(?=[0-9]{3})", "", unicodedata.normalize("NFKC", text))
        if name.endswith("_tokens"):
            return re.sub(r"\D", "", text) if _IN_THOUSANDS.fullmatch(text) else text
        if self._has_decimal_commas and is_ambiguous_number(text):
            raise ValueError(
                f"In '{column}', {preview(value)} may be thousands or a decimal. Write it with no "
                "separator, or with another number of decimals."
            )
        if re.fullmatch(r"[0-9.,\s]+", text) and (number := number_in(text)) is not None:
            return number
        return with_decimal_point(text)


def _figure(name: str, value: Any, column: str) -> Any:
    number = _typed(value, "integer" if name.endswith("_tokens") else "number", column)
    if not 0 <= number <= CEILINGS[name]:
        raise ValueError(f"In '{column}', {preview(value)} is not from 0 to {CEILINGS[name]:,.0f}.")
    return number


def _typed(value: Any, kind: str, column: str) -> Any:
    try:
        return convert(value, kind)
    except ValueError as error:
        hint = " Write it as 1234.5, with no unit." if kind == "number" else ""
        raise ValueError(f"In '{column}', {error}{hint}") from None
