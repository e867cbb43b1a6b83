"""From a result back to the data."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from django.db import transaction
from msgspec import UNSET

from datasets.files import FileStore, file_name
from datasets.models import Case, Dataset
from datasets.services import add_case, add_file, create_dataset, edit_case, find_dataset
from datasets.services.cases import free_name
from evalsite.core.cases.values import CaseValue, Values
from evalsite.errors import Conflict, InvalidInput, NotFound, Problem
from runs.models import Run
from runs.records import fingerprint
from runs.review.answers import Answer

EXPECTED_FIELD = "expected_output"
OBSERVED_FIELD = "observed_output"
# How the metrics' inputs for a reference value begin.
_REFERENCE_INPUTS = ("ground_truth", "expected", "reference")
_ANSWER_INPUTS = ("actual", "answer", "response", "tool")


class Expectation(NamedTuple):
    """A case's field, and the response column that a metric holds against it."""

    field: str
    column: str


def expectations(run: Run) -> list[Expectation]:
    return list(dict.fromkeys(_expectations(run))) or [Expectation(EXPECTED_FIELD, "answer")]


def _expectations(run: Run) -> Iterator[Expectation]:
    for metric in run.frozen.metrics:
        columns = [
            each.source.response
            for name, each in metric.inputs.items()
            if name.startswith(_ANSWER_INPUTS) and each.source.response is not UNSET
        ]
        for name, each in metric.inputs.items():
            field = each.source.data
            is_reference = name.startswith(_REFERENCE_INPUTS) and field is not UNSET
            if is_reference and columns and field not in run.frozen.request_fields:
                yield Expectation(str(field), columns[0])


def accept_answer(answer: Answer, *, actor: str, field: str = "") -> tuple[Case, str]:
    """Make the answer what its case expects from now on. Gives the case, and the field."""
    run, dataset = answer.run, answer.run.dataset
    if dataset.archived:
        raise Conflict(f"The dataset '{dataset}' was deleted, so its cases can't be changed.")
    expectation = _expectation(run, field)
    asked = run.frozen.request_fields
    is_shared = any(f.name == expectation.field and not f.per_turn for f in dataset.fields)

    def edit(case: CaseValue) -> None:
        if fingerprint(case, asked) != fingerprint(answer.case, asked):
            raise Conflict(f"The case '{case.name}' now asks something else than this answers.")
        _write(case, answer, expectation, is_shared=is_shared)

    number = Case.objects.values_list("number", flat=True).get(pk=answer.case.id)
    if not dataset.cases_at().filter(number=number).exists():
        raise Conflict(f"The case '{answer.case.name}' is no longer in its dataset.")
    return edit_case(dataset, number, edit, actor=actor), expectation.field


def add_as_case(
    answer: Answer, dataset_name: str, *, actor: str, field: str = "", name: str = ""
) -> tuple[Case, str]:
    """Add the case, with its answer, to a public dataset, which is created if need be.

    The answer may be wrong, so it becomes a reference only if `field` says so.
    """
    run, old = answer.run, answer.case
    expectation = _expectation(run, field)
    if not field:
        expectation = expectation._replace(field=OBSERVED_FIELD)
    with transaction.atomic():
        try:
            dataset = find_dataset(run.project, dataset_name.strip())
        except NotFound:
            dataset = create_dataset(run.project, dataset_name, actor=actor)
        data, *turns = (_with_files(run, each, dataset) for each in (old.data, *(old.turns or ())))
        case = CaseValue(0, name or free_name(dataset, old.name), data, turns or None)
        _write(case, answer, expectation, is_shared=expectation.field in data)
        added = add_case(
            dataset,
            case.data,
            turns=case.turns,
            name=case.name,
            spellings=old.spellings,
            actor=actor,
        )
    return added, expectation.field


def described(case: Case, field: str, warning: str = "") -> dict[str, Any]:
    identity = {"dataset": str(case.dataset_id), "case": case.name, "number": case.number}
    return {**identity, "field": field, "warning": warning or None}


def file_warning(run: Run) -> str:
    """What to tell someone who changes cases that follow a file."""
    if not (run.dataset.private and run.suite.source_file):
        return ""
    return (
        f"This suite follows {run.suite.source_file}. Make the same change in its files, or write "
        "them anew with `evalsite suite export`, before you run them again."
    )


def _expectation(run: Run, field: str) -> Expectation:
    if field in run.frozen.request_fields:
        message = f"The field '{field}' is part of the question, so it can't hold the answer."
        raise InvalidInput(Problem(message, ("field",)))
    known = [each for each in expectations(run) if field in ("", each.field)]
    return known[0] if known else Expectation(field, "answer")


def _write(case: CaseValue, answer: Answer, expectation: Expectation, *, is_shared: bool) -> None:
    field, column = expectation
    by_turn: dict[int, Any] = {}
    for record in answer.records:
        if (value := record.step.columns.get(column)) is not None:
            by_turn[record.step.turn] = value
    if not by_turn:
        raise Conflict(f"The reply has no '{column}' to keep.")
    if is_shared or not case.turns:
        case.data[field] = by_turn[max(by_turn)]
        return
    for turn, value in by_turn.items():
        case.turns[turn][field] = value


def _with_files(run: Run, values: Values, dataset: Dataset) -> Values:
    """A copy of the values, with the files that they refer to stored in the dataset too."""
    files = FileStore(run.dataset_id)
    for value in values.values():
        if isinstance(value, str) and files.has(value):
            with files.open(value) as stream:
                add_file(dataset, file_name(value), stream)
    return dict(values)
