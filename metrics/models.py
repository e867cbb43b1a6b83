"""A project's evaluators, and the other services whose metrics it uses."""

from typing import Any

import msgspec
from django.core.validators import MinValueValidator
from django.db import models
from django.utils.text import Truncator

from evalsite.accounts.models import ProjectOwned
from evalsite.core.metrics.declarations import Declaration
from evalsite.storage import OrderedJSONField


class Evaluator(ProjectOwned):
    """A judge's prompt and pass criteria, for any suite or run of the project to use."""

    name = models.CharField(max_length=200)
    description = models.TextField(blank=True)
    prompt = models.TextField()
    judge = models.ForeignKey(
        "targets.Target", models.RESTRICT, null=True, blank=True, related_name="evaluators"
    )
    schema = OrderedJSONField(null=True, blank=True)
    pass_criteria = OrderedJSONField(null=True, blank=True)
    required_inputs = OrderedJSONField(default=list, blank=True)
    # Suites name their evaluators, and still find one that has been renamed.
    former_names = OrderedJSONField(default=list, blank=True, editable=False)

    class Meta:
        ordering = ["name"]
        constraints = [
            models.UniqueConstraint(fields=["project", "name"], name="evaluator_name_is_unique")
        ]

    def __str__(self) -> str:
        return self.name

    @property
    def summary(self) -> str:
        return self.description or Truncator(self.prompt).chars(160)

    @property
    def config(self) -> dict[str, Any]:
        """As the configuration of an `llm_judge` metric."""
        settings = {
            "schema": self.schema,
            "pass_criteria": self.pass_criteria,
            "required_inputs": self.required_inputs,
        }
        return {"prompt": self.prompt} | {key: value for key, value in settings.items() if value}


class Provider(ProjectOwned):
    """A service that speaks the metric provider protocol."""

    name = models.CharField(max_length=200)
    url = models.CharField("address", max_length=2000)
    encrypted_token = models.TextField(blank=True, editable=False)
    public_only = models.BooleanField(
        default=False,
        editable=False,
        help_text="Its address was set on a shared server. A private one needs an allowed host.",
    )
    concurrency = models.PositiveSmallIntegerField(
        default=5,
        validators=[MinValueValidator(1)],
        help_text="The most evaluations at once, for each run.",
    )
    sync_minutes = models.PositiveSmallIntegerField(
        "sync every (minutes)",
        null=True,
        blank=True,
        validators=[MinValueValidator(1)],
        help_text="Empty: only when asked.",
    )
    synced_at = models.DateTimeField(null=True, blank=True, editable=False)
    sync_error = models.TextField(blank=True, editable=False)

    class Meta:
        ordering = ["name"]
        constraints = [
            models.UniqueConstraint(fields=["project", "name"], name="provider_name_is_unique")
        ]

    def __str__(self) -> str:
        return self.name

    @property
    def has_token(self) -> bool:
        return bool(self.encrypted_token)


class ProviderMetric(models.Model):
    """One version of a metric that a provider declared. It never changes."""

    provider = models.ForeignKey(Provider, models.CASCADE, related_name="metrics")
    name = models.CharField(max_length=255)
    version = models.PositiveIntegerField()
    document = OrderedJSONField()
    listed = models.BooleanField(default=True, help_text="In the catalog as it was last synced.")
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        ordering = ["name", "-version"]
        constraints = [
            models.UniqueConstraint(
                fields=["provider", "name", "version"], name="provider_metric_version_is_unique"
            )
        ]

    def __str__(self) -> str:
        return f"{self.name}, version {self.version}"

    @property
    def declaration(self) -> Declaration:
        return msgspec.convert(self.document, Declaration)
