from django.db import models

from evalsite.accounts.models import ProjectOwned


class RunConfig(ProjectOwned):
    """A suite, the agents that each answer all its cases, and the evaluators to apply."""

    suite = models.ForeignKey("suites.Suite", models.CASCADE, related_name="run_configs")
    name = models.CharField(max_length=200)
    description = models.TextField(blank=True)
    targets = models.ManyToManyField("targets.Target", related_name="run_configs")
    evaluators = models.ManyToManyField("metrics.Evaluator", related_name="run_configs", blank=True)
    repeats = models.PositiveIntegerField(
        null=True, blank=True, help_text="Empty: as many as the suite says."
    )
    budget = models.FloatField(null=True, blank=True, help_text="US dollars, for each run.")

    schedule = models.CharField(max_length=100, blank=True, help_text="A cron expression.")
    last_due_at = models.DateTimeField(null=True, blank=True, editable=False)
    schedule_error = models.TextField(
        blank=True, editable=False, help_text="Why no run was started when one was last due."
    )

    class Meta:
        verbose_name = "run configuration"
        ordering = ["name", "id"]
        constraints = [
            models.UniqueConstraint(fields=["suite", "name"], name="one_run_config_per_name")
        ]

    def __str__(self) -> str:
        return self.name
