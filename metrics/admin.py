from typing import Any

from django import forms
from django.contrib import admin
from django.http import HttpRequest

from evalsite.web.admin import ModelAdmin, ReadOnlyAdmin
from metrics.evaluators import SETTINGS, check_evaluator
from metrics.models import Evaluator, Provider, ProviderMetric
from metrics.providers import sync_provider


class EvaluatorAdminForm(forms.ModelForm):
    def clean(self) -> dict[str, Any]:
        values = self.cleaned_data
        values["required_inputs"] = values.get("required_inputs") or []
        if not self.errors:
            draft = Evaluator(project=values["project"], **{key: values[key] for key in SETTINGS})
            for problem in check_evaluator(draft):
                self.add_error(None, str(problem))
        super().clean()
        return values


@admin.register(Evaluator)
class EvaluatorAdmin(ModelAdmin):
    form = EvaluatorAdminForm
    list_display = ["name", "project", "judge", "created_by", "updated_at"]
    list_select_related = ["project", "judge"]
    search_fields = ["name"]


@admin.register(Provider)
class ProviderAdmin(ModelAdmin):
    """A provider is added, moved and scheduled in its project, where its token is entered."""

    list_display = ["name", "project", "url", "synced_at", "sync_error"]
    list_select_related = ["project"]
    search_fields = ["name", "url"]
    readonly_fields = ["project", "url", "sync_minutes", "synced_at", "sync_error"]
    actions = ["sync"]

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    @admin.action(description="Sync the catalogs", permissions=["change"])
    def sync(self, request: HttpRequest, providers: Any) -> None:
        for provider in providers:
            sync_provider(provider, actor=request.user.get_username())


@admin.register(ProviderMetric)
class ProviderMetricAdmin(ReadOnlyAdmin):
    list_display = ["name", "version", "provider", "listed", "created_at"]
    list_select_related = ["provider"]
    search_fields = ["name"]

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        """Only along with its provider or its project, whose pages ask for this permission."""
        match = request.resolver_match
        return not (match and str(match.url_name).startswith("metrics_providermetric"))
