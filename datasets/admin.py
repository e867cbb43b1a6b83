"""Operators look here. Cases change only through the services, so that each change is a version."""

from django.contrib import admin, messages
from django.db.models import QuerySet
from django.http import HttpRequest

from datasets import services
from datasets.models import Case, Dataset, DatasetVersion
from evalsite.errors import EvalsiteError
from evalsite.web.admin import ReadOnlyAdmin, caller_of


@admin.register(Dataset)
class DatasetAdmin(ReadOnlyAdmin):
    list_display = ["name", "project", "private", "archived", "case_count", "version", "updated_at"]
    list_filter = ["private", "archived"]
    list_select_related = ["project"]
    search_fields = ["name"]
    ordering = ["-updated_at"]
    actions = ["purge"]

    def has_purge_permission(self, request: HttpRequest) -> bool:
        return request.user.has_perm("datasets.delete_dataset")

    @admin.action(description="Purge deleted datasets that no run needs", permissions=["purge"])
    def purge(self, request: HttpRequest, datasets: QuerySet[Dataset]) -> None:
        archived = datasets.filter(archived=True)
        before = archived.count()
        try:
            for dataset in archived.all():
                services.delete_dataset(dataset, actor=caller_of(request).actor)
        except EvalsiteError as error:
            messages.error(request, str(error))
        messages.success(request, f"Purged {before - archived.count()} of {before}.")


class PartOfDataset(ReadOnlyAdmin):
    list_select_related = ["dataset"]
    ordering = ["-id"]
    sortable_by = ()


@admin.register(DatasetVersion)
class DatasetVersionAdmin(PartOfDataset):
    list_display = ["dataset", "number", "summary", "case_count", "created_by", "created_at"]
    search_fields = ["dataset__name"]


@admin.register(Case)
class CaseAdmin(PartOfDataset):
    list_display = ["name", "dataset", "added_in", "removed_in", "suits_schema", "turn_count"]
    search_fields = ["=name"]
