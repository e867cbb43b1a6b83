from typing import Any

from django.contrib import admin
from django.contrib.auth import admin as auth_admin
from django.contrib.auth.models import Group, User
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils.html import format_html

from evalsite.accounts import keys, projects, users
from evalsite.accounts.models import ApiKey, AuditEntry, Membership, Project, SignInLink
from evalsite.web.admin import ModelAdmin, ReadOnlyAdmin
from evalsite.web.pages import absolute_url

admin.site.unregister([User, Group])


@admin.register(User)
class UserAdmin(ModelAdmin, auth_admin.UserAdmin):
    list_display = ["username", "first_name", "is_active", "is_superuser", "last_login"]
    list_filter = ["is_active", "is_superuser"]
    fieldsets = [
        (None, {"fields": ["username", "password", "first_name", "last_name", "email"]}),
        ("Rights", {"fields": ["is_active", "is_superuser"]}),
        ("Dates", {"fields": ["last_login", "date_joined"]}),
    ]
    readonly_fields = ["last_login", "date_joined"]
    actions = ["create_links"]

    def save_model(self, request: HttpRequest, obj: User, form: Any, change: bool) -> None:
        obj.is_staff = obj.is_superuser
        super().save_model(request, obj, form, change)

    @admin.action(description="Create one-time sign-in links", permissions=["change"])
    def create_links(self, request: HttpRequest, chosen: QuerySet[User]) -> None:
        for user in chosen:
            path = users.create_link(user, users.INVITATION_LIFE, actor=request.user.get_username())
            link = absolute_url(request, path)
            self.message_user(request, format_html("{}: <code>{}</code>", user, link))


@admin.register(Project)
class ProjectAdmin(ModelAdmin):
    list_display = ["name", "description", "created_at"]
    search_fields = ["name"]
    ordering = ["name"]

    def delete_model(self, request: HttpRequest, obj: Project) -> None:
        projects.delete_project(obj, actor=request.user.get_username())

    def delete_queryset(self, request: HttpRequest, queryset: QuerySet[Project]) -> None:
        for project in queryset:
            self.delete_model(request, project)

    def log_deletions(self, request: HttpRequest, queryset: Any) -> list[Any]:
        """The service function records it."""
        return []


@admin.register(Membership)
class MembershipAdmin(ModelAdmin):
    list_display = ["user", "project", "role", "created_by", "created_at"]
    list_filter = ["role"]
    search_fields = ["user__username", "project__name"]
    autocomplete_fields = ["user", "project"]


@admin.register(ApiKey)
class ApiKeyAdmin(ModelAdmin):
    list_display = ["name", "prefix", "user", "project", "role", "status", "last_used_at"]
    list_filter = ["role"]
    search_fields = ["name", "prefix", "user__username", "project__name"]
    readonly_fields = ["project", "user", "role", "prefix", "revoked_at", "created_by"]
    actions = ["revoke"]

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    @admin.action(description="Revoke the selected keys", permissions=["change"])
    def revoke(self, request: HttpRequest, chosen: QuerySet[ApiKey]) -> None:
        for key in chosen:
            keys.revoke_key(key, actor=request.user.get_username())


@admin.register(SignInLink)
class SignInLinkAdmin(ReadOnlyAdmin):
    list_display = ["user", "expires_at"]

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return True


@admin.register(AuditEntry)
class AuditEntryAdmin(ReadOnlyAdmin):
    list_display = ["at", "actor", "action", "object_type", "object_name", "project_id"]
    fields = (
        "at",
        "actor",
        "action",
        "object_type",
        "object_name",
        "project_id",
        "object_id",
        "details",
    )
    readonly_fields = ["project_id"]
    search_fields = ["actor__exact", "object_id__exact"]
    search_help_text = "A whole actor's name, or a whole object id."
    sortable_by = ()
