from typing import Any

from django.contrib import admin
from django.http import HttpRequest

from evalsite.web.admin import ModelAdmin, ReadOnlyAdmin
from suites.models import Suite, SuiteTarget
from suites.services import delete_suite


@admin.register(Suite)
class SuiteAdmin(ModelAdmin):
    """What a suite sends and scores is edited in its pages, which check it."""

    list_display = ["name", "project", "dataset", "source_file", "created_by", "updated_at"]
    list_select_related = ["project", "dataset"]
    list_filter = ["project"]
    search_fields = ["name"]
    readonly_fields = [
        *("project", "definition", "dataset", "judge", "embeddings", "agents"),
        *("source_file", "file_state", "created_by", "created_at", "updated_at"),
    ]

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def delete_model(self, request: HttpRequest, obj: Suite) -> None:
        delete_suite(obj, actor=request.user.get_username())

    def delete_queryset(self, request: HttpRequest, queryset: Any) -> None:
        for suite in queryset:
            self.delete_model(request, suite)


@admin.register(SuiteTarget)
class SuiteTargetAdmin(ReadOnlyAdmin):
    list_display = ["suite", "target", "position"]
    list_select_related = ["suite", "target"]
    search_fields = ["suite__name", "target__name"]
