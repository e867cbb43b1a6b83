"""Changing a schema. Values are converted only where nothing is lost, and none is dropped."""

from collections import Counter
from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

import msgspec
from django.db import transaction

from datasets.changes import Change, changing
from datasets.importing.shaping import lift_shared
from datasets.models import Dataset
from datasets.revisions import scan
from evalsite import dependents
from evalsite.accounts import audit
from evalsite.core.cases.cells import from_text, spelling_in
from evalsite.core.cases.validation import has_type
from evalsite.core.cases.values import CaseValue, Field, FieldType, Spellings, Values, spell
from evalsite.errors import Conflict, InvalidInput, Problem, TooLarge

MAX_EXAMPLES = 20


class Invalidated(msgspec.Struct):
    name: str
    reasons: list[str]


class SchemaReport(msgspec.Struct, kw_only=True):
    """What a schema change did or, in a preview, would do. The numbers count cases."""

    version: int = 0
    changes: list[str] = []
    converted: int = 0
    invalidated: int = 0
    mended: int = 0
    examples: list[Invalidated] = []
    # For each removed field, the cases that keep a value for it.
    kept_values: dict[str, int] = {}
    suites: list[dependents.Effect] = []


def change_schema(
    dataset: Dataset,
    fields: list[Field],
    *,
    actor: str,
    renames: Mapping[str, str] | None = None,
    preview: bool = False,
    seen_fields: list[Field] | None = None,
) -> SchemaReport:
    """`renames` maps old names to new. `seen_fields` guards against another editor's change."""
    with ExitStack() as stack:
        if not preview:
            stack.enter_context(transaction.atomic())
        # First, as whoever locks both a suite and its dataset starts with the suite.
        suites = dependents.follow_schema(
            dataset, fields, renames or {}, preview=preview, actor=actor
        )
        change = stack.enter_context(changing(dataset, "", actor=actor, pretend=preview))
        if seen_fields is not None and seen_fields != dataset.fields:
            raise Conflict("Someone has changed the schema since you opened it.")
        change.set_fields(fields)
        migration = _Migration(dataset.fields, fields, renames or {})
        report = SchemaReport(changes=migration.in_words(), suites=suites)
        change.summary = f"Changed the schema: {'; '.join(report.changes)}"
        if report.changes:
            _apply(migration, change, report)
        if report.changes and not preview:
            audit.record(actor, "change schema", dataset, changes=report.changes)
    report.version = dataset.version
    return report


def _apply(migration: "_Migration", change: Change, report: SchemaReport) -> None:
    kept: Counter[str] = Counter()
    for old in scan(change.dataset.cases_at()):
        case = migration.applied_to(old.value())
        new = change.revision(case)
        change.replace(old, new)
        kept.update(migration.removed & {key for each in case.turn_data() for key in each})
        report.mended += new.suits_schema and not old.suits_schema
        if old.suits_schema and not new.suits_schema:
            report.invalidated += 1
            if len(report.examples) < MAX_EXAMPLES:
                problems = change.validator.problems(case.data, case.turns)
                report.examples.append(Invalidated(case.name, [p.message for p in problems[:5]]))
    report.converted, report.kept_values = change.changed, dict(kept)


class _Migration:
    def __init__(self, before: list[Field], after: list[Field], renames: Mapping[str, str]) -> None:
        self._renames = {old: new for old, new in renames.items() if old != new}
        old_names, new_names = {f.name for f in before}, {f.name for f in after}
        for old, new in self._renames.items():
            once = list(self._renames.values()).count(new) == 1
            if old not in old_names or new not in new_names or not once:
                message = f"'{old}' can't be renamed '{new}': it takes one old and one new field."
                raise InvalidInput(Problem(message, ("renames", old)))
        self._after = after
        self._before = {f.name: f for f in before if f.name not in self._renames}
        self._before |= {self._renames[f.name]: f for f in before if f.name in self._renames}
        self.removed = old_names - new_names - self._renames.keys()
        pairs = [(self._before.get(field.name), field) for field in after]
        self._retyped = {
            new.name: new.type for old, new in pairs if not old or old.type != new.type
        }
        rescoped = [new for old, new in pairs if not old or old.per_turn != new.per_turn]
        self._now_shared = [field.name for field in rescoped if not field.per_turn]
        self._now_per_turn = [field.name for field in rescoped if field.per_turn]

    def in_words(self) -> list[str]:
        words = [f"removed {name}" for name in sorted(self.removed)]
        for new in self._after:
            old = self._before.get(new.name)
            words += _differences(old, new) if old else [f"added {new.name}"]
        reordered = list(self._before) != [field.name for field in self._after]
        return words or ["reordered the fields"] * reordered

    def applied_to(self, case: CaseValue) -> CaseValue:
        spellings = {self._renames.get(k, k): dict(v) for k, v in (case.spellings or {}).items()}
        data = self._values(case.data, case, spellings)
        if not case.turns:
            return CaseValue(case.id, case.name, data, None, spellings)
        turns = [self._values(turn, case, spellings) for turn in case.turns]
        data, turns = lift_shared(data, turns, self._now_shared)
        for name in self._now_per_turn:
            if name in data and not any(name in turn for turn in turns):
                value = data.pop(name)
                turns = [{**turn, name: value} for turn in turns]
        return CaseValue(case.id, case.name, data, turns, spellings)

    def _values(self, values: Values, case: CaseValue, spellings: Spellings) -> Values:
        renamed = {self._renames.get(key, key): value for key, value in values.items()}
        if len(renamed) < len(values):
            new = next(n for n in self._renames.values() if n in values and n not in self._renames)
            raise Conflict(f"The case '{case.name}' has a value for '{new}' already.")
        for name, kind in self._retyped.items():
            if name in renamed and kind != "file" and not has_type(renamed[name], kind):
                former = self._before[name].name if name in self._before else name
                text = case.text_of(former, renamed[name])
                if has_type(value := _converted(text, kind), kind):
                    renamed[name] = value
                    if spelling := spelling_in(text, value):
                        spell(spellings, name, value, spelling)
        return renamed


def _differences(old: Field, new: Field) -> list[str]:
    name = new.name
    checks = (
        (old.name != name, f"renamed {old.name} to {name}"),
        (old.type != new.type, f"changed {name} from {old.type} to {new.type}"),
        (old.required != new.required, f"made {name} {'required' if new.required else 'optional'}"),
        (old.per_turn != new.per_turn, f"made {name} {'per turn' if new.per_turn else 'shared'}"),
        (old.description != new.description, f"described {name}"),
    )
    return [words for differs, words in checks if differs]


def _converted(text: str, kind: FieldType) -> Any:
    try:
        return from_text(text, kind)
    except TooLarge:
        return text
