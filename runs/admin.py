"""Runs in the admin. Large tables are listed by their key, and narrowed by a link from a run."""

from collections.abc import Callable
from typing import Any

from django.contrib import admin, messages
from django.db.models import Model, Q, QuerySet
from django.http import HttpRequest
from django.urls import reverse
from django.utils.html import format_html_join

from evalsite.accounts.scope import Caller
from evalsite.errors import EvalsiteError
from evalsite.web.admin import ModelAdmin, ReadOnlyAdmin, caller_of, delete_plainly
from runs import services
from runs.listing import id_starts_with
from runs.models import (
    CachedReply,
    Lease,
    Pace,
    Run,
    RunConfig,
    Score,
    Share,
    Slice,
    Step,
    Trial,
    Worker,
)
from runs.services.configs import delete_config, stop_schedule


def _links(parent: Model, field: str, *models: type[Model]) -> str:
    lists = [
        (
            reverse(f"admin:runs_{each._meta.model_name}_changelist"),
            field,
            parent.pk,
            each._meta.verbose_name_plural,
        )
        for each in models
    ]
    return format_html_join(", ", '<a href="{}?{}={}">{}</a>', lists)


@admin.register(Run)
class RunAdmin(ModelAdmin):
    list_display = [
        "name",
        "short_id",
        "project",
        "suite",
        "status",
        "progress",
        "score",
        "created_at",
        "rows",
    ]
    list_filter = ["status", "origin", "local"]
    list_select_related = ["project", "suite"]
    readonly_fields = ["rows"]
    search_fields = ["name"]
    search_help_text = "A name, or the start of an id."
    actions = ["cancel", "resume", "retry"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Run]:
        return super().get_queryset(request).defer("snapshot", "summary")

    def get_search_results(self, request: HttpRequest, queryset: Any, search_term: str) -> Any:
        text = search_term.strip()
        return queryset.filter(Q(name__icontains=text) | id_starts_with(text)), False

    @admin.display(description="Id")
    def short_id(self, run: Run) -> str:
        return run.short_id

    def progress(self, run: Run) -> str:
        return f"{run.trials_finished:,} of {run.trials_total:,}"

    def rows(self, run: Run) -> str:
        return _links(run, "run", Trial, Slice, Lease)

    def remove(self, run: Run, caller: Caller) -> None:
        services.delete_run(run, actor=caller.actor)

    def has_steer_permission(self, request: HttpRequest) -> bool:
        return request.user.has_perm("runs.change_run")

    @admin.action(description="Cancel selected runs", permissions=["steer"])
    def cancel(self, request: HttpRequest, runs: QuerySet[Run]) -> None:
        self._steer(request, runs, services.cancel_run)

    @admin.action(description="Resume selected runs", permissions=["steer"])
    def resume(self, request: HttpRequest, runs: QuerySet[Run]) -> None:
        self._steer(request, runs, services.resume_run)

    @admin.action(description="Retry the errors of selected runs", permissions=["steer"])
    def retry(self, request: HttpRequest, runs: QuerySet[Run]) -> None:
        self._steer(request, runs, services.retry_run)

    def _steer(
        self, request: HttpRequest, runs: QuerySet[Run], service: Callable[..., Run]
    ) -> None:
        for run in runs:
            try:
                run = service(run, actor=caller_of(request).actor)
            except EvalsiteError as error:
                self.message_user(request, str(error), messages.WARNING)
            else:
                self.message_user(request, f"Run {run.short_id} is {run.status}.")


@admin.register(RunConfig)
class RunConfigAdmin(ModelAdmin):
    """The project's pages edit them, where agents and evaluators are checked against the suite."""

    list_display = ["name", "project", "suite", "schedule", "last_due_at", "schedule_error"]
    list_filter = [("schedule", admin.EmptyFieldListFilter)]
    list_select_related = ["project", "suite"]
    readonly_fields = ["last_due_at", "schedule_error"]
    search_fields = ["name"]
    actions = ["unschedule"]

    def has_steer_permission(self, request: HttpRequest) -> bool:
        return request.user.has_perm("runs.change_runconfig")

    @admin.action(description="Remove the schedules of selected ones", permissions=["steer"])
    def unschedule(self, request: HttpRequest, configs: QuerySet[RunConfig]) -> None:
        for config in configs:
            stop_schedule(config, actor=caller_of(request).actor)
        self.message_user(request, "They now run only when started.")

    def remove(self, config: RunConfig, caller: Caller) -> None:
        delete_config(config, actor=caller.actor)


class _LargeTableAdmin(ReadOnlyAdmin):
    """Sorted by an index only, and listed without the columns that hold whole replies."""

    ordering = ["-pk"]
    sortable_by = ()
    heavy: tuple[str, ...] = ()

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        return super().get_queryset(request).defer(*self.heavy)


@admin.register(Trial)
class TrialAdmin(_LargeTableAdmin):
    list_display = ["case_name", "run_id", "number", "status", "latency_ms", "cost", "rows"]
    list_filter = ["status"]
    readonly_fields = ["rows"]
    heavy = ("outputs", "error", "preview")

    def get_ordering(self, request: HttpRequest) -> list[str]:
        return ["run_id", "number"] if "run" in request.GET else ["-pk"]

    def rows(self, trial: Trial) -> str:
        return _links(trial, "trial", Step, Score)


@admin.register(Step)
class StepAdmin(_LargeTableAdmin):
    list_display = [
        "__str__",
        "trial_id",
        "status",
        "error_cause",
        "attempts",
        "latency_ms",
        "cost",
    ]
    heavy = ("unsent", "sent", "body", "columns", "warnings", "error")


@admin.register(Score)
class ScoreAdmin(_LargeTableAdmin):
    list_display = ["metric", "trial_id", "step", "outputs", "cost"]
    heavy = ("details", "error")


@admin.register(Slice)
class SliceAdmin(_LargeTableAdmin):
    list_display = ["__str__", "run_id", "stage", "lease_id", "crashes"]
    list_filter = ["stage"]


@admin.register(CachedReply)
class CachedReplyAdmin(ModelAdmin, _LargeTableAdmin):
    list_display = ["key", "project", "created_at"]
    list_select_related = ["project"]
    heavy = ("reply",)
    remove = staticmethod(delete_plainly)


@admin.register(Worker)
class WorkerAdmin(ReadOnlyAdmin):
    list_display = ["host", "lanes", "started_at", "id"]


@admin.register(Lease)
class LeaseAdmin(ReadOnlyAdmin):
    list_display = ["__str__", "run_id", "worker_id"]


@admin.register(Share)
class ShareAdmin(ReadOnlyAdmin):
    list_display = ["key", "lease_id", "held", "wanted"]


@admin.register(Pace)
class PaceAdmin(ReadOnlyAdmin):
    list_display = ["key", "next_call"]
