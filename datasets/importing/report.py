"""What an import did or, in a preview, would do."""

from typing import Literal, get_args

import msgspec

from datasets.differences import Difference
from evalsite.core.cases.values import CaseValue, Field, Values
from evalsite.errors import Problem

Mode = Literal["append", "update", "replace"]
MODES: tuple[Mode, ...] = get_args(Mode)
MAX_LISTED = 1000
MAX_CHANGES = 100
SAMPLE_SIZE = 10
_COUNTS = ("added", "changed", "unchanged", "removed", "skipped", "invalid")


class Remark(msgspec.Struct):
    """Something about one row. In a list of cases, `line` is the index."""

    line: int
    reason: str


class AffectedCase(msgspec.Struct):
    """A stored case that an import changes or removes. A removed one has no `line`."""

    name: str
    kind: Literal["changed", "removed"]
    line: int | None
    differences: list[Difference]

    def document(self) -> Values:
        differences = [each._asdict() for each in self.differences]
        return {**msgspec.structs.asdict(self), "differences": differences}


class ImportReport(msgspec.Struct, kw_only=True):
    mode: Mode = "append"
    version: int = 0
    fields: list[Field] = []
    new_fields: list[str] = []
    removed_fields: list[str] = []
    added: int = 0
    changed: int = 0
    unchanged: int = 0
    removed: int = 0
    invalid: int = 0
    skipped: int = 0
    empty_rows: int = 0
    # The first MAX_LISTED of each.
    skipped_rows: list[Remark] = []
    invalid_rows: list[Remark] = []
    # The first MAX_CHANGES of each kind.
    changes: list[AffectedCase] = []
    notes: list[str] = []
    sample: list[CaseValue] = []

    def in_words(self) -> str:
        counts = [(getattr(self, key), key) for key in _COUNTS]
        return ", ".join(f"{count:,} {key}" for count, key in counts if count) or "no cases"

    def document(self) -> Values:
        """The report as the API and `--json` give it."""
        return {
            **msgspec.to_builtins(self),
            "fields": [msgspec.structs.asdict(field) for field in self.fields],
            "changes": [each.document() for each in self.changes],
            "sample": [{"name": c.name, "data": c.data, "turns": c.turns} for c in self.sample],
        }

    def warnings(self, file: str | None = None) -> list[str]:
        """What the user should hear of, a line each."""
        lines = [str(Problem(note, file=file)) for note in self.notes]
        for label, count, remarks in (
            ("Skipped", self.skipped, self.skipped_rows),
            ("Invalid, so left out of runs", self.invalid, self.invalid_rows),
        ):
            lines += [
                str(Problem(f"{label}. {each.reason}", file=file, line=each.line if file else None))
                for each in remarks
            ]
            if count > len(remarks):
                lines.append(f"{label}: {count - len(remarks):,} more.")
        return lines
