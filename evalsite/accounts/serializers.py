from rest_framework import serializers

from evalsite.accounts.models import ApiKey, AuditEntry, Membership, Project, Role
from evalsite.web.api.serializers import OWNED_FIELDS, ModelSerializer, OwnedSerializer, Serializer


class ProjectSerializer(ModelSerializer):
    name = serializers.CharField(max_length=100)
    description = serializers.CharField(max_length=2000, required=False, allow_blank=True)
    role = serializers.SerializerMethodField(help_text="Yours.")

    class Meta:
        model = Project
        fields = ["id", "name", "description", "role", "created_at", "updated_at"]

    def get_role(self, project: Project) -> str:
        # One that was only just created isn't among the caller's yet.
        return self.context["view"].caller.role_in(project) or Role.OWNER


class MemberSerializer(OwnedSerializer):
    user = serializers.CharField(max_length=150, read_only=True)
    active = serializers.BooleanField(
        source="user.is_active", read_only=True, help_text="False if the user is disabled."
    )

    class Meta:
        model = Membership
        fields = [*OWNED_FIELDS, "user", "role", "active"]


class NewMemberSerializer(MemberSerializer):
    user = serializers.CharField(max_length=150, help_text="A user name, known or new.")
    sign_in_link = serializers.CharField(
        read_only=True, allow_null=True, help_text="For a newcomer. It works once."
    )

    class Meta(MemberSerializer.Meta):
        fields = [*MemberSerializer.Meta.fields, "sign_in_link"]


class KeySerializer(OwnedSerializer):
    user = serializers.CharField(read_only=True)
    status = serializers.ChoiceField(["active", "expired", "revoked", "disabled"], read_only=True)
    effective_role = serializers.ChoiceField(
        Role.choices,
        read_only=True,
        allow_null=True,
        help_text="The lower of its own role and the one that its user has today.",
    )

    class Meta:
        model = ApiKey
        read_only_fields = ["effective_role", "prefix", "revoked_at", "last_used_at"]
        fields = [
            *OWNED_FIELDS,
            "name",
            "user",
            "role",
            "send_only",
            "status",
            "expires_at",
            *read_only_fields,
        ]


class NewKeySerializer(KeySerializer):
    key = serializers.CharField(read_only=True, help_text="Shown this once.")

    class Meta(KeySerializer.Meta):
        fields = [*KeySerializer.Meta.fields, "key"]


class AuditEntrySerializer(ModelSerializer):
    class Meta:
        model = AuditEntry
        fields = [
            "id",
            "at",
            "actor",
            "action",
            "object_type",
            "object_id",
            "object_name",
            "details",
        ]


class CallerSerializer(Serializer):
    user = serializers.CharField()
    actor = serializers.CharField(help_text="What `created_by` holds for your work.")
    is_operator = serializers.BooleanField()
    projects = ProjectSerializer(many=True)
