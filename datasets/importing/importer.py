"""The second pass over incoming cases, which stores them. A preview runs the very same code."""

from collections.abc import Iterator
from contextlib import closing

from datasets.changes import Change
from datasets.importing.drafts import Draft, faulty
from datasets.importing.inference import Rescope, SchemaInference
from datasets.importing.merging import Appender, Arrival, Merger, Origin, Replacer, Updater
from datasets.importing.report import MAX_LISTED, SAMPLE_SIZE, ImportReport, Mode, Remark
from datasets.importing.shaping import Shaper
from datasets.models import Dataset
from datasets.naming import NameLedger, content_name, former_name
from datasets.revisions import Revision, in_batches, present_by_name, scan
from evalsite.core.cases import config
from evalsite.core.cases.values import CaseValue, Field
from evalsite.errors import InvalidInput, Problem, TooLarge

MAX_PROBLEMS = 20


class Importer:
    """With `strict`, a row that would be skipped is an error, and nothing is stored."""

    def __init__(self, inference: SchemaInference, mode: Mode, *, strict: bool) -> None:
        self.inference, self._incoming, self._strict = inference, inference.incoming, strict
        self._problems: list[Problem] = []
        self._removed_earlier: list[str] = []
        self.report = ImportReport(mode=mode)

    def fields_for(self, dataset: Dataset) -> list[Field]:
        """The stored schema stands. A value that does not suit it makes its own case invalid."""
        rescope: Rescope = "freely"
        shares = any(c.per_turn for c in self.inference.columns.values()) and dataset.case_count
        if shares and dataset.cases_at().filter(turn_count__gt=0).exists():
            rescope = "if needed" if self.report.mode == "append" else "never"
        if self.report.mode == "replace":
            fields = self.inference.in_place_of(dataset.fields, rescope)
        else:
            fields = self.inference.joined_to(dataset.fields, rescope)
        self._removed_earlier = _removed_fields(dataset, [field.name for field in fields])
        return [field for field in fields if field.name not in self._removed_earlier]

    def write(self, change: Change, fields: list[Field]) -> None:
        before = change.fields
        change.set_fields(fields)
        self._change = change
        taken = 0
        with closing(NameLedger()) as self._ledger:
            merger = self._merger()
            for batch in in_batches(self._arrivals(merger), lambda each: each.revision.size):
                stored = merger.merge(batch)
                taken += len(stored)
                self._take_note_of(stored)
        if self._problems:
            raise InvalidInput(*self._problems)
        merger.finish()
        if fields != before and (not isinstance(merger, Replacer) or merger.spared):
            judge_again(change)
        self._conclude(before, taken, merger)

    def read(self, change: Change, fields: list[Field]) -> Iterator[Revision]:
        """The cases as `write` would store them, one at a time."""
        change.set_fields(fields)
        self._change = change
        with closing(NameLedger()) as self._ledger:
            arrivals = self._arrivals(self._merger())
            yield from (each.revision for each in arrivals if not each.is_skipped)

    def _merger(self) -> Merger:
        origin: Origin = "table" if self._incoming.is_text else "json"
        if self._strict:
            origin = "exact"
        if self.report.mode == "replace":
            return Replacer(self._change, origin)
        if self.report.mode == "update":
            return Updater(self._change, origin, self.inference.columns)
        return Appender(self._change, self._ledger, self._refuse_taken_name)

    def _arrivals(self, merger: Merger) -> Iterator[Arrival]:
        hidden = [Field(name, "any", per_turn=True) for name in self._removed_earlier]
        shaper = Shaper(self._incoming, self._change.fields + hidden, self._change.files)
        for draft in self._incoming.drafts:
            if not draft.fault:
                try:
                    yield self._arrival(draft, shaper)
                    continue
                except TooLarge as error:
                    raise TooLarge(self._incoming.problem(str(error), draft.place)) from None
                except InvalidInput as error:
                    draft = faulty(draft.place, str(error), name=draft.name)
            self._skip(draft.place, draft.fault or "", draft.fault_key)
            if not isinstance(merger, Replacer):
                continue
            if draft.name is None:
                merger.removes_nothing = True
            elif self._ledger.claim(draft.name, draft.place):
                placeholder = Revision(draft.name, "", None, 0, suits_schema=True)
                yield Arrival(draft.place, placeholder, None, is_skipped=True)

    def _arrival(self, draft: Draft, shaper: Shaper) -> Arrival:
        case = shaper.shape(draft)
        revision = self._change.revision(case)
        if draft.name is None:
            stem = self._stem(case)
            revision.name = self._ledger.claim_like(stem, draft.place)
            return Arrival(draft.place, revision, stem)
        if not self._ledger.claim(draft.name, draft.place):
            first = self._incoming.where(self._ledger.place_of(draft.name))
            raise InvalidInput(f"Duplicate name: {first} is also called '{draft.name}'.")
        return Arrival(draft.place, revision, None)

    def _stem(self, case: CaseValue) -> str:
        name, dataset = content_name(case.data, case.turns), self._change.dataset
        if name.isascii() or not dataset.case_count:
            return name
        former = former_name(case.data, case.turns)
        return former if former != name and present_by_name(dataset, [former]) else name

    def _refuse_taken_name(self, arrival: Arrival) -> None:
        reason = f"The dataset already has a case named '{arrival.revision.name}'."
        self._skip(arrival.place, f"{reason} To change it, use the mode 'update'.")

    def _skip(self, place: int, reason: str, key: str | None = None) -> None:
        self.report.skipped += 1
        if len(self.report.skipped_rows) < MAX_LISTED:
            self.report.skipped_rows.append(Remark(place, reason))
        if self._strict:
            self._problems.append(self._incoming.problem(reason, place, key))
            if len(self._problems) >= MAX_PROBLEMS:
                raise InvalidInput(*self._problems, "Reading stopped here; there may be more.")

    def _take_note_of(self, stored: list[Arrival]) -> None:
        report, max_turns = self.report, config.max_turns()
        for each in stored[: SAMPLE_SIZE - len(report.sample)]:
            report.sample.append(each.revision.value())
        for each in stored:
            if each.revision.suits_schema and each.revision.turn_count <= max_turns:
                continue
            report.invalid += 1
            if len(report.invalid_rows) < MAX_LISTED:
                case = each.revision.value()
                problems = self._change.validator.problems(case.data, case.turns)
                reason = " ".join(problem.message for problem in problems[:5])
                report.invalid_rows.append(Remark(each.place, f"{case.name}: {reason}"))

    def _conclude(self, before: list[Field], taken: int, merger: Merger) -> None:
        report, change = self.report, self._change
        known = {field.name for field in before}
        report.fields = change.fields
        report.new_fields = [field.name for field in change.fields if field.name not in known]
        now = {field.name for field in change.fields}
        report.removed_fields = [field.name for field in before if field.name not in now]
        report.changes = merger.affected
        report.added, report.changed, report.removed = change.added, change.changed, change.removed
        report.unchanged = taken - change.added - change.changed
        report.skipped_rows.sort(key=lambda each: each.line)
        if source := self._incoming.source:
            report.notes, report.empty_rows = list(source.closing_notes()), source.empty_rows
        report.notes += self._notes(merger)

    def _notes(self, merger: Merger) -> Iterator[str]:
        given = {field.name for field in self._incoming.fields or ()}
        for name in self.report.new_fields:
            # A suite's file is read at every change, and answers are often numbers among words.
            note = self.inference.type_note(name, of_scalars=not self._strict)
            if note and name not in given:
                yield note
        for name in self._removed_earlier:
            yield f"The field '{name}' was removed, and stays so. Its values are kept."
        if isinstance(merger, Replacer) and merger.spared:
            yield (
                f"No case is removed, because a skipped row may be one of the {merger.spared:,} "
                "that the file seems to lack. Mend or delete the skipped rows."
            )
        if isinstance(merger, Appender) and merger.repeats:
            yield (
                f"The dataset already has {merger.repeats:,} of these cases, so they are added "
                "as copies. The mode 'update' adds only the new ones."
            )


def _removed_fields(dataset: Dataset, names: list[str]) -> list[str]:
    """Those of these that left the schema while cases keep their values, as exports then do."""
    new = set(names) - {field.name for field in dataset.fields}
    if not new or not dataset.case_count:
        return []
    held: set[str] = set()
    for revision in scan(dataset.cases_at()):
        held.update(*(new.intersection(values) for values in revision.value().turn_data()))
        if held == new:
            break
    return [name for name in names if name in held]


def judge_again(change: Change) -> None:
    """Mark the cases that this change has left alone by its new schema."""
    change.flush()
    dataset = change.dataset
    for old in scan(dataset.cases_at().filter(added_in__lte=dataset.version)):
        change.replace(old, change.revision(old.value()))
