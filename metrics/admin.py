from typing import Any

from django.contrib import admin
from django.http import HttpRequest

from evalsite.accounts.scope import Caller
from evalsite.web.admin import ModelAdmin, ReadOnlyAdmin, caller_of
from metrics.evaluators import SETTINGS, delete_evaluator, save_evaluator
from metrics.models import Evaluator, Provider, ProviderMetric
from metrics.providers import delete_provider, save_provider, sync_provider


@admin.register(Evaluator)
class EvaluatorAdmin(ModelAdmin):
    fields = ["project", *SETTINGS]
    list_display = ["name", "project", "judge", "created_by", "updated_at"]
    list_select_related = ["project", "judge"]
    search_fields = ["name"]

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> list[str]:
        return ["project"] if obj else []

    def create(self, values: dict[str, Any], caller: Caller) -> Evaluator:
        return save_evaluator(values["project"], _settings(values), actor=caller.actor)

    def update(self, evaluator: Evaluator, changes: dict[str, Any], caller: Caller) -> None:
        save_evaluator(
            evaluator.project, _settings(changes), existing=evaluator, actor=caller.actor
        )

    def remove(self, evaluator: Evaluator, caller: Caller) -> None:
        delete_evaluator(evaluator, actor=caller.actor)


def _settings(values: dict[str, Any]) -> dict[str, Any]:
    settings = {name: values[name] for name in SETTINGS if name in values}
    if settings.get("required_inputs", []) is None:  # an empty box
        settings["required_inputs"] = []
    return settings


@admin.register(Provider)
class ProviderAdmin(ModelAdmin):
    """A provider is added, moved and scheduled in its project, where its token is entered."""

    list_display = ["name", "project", "url", "synced_at", "sync_error"]
    list_select_related = ["project"]
    search_fields = ["name", "url"]
    readonly_fields = ["project", "url", "sync_minutes", "synced_at", "sync_error", "created_by"]
    actions = ["sync"]

    def update(self, provider: Provider, changes: dict[str, Any], caller: Caller) -> None:
        save_provider(provider.project, changes, existing=provider, actor=caller.actor)

    def remove(self, provider: Provider, caller: Caller) -> None:
        delete_provider(provider, actor=caller.actor)

    @admin.action(description="Sync the catalogs", permissions=["change"])
    def sync(self, request: HttpRequest, providers: Any) -> None:
        for provider in providers:
            sync_provider(provider, actor=caller_of(request).actor)


@admin.register(ProviderMetric)
class ProviderMetricAdmin(ReadOnlyAdmin):
    list_display = ["name", "version", "provider", "listed", "created_at"]
    list_select_related = ["provider"]
    search_fields = ["name"]
