import json

import msgspec
from django.db import models

from evalsite.accounts.models import Project, ProjectOwned
from evalsite.core.protocols import WireProtocol, get_protocol, kind_of, protocol_choices
from evalsite.core.targets.spec import FrozenTarget, TargetSpec
from evalsite.storage import OrderedJSONField
from evalsite.targets.secrets import decrypt, encrypt


class Target(ProjectOwned):
    """A model, an application or agent, or an MCP toolset. A judge is a target too."""

    class Kind(models.TextChoices):
        MODEL = "model"
        APPLICATION = "application"
        AGENT = "agent"
        TOOLSET = "toolset", "MCP toolset"

    definition = OrderedJSONField(default=dict, help_text="The target as a suite file writes it.")
    private = models.BooleanField(default=False, help_text="Written inline in one suite.")
    encrypted_credential = models.TextField(blank=True, editable=False)
    # One token for a JSON object: the value of each `${{secrets.NAME}}` that is stored.
    encrypted_secrets = models.TextField(blank=True, editable=False)
    public_only = models.BooleanField(
        default=False,
        editable=False,
        help_text="Its address was set on a shared server. A private one needs an allowed host.",
    )
    forward_token = models.BooleanField(
        "forward the caller's token",
        default=False,
        help_text="Discovery, connection tests and Try Out send the caller's own OIDC token to "
        "this target. Changing the address switches this off.",
    )
    folder = models.TextField(blank=True, editable=False, help_text="Where its command starts.")

    # Copied from the definition, for lists to sort, search and filter by.
    name = models.CharField(max_length=200)
    description = models.TextField(blank=True)
    kind = models.CharField(max_length=16, choices=Kind, default=Kind.MODEL)
    version = models.CharField(max_length=100, blank=True)
    protocol = models.CharField(max_length=16, choices=protocol_choices, default="chat")
    url = models.CharField("address", max_length=2000, blank=True)
    model = models.CharField(max_length=200, blank=True)

    class Meta:
        ordering = ["name", "id"]
        constraints = [
            models.UniqueConstraint(
                fields=["project", "name"],
                condition=models.Q(private=False),
                name="one_shared_target_per_name",
            )
        ]

    def __str__(self) -> str:
        return self.name

    @property
    def spec(self) -> TargetSpec:
        return msgspec.convert(self.definition, TargetSpec)

    @spec.setter
    def spec(self, spec: TargetSpec) -> None:
        self.definition = spec.document()
        self.name, self.kind = spec.display_name, kind_of(spec)
        self.description, self.version = spec.description, spec.version
        self.protocol, self.url, self.model = spec.protocol, spec.url, spec.model

    @property
    def wire(self) -> WireProtocol:
        return get_protocol(self.protocol)

    @property
    def has_credential(self) -> bool:
        return bool(self.encrypted_credential)

    @property
    def secrets(self) -> dict[str, str]:
        """The stored ones. Empty if today's encryption keys don't open them."""
        text = decrypt(self.encrypted_secrets) if self.encrypted_secrets else None
        return json.loads(text) if text else {}

    @secrets.setter
    def secrets(self, secrets: dict[str, str]) -> None:
        self.encrypted_secrets = encrypt(json.dumps(secrets)) if secrets else ""

    @property
    def secret_names(self) -> list[str]:
        return sorted(self.secrets)

    def freeze(self) -> FrozenTarget:
        return FrozenTarget(
            str(self.pk), self.name, self.spec, str(self.project_id), self.folder, self.public_only
        )


class VariableGrant(models.Model):
    """The operator's leave for one project to send one environment variable to one address."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="+")
    variable = models.CharField(max_length=200)
    address = models.CharField(max_length=2000)
    created_by = models.CharField(max_length=255, blank=True)
    created_at = models.DateTimeField(auto_now_add=True)

    def __str__(self) -> str:
        return f"{self.variable} to {self.address}"


class AllowedHost(models.Model):
    """The operator's consent for editors to call a loopback or private host, on any port."""

    host = models.CharField(max_length=255, unique=True)
    created_by = models.CharField(max_length=255, blank=True)
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        ordering = ["host"]

    def __str__(self) -> str:
        return self.host
