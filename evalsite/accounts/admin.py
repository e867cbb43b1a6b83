from copy import copy
from typing import Any

from django.contrib import admin
from django.contrib.auth import admin as auth_admin
from django.contrib.auth.forms import AdminPasswordChangeForm
from django.contrib.auth.models import Group, User
from django.db.models import Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.utils.html import format_html

from evalsite.accounts import keys, members, projects, users
from evalsite.accounts.models import ApiKey, AuditEntry, Membership, Project, Role, SignInLink
from evalsite.accounts.scope import Caller
from evalsite.web.admin import ModelAdmin, ReadOnlyAdmin, caller_of, delete_plainly, save_plainly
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

    def create(self, values: dict[str, Any], caller: Caller) -> User:
        user = users.create_user(values["username"], actor=caller.actor)
        if values["set_usable_password"]:
            users.set_password(user, values["password1"], actor=caller.actor)
        return user

    def update(self, user: User, changes: dict[str, Any], caller: Caller) -> None:
        members.update_user(user, **changes, actor=caller.actor)

    def remove(self, user: User, caller: Caller) -> None:
        members.delete_user(user, actor=caller.actor)

    def add_view(self, request: HttpRequest, form_url: str = "", extra_context: Any = None) -> Any:
        """Without Django's transaction: `changeform_view` has one, and only for a POST."""
        return self._add_view(request, form_url, extra_context)  # type: ignore[attr-defined]

    def user_change_password(
        self, request: HttpRequest, id: str, form_url: str = ""
    ) -> HttpResponse:
        class PasswordForm(AdminPasswordChangeForm):
            def save(self, commit: bool = True) -> Any:
                values = self.cleaned_data
                password = values["password1"] if values["set_usable_password"] else None
                users.set_password(self.user, password, actor=caller_of(request).actor)
                return self.user

        page: Any = copy(self)  # this object serves every request at once
        page.change_password_form = PasswordForm
        return auth_admin.UserAdmin.user_change_password(page, request, id, form_url)

    @admin.action(description="Create one-time sign-in links", permissions=["change"])
    def create_links(self, request: HttpRequest, chosen: QuerySet[User]) -> None:
        for user in chosen:
            path = users.create_link(user, users.INVITATION_LIFE, actor=caller_of(request).actor)
            link = absolute_url(request, path)
            self.message_user(request, format_html("{}: <code>{}</code>", user, link))


@admin.register(Project)
class ProjectAdmin(ModelAdmin):
    list_display = ["name", "description", "created_at"]
    search_fields = ["name"]
    ordering = ["name"]

    def create(self, values: dict[str, Any], caller: Caller) -> Project:
        return projects.create_project(**values, owner=caller.user, actor=caller.actor)

    def update(self, project: Project, changes: dict[str, Any], caller: Caller) -> None:
        values = {"name": project.name, "description": project.description, **changes}
        projects.update_project(project, **values, actor=caller.actor)

    def remove(self, project: Project, caller: Caller) -> None:
        projects.delete_project(project, actor=caller.actor)


@admin.register(Membership)
class MembershipAdmin(ModelAdmin):
    list_display = ["user", "project", "role", "created_by", "created_at"]
    list_filter = ["role"]
    search_fields = ["user__username", "project__name"]
    autocomplete_fields = ["user", "project"]
    fields = ["project", "user", "role"]

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> list[str]:
        return ["project", "user"] if obj else []

    def create(self, values: dict[str, Any], caller: Caller) -> Membership:
        role = Role(values["role"])
        return members.add_member(values["project"], values["user"], role, actor=caller.actor)

    def update(self, member: Membership, changes: dict[str, Any], caller: Caller) -> None:
        members.change_role(member, Role(changes["role"]), actor=caller.actor)

    def remove(self, member: Membership, caller: Caller) -> None:
        members.remove_member(member, actor=caller.actor)


@admin.register(ApiKey)
class ApiKeyAdmin(ModelAdmin):
    """A key is revoked and never deleted, so that its project can still see what it was."""

    list_display = ["name", "prefix", "user", "project", "effective_role", "status", "last_used_at"]
    list_filter = ["role"]
    search_fields = ["name", "prefix", "user__username", "project__name"]
    actions = ["revoke"]
    update = staticmethod(save_plainly)

    def get_queryset(self, request: HttpRequest) -> QuerySet[ApiKey]:
        return keys.for_listing(super().get_queryset(request))

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> list[str]:
        fixed = ["project", "user", "role", "prefix", "revoked_at", "created_by"]
        return fixed if obj and obj.status == "active" else ["expires_at", *fixed]

    @admin.action(description="Revoke the selected keys", permissions=["change"])
    def revoke(self, request: HttpRequest, chosen: QuerySet[ApiKey]) -> None:
        for key in chosen:
            keys.revoke_key(key, actor=caller_of(request).actor)
        self.message_user(request, "They are revoked.")


@admin.register(SignInLink)
class SignInLinkAdmin(ModelAdmin):
    list_display = ["user", "kind", "expires_at"]
    remove = staticmethod(delete_plainly)

    def get_queryset(self, request: HttpRequest) -> QuerySet[SignInLink]:
        return users.open_links()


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
    search_fields = ["actor", "object_name", "object_id"]
    search_help_text = "The whole name of an actor or an object, or a whole id."
    sortable_by = ()

    def get_search_results(self, request: HttpRequest, queryset: Any, search_term: str) -> Any:
        """By whole values, which are indexed."""
        if text := search_term.strip():
            queryset = queryset.filter(Q(actor=text) | Q(object_name=text) | Q(object_id=text))
        return queryset, False
