from django.contrib import admin
from django.http import HttpRequest

from evalsite.web.admin import ModelAdmin, ReadOnlyAdmin
from runs.review.models import Label, ReviewItem, ReviewQueue


class _DrawnOrGiven(ModelAdmin):
    """Queues and labels come from a run's answers, so none can be typed in here."""

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False


@admin.register(ReviewQueue)
class ReviewQueueAdmin(_DrawnOrGiven):
    list_display = ["output", "run", "project", "size", "created_by", "created_at"]
    list_select_related = ["run", "project"]
    search_fields = ["output", "run__name"]
    readonly_fields = [
        *("project", "run", "target", "output", "size", "seed", "pass_mark", "created_by"),
    ]


@admin.register(ReviewItem)
class ReviewItemAdmin(ReadOnlyAdmin):
    list_display = ["case_name", "queue_id", "number", "trial_number"]
    sortable_by = ()


@admin.register(Label)
class LabelAdmin(_DrawnOrGiven):
    list_display = ["case_name", "output", "verdict", "reviewer", "source", "project", "updated_at"]
    list_filter = ["verdict", "source"]
    list_select_related = ["project"]
    search_fields = ["case_name", "reviewer", "comment"]
    readonly_fields = [
        *("project", "answer_id", "case_name", "output", "reviewer", "judge_version", "created_by"),
    ]
