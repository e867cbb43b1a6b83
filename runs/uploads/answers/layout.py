"""Which column of a file of answers means what."""

import re
from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass

from datasets.reading import RowSource
from evalsite.core.cases.values import Values
from evalsite.core.snapshot import Snapshot
from evalsite.core.spec import YIELDING_COLUMNS, column_origins
from evalsite.errors import InvalidInput, suggest

ANSWER_NAMES = ("answer", "output", "response", "completion", "prediction", "actual_output")
# Each meaning's spellings, with those of a run's own exports. A dataset's field keeps its name.
LABELS = {
    "case": ("case", "test_case_name", "case_name", "name"),
    "target": ("target",),
    "repeat": ("repeat", "run_index"),
    "turn": ("turn", "turn_index"),
    "status": ("execution_status", "status"),
    "error": ("error",),
}
FIGURES = {
    "latency_ms": ("latency_ms", "exec_duration_ms"),
    "input_tokens": ("input_tokens",),
    "output_tokens": ("output_tokens",),
    "cost": ("cost",),
}
RESPONSE, DATA = "response::", "data::"


def flattened(values: Values) -> Values:
    """A line of a run's JSON Lines export, with the names that its CSV export has."""
    if not isinstance(values.get("columns"), dict):
        return values
    rest = {name: value for name, value in values.items() if name != "columns"}
    return rest | {RESPONSE + name: value for name, value in values["columns"].items()}


def folded(name: str) -> str:
    return re.sub(r"[\s_-]", "", name).casefold()


@dataclass
class Layout:
    """Each value is the name of a column of the file."""

    answer: str | None
    labels: dict[str, str]
    figures: dict[str, str]
    columns: dict[str, str]  # by the name of the suite's response column
    fields: dict[str, str]  # by the name of the dataset's field
    unread: list[str]
    messages: str | None = None  # whole conversations, in place of `answer`


def read_layout(source: RowSource, snapshot: Snapshot, answer_column: str | None) -> Layout:
    names = source.columns or list({name: None for row in source for name in flattened(row.values)})
    if not names:
        raise InvalidInput(source.problem("The file holds no answers."))
    header = _Header(names)
    answer = None
    if answer_column and not (answer := header.take([answer_column])):
        message = f"There is no column '{answer_column}'.{suggest(answer_column, names)}"
        raise InvalidInput(source.problem(message))
    fields = [field.name for field in snapshot.fields]
    # A field that the suite reads may be called `answer`, and hold the expected one.
    read = set(map(folded, snapshot.fields_read))
    is_asked = "messages" in map(folded, snapshot.request_fields)  # Then it is the question.
    messages = None if answer or is_asked else header.take(["messages"])
    taken = read | set(map(folded, fields)).intersection(YIELDING_COLUMNS)
    columns = header.take_each(
        {
            name: [RESPONSE + name] if folded(name) in taken else [RESPONSE + name, name]
            for name in column_origins(snapshot.requests)
            if name != "answer" or not answer
        }
    )
    answer = answer or columns.pop("answer", None) or _other_answer(header, read, source)
    layout = Layout(
        answer=answer,
        labels=header.take_each(LABELS, unless=set(map(folded, fields))),
        figures=header.take_each(FIGURES, unless=read),
        columns=columns,
        fields=header.take_each({name: [name, DATA + name] for name in fields}),
        unread=header.left,
        messages=None if answer else messages,
    )
    if not (answer or messages):
        layout.answer = _shared_answer(layout, source, names)
    return layout


def _other_answer(header: "_Header", read: set[str], source: RowSource) -> str | None:
    found = [header.take([name]) for name in ANSWER_NAMES if folded(name) not in read]
    if len(found := [name for name in found if name]) > 1:
        raise _ask_for_the_column(source, f"Both '{found[0]}' and '{found[1]}' may be the answer.")
    return found[0] if found else None


def _shared_answer(layout: Layout, source: RowSource, names: list[str]) -> str | None:
    """Where no column is plainly the answer. None if the suite's own columns are given."""
    if layout.columns.keys() - {"reasoning"}:
        return None
    field = next((name for name in layout.fields if folded(name) == "answer"), None)
    # Beside a case's name or question alone, it can be nothing else.
    if field and not layout.unread and len(layout.fields) + ("case" in layout.labels) == 2:
        return layout.fields.pop(field)
    if field:
        reason = f"'{field}' is a field of the cases, so it may hold the expected answer."
    else:
        reason = f"No column is called 'answer'. There are: {', '.join(names[:20])}."
    raise _ask_for_the_column(source, reason)


def _ask_for_the_column(source: RowSource, reason: str) -> InvalidInput:
    how = "`--answer-column` on the command line, or `answer_column` in the form or the API"
    return InvalidInput(source.problem(f"{reason} Name the column to score: {how}."))


class _Header:
    """Gives each column away once. Letter case, spaces and underscores don't matter."""

    def __init__(self, names: list[str]) -> None:
        self.left = list(names)

    def take(self, spellings: Iterable[str]) -> str | None:
        for spelling in spellings:
            alike = (name for name in self.left if folded(name) == folded(spelling))
            if name := spelling if spelling in self.left else next(alike, None):
                self.left.remove(name)
                return name
        return None

    def take_each(
        self, wanted: Mapping[str, Iterable[str]], unless: Container[str] = ()
    ) -> dict[str, str]:
        found = {
            meaning: self.take(each for each in spellings if folded(each) not in unless)
            for meaning, spellings in wanted.items()
        }
        return {meaning: name for meaning, name in found.items() if name}
