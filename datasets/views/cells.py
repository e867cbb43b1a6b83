"""How a value looks in the grid, and the button that edits it."""

import zlib
from dataclasses import dataclass
from typing import Any

from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString

from datasets.files import file_name
from evalsite.core.cases.conversations import EXPECTED_OUTPUT, INPUT, message_text
from evalsite.core.cases.values import CaseValue, Field
from evalsite.jsontext import as_text, storable
from evalsite.web import markup

PREVIEW_LENGTH = 200
SHOWN_TURNS = 3
IN_PLACE_TYPES = ("string", "integer", "number", "boolean")


def field_key(name: str) -> str:
    """Stands for a field in addresses and forms, where its name might not survive."""
    return f"f{zlib.crc32(name.encode()):08x}"


def preview(value: Any, field: Field, spelling: str | None = None) -> SafeString:
    if value is None:
        return markup.NOTHING
    if field.type == "file" and isinstance(value, str):
        return format_html("{} {}", markup.icon("paperclip"), short(file_name(value)))
    if (text := _conversation_text(value, field)) is not None:
        count = len(value["messages"] if isinstance(value, dict) else value)
        more = markup.badge(count, icon_name="messages-square") if count > 1 else ""
        return format_html("{} {}", more, short(text))
    if isinstance(value, str):
        return format_html("{}", short(value))
    return format_html('<span class="mono">{}</span>', short(spelling or as_text(value)))


def short(text: str) -> str:
    return storable(text[:PREVIEW_LENGTH]) + ("…" if len(text) > PREVIEW_LENGTH else "")


def _conversation_text(value: Any, field: Field) -> str | None:
    return message_text(value) if field.name in (INPUT, EXPECTED_OUTPUT) else None


@dataclass(frozen=True)
class Cells:
    """The cells of one case. `url` is the case's address; `editable` makes buttons of them."""

    case: CaseValue
    number: int
    url: str
    editable: bool

    def of(self, field: Field) -> SafeString:
        if not (field.per_turn and self.case.turns):
            return self.one(field, None)
        turns = range(min(len(self.case.turns), SHOWN_TURNS))
        items = format_html_join("", "<li>{}</li>", ((self.one(field, turn),) for turn in turns))
        rest = len(self.case.turns) - SHOWN_TURNS
        more = format_html('<span class="muted small">and {} more</span>', rest) if rest > 0 else ""
        return format_html('<ol class="cell-turns">{}</ol>{}', items, more)

    def address(self, field: Field, turn: int | None) -> str:
        url = f"{self.url}cell/?field={field_key(field.name)}&revision={self.case.id}"
        return url if turn is None else f"{url}&turn={turn}"

    def one(self, field: Field, turn: int | None) -> SafeString:
        value = (self.case.data if turn is None else self.case.turn_data()[turn]).get(field.name)
        shown = preview(value, field, self.case.spelling_of(field.name, value))
        if not self.editable:
            return shown
        key = field_key(field.name)
        url, target, swap = self.address(field, turn), "#dialog", "innerHTML"
        if field.type in IN_PLACE_TYPES:
            target, swap = "this", "outerHTML"
        elif (field.name, field.type) in ((INPUT, "object"), (EXPECTED_OUTPUT, "array")):
            url, target = self.url, "#panel"
        return format_html(
            '<button type="button" class="cell" id="cell-{}-{}-{}" title="Edit {}" hx-get="{}" '
            'hx-target="{}" hx-swap="{}">{}</button>',
            *(self.number, key, turn, field.name, url, target, swap, shown),
        )
