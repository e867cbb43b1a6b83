from typing import Any

from django.contrib import admin

from evalsite.accounts.scope import Caller
from evalsite.web.admin import ModelAdmin, ReadOnlyAdmin, delete_plainly
from runs.review.models import Label, ReviewItem, ReviewQueue
from runs.review.queues import delete_queue, update_queue


@admin.register(ReviewQueue)
class ReviewQueueAdmin(ModelAdmin):
    list_display = ["output", "run", "project", "size", "created_by", "created_at"]
    list_select_related = ["run", "project"]
    search_fields = ["output", "run__name"]
    readonly_fields = [
        *("project", "run", "target", "output", "size", "seed", "pass_mark", "created_by"),
    ]

    def update(self, queue: ReviewQueue, changes: dict[str, Any], caller: Caller) -> None:
        update_queue(queue, **changes, actor=caller.actor)

    def remove(self, queue: ReviewQueue, caller: Caller) -> None:
        delete_queue(queue, actor=caller.actor)


@admin.register(ReviewItem)
class ReviewItemAdmin(ReadOnlyAdmin):
    list_display = ["case_name", "queue_id", "number", "trial_number"]
    sortable_by = ()


@admin.register(Label)
class LabelAdmin(ModelAdmin):
    """Only its reviewer changes a label, since it bears their name."""

    list_display = ["case_name", "output", "verdict", "reviewer", "source", "project", "updated_at"]
    list_filter = ["verdict", "source"]
    list_select_related = ["project"]
    search_fields = ["case_name", "reviewer", "comment"]
    remove = staticmethod(delete_plainly)
