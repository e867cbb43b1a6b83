import uuid
from functools import cached_property

from django.conf import settings
from django.core.serializers.json import DjangoJSONEncoder
from django.core.validators import RegexValidator
from django.db import models
from django.utils import timezone

validate_project_name = RegexValidator(
    r"\A[A-Za-z0-9][A-Za-z0-9._-]{0,99}\Z",
    "A project's name is part of its address: use up to 100 letters, digits, dots, hyphens and "
    "underscores, starting with a letter or a digit.",
)


class Role(models.TextChoices):
    """In rising order: each role may do all that the ones before it may."""

    VIEWER = "viewer"
    EDITOR = "editor"
    OWNER = "owner"

    @property
    def rank(self) -> int:
        return Role.values.index(self.value)

    def covers(self, other: "Role") -> bool:
        return self.rank >= other.rank


class Project(models.Model):
    """Holds targets, datasets, suites and runs, and says who may see and change them."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    name = models.CharField(max_length=100, unique=True, validators=[validate_project_name])
    description = models.TextField(blank=True)
    created_at = models.DateTimeField(auto_now_add=True)
    updated_at = models.DateTimeField(auto_now=True)

    def __str__(self) -> str:
        return self.name


class ProjectOwned(models.Model):
    """Something that people create, and that belongs to one project."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    project = models.ForeignKey(Project, models.CASCADE, related_name="+")
    created_by = models.CharField(max_length=255, blank=True)
    created_at = models.DateTimeField(auto_now_add=True)
    updated_at = models.DateTimeField(auto_now=True)

    class Meta:
        abstract = True


class Membership(ProjectOwned):
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="memberships")
    role = models.CharField(max_length=10, choices=Role)

    class Meta:
        constraints = [models.UniqueConstraint("project", "user", name="one_role_per_member")]

    def __str__(self) -> str:
        return self.user.username


class ApiKey(ProjectOwned):
    """Acts for its user in one project, with no more rights than the user has there today."""

    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="api_keys")
    name = models.CharField(max_length=100)
    role = models.CharField(max_length=10, choices=Role)
    send_only = models.BooleanField(
        default=False, db_default=False, help_text="It can send live traffic, and nothing else."
    )
    prefix = models.CharField(max_length=16, editable=False)
    digest = models.CharField(max_length=64, unique=True, editable=False)
    expires_at = models.DateTimeField(null=True, blank=True)
    revoked_at = models.DateTimeField(null=True, blank=True)
    last_used_at = models.DateTimeField(null=True, blank=True, editable=False)

    class Meta:
        verbose_name = "API key"

    def __str__(self) -> str:
        return self.name

    @property
    def status(self) -> str:
        if self.revoked_at:
            return "revoked"
        if self.expires_at and self.expires_at <= timezone.now():
            return "expired"
        return "active" if self.user.is_active else "disabled"

    @cached_property
    def member_role(self) -> str | None:
        """Its user's role today. Lists annotate this, to save a query for each key."""
        members = Membership.objects.filter(project=self.project_id, user=self.user_id)
        return members.values_list("role", flat=True).first()

    @property
    def effective_role(self) -> str | None:
        """What it may do today. None once its user has left the project."""
        held = Role.OWNER if self.user.is_superuser else self.member_role
        if held is None:
            return None
        return self.role if Role(held).covers(Role(self.role)) else held


class SignInLink(models.Model):
    """A link that signs its user in once. It then stays, expired, until they set a password."""

    class Kind(models.TextChoices):
        INVITATION = "invitation", "Invitation by an owner"
        RESET = "reset", "Made by an operator"
        FIRST = "first", "Printed by `evalsite serve`"

    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="+")
    digest = models.CharField(max_length=64, unique=True, editable=False)
    expires_at = models.DateTimeField()
    kind = models.CharField(max_length=10, choices=Kind, default=Kind.RESET)

    def __str__(self) -> str:
        return f"Link for {self.user}"


class AuditEntry(models.Model):
    """Who changed what. It names things by value, so that it outlives them."""

    at = models.DateTimeField(default=timezone.now)
    actor = models.CharField(max_length=255, db_index=True)
    action = models.CharField(max_length=50)
    project = models.ForeignKey(
        Project, models.DO_NOTHING, null=True, db_constraint=False, db_index=False, related_name="+"
    )
    object_type = models.CharField(max_length=100)
    object_id = models.CharField(max_length=64, db_index=True)
    object_name = models.CharField(max_length=255, db_index=True)
    details = models.JSONField(default=dict, encoder=DjangoJSONEncoder)

    class Meta:
        verbose_name_plural = "audit entries"
        indexes = [models.Index(fields=["project", "-id"], name="audit_by_project")]

    def __str__(self) -> str:
        return f"{self.actor}: {self.action} {self.object_type} {self.object_name}"
