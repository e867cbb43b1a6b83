"""Conditions on cases. The run condition of a suite and the filters of the grid are both these."""

import operator
from collections.abc import Callable, Iterator
from typing import Any, Literal

import msgspec

from evalsite.core.cases.cells import from_text, number_in
from evalsite.core.cases.validation import IN_WORDS, has_type
from evalsite.core.cases.values import NAME_COLUMN, CaseValue, Field, FieldType, Values
from evalsite.errors import InvalidInput, Path, Problem, suggest
from evalsite.jsontext import as_text

Operator = Literal[
    "eq", "ne", "contains", "not_contains", "lt", "le", "gt", "ge", "in", "not_in",
    "empty", "not_empty",
]  # fmt: skip
OPERATOR_LABELS: dict[str, str] = {
    "eq": "is",
    "ne": "is not",
    "contains": "contains",
    "not_contains": "does not contain",
    "lt": "<",
    "le": "≤",
    "gt": ">",
    "ge": "≥",
    "in": "is one of",
    "not_in": "is none of",
    "empty": "is empty",
    "not_empty": "is not empty",
}
WITHOUT_VALUE = ("empty", "not_empty")
WITH_LIST = ("in", "not_in")
MAX_TESTS = 200
MAX_DEPTH = 8

_CONTAINS, _EQUALS = ("contains", "not_contains"), ("eq", "ne")
_ORDER = {"lt": operator.lt, "le": operator.le, "gt": operator.gt, "ge": operator.ge}
_OPPOSITE = {"ne": "eq", "not_contains": "contains", "not_in": "in", "empty": "not_empty"}
OPERATORS: dict[FieldType, tuple[str, ...]] = {
    "string": (*_CONTAINS, *_EQUALS, *WITH_LIST, *WITHOUT_VALUE, *_ORDER),
    "integer": (*_EQUALS, *_ORDER, *WITH_LIST, *WITHOUT_VALUE),
    "number": (*_EQUALS, *_ORDER, *WITH_LIST, *WITHOUT_VALUE),
    "boolean": (*_EQUALS, *WITHOUT_VALUE),
    "array": (*_CONTAINS, *WITHOUT_VALUE),
    "object": (*_CONTAINS, *WITHOUT_VALUE),
    "file": (*_CONTAINS, *WITHOUT_VALUE),
    "any": (*_CONTAINS, *_EQUALS, *WITH_LIST, *WITHOUT_VALUE),
}


class Condition(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True, kw_only=True):
    """A test (`field`, `op`, `value`), or a group of which `all` or `any` must hold."""

    field: str | None = None
    op: Operator = "eq"
    value: Any = None
    all: "list[Condition] | None" = None
    any: "list[Condition] | None" = None


# Every condition of a list must hold.
Filter = Condition | list[Condition]
# Whether a case passes, going by what these of its turns see.
Test = Callable[[CaseValue, list[Values]], bool]


def conditions_of(filter: Filter | None) -> list[Condition]:
    return [filter] if isinstance(filter, Condition) else filter or []


def filterable(fields: list[Field]) -> dict[str, FieldType]:
    """The type of everything that a condition may test: the case's name, and the fields."""
    return {NAME_COLUMN: "string", **{field.name: field.type for field in fields}}


def describe(condition: Condition) -> str:
    """The condition in words, as a chip shows it."""
    if group := condition.all or condition.any:
        parts = (describe(each) if each.field else f"({describe(each)})" for each in group)
        return (" and " if condition.all else " or ").join(parts)
    field = "Name" if condition.field == NAME_COLUMN else condition.field
    words = f"{field} {OPERATOR_LABELS[condition.op]}"
    if condition.op in WITHOUT_VALUE:
        return words
    listed = condition.op in WITH_LIST and isinstance(condition.value, list)
    return f"{words} {', '.join(map(as_text, condition.value if listed else [condition.value]))}"


def check_filter(filter: Filter | None, fields: list[Field]) -> list[Problem]:
    """What is wrong with a filter, with paths that start inside it."""
    if isinstance(filter, Condition):
        found = list(_walk(filter, ()))
    else:
        found = [each for at, one in enumerate(filter or []) for each in _walk(one, (at,))]
    if len(found) > MAX_TESTS:
        return [Problem(f"A filter may hold at most {MAX_TESTS} conditions.")]
    types = filterable(fields)
    return [problem for each, path in found if (problem := _problem(each, path, types))]


def _walk(condition: Condition, path: Path) -> Iterator[tuple[Condition, Path]]:
    yield condition, path
    if len(path) <= 2 * MAX_DEPTH:
        for key, group in (("all", condition.all), ("any", condition.any)):
            for index, member in enumerate(group or []):
                yield from _walk(member, (*path, key, index))


def _problem(condition: Condition, path: Path, types: dict[str, FieldType]) -> Problem | None:
    if len(path) > 2 * MAX_DEPTH:
        return Problem(f"Groups may be nested at most {MAX_DEPTH} deep.", path)
    name = condition.field
    if sum(part is not None for part in (name, condition.all, condition.any)) != 1:
        return Problem("A condition needs exactly one of `field`, `all` and `any`.", path)
    if name is None:
        empty = not (condition.all or condition.any)
        return Problem("A group needs at least one condition.", path) if empty else None
    if name not in types:
        hint = f" A case's name is `{NAME_COLUMN}`." if name == "name" else suggest(name, types)
        message = f"The dataset has no field '{name}'.{hint}"
        return Problem(message, (*path, "field"), "UNKNOWN_FIELD")
    if condition.op not in (suitable := OPERATORS[types[name]]):
        message = f"`{condition.op}` does not suit the {types[name]} field '{name}'."
        return Problem(f"{message} Use one of: {', '.join(suitable)}.", (*path, "op"))
    fault = _value_fault(condition, types[name])
    return Problem(fault, path if condition.value is None else (*path, "value")) if fault else None


def _value_fault(condition: Condition, kind: FieldType) -> str | None:
    op, value = condition.op, condition.value
    if op in WITHOUT_VALUE:
        return None if value is None else f"`{op}` takes no value."
    if value is None:
        return f"`{op}` needs a value. To find cases without one, use `empty`."
    if op in WITH_LIST and not isinstance(value, list):
        return f"`{op}` needs a list of values."
    if op not in WITH_LIST and isinstance(value, list) and kind not in ("array", "any"):
        return f"`{op}` takes one value. For a list, use `in`."
    if op in _ORDER and kind == "string" and number_in(as_text(value)) is None:
        return f"`{op}` does not suit text. It compares '{condition.field}' only with a number."
    if kind in ("integer", "number", "boolean"):
        wanted = _operand_type(kind)
        for each in value if op in WITH_LIST else [value]:
            if each is None or not has_type(_operand(each, kind), wanted):
                return f"'{condition.field}' can be compared only with {IN_WORDS[wanted]}."
    return None


def ordered_texts(filter: Filter | None, fields: list[Field]) -> set[str]:
    """The text fields that are compared with a number, and so must hold some."""
    texts = {field.name for field in fields if field.type == "string"}
    tests = (each for top in conditions_of(filter) for each, _ in _walk(top, ()))
    return {each.field for each in tests if each.field in texts and each.op in _ORDER}


def compile_filter(
    filter: Filter | None, fields: list[Field], *, in_any_turn: bool = False
) -> Callable[[CaseValue], bool]:
    """A function that says whether a case matches. The filter must have passed `check_filter`.

    A run condition must hold in every turn. One who looks for cases wants `in_any_turn`: then
    `contains` finds a conversation by one of its turns, and `not_contains` finds all the others.
    """
    test = _compile(Condition(all=conditions_of(filter)), filterable(fields))
    if in_any_turn:
        return lambda case: test(case, case.turn_data())
    return lambda case: all(test(case, [values]) for values in case.turn_data())


def _compile(condition: Condition, types: dict[str, FieldType]) -> Test:
    if (field := condition.field) is None:
        combine = any if condition.any else all
        tests = [_compile(each, types) for each in condition.any or condition.all or []]
        if len(tests) == 1:
            return tests[0]
        return lambda case, turns: combine(test(case, turns) for test in tests)
    wanted = condition.op not in _OPPOSITE
    holds = _predicate(_OPPOSITE.get(condition.op, condition.op), condition.value, types[field])
    if field == NAME_COLUMN:
        return lambda case, turns: holds(case.name) is wanted
    is_text = types[field] in ("string", "any")

    def test(case: CaseValue, turns: list[Values]) -> bool:
        values = [turn.get(field) for turn in turns]
        if is_text and case.spellings:
            values += [case.spelling_of(field, value) for value in values]
        return any(map(holds, values)) is wanted

    return test


def _predicate(op: str, operand: Any, kind: FieldType) -> Callable[[Any], bool]:
    """A missing value fails every one of these, and so passes their opposites."""
    if op == "not_empty":
        return lambda value: value not in (None, "", [], {})
    if op == "contains":
        needle = as_text(operand).casefold()
        return lambda value: _contains(value, needle, kind)
    if op in _ORDER:
        compare, bound = _ORDER[op], _operand(operand, kind)
        if kind == "string":  # such as prices that are text because of `19.90`
            limit: Any = number_in(bound)
            return lambda value: (n := number_in(as_text(value))) is not None and compare(n, limit)
        return lambda value: type(value) in (int, float) and compare(value, bound)
    choices = {_comparable(_operand(each, kind)) for each in (operand if op == "in" else [operand])}
    if kind in ("string", "any"):
        return lambda value: value is not None and _comparable(as_text(value)) in choices
    return lambda value: value is not None and _comparable(value) in choices


def _contains(value: Any, needle: str, kind: FieldType) -> bool:
    if isinstance(value, list):
        return any(as_text(item).casefold() == needle for item in value)
    if kind == "file" and isinstance(value, str):
        value = value.rpartition("/")[2]
    return value is not None and needle in as_text(value).casefold()


def _operand_type(kind: FieldType) -> FieldType:
    return "number" if kind == "integer" else kind


def _operand(value: Any, kind: FieldType) -> Any:
    """Forms send every value as text, and YAML makes a number of `value: 4` for a text field."""
    if kind in ("string", "any"):
        return as_text(value)
    return from_text(value, _operand_type(kind)) if isinstance(value, str) else value


def _comparable(value: Any) -> tuple[bool, Any]:
    """Hashable, and with `true` apart from 1."""
    return isinstance(value, bool), as_text(value) if isinstance(value, dict | list) else value


def meeting(
    cases: Callable[[], Iterator[CaseValue]],
    filter: Filter,
    fields: list[Field],
    *,
    in_any_turn: bool = False,
) -> Iterator[CaseValue]:
    """Those that meet a filter. Each call of `cases` goes through them anew."""
    if problems := check_filter(filter, fields):
        raise InvalidInput(*problems)
    for name in ordered_texts(filter, fields) if next(cases(), None) else ():
        values = (turn.get(name) for case in cases() for turn in case.turn_data())
        if all(number_in(as_text(value)) is None for value in values):
            raise InvalidInput(f"'{name}' holds no numbers, so it can't be compared with one.")
    matches = compile_filter(filter, fields, in_any_turn=in_any_turn)
    return (case for case in cases() if matches(case))
