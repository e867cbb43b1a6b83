"""Kinds of grid column. Any django-tables2 column works beside them."""

from datetime import datetime
from typing import Any

import django_tables2 as tables
from django.utils.html import format_html

from evalsite.jsontext import as_text, storable
from evalsite.web import markup
from evalsite.web.templatetags.figures import number

PREVIEW_LENGTH = 200


class Column(tables.Column):
    """`css` is a class for its cells. A `hidden` column is off until the user shows it."""

    css = ""

    def __init__(self, *args: Any, css: str = "", hidden: bool = False, **kwargs: Any) -> None:
        classes = {"class": f"{self.css} {css}".strip()}
        kwargs.setdefault("attrs", {"th": classes, "td": classes})
        super().__init__(*args, **kwargs)
        self.hidden = hidden


class LinkColumn(Column):
    """The row's name, linked to its page. A click anywhere in the row follows it."""

    css = "name"

    def __init__(self, url_name: str, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.url_name = url_name

    def render(self, value: Any, record: Any, table: Any) -> str:
        url = table.scope.url(self.url_name, record.pk)
        return format_html('<a class="row-link" href="{}">{}</a>', url, value)


class TextColumn(Column):
    """The start of a long text or of a JSON value, on one line."""

    css = "preview"

    def render(self, value: Any) -> str:
        text = storable(as_text(value)[: PREVIEW_LENGTH + 1])
        return text if len(text) <= PREVIEW_LENGTH else f"{text[:PREVIEW_LENGTH]}…"


class NumberColumn(Column):
    css = "number"

    def render(self, value: Any) -> str:
        return number(value, 2 if isinstance(value, float) else 0)


class TimeColumn(Column):
    css = "muted"

    def render(self, value: datetime) -> str:
        return markup.moment(value)


class StatusColumn(Column):
    def render(self, value: Any) -> str:
        return markup.status_badge(str(value).lower())


class IdColumn(Column):
    def render(self, value: Any) -> str:
        return format_html(
            '<button type="button" class="id" data-copy="{0}" title="Copy {0}">{1}</button>',
            value,
            str(value)[:8],
        )
