"""Which cases a run plays, and loading them."""

from array import array
from collections.abc import Sequence
from dataclasses import dataclass

from datasets.models import Dataset
from datasets.revisions import by_id, ids_of
from evalsite.core.cases.cells import number_in
from evalsite.core.cases.filters import Filter, check_filter, compile_filter, ordered_texts
from evalsite.core.cases.values import CaseValue, Field
from evalsite.errors import InvalidInput, NotFound
from evalsite.jsontext import as_text


@dataclass(frozen=True)
class Selection:
    """Revision ids in the dataset's order, and how many cases were left out, and why."""

    ids: Sequence[int]
    invalid: int
    filtered: int


def fields_at(dataset: Dataset, version: int | None) -> list[Field]:
    if version is None or version == dataset.version:
        return dataset.fields
    if version == 0:
        return []
    if 0 < version < 2**31 and (found := dataset.versions.filter(number=version).first()):
        return found.fields
    raise NotFound(f"The dataset '{dataset.name}' has no version {version}.")


def select_cases(
    dataset: Dataset, version: int | None = None, filter: Filter | None = None
) -> Selection:
    """The valid cases of a version (by default the present one) that meet a run condition."""
    cases = dataset.cases_at(version)
    valid = ids_of(cases.valid())
    ids = matching(valid, filter, fields_at(dataset, version)) if filter else valid
    return Selection(ids, cases.invalid().count(), len(valid) - len(ids))


def matching(
    ids: Sequence[int], filter: Filter, fields: list[Field], *, in_any_turn: bool = False
) -> Sequence[int]:
    if problems := check_filter(filter, fields):
        raise InvalidInput(*problems)
    for name in ordered_texts(filter, fields) if ids else ():
        values = (turn.get(name) for each in by_id(ids) for turn in each.value().turn_data())
        if all(number_in(as_text(value)) is None for value in values):
            raise InvalidInput(f"'{name}' holds no numbers, so it can't be compared with one.")
    matches = compile_filter(filter, fields, in_any_turn=in_any_turn)
    return array("q", (revision.id for revision in by_id(ids) if matches(revision.value())))


def load_cases(ids: Sequence[int]) -> list[CaseValue]:
    """By revision id, in the order given."""
    return [revision.value() for revision in by_id(ids)]
