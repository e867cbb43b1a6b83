"""The three ways in which incoming cases meet those that a dataset has."""

from array import array
from collections.abc import Callable, Collection
from heapq import nsmallest
from itertools import islice
from typing import Literal

import msgspec

from datasets.changes import POSITION_STEP, Change
from datasets.differences import Edits, differences
from datasets.importing.report import MAX_CHANGES, AffectedCase
from datasets.naming import NameLedger
from datasets.revisions import Revision, by_id, present_by_name
from evalsite.core.cases.values import CaseValue, Values

_SHOWN_CHARACTERS = 200
_SHOWN_DIFFERENCES = 20


class Arrival(msgspec.Struct, gc=False):
    place: int
    revision: Revision
    # The name that its content gives it, if it came without one.
    stem: str | None
    # A row that was skipped holds the place of its stored case, and has only a name.
    is_skipped: bool = False


# What the incoming cases are: the truth to the letter, or a file that may be an edited export.
Origin = Literal["exact", "table", "json"]


class Merger:
    """Takes arrivals a batch at a time. No two of them have the same name."""

    def __init__(self, change: Change, origin: Origin = "exact") -> None:
        self.change, self._origin = change, origin
        self._types = {each.name: each.type for each in change.fields}
        self.affected: list[AffectedCase] = []
        self.position = change.last_position() if change.dataset.case_count else 0

    def merge(self, batch: list[Arrival]) -> list[Arrival]:
        """Returns the arrivals that were taken, as they are stored."""
        raise NotImplementedError

    def finish(self) -> None:
        pass

    def present(self, batch: list[Arrival]) -> dict[str, Revision]:
        if not self.change.dataset.case_count:
            return {}
        return present_by_name(self.change.dataset, [each.revision.name for each in batch])

    def replace(self, old: Revision, arrival: Arrival) -> None:
        new = arrival.revision
        if self._origin != "exact" and not new.has_content_of(old):
            edits = Edits(
                old.value(), new.value(), self._types if self._origin == "table" else None
            )
            arrival.revision = self.change.revision(edits.applied())
            arrival.revision.position = new.position
            new = arrival.revision
        if self.change.changed < MAX_CHANGES and not new.has_content_of(old):
            self.list_change(old, arrival)
        self.change.replace(old, new)

    def list_change(self, old: Revision, arrival: Arrival | None) -> None:
        new = arrival.revision.value() if arrival else None
        found = differences(old.value(), new, _SHOWN_CHARACTERS)
        listed = list(islice(found, _SHOWN_DIFFERENCES))
        if arrival:
            self.affected.append(AffectedCase(old.name, "changed", arrival.place, listed))
        else:
            self.affected.append(AffectedCase(old.name, "removed", None, listed))

    def append(self, revision: Revision) -> None:
        self.position += POSITION_STEP
        revision.position = self.position
        self.change.add(revision)


class Appender(Merger):
    def __init__(
        self, change: Change, ledger: NameLedger, refuse: Callable[[Arrival], None]
    ) -> None:
        super().__init__(change)
        self._ledger, self._refuse = ledger, refuse
        self.repeats = 0

    def merge(self, batch: list[Arrival]) -> list[Arrival]:
        taken = self.present(batch)
        refused = {each.revision.name for each in batch if not each.stem} & taken.keys()
        clashing = [each for each in batch if each.stem and each.revision.name in taken]
        self.repeats += len(clashing)
        while clashing:
            for each in clashing:
                each.revision.name = self._ledger.claim_like(each.stem or "", each.place)
            taken = self.present(clashing)
            clashing = [each for each in clashing if each.revision.name in taken]
        for each in batch:
            if each.revision.name in refused:
                self._refuse(each)
            else:
                self.append(each.revision)
        return [each for each in batch if each.revision.name not in refused]


class Updater(Merger):
    """A case keeps its values for the fields that the incoming cases do not have at all."""

    def __init__(self, change: Change, origin: Origin, columns: Collection[str]) -> None:
        super().__init__(change, origin)
        self._columns = columns
        self._gives_turns = any(each.per_turn and each.name in columns for each in change.fields)

    def merge(self, batch: list[Arrival]) -> list[Arrival]:
        present = self.present(batch)
        for each in batch:
            if old := present.get(each.revision.name):
                each.revision = self._updated(old, each.revision)
                self.replace(old, each)
            else:
                self.append(each.revision)
        return batch

    def _updated(self, old: Revision, new: Revision) -> Revision:
        if new.has_content_of(old):
            return new
        before, after = old.value(), new.value()
        turns = None if self._gives_turns else before.turns
        if after.turns:
            earlier = dict(enumerate(before.turns or []))
            turns = [self._over(earlier.get(at, {}), turn) for at, turn in enumerate(after.turns)]
        kept = {k: v for k, v in (before.spellings or {}).items() if k not in self._columns}
        data, spellings = self._over(before.data, after.data), kept | (after.spellings or {})
        return self.change.revision(CaseValue(0, new.name, data, turns, spellings))

    def _over(self, before: Values, after: Values) -> Values:
        kept = {k: v for k, v in before.items() if k in after or k not in self._columns}
        return kept | after


class Replacer(Merger):
    """Makes the cases equal the arrivals, in their order, and leaves alone those that do."""

    def __init__(self, change: Change, origin: Origin) -> None:
        super().__init__(change, origin)
        self.position = 0
        # Set once a row is skipped that does not say which case it is: it may be any.
        self.removes_nothing = False
        self.spared = 0
        self._last_old_number = change.dataset.last_case_number
        self._kept = bytearray(self._last_old_number // 8 + 1)

    def merge(self, batch: list[Arrival]) -> list[Arrival]:
        present = self.present(batch)
        batch = [each for each in batch if not each.is_skipped or each.revision.name in present]
        for each in batch:
            if each.is_skipped:
                each.revision = self.change.revision(present[each.revision.name].value())
        self._place([each.revision for each in batch], present)
        for each in batch:
            if old := present.get(each.revision.name):
                self._kept[old.number >> 3] |= 1 << (old.number & 7)
                self.replace(old, each)
            else:
                self.change.add(each.revision)
        return [each for each in batch if not each.is_skipped]

    def _place(self, revisions: list[Revision], present: dict[str, Revision]) -> None:
        """A case keeps its position if that is still in order. The others fill the gaps."""
        waiting: list[Revision] = []
        for revision in revisions:
            old = present.get(revision.name)
            if old and old.position > self.position + len(waiting):
                self._spread(waiting, (old.position - self.position) // (len(waiting) + 1))
                self.position = revision.position = old.position
                waiting = []
            else:
                waiting.append(revision)
        self._spread(waiting, POSITION_STEP)

    def _spread(self, revisions: list[Revision], step: int) -> None:
        for revision in revisions:
            self.position += step
            revision.position = self.position

    def finish(self) -> None:
        if not self.change.dataset.case_count:
            return
        self.change.flush()
        old = self.change.dataset.cases_at().filter(number__lte=self._last_old_number)
        pairs = old.order_by().values_list("id", "number").iterator(chunk_size=10_000)
        absent = (each for each, n in pairs if not self._kept[n >> 3] & 1 << (n & 7))
        gone = array("q", absent)
        if self.removes_nothing:
            self.spared = len(gone)
            return
        for revision in by_id(nsmallest(MAX_CHANGES, gone)):
            self.list_change(revision, None)
        self.change.remove(gone)
