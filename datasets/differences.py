"""How two revisions of a case differ: for a person to read, and so as to store only real edits."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from evalsite.core.cases.cells import from_text, with_decimal_point
from evalsite.core.cases.values import CaseValue, FieldType, Spellings, Values, spell
from evalsite.jsontext import as_text, storable

SHOWN_CHARACTERS = 1000
_ABSENT: Any = object()
_UNEDITED: Any = object()


class Difference(NamedTuple):
    field: str
    before: str | None
    after: str | None


def differences(
    old: CaseValue | None, new: CaseValue | None, length: int = SHOWN_CHARACTERS
) -> Iterator[Difference]:
    """Long values are cut to `length` around the place where they part."""
    before, after = _flattened(old), _flattened(new)
    if old and new and old.name != new.name:
        yield Difference("Name", old.name, new.name)
    for label in {**before, **after}:
        values = before.get(label, _ABSENT), after.get(label, _ABSENT)
        if repr(values[0]) == repr(values[1]):
            continue
        texts = [None if value is _ABSENT else as_text(value) for value in values]
        if texts[0] == texts[1]:  # only the type differs
            texts = [f'"{value}"' if isinstance(value, str) else texts[0] for value in values]
        pairs = enumerate(zip(texts[0] or "", texts[1] or "", strict=False))
        shorter = min(len(text or "") for text in texts)
        alike = next((at for at, (one, other) in pairs if one != other), shorter)
        start = 0 if alike < 0.8 * length else alike - length // 4
        yield Difference(storable(label), *(_cut(text, start, length) for text in texts))


def _flattened(case: CaseValue | None) -> Values:
    if case is None:
        return {}
    case = case.as_written()
    values = dict(case.data)
    for number, turn in enumerate(case.turns or [], start=1):
        values |= {f"Turn {number}: {name}": value for name, value in turn.items()}
    return values


def _cut(text: str | None, start: int, length: int) -> str | None:
    if text is None:
        return None
    opening, closing = "…" if start else "", "…" if len(text) > start + length else ""
    return opening + storable(text[start : start + length]) + closing


def same_value(one: Any, other: Any) -> bool:
    """As JSON has it: 1 is 1.0 but not true, and the order of keys means nothing."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(same_value(one[key], other[key]) for key in one)
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(same_value, one, other))
    return one == other and isinstance(one, bool) == isinstance(other, bool)


class Edits:
    """A case as a file brings it back, with all that was not edited as the dataset has it.

    A file can't hold every difference, and spreadsheets and scripts drop more: 1.0 returns as 1,
    null as an empty cell, `True` as `TRUE`. `types` is for a table, whose cells were text.
    """

    def __init__(
        self, old: CaseValue, new: CaseValue, types: Mapping[str, FieldType] | None
    ) -> None:
        self._old, self._new, self._types = old, new, types
        self._spellings: Spellings = {}

    def applied(self) -> CaseValue:
        old, new = self._old, self._new
        before, after = [old.data, *(old.turns or ())], [new.data, *(new.turns or ())]
        in_step = len(before) == len(after)
        if in_step and self._types is not None:
            after = self._placed_as_before(before, after)
        parts = []
        for index, part in enumerate(after):
            counterpart = before[index] if in_step or not index else {}
            parts.append(self._part(part, counterpart, before[:1] if in_step else before))
        return CaseValue(0, new.name, parts[0], parts[1:] or None, self._spellings)

    def _placed_as_before(self, before: list[Values], after: list[Values]) -> list[Values]:
        """A row shows what its turn sees, and not whether the value is its own or shared."""
        if len(before) == 1:
            return after
        views = list(zip(self._old.turn_data(), self._new.turn_data(), strict=True))
        after = [dict(part) for part in after]
        for name in {name for part in before for name in part}:
            if all(self._alike(name, a.get(name, _ABSENT), b.get(name, _ABSENT)) for a, b in views):
                for earlier, part in zip(before, after, strict=True):
                    part.pop(name, None)
                    if name in earlier:
                        part[name] = _UNEDITED
        return after

    def _part(self, part: Values, counterpart: Values, others: list[Values]) -> Values:
        """A value may have come from the `others`: the shared ones, or a turn that has moved."""
        values = {}
        for name in {**counterpart, **part}:
            value, source = part.get(name, _ABSENT), self._new
            earlier = [counterpart.get(name, _ABSENT)]
            if value is not _ABSENT:
                earlier += [each[name] for each in others if name in each]
            for candidate in earlier:
                if value is _UNEDITED or self._alike(name, candidate, value):
                    value, source = candidate, self._old
                    break
            if value is not _ABSENT:
                values[name] = value
                if text := source.spelling_of(name, value):
                    spell(self._spellings, name, value, text)
        return values

    def _alike(self, name: str, old: Any, new: Any) -> bool:
        is_table = self._types is not None
        if old is _ABSENT or new is _ABSENT:
            return old is new or (is_table and new is _ABSENT and old in (None, ""))
        was, now = self._old.text_of(name, old), self._new.text_of(name, new)
        if self._types is not None:
            if was.replace("\r\n", "\n") == now.replace("\r\n", "\n"):
                return True
            if isinstance(old, str):
                old = from_text(old, self._types.get(name, "any"))
        if not same_value(old, new):
            return False
        if isinstance(new, dict | list):
            return True
        is_respelt = self._new.spelling_of(name, new) or (is_table and isinstance(new, bool))
        return not is_respelt or now in ("TRUE", "FALSE") or with_decimal_point(now) == was
