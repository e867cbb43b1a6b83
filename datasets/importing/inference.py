"""The first pass over incoming cases, which finds their fields, and the schema that follows."""

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, Literal

from msgspec.structs import replace

from datasets.importing.drafts import Draft
from datasets.importing.incoming import IncomingCases
from evalsite.core.cases import config
from evalsite.core.cases.cells import is_ambiguous_number, type_of_text
from evalsite.core.cases.validation import IN_WORDS, TYPE_OF, check_fields
from evalsite.core.cases.values import Field, FieldType, Values
from evalsite.errors import InvalidInput, TooLarge
from evalsite.jsontext import storable

# When a file may make a shared field of the dataset one that each turn has.
Rescope = Literal["freely", "if needed", "never"]
# A column with this many more texts than other values is text, and is not looked at further.
_PLAINLY_TEXT = 50
_SHOWN_AS_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]*(?:,[0-9]{3})*)(?:\.[0-9]+)?")
_PROMPTFOO_COLUMN = re.compile(r"__expected[0-9]*", re.IGNORECASE)
_PROMPTFOO_ASSERTION = re.compile(
    r"\s*(?:not-)?(?:(?:is|contains)-(?:json|sql|xml|html|refusal|valid-[a-z-]+)\s*(?::|$)"
    r"|(?:equals|i?contains(?:-all|-any)?|regex|starts-with|javascript|fn|eval|python|ruby|grade"
    r"|similar|levenshtein|rouge-n|bleu|gleu|meteor|latency|cost|perplexity(?:-score)?|webhook"
    r"|llm-rubric|g-eval|factuality|model-graded-[a-z]+|answer-relevance|context-[a-z]+"
    r"|classifier|moderation|select-best|word-count|finish-reason|file)(?:\([0-9.]+\))?\s*(?::|(?<=\))$))"
)


@dataclass
class Example:
    place: int
    text: str


@dataclass
class Column:
    types: Counter[FieldType] = field(default_factory=Counter)
    first: dict[FieldType, Example] = field(default_factory=dict)
    is_plainly_text: bool = False
    has_fraction: bool = False
    # Whether the turns of some case have values of their own.
    differs: bool = False
    per_turn: bool = False


class SchemaInference:
    """Make it before any transaction, so that other writers do not wait for this pass."""

    def __init__(self, incoming: IncomingCases) -> None:
        self.incoming = incoming
        self._is_text, self._has_decimal_commas = incoming.is_text, incoming.has_decimal_commas
        self.columns = {name: Column() for name in incoming.columns}
        self.case_count = 0
        self._flat_turn_columns: set[str] = set()
        self._check_names(incoming.columns, None)
        limit = config.max_cases()
        for draft in incoming.drafts:
            if draft.fault:
                continue
            self.case_count += 1
            if self.case_count > limit:
                message = f"There are more than {limit:,} cases, which is the limit."
                raise TooLarge(incoming.problem(message, draft.place))
            try:
                self._see(draft)
            except TooLarge as error:
                raise TooLarge(incoming.problem(str(error), draft.place)) from None
        if mistake := incoming.paths and incoming.paths.mistake():
            raise InvalidInput(incoming.problem(mistake[1], mistake[0]))
        if not any(column.per_turn for column in self.columns.values()):
            for name in self._flat_turn_columns:
                self.columns[name].per_turn = True

    def _see(self, draft: Draft) -> None:
        self._see_values(draft.data, draft)
        if not (turns := draft.turns):
            return
        for turn in turns:
            self._see_values(turn, draft)
        for name in {name for turn in turns for name in turn}:
            if draft.flat_turns:
                self._flat_turn_columns.add(name)
            if not draft.flat_turns or any(turn.get(name) != turns[0].get(name) for turn in turns):
                self.columns[name].differs = self.columns[name].per_turn = True

    def _see_values(self, values: Values, draft: Draft) -> None:
        for name, value in values.items():
            if (column := self.columns.get(name)) is None:
                column = self._new_column(name, draft.place)
            if value is None or (column.is_plainly_text and type(value) is str):
                continue
            kind = self._type_of(name, value, draft)
            column.types[kind] += 1
            if kind not in column.first:
                column.first[kind] = Example(draft.place, storable(str(value)[:40]))
            if kind == "number" and not column.has_fraction:
                column.has_fraction = not float(str(value).replace(",", "")).is_integer()
            elif kind == "string" and _PROMPTFOO_COLUMN.fullmatch(name):
                self._refuse_assertion(name, value, draft.place)
            elif kind == "string":
                lead = 2 * column.types[kind] - column.types.total()
                column.is_plainly_text = lead > _PLAINLY_TEXT

    def _refuse_assertion(self, name: str, text: str, place: int) -> None:
        if self.incoming.is_single or not _PROMPTFOO_ASSERTION.match(text):
            return
        message = (
            f"In '{name}', '{storable(text[:60])}' is one of promptfoo's assertions, and would be "
            "compared with its prefix. Put the value alone in a column `expected`, and name the "
            "check under the suite's `metrics`, such as `contains`."
        )
        raise InvalidInput(self.incoming.problem(message, place))

    def _new_column(self, name: Any, place: int) -> Column:
        if not isinstance(name, str):
            message = f"A field's name must be text: put {name} in quotes."
            raise InvalidInput(self.incoming.problem(message, place))
        self._check_names([name], place)
        if len(self.columns) >= config.MAX_FIELDS:
            raise TooLarge(f"There are more than {config.MAX_FIELDS} fields, which is the limit.")
        return self.columns.setdefault(name, Column())

    def _check_names(self, names: list[str], place: int | None) -> None:
        for problem in check_fields([Field(name) for name in names]):
            at = 1 if place is None else place
            raise InvalidInput(self.incoming.problem(problem.message, at))

    def _type_of(self, name: str, value: Any, draft: Draft) -> FieldType:
        if self.incoming.brings_file(name, value, draft.place):
            return "file"
        if not self._is_text:
            if type(value) not in TYPE_OF:
                message = f"'{value}' is not a JSON value. Put it in quotes."
                raise InvalidInput(self.incoming.problem(message, draft.place))
            return TYPE_OF[type(value)]
        if self._has_decimal_commas and is_ambiguous_number(value):
            return "string"
        # A sheet's number stays one if its format only rounds it or groups its digits.
        held = draft.held_under(name, value) if draft.spellings else None
        if held and _SHOWN_AS_NUMBER.fullmatch(value):
            return type_of_text(held)
        return "string" if held else type_of_text(value)

    def found_fields(self) -> list[Field]:
        """The schema that came with the cases, and then the columns that it does not have."""
        given = self.incoming.fields or []
        known = {each.name for each in given}
        return given + [
            Field(name, self._common_type(set(column.types)), per_turn=column.per_turn)
            for name, column in self.columns.items()
            if name not in known
        ]

    def _common_type(self, types: set[FieldType]) -> FieldType:
        if len(types) == 1:
            return next(iter(types))
        if types == {"integer", "number"}:
            return "number"
        return "string" if self._is_text or types <= {"string", "file"} else "any"

    def type_note(self, name: str, *, of_scalars: bool) -> str | None:
        """Which line keeps a new column of a table from the type that most of its cells have."""
        column = self.columns.get(name)
        if not self._is_text or column is None or column.is_plainly_text:
            return None
        counts: Counter[FieldType] = Counter()
        for kind, count in column.types.items():
            counts["number" if kind == "integer" else kind] += count
        texts = counts.pop("string", 0)
        if not counts:
            return None
        usual, count = counts.most_common(1)[0]
        others = counts.total() + texts - count
        is_json = usual in ("array", "object")
        if not others or not (count >= others if is_json else of_scalars and count > others):
            return None
        suiting = ("integer", "number") if usual == "number" else (usual,)
        odd = min((v for k, v in column.first.items() if k not in suiting), key=lambda v: v.place)
        return (
            f"The column '{name}' is read as text, because line {odd.place} has '{odd.text}' "
            f"where most rows have {IN_WORDS[usual]}."
        )

    def joined_to(self, declared: list[Field], rescope: Rescope = "freely") -> list[Field]:
        """The schema when cases are added: it only grows, and a file may widen its fields."""
        found = self.found_fields()
        if not declared:
            return found
        if self.incoming.source:
            declared = [self._widened(each, rescope) for each in declared]
        known = {each.name for each in declared}
        return declared + [
            replace(each, required=False) for each in found if each.name not in known
        ]

    def in_place_of(self, declared: list[Field], rescope: Rescope) -> list[Field]:
        """The schema when all cases are replaced: the file's fields, each as the dataset has it."""
        found, source = self.found_fields(), self.incoming.source
        if source and source.has_manifest:
            return found
        before = {each.name: self._widened(each, rescope, replacing=True) for each in declared}
        if self._is_text:
            return [before.get(each.name, each) for each in found]
        # JSON has no header, and the order of its keys means nothing.
        names = {each.name for each in found}
        kept = [each for each in before.values() if each.name in names]
        return kept + [each for each in found if each.name not in before]

    def _widened(self, old: Field, rescope: Rescope, *, replacing: bool = False) -> Field:
        if (column := self.columns.get(old.name)) is None:
            return old
        kind = old.type
        if kind == "integer" and column.has_fraction:
            kind = "number"
        elif kind == "string" and set(column.types) == {"file"} and replacing:
            kind = "file"
        per_turn = {"freely": column.per_turn, "if needed": column.differs, "never": False}[rescope]
        return replace(old, type=kind, per_turn=old.per_turn or per_turn)
