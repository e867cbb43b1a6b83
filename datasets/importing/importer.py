"""The second pass over incoming cases, which stores them. A preview runs the very same code."""

from collections.abc import Iterator
from contextlib import closing

from datasets import config
from datasets.changes import Change
from datasets.importing.drafts import Draft
from datasets.importing.intake import Intake
from datasets.importing.merging import Appender, Arrival, Merger, Replacer, Updater
from datasets.importing.report import MAX_LISTED, SAMPLE_SIZE, ImportReport, Mode, Remark
from datasets.importing.shaping import Shaper
from datasets.importing.survey import Survey
from datasets.naming import NameLedger, content_name
from datasets.revisions import in_batches, scan
from datasets.values import Field
from evalsite.errors import InvalidInput, Problem, TooLarge

MAX_PROBLEMS = 20


class Importer:
    """With `strict`, a row that would be skipped is an error, and nothing is stored."""

    def __init__(self, intake: Intake, mode: Mode, *, strict: bool) -> None:
        self._intake, self._strict = intake, strict
        self._problems: list[Problem] = []
        self.report = ImportReport(mode=mode)
        # Before any transaction, so that other writers do not wait for this pass.
        self.survey = Survey(intake)

    def fields_for(self, declared: list[Field]) -> list[Field]:
        if self.report.mode == "replace":
            return self.survey.in_place_of(declared)
        return self.survey.joined_to(declared)

    def write(self, change: Change, fields: list[Field]) -> None:
        before = change.fields
        change.set_fields(fields)
        self._change = change
        taken = 0
        with closing(NameLedger()) as self._ledger:
            merger = self._merger()
            for batch in in_batches(self._arrivals(), lambda each: each.revision.size):
                stored = merger.merge(batch)
                taken += len(stored)
                self._take_note_of(stored)
        if self._problems:
            raise InvalidInput(*self._problems)
        merger.finish()
        if self.report.mode != "replace" and fields != before:
            judge_again(change)
        self._conclude(before, taken, merger)

    def _merger(self) -> Merger:
        if self.report.mode == "replace":
            return Replacer(self._change)
        if self.report.mode == "update":
            return Updater(self._change, self.survey.columns)
        return Appender(self._change, self._ledger, self._refuse_taken_name)

    def _arrivals(self) -> Iterator[Arrival]:
        shaper = Shaper(self._intake, self._change.fields, self._change.files)
        for draft in self._intake.drafts:
            if draft.fault:
                self._skip(draft.place, draft.fault, draft.fault_key)
                continue
            try:
                yield self._arrival(draft, shaper)
            except TooLarge as error:
                raise TooLarge(self._intake.problem(str(error), draft.place)) from None
            except InvalidInput as error:
                self._skip(draft.place, str(error))

    def _arrival(self, draft: Draft, shaper: Shaper) -> Arrival:
        data, turns = shaper.shape(draft)
        revision = self._change.revision(draft.name or "", data, turns)
        if draft.name is None:
            stem = content_name(data, turns)
            revision.name = self._ledger.claim_like(stem, draft.place)
            return Arrival(draft.place, revision, stem)
        if not self._ledger.claim(draft.name, draft.place):
            first = self._intake.where(self._ledger.place_of(draft.name))
            hint = " Keep a conversation's rows together." if draft.flat_turns else ""
            raise InvalidInput(f"Duplicate name: {first} is also called '{draft.name}'.{hint}")
        return Arrival(draft.place, revision, None)

    def _refuse_taken_name(self, arrival: Arrival) -> None:
        reason = f"The dataset already has a case named '{arrival.revision.name}'."
        self._skip(arrival.place, f"{reason} To change it, use the mode 'update'.")

    def _skip(self, place: int, reason: str, key: str | None = None) -> None:
        self.report.skipped += 1
        if len(self.report.skipped_rows) < MAX_LISTED:
            self.report.skipped_rows.append(Remark(place, reason))
        if self._strict:
            self._problems.append(self._intake.problem(reason, place, key))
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
        report.added, report.changed, report.removed = change.added, change.changed, change.removed
        report.unchanged = taken - change.added - change.changed
        report.skipped_rows.sort(key=lambda each: each.line)
        if source := self._intake.source:
            report.notes, report.empty_rows = list(source.closing_notes()), source.empty_rows
        if isinstance(merger, Appender) and merger.repeats:
            report.notes.append(
                f"The dataset already has {merger.repeats:,} of these cases, so they are added "
                "as copies. The mode 'update' adds only the new ones."
            )


def judge_again(change: Change) -> None:
    """Mark the cases that this change has left alone by its new schema."""
    change.flush()
    dataset = change.dataset
    for old in scan(dataset.cases_at().filter(added_in__lte=dataset.version)):
        case = old.value()
        change.replace(old, change.revision(case.name, case.data, case.turns))
