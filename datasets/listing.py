"""A dataset's cases as a sequence that loads only the slice that is asked for."""

from array import array
from collections.abc import Iterator, Sequence
from copy import copy
from typing import Any

from datasets.models import CaseQuerySet, Dataset
from datasets.revisions import Revision, by_id, ids_of
from datasets.services.selection import fields_at, matching
from evalsite.core.cases.filters import Filter
from evalsite.core.cases.values import NAME_COLUMN, CaseValue
from evalsite.jsontext import as_text

SORTED_CHARACTERS = 40


class CaseListing:
    """In the dataset's order, a page costs the same at any size. Narrowing reads every case."""

    def __init__(self, dataset: Dataset, version: int | None = None) -> None:
        self.dataset = dataset
        self.version = None if version == dataset.version else version
        self.fields = fields_at(dataset, self.version)
        self._cases = dataset.cases_at(self.version)
        self._count = dataset.case_count if self.version is None else None
        # Once the database alone can't tell which cases are in, they are listed here.
        self._ids: Sequence[int] | None = None

    def __len__(self) -> int:
        if self._ids is not None:
            return len(self._ids)
        if self._count is None:
            self._count = self._cases.count()
        return self._count

    def __getitem__(self, part: slice) -> list[Revision]:
        return list(by_id(ids_of(self._cases[part]) if self._ids is None else self._ids[part]))

    def __iter__(self) -> Iterator[Revision]:
        return by_id(self.ids())

    def ids(self) -> Sequence[int]:
        return ids_of(self._cases) if self._ids is None else self._ids

    def with_validity(self, valid: bool) -> "CaseListing":
        return self._within(self._cases.valid() if valid else self._cases.invalid())

    def named(self, name: str) -> "CaseListing":
        return self._within(self._cases.filter(name=name))

    def meeting(self, filter: Filter | None) -> "CaseListing":
        return self.only(matching(self.ids(), filter, self.fields)) if filter else self

    def found_by(self, filter: Filter | None) -> "CaseListing":
        """Unlike a run condition, which `meeting` is for, this looks in each turn."""
        if not filter:
            return self
        return self.only(matching(self.ids(), filter, self.fields, in_any_turn=True))

    def containing(self, words: Sequence[str]) -> "CaseListing":
        """The cases that have every word in their name or values, in any letter case."""
        needles = [word.casefold() for word in words]

        def has_words(case: CaseValue) -> bool:
            values = (value for part in (case.data, *(case.turns or ())) for value in part.values())
            text = "\n".join([case.name, *map(as_text, values)]).casefold()
            return all(needle in text for needle in needles)

        return self.only(
            array("q", (each.id for each in self if has_words(each.value().as_written())))
        )

    def sorted_by(self, field: str, *, descending: bool) -> "CaseListing":
        """Cases without a value come last, in either direction."""
        keyed, missing = [], array("q")
        for revision in self:
            by_name = field == NAME_COLUMN
            value = revision.name if by_name else revision.value().turn_data()[0].get(field)
            if value is None:
                missing.append(revision.id)
            else:
                keyed.append((_sort_key(value), revision.id))
        keyed.sort(key=lambda pair: pair[0], reverse=descending)
        return self.only(array("q", (each for _, each in keyed)) + missing)

    def only(self, ids: Sequence[int]) -> "CaseListing":
        narrower = copy(self)
        narrower._ids = ids
        return narrower

    def _within(self, cases: CaseQuerySet) -> "CaseListing":
        if self._ids is not None:
            allowed = set(ids_of(cases))
            return self.only(array("q", (each for each in self._ids if each in allowed)))
        narrower = copy(self)
        narrower._cases, narrower._count = cases, None
        return narrower


def _sort_key(value: Any) -> tuple[bool, Any]:
    if isinstance(value, int | float):
        return False, value
    return True, as_text(value)[:SORTED_CHARACTERS].casefold()
