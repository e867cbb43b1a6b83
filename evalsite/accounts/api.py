from functools import cached_property
from typing import Any

import django_filters
from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework import mixins
from rest_framework.request import Request
from rest_framework.response import Response

from evalsite.accounts import keys, members, projects, serializers
from evalsite.accounts.models import ApiKey, AuditEntry, Membership, Project, Role
from evalsite.web.api.views import ScopedViewSet
from evalsite.web.pages import absolute_url

OWNERS_CHANGE = dict.fromkeys(("create", "update", "partial_update", "destroy"), Role.OWNER)


class ReadCreateDelete(
    mixins.ListModelMixin,
    mixins.RetrieveModelMixin,
    mixins.CreateModelMixin,
    mixins.DestroyModelMixin,
    ScopedViewSet,
):
    pass


class Projects(mixins.UpdateModelMixin, ReadCreateDelete):
    """Your projects. Wherever a route takes a project's id, its name works too."""

    queryset = Project.objects.all()
    serializer_class = serializers.ProjectSerializer
    search_fields = ["name", "description"]
    filterset_fields = ["name"]
    ordering_fields = ["name", "created_at"]
    ordering = ["name"]
    roles = OWNERS_CHANGE

    def find_object(self, reference: str) -> Project:
        return self.caller.get(Project, self.caller.scope(reference).project.pk)

    def check_role(self) -> None:
        if self.action == "create":
            self.caller.require_project_creation()
        else:
            super().check_role()

    def perform_create(self, serializer: Any) -> None:
        values = {"description": "", **serializer.validated_data}
        caller = self.caller
        serializer.instance = projects.create_project(
            **values, owner=caller.user, actor=caller.actor
        )

    def perform_update(self, serializer: Any) -> None:
        project = serializer.instance
        values = {"name": project.name, "description": project.description}
        projects.update_project(
            project, **values | serializer.validated_data, actor=self.scope.actor
        )

    def perform_destroy(self, instance: Project) -> None:
        projects.delete_project(instance, actor=self.scope.actor)


class InProject(ScopedViewSet):
    parent_model, parent_field = Project, "project"

    @cached_property
    def parent(self) -> Project:
        return self.caller.scope(self.kwargs["project_id"]).project


class Members(mixins.UpdateModelMixin, InProject, ReadCreateDelete):
    """A project's members. Owners change them."""

    queryset = Membership.objects.select_related("user", "project")
    search_fields = ["user__username"]
    filterset_fields = ["role"]
    ordering_fields = ["role", "created_at"]
    ordering = ["created_at"]
    roles = OWNERS_CHANGE

    def get_serializer_class(self) -> Any:
        creating = self.action == "create"
        return serializers.NewMemberSerializer if creating else serializers.MemberSerializer

    def perform_create(self, serializer: Any) -> None:
        name, role = serializer.validated_data["user"], Role(serializer.validated_data["role"])
        serializer.instance, path = members.invite(self.parent, name, role, actor=self.scope.actor)
        serializer.instance.sign_in_link = absolute_url(self.request, path) if path else None

    def perform_update(self, serializer: Any) -> None:
        role = Role(serializer.validated_data.get("role", serializer.instance.role))
        members.change_role(serializer.instance, role, actor=self.scope.actor)

    def perform_destroy(self, instance: Membership) -> None:
        members.remove_member(instance, actor=self.scope.actor)


class AuditEntryFilter(django_filters.FilterSet):
    since = django_filters.IsoDateTimeFilter("at", "gte")

    class Meta:
        model = AuditEntry
        fields = ["actor", "action", "object_type", "object_id"]


class AuditLog(mixins.ListModelMixin, InProject):
    """Who changed what in a project, newest first. For owners."""

    queryset = AuditEntry.objects.order_by("-id")
    serializer_class = serializers.AuditEntrySerializer
    search_fields = ["actor", "object_name"]
    filterset_class = AuditEntryFilter
    ordering_fields = ["at"]
    roles = {"list": Role.OWNER}


class Keys(ReadCreateDelete):
    """Your API keys, and all those of projects that you own. Deleting one revokes it."""

    queryset = ApiKey.objects.all()
    search_fields = ["name", "prefix"]
    filterset_fields = ["role"]
    ordering_fields = ["name", "created_at", "expires_at", "last_used_at"]
    ordering = ["-created_at"]

    def check_role(self) -> None:
        # A viewer may revoke their own keys. A viewer's key, which only reads, just itself.
        if self.action != "destroy" or self.caller.key not in (None, self.get_object()):
            super().check_role()

    def get_queryset(self) -> QuerySet[ApiKey]:
        rows = super().get_queryset()
        describing = getattr(self, "swagger_fake_view", False)
        return rows if describing else keys.visible_keys(self.caller) & rows

    def get_serializer_class(self) -> Any:
        return (
            serializers.NewKeySerializer if self.action == "create" else serializers.KeySerializer
        )

    def perform_create(self, serializer: Any) -> None:
        values = serializer.validated_data
        serializer.instance, secret = keys.create_own_key(
            self.scope,
            Role(values["role"]),
            name=values["name"],
            expires_at=values.get("expires_at"),
            send_only=values.get("send_only", False),
        )
        serializer.instance.key = secret

    def perform_destroy(self, instance: ApiKey) -> None:
        keys.revoke_key(instance, actor=self.scope.actor)


class Me(ScopedViewSet):
    serializer_class = serializers.CallerSerializer

    @extend_schema(operation_id="me_retrieve")
    def show(self, request: Request) -> Response:
        """Who the server takes you for, and your projects."""
        return Response(self.get_serializer(self.caller).data)
