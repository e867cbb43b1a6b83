"""Which cases a run plays, and loading them."""

from array import array
from collections.abc import Sequence
from dataclasses import dataclass

from datasets.models import Dataset
from datasets.revisions import ids_of, values_of
from evalsite.core.cases.filters import Filter, meeting
from evalsite.core.cases.values import CaseValue, Field
from evalsite.errors import NotFound


@dataclass(frozen=True)
class Selection:
    """Revision ids in the dataset's order, and how many cases were left out, and why."""

    ids: Sequence[int]
    invalid: int
    filtered: int
    is_partial: bool = False  # Only some were asked for.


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
    cases = meeting(lambda: values_of(ids), filter, fields, in_any_turn=in_any_turn)
    return array("q", (case.id for case in cases))


def load_cases(ids: Sequence[int]) -> list[CaseValue]:
    """By revision id, in the order given."""
    return list(values_of(ids))
