"""The editor of a case's checks: a row for each, which reads as a sentence."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from django.http import HttpRequest

from datasets.files import FileStore
from datasets.views.common import rearrange
from datasets.views.slots import ABSENT, Slot, as_typed, json_of, pretty
from evalsite.core.cases.values import CaseValue, Field, Values
from evalsite.core.documents.source import json_spellings
from evalsite.core.documents.spelling import with_texts
from evalsite.errors import InvalidInput
from evalsite.jsontext import as_text

CHECKS = Field("checks", "array")
# Each type's words, and the setting that its text is. With none, the text is `expected`.
USUAL = {
    "contains": ("Contains", ""),
    "exact_match": ("Is exactly", ""),
    "normalized_match": ("Is, but for case and punctuation", ""),
    "numeric_match": ("Is the number", ""),
    "choice": ("Picks the option", ""),
    "regex_match": ("Matches the pattern", "pattern"),
    "similarity": ("Is close in meaning to", ""),
    "llm_judge": ("Satisfies a judge who is asked", "prompt"),
    "expression": ("Makes this expression true", "value"),
}


def _setting(type: str) -> str:
    return USUAL.get(type, ("", ""))[1]


@dataclass
class Row:
    type: str = "contains"
    text: str = ""
    more: str = ""  # its other keys, as JSON

    @classmethod
    def of(cls, check: Values) -> "Row":
        rest = dict(check)
        type = rest.pop("type", "")
        holder, key = rest, _setting(type) or "expected"
        if _setting(type) and isinstance(rest.get("config"), dict):
            holder = rest["config"] = dict(rest["config"])
        is_text = isinstance(holder.get(key), str | int | float) and holder[key] != ""
        text = as_text(holder.pop(key)) if is_text else ""
        if rest.get("config") == {}:
            del rest["config"]
        return cls(type, as_typed(text), pretty(rest) if rest else "")

    @property
    def types(self) -> dict[str, str]:
        usual = {name: words for name, (words, _) in USUAL.items()}
        return usual if self.type in usual else usual | {self.type: self.type or "—"}

    def check(self) -> Values:
        more = json_of(self.more) if self.more.strip() else {}
        if not isinstance(more, dict) or not isinstance(more.get("config", {}), dict):
            raise InvalidInput('Further settings are an object, such as {"threshold": 0.8}.')
        check: Values = {"type": self.type} if self.type else {}
        if not self.text:
            return check | more
        if setting := _setting(self.type):
            return check | more | {"config": more.get("config", {}) | {setting: self.text}}
        return check | more | {"expected": self.text}


class ChecksSlot(Slot):
    kind = "checks"

    def __init__(self, prefix: str, field: Field, original: Any, case: CaseValue) -> None:
        super().__init__(prefix, field, original)
        self._stored = [] if original is ABSENT else list(original or ())
        with suppress(ValueError):  # An edit of one check must leave another's 3.10 as it is.
            if written := case.spelling_of(field.name, original):
                texts = with_texts(self._stored, (), json_spellings(written))
                self._stored = [
                    each | {key: text[key] for key in each.keys() & {"expected"}}
                    for each, text in zip(self._stored, texts, strict=True)
                ]
        self.rows = list(map(Row.of, self._stored))
        self._opened = list(self.rows)

    @staticmethod
    def can_show(field: Field, value: Any) -> bool:
        if field.name != CHECKS.name or field.type not in ("array", "any"):
            return False
        checks = [] if value is ABSENT or value is None else value
        return isinstance(checks, list) and all(
            isinstance(each, dict) and isinstance(each.get("type", ""), str) for each in checks
        )

    def read(self, request: HttpRequest, files: FileStore) -> None:
        parts = (request.POST.getlist(f"{self.key}-{part}") for part in ("type", "text", "more"))
        self.rows = [Row(*map(as_typed, each)) for each in zip(*parts, strict=False)]

    def step(self, verb: str, position: str) -> None:
        if verb == "add":
            self.rows.append(Row())
        rearrange(self.rows, verb, position)

    def value(self) -> Any:
        rows = [row for row in self.rows if row.text or row.more.strip() or row in self._opened]
        if rows == self._opened:
            return self.original
        kept = (
            self._stored[self._opened.index(r)] if r in self._opened else r.check() for r in rows
        )
        return list(kept) or ABSENT
