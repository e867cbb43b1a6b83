from django.db import models

from evalsite.accounts.models import ProjectOwned


class RunConfig(ProjectOwned):
    """A suite, the agents that each answer all its cases, and the evaluators to apply."""

    suite = models.ForeignKey("suites.Suite", models.CASCADE, related_name="run_configs")
    name = models.CharField(max_length=200)
    description = models.TextField(blank=True)
    targets = models.ManyToManyField("targets.Target", related_name="+")
    evaluators = models.ManyToManyField("metrics.Evaluator", related_name="+", blank=True)

    def __str__(self) -> str:
        return self.name
