from typing import Any

from django import forms
from django.contrib import admin
from django.http import HttpRequest

from evalsite.targets.addresses import address_problem, normal_address
from evalsite.targets.models import Target, VariableGrant
from evalsite.web.admin import ModelAdmin


@admin.register(Target)
class TargetAdmin(ModelAdmin):
    """Only the operator's part. The definition is edited in the pages, where the guards apply."""

    list_display = ["name", "project", "kind", "protocol", "url", "private", "forward_token"]
    list_filter = ["kind", "protocol", "private", "forward_token"]
    list_select_related = ["project"]
    search_fields = ["name", "url", "model"]
    readonly_fields = ["name", "project", "url", "definition", "private", "has_key", "created_by"]
    fields = [*readonly_fields, "forward_token"]

    @admin.display(boolean=True)
    def has_key(self, target: Target) -> bool:
        return target.has_credential

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False


class VariableGrantForm(forms.ModelForm):
    def clean_address(self) -> str:
        if problem := address_problem(self.cleaned_data["address"]):
            raise forms.ValidationError(problem)
        return normal_address(self.cleaned_data["address"])


@admin.register(VariableGrant)
class VariableGrantAdmin(ModelAdmin):
    form = VariableGrantForm
    fields = ["project", "variable", "address"]
    list_display = ["variable", "address", "project", "created_by", "created_at"]
    list_select_related = ["project"]
    search_fields = ["variable", "address"]

    def save_model(self, request: HttpRequest, obj: Any, form: Any, change: bool) -> None:
        obj.created_by = request.user.get_username()
        super().save_model(request, obj, form, change)
