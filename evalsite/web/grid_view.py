"""A grid as its template reads it."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from django.forms.utils import flatatt
from django.utils.safestring import SafeString, mark_safe
from django_tables2.rows import BoundRow

if TYPE_CHECKING:
    from evalsite.web.grid import Grid

PAGE_SIZES = (25, 50, 100, 200)
# Each move's address lists the columns, so a very wide table would make a very large page.
MOVABLE_COLUMNS = 40


class GridView:
    def __init__(self, grid: "Grid") -> None:
        self.grid = grid
        self.page = grid.current_page

    @cached_property
    def swap(self) -> SafeString:
        """The attributes with which a control reloads the rows, but not the search box."""
        identifier = self.grid.html_id
        others = (f"{identifier}-columns", f"{identifier}-filtered", *self.grid.follows_rows)
        return flatatt(
            {
                "hx-target": f"#{identifier}-body",
                "hx-select": f"#{identifier}-body",
                "hx-select-oob": ",".join(f"#{each}" for each in others),
                "hx-swap": "outerHTML",
                "hx-sync": f"#{identifier}:replace",
                "data-grid-control": True,
            }
        )

    def headers(self) -> Iterator[dict[str, Any]]:
        for column in self.grid.columns:
            ascending = column.is_ordered and column.order_by_alias.is_ascending
            order = ("ascending" if ascending else "descending") if column.is_ordered else ""
            sort = f"-{column.name}" if ascending else column.name
            url = self.grid.url_with(sort=sort, page=None)
            yield {"column": column, "order": order, "url": url}

    @cached_property
    def rows(self) -> list[dict[str, Any]]:
        return [self._row(record) for record in self.page.object_list]

    @cached_property
    def has_actions(self) -> bool:
        return any(row["actions"] for row in self.rows)

    @cached_property
    def bulk_buttons(self) -> SafeString:
        query = self.grid.request.GET.urlencode()
        buttons = []
        for action in self.grid.bulk_actions():
            url = f"{action.url}{'&' if '?' in action.url else '?'}{query}" if query else action.url
            posting = replace(action, url=url, post=True)
            form = f"{self.grid.html_id}-bulk"
            buttons.append(posting.render(self.grid.scope, "button small", form=form))
        return mark_safe("".join(buttons))

    def empty_buttons(self) -> SafeString:
        buttons = (
            action.render(self.grid.scope, "button" if index else "button primary")
            for index, action in enumerate(self.grid.empty_actions())
        )
        return mark_safe("".join(buttons))

    def column_choices(self) -> Iterator[dict[str, Any]]:
        for index, column in enumerate(self.grid.columns.iterall()):
            if column.header:
                parameter = "show" if getattr(column.column, "hidden", False) else "hide"
                names = set(self.grid.request.GET.getlist(self.grid.prefix + parameter))
                url = self.grid.url_with(**{parameter: sorted(names ^ {column.name})})
                yield {"column": column, "url": url, "earlier_url": self._moved_earlier(index)}

    def _moved_earlier(self, index: int) -> str:
        if not 0 < index < MOVABLE_COLUMNS:
            return ""
        order = [column.name for column in self.grid.columns.iterall()][:MOVABLE_COLUMNS]
        order.insert(index - 1, order.pop(index))
        return self.grid.url_with(columns=order)

    def kept_parameters(self) -> Iterator[tuple[str, str]]:
        """What the search form must send along, so that the rest of the address stays."""
        for name, values in self.grid.request.GET.lists():
            if name not in {self.grid.prefix + each for each in self._narrowing_names()}:
                yield from ((name, value) for value in values)

    def clear_url(self) -> str:
        return self.grid.url_with(**dict.fromkeys(self._narrowing_names()))

    def page_links(self) -> list[dict[str, Any]]:
        number, last = self.page.number, self.page.paginator.num_pages
        links = [
            ("First page", "chevrons-left", 1),
            ("Previous page", "chevron-left", max(number - 1, 1)),
            ("Next page", "chevron-right", min(number + 1, last)),
            ("Last page", "chevrons-right", last),
        ]
        return [
            {"label": label, "icon": icon, "url": to != number and self.grid.url_with(page=to)}
            for label, icon, to in links
        ]

    def size_links(self) -> list[tuple[int, str]]:
        if self.page.paginator.count <= min(PAGE_SIZES):
            return []
        return [(size, self.grid.url_with(size=size, page=None)) for size in PAGE_SIZES]

    def _narrowing_names(self) -> list[str]:
        fields = self.grid.filterset.form.fields if self.grid.filterset else {}
        suffixed = [
            f"{name}_{suffix}"
            for name, field in fields.items()
            for suffix in getattr(field.widget, "suffixes", ())
        ]
        return ["q", "page", *fields, *suffixed]

    def _row(self, record: Any) -> dict[str, Any]:
        # The rows have a form of their own, which is as fresh as they are.
        form, actions = f"{self.grid.html_id}-row", self.grid.row_actions(record)
        items = (each.render(self.grid.scope, "menu-item", form=form) for each in actions)
        return {
            "cells": BoundRow(record, self.grid),
            "id": self.grid.row_id(record) if self.bulk_buttons else None,
            "actions": mark_safe("".join(items)),
        }
