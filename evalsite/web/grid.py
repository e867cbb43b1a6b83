"""The one grid. Its search, filters, order, page and columns are all kept in the URL."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import django_tables2 as tables
from django.core.exceptions import ValidationError
from django.core.paginator import Page, Paginator
from django.db.models import Q, QuerySet
from django.template.loader import render_to_string
from django.utils.safestring import SafeString, mark_safe

from evalsite.web.actions import Action
from evalsite.web.forms import narrow_choices
from evalsite.web.grid_view import PAGE_SIZES, GridView
from evalsite.web.markup import NOTHING
from evalsite.web.pages import PageRequest

MAX_SEARCH_WORDS = 10


@dataclass(frozen=True)
class Empty:
    """What a grid with no rows says."""

    title: str
    text: str = ""
    icon: str = "inbox"


class Grid(tables.Table):
    """Declare columns as on any django-tables2 table, and show it with `{{ grid }}`."""

    sequence: Sequence[str]
    label = "Results"
    search_fields: Sequence[str] = ()
    filterset_class: Any = None
    default_order: Sequence[str] = ()
    page_size = 50
    empty = Empty("Nothing here yet")
    # A template for further controls in the toolbar. It can read `grid`.
    toolbar_template = ""
    # The ids of those of its parts that are loaded again with the rows.
    follows_rows: Sequence[str] = ()

    def __init__(
        self,
        request: PageRequest,
        rows: QuerySet[Any] | Sequence[Any],
        *,
        count: int | None = None,
        prefix: str = "",
        **options: Any,
    ) -> None:
        """`count` spares counting the unfiltered rows. `prefix` keeps two grids apart."""
        self.request = request
        self.scope: Any = getattr(request, "scope", None)  # absent outside a project
        self.prefix = prefix
        self.html_id = f"{prefix}grid"
        self.query = self._parameter("q").strip()
        self.filterset = self._filterset(rows)
        self.narrowed = bool(self.query or self.active_filters)
        self._count = None if self.narrowed else count
        rows = self.filterset.qs if self.filterset else rows
        self.matching = self.search(rows, self.query) if self.query else rows
        super().__init__(self.matching, prefix=prefix, default=NOTHING, **options)
        self.request = request
        self._choose_columns()

    def search(self, rows: Any, query: str) -> Any:
        """The rows in which every word is in one of `search_fields`."""
        for word in query.split()[:MAX_SEARCH_WORDS]:
            if isinstance(rows, QuerySet):
                anywhere = [(f"{name}__icontains", word) for name in self.search_fields]
                rows = rows.filter(Q(*anywhere, _connector=Q.OR))
            else:
                rows = [row for row in rows if word.casefold() in self._searched_text(row)]
        return rows

    def row_actions(self, record: Any) -> Iterable[Action]:
        return ()

    def bulk_actions(self) -> Iterable[Action]:
        """Each posts the selection to a view, which reads it with `selected()`."""
        return ()

    def empty_actions(self) -> Iterable[Action]:
        return ()

    def prepare_page(self, records: list[Any]) -> None:
        """Override this to load, in one query, what the page's rows need."""

    def row_id(self, record: Any) -> Any:
        return record.pk

    def selected(self) -> Any:
        """The rows that a bulk action was posted for."""
        if self.request.POST.get("select_all"):
            return self.matching
        chosen = self.request.POST.getlist("selected")
        if not isinstance(self.matching, QuerySet):
            return [row for row in self.matching if str(self.row_id(row)) in chosen]
        with suppress(ValidationError, ValueError):
            return self.matching.filter(pk__in=chosen)
        return self.matching.none()

    @cached_property
    def current_page(self) -> Page[Any]:
        self._sort()
        size = self._parameter("size")
        chosen = next((each for each in PAGE_SIZES if str(each) == size), self.page_size)
        paginator = Paginator(self.data.data, chosen)
        if self._count is not None:
            paginator.count = self._count
        page = paginator.get_page(self._parameter("page"))
        page.object_list = records = list(page.object_list)
        self.prepare_page(records)
        return page

    @cached_property
    def active_filters(self) -> int:
        return len(self.filterset.form.changed_data) if self.filterset else 0

    @property
    def searchable(self) -> bool:
        return bool(self.search_fields) or type(self).search is not Grid.search

    def url_with(self, **changes: Any) -> str:
        """This page's address, with some of the grid's parameters changed or (None) removed."""
        parameters = self.request.GET.copy()
        for name, value in changes.items():
            values = value if isinstance(value, list) else [] if value is None else [value]
            parameters.setlist(self.prefix + name, values)
        return f"{self.request.path}?{parameters.urlencode()}".removesuffix("?")

    def __html__(self) -> SafeString:
        context = {"grid": self, "view": GridView(self)}
        return mark_safe(render_to_string("components/grid.html", context, self.request))

    __str__ = __html__

    def _parameter(self, name: str) -> str:
        return self.request.GET.get(self.prefix + name, "")

    def _filterset(self, rows: Any) -> Any:
        if not self.filterset_class:
            return None
        filterset = self.filterset_class(self.request.GET, rows, request=self.request)
        filterset.form.add_prefix = lambda name: self.prefix + name
        filterset.form.auto_id = "filter-%s"
        filterset.form.label_suffix = ""
        narrow_choices(filterset.form.fields, self.request)
        return filterset

    def _searched_text(self, row: Any) -> str:
        values = (tables.A(name).resolve(row, quiet=True) for name in self.search_fields)
        return " ".join(str(value) for value in values if value is not None).casefold()

    def _choose_columns(self) -> None:
        shown = self.request.GET.getlist(f"{self.prefix}show")
        hidden = self.request.GET.getlist(f"{self.prefix}hide")
        for column in self.columns.iterall():
            off_at_first = getattr(column.column, "hidden", False)
            if column.name in hidden or (off_at_first and column.name not in shown):
                self.columns.hide(column.name)
        declared = list(self.sequence)
        asked = self.request.GET.getlist(f"{self.prefix}columns")
        if first := [name for name in dict.fromkeys(asked) if name in declared]:
            self.sequence = [*first, *(name for name in declared if name not in first)]

    def _sort(self) -> None:
        asked = self._parameter("sort")
        name = asked.removeprefix("-")
        sortable = any(each.name == name and each.orderable for each in self.columns.iterall())
        if order := (asked,) if sortable else tuple(self.default_order):
            self.order_by = order
        rows = self.data.data
        if isinstance(rows, QuerySet) and (order or not rows.ordered):
            # Rows that tie would otherwise repeat on one page and be missing from the next.
            keys = rows.query.order_by
            descending = bool(order) and order[0].startswith("-")
            self.data.data = rows.order_by(*keys, "-pk" if descending else "pk")
