from typing import Any

from django import forms
from django.contrib import admin

from evalsite.accounts.scope import Caller
from evalsite.core.targets.addresses import address_problem, normal_address
from evalsite.targets.grants import allow_host, grant_variable
from evalsite.targets.models import AllowedHost, Target, VariableGrant
from evalsite.targets.services import delete_target, refuse_private
from evalsite.web.admin import ModelAdmin, delete_plainly, save_plainly


@admin.register(Target)
class TargetAdmin(ModelAdmin):
    """Only the operator's part. The definition is edited in the pages, where the guards apply."""

    list_display = ["name", "project", "kind", "protocol", "url", "private", "forward_token"]
    list_filter = ["kind", "protocol", "private", "forward_token"]
    list_select_related = ["project"]
    search_fields = ["name", "url", "model"]
    readonly_fields = ["name", "project", "url", "definition", "private", "has_key", "created_by"]
    fields = [*readonly_fields, "forward_token"]
    update = staticmethod(save_plainly)

    @admin.display(boolean=True)
    def has_key(self, target: Target) -> bool:
        return target.has_credential

    def remove(self, target: Target, caller: Caller) -> None:
        refuse_private(target)
        delete_target(target, actor=caller.actor)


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
    remove = staticmethod(delete_plainly)

    def create(self, values: dict[str, Any], caller: Caller) -> VariableGrant:
        grant_variable(values["project"], values["variable"], values["address"], actor=caller.actor)
        return VariableGrant.objects.filter(**values).earliest("pk")


@admin.register(AllowedHost)
class AllowedHostAdmin(ModelAdmin):
    fields = ["host"]
    list_display = ["host", "created_by", "created_at"]
    search_fields = ["host"]
    remove = staticmethod(delete_plainly)

    def create(self, values: dict[str, Any], caller: Caller) -> AllowedHost:
        return allow_host(values["host"], actor=caller.actor)
