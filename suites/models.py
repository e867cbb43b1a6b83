from contextlib import suppress
from uuid import UUID

import msgspec
from django.db import models

from datasets.models import Dataset
from evalsite.accounts.models import ProjectOwned
from evalsite.core.cases.values import Field
from evalsite.core.metric_inputs import reply_columns
from evalsite.core.metrics.spec import MetricSpec
from evalsite.core.spec import (
    MAX_NAME_LENGTH,
    MODEL_SETTINGS,
    STATE,
    Definition,
    as_document,
    column_origins,
)
from evalsite.storage import OrderedJSONField
from evalsite.targets.models import Target


class Suite(ProjectOwned):
    """Targets, a dataset, requests, metrics and score settings."""

    name = models.CharField(max_length=MAX_NAME_LENGTH)
    description = models.TextField(blank=True)
    definition = OrderedJSONField(
        default=dict, blank=True, help_text="Requests, filter, metrics, and score and run settings."
    )
    dataset = models.ForeignKey(
        Dataset, models.RESTRICT, null=True, blank=True, related_name="suites"
    )
    judge = models.ForeignKey(Target, models.RESTRICT, null=True, blank=True, related_name="+")
    embeddings = models.ForeignKey(Target, models.RESTRICT, null=True, blank=True, related_name="+")
    agents = models.ManyToManyField(Target, blank=True, related_name="linked_suites")
    source_file = models.TextField(blank=True, help_text="The name of the file that it follows.")
    file_state = models.CharField(
        max_length=64, blank=True, help_text="A digest of the suite as its file last left it."
    )

    # This object holds all its parts as they stood at one moment, and none is read again.
    is_pinned = False
    pinned_targets: list[Target]
    pinned_models: dict[str, Target]

    class Meta:
        ordering = ["-created_at", "id"]
        constraints = [
            models.UniqueConstraint(fields=["project", "name"], name="one_suite_per_name")
        ]

    def __str__(self) -> str:
        return self.name

    @classmethod
    def listed(cls) -> "models.QuerySet[Suite]":
        """Not those that only hold a monitor's metrics."""
        return cls.objects.filter(monitor=None)

    @property
    def spec(self) -> Definition:
        return msgspec.convert(self.definition, Definition)

    @spec.setter
    def spec(self, spec: Definition) -> None:
        self.definition = as_document(spec)

    @property
    def targets(self) -> list[Target]:
        """In the order in which they were written."""
        if self.is_pinned:
            return self.pinned_targets
        return [link.target for link in self.target_links.all()]

    @property
    def own_models(self) -> dict[str, Target]:
        """The targets written inside its metrics, tools and user, by the ids that stand there."""
        if self.is_pinned:
            return self.pinned_models
        spec, ids = self.spec, []
        written = [metric.config.get(key) for metric in spec.metrics for key in MODEL_SETTINGS]
        for name in (*written, *(each.target for each in spec.helpers.values())):
            with suppress(ValueError):
                ids.append(UUID(str(name)))
        own = Target.objects.filter(project=self.project_id, private=True, pk__in=ids)
        return {str(target.pk): target for target in own}

    def helper(self, name: object) -> Target | None:
        """The toolset or the user's model of this name: the suite's own, or else a stored one."""
        own = (each for each in (*self.targets, self.judge) if each and each.name == name)
        shared = Target.objects.filter(project=self.project_id, private=False, name=str(name))
        return self.own_models.get(str(name)) or next(own, None) or shared.first()

    def model_for(self, metric: MetricSpec, key: str) -> Target | None:
        """The suite's own target that this setting of the metric means, if it means one."""
        name = metric.config.get(key)
        default = self.judge if key == "model" else self.embeddings
        if default and name in (None, default.name, default.model):
            return default
        return self.own_models.get(name) if isinstance(name, str) else None

    @property
    def fields(self) -> list[Field]:
        return self.dataset.fields if self.dataset else []

    @property
    def columns(self) -> list[str]:
        return self.columns_under(self.spec)

    def columns_under(self, spec: Definition) -> list[str]:
        """The built-in response columns, those of every request, and those that functions give."""
        columns = [name for chain in spec.chains.values() for name in column_origins(chain)]
        if any(each.definition.get("signature", {}).get("gives_columns") for each in self.targets):
            columns += reply_columns(spec.metrics, [field.name for field in self.fields])
        columns += [STATE] * any(each.python for each in spec.all_tools.values())
        return list(dict.fromkeys(columns + ["user_goal"] * bool(spec.user)))

    @property
    def takes_prompts(self) -> bool:
        """Whether the pages can try other prompts on it."""
        return not self.has_functions and all(each.wire.takes_prompt for each in self.targets)

    def has_run_named(self, name: str) -> bool:
        return not self._state.adding and self.runs.filter(name=name).exists()

    @property
    def has_functions(self) -> bool:
        """Such a suite runs only where its code is."""
        parts = [*(each.definition for each in self.targets), *self.definition.get("metrics", ())]
        has_tools = self.definition.keys() & {"tools", "variants"}
        tools = self.spec.all_tools.values() if has_tools else ()
        return any("python" in each for each in parts) or any(each.python for each in tools)

    @property
    def type(self) -> str:
        is_mcp = any(target.wire.calls_tools for target in self.targets[:1])
        return "MCP_TOOL" if is_mcp else "DEPLOYMENT"


class SuiteTargetManager(models.Manager["SuiteTarget"]):
    def get_queryset(self) -> models.QuerySet["SuiteTarget"]:
        return super().get_queryset().select_related("target")


class SuiteTarget(models.Model):
    suite = models.ForeignKey(Suite, models.CASCADE, related_name="target_links")
    target = models.ForeignKey(Target, models.RESTRICT, related_name="suite_links")
    position = models.PositiveSmallIntegerField()

    objects = SuiteTargetManager()

    class Meta:
        ordering = ["position"]
        verbose_name = "suite"  # as the refusal to delete a target names what uses it

    def __str__(self) -> str:
        return self.suite.name
