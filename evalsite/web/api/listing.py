"""Paging, searching and ordering of lists."""

from typing import Any

from django.db.models import QuerySet
from rest_framework import filters, pagination
from rest_framework.request import Request

from evalsite.errors import InvalidInput, Problem


class Pagination(pagination.PageNumberPagination):
    page_size = 100
    page_size_query_param = "page_size"
    max_page_size = 1000


class Search(filters.SearchFilter):
    def get_schema_operation_parameters(self, view: Any) -> Any:
        """A list with nothing to search in doesn't offer it, and so refuses it."""
        offered = getattr(view, "search_fields", None)
        return super().get_schema_operation_parameters(view) if offered else []


class Ordering(filters.OrderingFilter):
    """Refuses an unknown field, and breaks ties so that pages never overlap."""

    ordering_fields = ()

    def remove_invalid_fields(
        self, queryset: QuerySet[Any], fields: Any, view: Any, request: Request
    ) -> list[str]:
        known = [name for name, _ in self.get_valid_fields(queryset, view, {"request": request})]
        for name in fields:
            if name.removeprefix("-") not in known:
                choices = ", ".join(known) or "nothing else"
                message = f"Can't order by '{name}'. This list can be ordered by {choices}."
                raise InvalidInput(Problem(message, (self.ordering_param,)))
        return list(fields)

    def filter_queryset(self, request: Request, queryset: Any, view: Any) -> Any:
        if order := self.get_ordering(request, queryset, view):
            return queryset.order_by(*order, "pk")
        return queryset if queryset.ordered else queryset.order_by("pk")
