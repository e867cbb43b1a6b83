"""Adding, changing and removing single cases. A case's `number` is its lasting id."""

from collections.abc import Callable, Iterable, Sequence
from itertools import count
from typing import IO, Any

from datasets.changes import POSITION_STEP, Change, changing
from datasets.files import FileStore
from datasets.importing.drafts import draft_of
from datasets.importing.importer import judge_again
from datasets.importing.incoming import IncomingCases
from datasets.importing.inference import SchemaInference
from datasets.importing.shaping import Shaper
from datasets.models import Case, Dataset
from datasets.naming import content_name
from datasets.revisions import BATCH_ROWS, Revision, by_id, check_depth
from datasets.services.selection import fields_at
from evalsite.accounts import audit
from evalsite.core.cases.cells import spelling_in
from evalsite.core.cases.validation import Validator
from evalsite.core.cases.values import CaseValue, Spellings, Values, spell, spelling_key
from evalsite.errors import Conflict, InvalidInput, NotFound, Problem
from evalsite.jsontext import storable

MAX_NUMBER = 2**62


def find_case(dataset: Dataset, name_or_number: str | int, *, version: int | None = None) -> Case:
    cases = dataset.cases_at(version).order_by()
    if isinstance(name_or_number, int):
        found = cases.filter(number=min(name_or_number, MAX_NUMBER))[:1]
    else:
        found = cases.filter(name=storable(name_or_number))[:1]
    if not found:
        raise NotFound(f"The dataset '{dataset}' has no case {name_or_number!r}.")
    return found[0]


def validator_for(dataset: Dataset, version: int | None = None) -> Validator:
    return Validator(fields_at(dataset, version), FileStore(dataset.pk).has)


def add_case(
    dataset: Dataset,
    data: Values,
    *,
    actor: str,
    name: str | None = None,
    turns: list[Values] | None = None,
    spellings: Spellings | None = None,
) -> Case:
    """Add a case at the end. A field that the schema lacks is added to it."""
    with changing(dataset, "Added a case", actor=actor) as change:
        revision = _revision(change, CaseValue(0, name or "", data, turns, spellings), None)
        revision.position = change.last_position() + POSITION_STEP
        change.add(revision)
        _finish(change, actor, "add case", f"Added {revision.name}")
    return find_case(dataset, revision.number)


def edit_case(
    dataset: Dataset,
    name_or_number: str | int,
    edit: Callable[[CaseValue], None],
    *,
    actor: str,
    seen_revision: int | None = None,
) -> Case:
    """`edit` alters the case as it is now, while other writers wait.

    With `seen_revision`, refuse if someone has changed the case since that revision was read.
    """
    with changing(dataset, "", actor=actor) as change:
        (old,) = by_id([find_case(dataset, name_or_number).pk])
        seen = next(by_id([min(seen_revision, MAX_NUMBER)]), None) if seen_revision else old
        if seen is None or seen.number != old.number or not seen.has_content_of(old):
            raise Conflict(f"Someone has changed '{old.name}' since you opened it.")
        case = old.value()
        edit(case)
        change.replace(old, _revision(change, case, old.value()))
        _finish(change, actor, "edit case", f"Edited {old.name}")
    return find_case(dataset, old.number)


def set_case_field(
    dataset: Dataset,
    name_or_number: str | int,
    field: str,
    value: Any,
    *,
    actor: str,
    turn: int | None = None,
    written: str | None = None,
) -> Case:
    """Set one value, or with None clear it. `turn`, from 0, matters for a per-turn field only.

    `written` is the text that the value was read from.
    """

    def edit(case: CaseValue) -> None:
        values = case.data
        shared = any(each.name == field and not each.per_turn for each in dataset.fields)
        if case.turns and turn is not None and not shared:
            if not 0 <= turn < len(case.turns):
                raise InvalidInput(f"The case '{case.name}' has no turn {turn + 1}.")
            values = case.turns[turn]
        if value is None:
            values.pop(field, None)
        else:
            values[field] = value
            if written:
                note_spelling(case, field, value, written)

    return edit_case(dataset, name_or_number, edit, actor=actor)


def note_spelling(case: CaseValue, field: str, value: Any, written: str) -> None:
    """The value is now written so, in place of any earlier spelling."""
    case.spellings = case.spellings or {}
    case.spellings.get(field, {}).pop(spelling_key(value), None)
    if text := spelling_in(written, value):
        spell(case.spellings, field, value, text)


def delete_cases(dataset: Dataset, numbers: Iterable[int], *, actor: str) -> int:
    """Returns how many there were. History keeps them."""
    wanted: Sequence[int] = sorted({each for each in numbers if 0 < each < MAX_NUMBER})
    with changing(dataset, "", actor=actor) as change:
        for start in range(0, len(wanted), BATCH_ROWS):
            cases = dataset.cases_at().filter(number__in=wanted[start : start + BATCH_ROWS])
            change.remove(list(cases.order_by().values_list("id", flat=True)))
        plural = "" if change.removed == 1 else "s"
        _finish(change, actor, "delete cases", f"Deleted {change.removed:,} case{plural}")
    return change.removed


def add_file(dataset: Dataset, name: str, stream: IO[bytes]) -> str:
    """Store a file, and return the value that a file field needs to refer to it."""
    return FileStore(dataset.pk).add(name, stream)


def free_name(dataset: Dataset, stem: str) -> str:
    names = (stem if number == 1 else f"{stem}-{number}" for number in count(1))
    return next(name for name in names if not _is_taken(dataset, name))


def _is_taken(dataset: Dataset, name: str) -> bool:
    return dataset.cases_at().filter(name=name).exists()


def _revision(change: Change, case: CaseValue, before: CaseValue | None) -> Revision:
    draft = draft_of(0, case.name, case.data, case.turns)
    if draft.fault:
        raise InvalidInput(Problem(draft.fault, (draft.fault_key or "data",)))
    check_depth(draft.data, draft.turns)
    incoming = IncomingCases([draft], is_single=True)
    # Values that the case had already do not bring a removed field back.
    had = {key for values in (before.turn_data() if before else ()) for key in values}
    had -= {field.name for field in change.fields}
    change.set_fields(
        [f for f in SchemaInference(incoming).joined_to(change.fields) if f.name not in had]
    )
    draft.spellings = case.spellings
    shaped = Shaper(incoming, change.fields, change.files).shape(draft)
    revision = change.revision(shaped)
    if not draft.name:
        revision.name = free_name(change.dataset, content_name(shaped.data, shaped.turns))
    elif (before is None or before.name != draft.name) and _is_taken(change.dataset, draft.name):
        raise Conflict(f"The dataset already has a case named '{draft.name}'.")
    return revision


def _finish(change: Change, actor: str, action: str, summary: str) -> None:
    change.summary = summary
    if change.fields != change.dataset.fields:
        judge_again(change)
    if not change.is_empty:
        audit.record(actor, action, change.dataset, summary=summary)
