"""The base of every admin page: quick at a million rows, and written to the audit log."""

from functools import cached_property
from typing import Any

from django.contrib import admin, messages
from django.core.paginator import Paginator
from django.db import models, transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from evalsite.accounts import audit
from evalsite.errors import EvalsiteError

MAX_COUNTED = 10_000


class CappedPaginator(Paginator):
    """Stops counting at a limit. Rows beyond it are reached by searching, filtering or sorting."""

    @cached_property
    def count(self) -> int:
        rows: Any = self.object_list
        return rows.order_by().values("pk")[:MAX_COUNTED].count()


class ModelAdmin(admin.ModelAdmin):
    """Relations are typed as ids, since a drop-down would load the whole related table."""

    paginator = CappedPaginator
    show_full_result_count = False
    show_facets = admin.ShowFacets.NEVER
    list_per_page = 50

    def __init__(self, model: type[models.Model], admin_site: admin.AdminSite) -> None:
        super().__init__(model, admin_site)
        fields = (*model._meta.fields, *model._meta.many_to_many)
        relations = [field.name for field in fields if field.is_relation]
        typed = [name for name in relations if name not in self.autocomplete_fields]
        self.raw_id_fields = typed  # type: ignore[misc]

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        """Django's own would load and list every dependent row, which may be millions."""
        listed = [f"{obj}, with all that belongs to it" for obj in objs[: self.list_per_page]]
        return listed, {self.opts.verbose_name_plural: len(objs)}, set(), []

    def delete_view(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        return self._explaining_refusals(super().delete_view, request, *args, **kwargs)

    def response_action(self, request: HttpRequest, queryset: Any) -> Any:
        return self._explaining_refusals(super().response_action, request, queryset)

    def _explaining_refusals(
        self, view: Any, request: HttpRequest, *args: Any, **kwargs: Any
    ) -> Any:
        try:
            with transaction.atomic():
                return view(request, *args, **kwargs)
        except (EvalsiteError, models.ProtectedError, models.RestrictedError) as error:
            self.message_user(request, error.args[0], messages.ERROR)
            return redirect(request.get_full_path())

    def log_addition(self, request: HttpRequest, obj: Any, message: Any) -> Any:
        audit.record(request.user.get_username(), "create", obj, through="admin")
        return super().log_addition(request, obj, message)

    def log_change(self, request: HttpRequest, obj: Any, message: Any) -> Any:
        parts = message if isinstance(message, list) else []
        changed = [name for part in parts for name in part.get("changed", {}).get("fields", [])]
        audit.record(request.user.get_username(), "update", obj, through="admin", fields=changed)
        return super().log_change(request, obj, message)

    def log_deletions(self, request: HttpRequest, queryset: Any) -> Any:
        for obj in queryset:
            audit.record(request.user.get_username(), "delete", obj, through="admin")
        return super().log_deletions(request, queryset)


class ReadOnlyAdmin(ModelAdmin):
    """For rows that only the product writes, such as trials and scores."""

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False
