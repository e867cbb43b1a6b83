from typing import Any

from django.contrib import admin

from evalsite.accounts.scope import Caller
from evalsite.web.admin import ModelAdmin, ReadOnlyAdmin
from suites.models import Suite, SuiteTarget
from suites.services import delete_suite, update_suite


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
    fields = ["name", "description", *readonly_fields]

    def update(self, suite: Suite, changes: dict[str, Any], caller: Caller) -> None:
        update_suite(suite, **changes, actor=caller.actor)

    def remove(self, suite: Suite, caller: Caller) -> None:
        delete_suite(suite, actor=caller.actor)


@admin.register(SuiteTarget)
class SuiteTargetAdmin(ReadOnlyAdmin):
    list_display = ["suite", "target", "position"]
    list_select_related = ["suite", "target"]
    search_fields = ["suite__name", "target__name"]
