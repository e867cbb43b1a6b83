from django.contrib import admin

from evalsite.web.admin import ReadOnlyAdmin
from runs.results.models import (
    Analysis,
    BaselineFile,
    CaseBlock,
    CaseCause,
    Cause,
    Explanation,
    Headline,
    PinnedBaseline,
)


@admin.register(PinnedBaseline)
class PinnedBaselineAdmin(ReadOnlyAdmin):
    list_display = ["suite", "run_id", "project", "created_by", "updated_at"]
    list_select_related = ["suite", "project"]
    search_fields = ["suite__name"]


@admin.register(BaselineFile)
class BaselineFileAdmin(ReadOnlyAdmin):
    list_display = ["name", "run_id"]
    sortable_by = ()


@admin.register(CaseBlock)
class CaseBlockAdmin(ReadOnlyAdmin):
    list_display = ["__str__", "run_id", "target", "all", "failing", "flaky", "errored"]
    sortable_by = ()


@admin.register(Analysis)
class AnalysisAdmin(ReadOnlyAdmin):
    list_display = ["question", "run_id", "stamp"]
    sortable_by = ()


@admin.register(Headline)
class HeadlineAdmin(ReadOnlyAdmin):
    list_display = ["__str__", "base_id"]
    sortable_by = ()


@admin.register(Cause)
class CauseAdmin(ReadOnlyAdmin):
    list_display = ["name", "suite"]
    list_select_related = ["suite"]


@admin.register(Explanation)
class ExplanationAdmin(ReadOnlyAdmin):
    list_display = ["__str__", "target", "cost", "error"]
    sortable_by = ()


@admin.register(CaseCause)
class CaseCauseAdmin(ReadOnlyAdmin):
    list_display = ["__str__", "explanation_id", "cause_id"]
    sortable_by = ()
