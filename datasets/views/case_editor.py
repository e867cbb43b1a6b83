"""The form for a whole case. Its buttons rearrange it on the server; only Save stores it."""

from dataclasses import dataclass

from django.http import HttpRequest

from datasets.files import FileStore
from datasets.services.cases import note_spelling
from datasets.views.cells import field_key
from datasets.views.checks import ChecksSlot
from datasets.views.common import rearrange
from datasets.views.slots import ABSENT, Slot, slot_for
from evalsite.core.cases.conversations import holds_items
from evalsite.core.cases.values import CaseValue, Field, Values
from evalsite.errors import InvalidInput
from evalsite.web.stale import Seen, Value, keeps_places

SHARED = "data"


@dataclass
class Block:
    """The shared values, or one turn. `origin` says which stored values it started from."""

    origin: str
    original: Values
    slots: list[Slot]

    def values(self, fields: list[Field]) -> Values:
        """What is not in the schema has no input, and is kept."""
        names = {field.name for field in fields}
        edited: Values = {}
        for slot in self.slots:
            try:
                edited[slot.field.name] = slot.value()
            except InvalidInput as error:
                slot.error = str(error)
        kept = {key: ABSENT if key in names else value for key, value in self.original.items()}
        return {key: value for key, value in (kept | edited).items() if value is not ABSENT}


class CaseEditor:
    def __init__(self, case: CaseValue, fields: list[Field]) -> None:
        self.case, self.fields, self.name = case, fields, case.name
        self.holds_items = holds_items(fields)
        self.per_turn = [field for field in fields if field.per_turn]
        shown = [f for f in fields if not (f.per_turn and case.turns) or f.name in case.data]
        self.shared = self._block(SHARED, SHARED, shown)
        self.turns = [
            self._block(f"t{at}", str(at), [f for f in fields if f.per_turn or f.name in turn])
            for at, turn in enumerate(case.turns or [])
        ]

    @property
    def slots(self) -> list[Slot]:
        return [slot for block in (self.shared, *self.turns) for slot in block.slots]

    @property
    def unlisted_values(self) -> Values:
        names = {field.name for field in self.fields}
        return {key: value for key, value in self.case.turn_data()[0].items() if key not in names}

    def read(self, request: HttpRequest, files: FileStore) -> None:
        shown = set(request.POST.getlist("shown"))

        def fields_of(prefix: str) -> list[Field]:
            return [each for each in self.fields if f"{prefix}-{field_key(each.name)}" in shown]

        self.name = request.POST.get("name", "")
        self.shared = self._block(SHARED, SHARED, fields_of(SHARED))
        self.turns = [
            self._block(f"t{at}", origin, fields_of(f"t{at}"))
            for at, origin in enumerate(request.POST.getlist("turn"))
        ]
        for slot in self.slots:
            try:
                slot.read(request, files)
            except InvalidInput as error:
                slot.error = str(error)

    def step(self, instruction: str) -> None:
        """`SUBJECT:VERB:POSITION`, where the subject is `turns` or a list's key."""
        subject, verb, position, *_ = [*instruction.split(":"), "", ""]
        for slot in self.slots:
            if slot.key == subject:
                slot.step(verb, position)
        if subject != "turns":
            return
        if verb == "add":
            self._add_turn()
        rearrange(self.turns, verb, position)
        for at, turn in enumerate(self.turns):
            for slot in turn.slots:
                slot.prefix = f"t{at}"
        if not self.turns:
            present = [slot.field for slot in self.shared.slots]
            missing = [field for field in self.per_turn if field not in present]
            self.shared.slots += self._block(SHARED, SHARED, missing).slots

    def result(self) -> CaseValue | None:
        """None if an input has an error, which it now shows."""
        data = self.shared.values(self.fields)
        turns = [turn.values(self.fields) for turn in self.turns]
        has_errors = any(slot.error for slot in self.slots)
        return None if has_errors else CaseValue(0, self.name, data, turns or None)

    def keep_spellings(self, case: CaseValue) -> None:
        for slot in self.slots:
            if slot.typed_number:
                note_spelling(case, slot.field.name, slot.value(), slot.typed_number)

    def _add_turn(self) -> None:
        if not self.turns:
            # What the case has so far becomes its first turn.
            own = [slot for slot in self.shared.slots if slot.field.per_turn]
            self.shared.slots = [slot for slot in self.shared.slots if slot not in own]
            self.turns.append(Block(SHARED, {}, own))
        self.turns.append(self._block("", "", self.per_turn))

    def _block(self, prefix: str, origin: str, fields: list[Field]) -> Block:
        stored = {str(at): turn for at, turn in enumerate(self.case.turns or [])}
        original = self.case.data if origin == SHARED else stored.get(origin, {})
        slots = [self._slot(prefix, field, original) for field in fields]
        return Block(origin, {} if origin == SHARED != prefix else original, slots)

    def _slot(self, prefix: str, field: Field, values: Values) -> Slot:
        if ChecksSlot.can_show(field, value := values.get(field.name, ABSENT)):
            return ChecksSlot(prefix, field, value, self.case)
        return slot_for(prefix, field, values, self.case, holds_items=self.holds_items)


def watched(case: CaseValue, fields: list[Field]) -> dict[str, Value]:
    """What two people can change apart from each other: the name, and each value."""
    count = len(case.turns or [])
    parts = {
        "name": Value(case.name, "The name"),
        "turns": Value(case.turns, "The turns", f"were changed; there are now {count}"),
    }
    for turn, values in enumerate([case.data, *(case.turns or [])]):
        for name in (*(field.name for field in fields), *values):
            label = f"{name} in turn {turn}" if turn else name
            parts[_part(turn, name)] = Value(values.get(name), label)
    return parts


def merge_edits(
    seen: Seen, case: CaseValue, opened: CaseValue, edited: CaseValue, fields: list[Field]
) -> None:
    """Makes in `case`, as it is stored now, the changes that led from `opened` to `edited`."""
    before, mine, stored = (each.turns or [] for each in (opened, edited, case))
    # Turns have no ids, so their values can be merged only while all stand where they stood.
    in_place = len(before) == len(mine) == len(stored) and all(
        keeps_places(before, each) for each in (mine, stored)
    )
    blocks = [(edited.data, case.data), *(zip(mine, stored, strict=True) if in_place else ())]
    typed: Values = {"name": edited.name} | ({} if in_place else {"turns": edited.turns})
    seen.watch(watched(case, fields))
    for turn, (own, present) in enumerate(blocks):
        typed |= {_part(turn, name): own.get(name) for name in own | present}
        gone = own.keys() - present.keys() - {field.name for field in fields}
        seen.watch({_part(turn, name): Value(None, name, "is no longer a field") for name in gone})
    theirs = set(seen.theirs(typed))
    data, *turns = (
        _merged(own, present, {name for name in own | present if _part(turn, name) in theirs})
        for turn, (own, present) in enumerate(blocks)
    )
    case.data = data
    if "name" not in theirs:
        case.name = edited.name
    if "turns" not in theirs:
        case.turns = (turns if in_place else mine) or None


def _merged(own: Values, present: Values, theirs: set[str]) -> Values:
    sources = {name: present if name in theirs else own for name in own | present}
    return {name: source[name] for name, source in sources.items() if name in source}


def _part(turn: int, name: str) -> str:
    """Turn 0 is the shared values."""
    return f"{turn}-{field_key(name)}"
