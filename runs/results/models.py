from datetime import timedelta
from typing import Any
from uuid import uuid4

from django.db import models
from django.utils import timezone

from evalsite.accounts.models import ProjectOwned
from evalsite.errors import NotFound, suggest
from evalsite.storage import OrderedJSONField
from suites.models import Suite


class CaseBlock(models.Model):
    """The results of a stretch of a run's cases on one target, packed.

    A row for each case would cost a run more to write than its summary costs to compute. The
    counts let a filtered page of the grid skip to the block that holds it.
    """

    run = models.ForeignKey("runs.Run", models.CASCADE, related_name="+", db_index=False)
    target = models.PositiveSmallIntegerField()
    index = models.PositiveIntegerField()
    all = models.PositiveIntegerField()
    failing = models.PositiveIntegerField()
    flaky = models.PositiveIntegerField()
    errored = models.PositiveIntegerField()
    packed = models.BinaryField()

    class Meta:
        constraints = [models.UniqueConstraint("run", "target", "index", name="block_stored_once")]

    def __str__(self) -> str:
        return f"Block {self.index}"


class Analysis(models.Model):
    """Something worked out from every case of large runs, kept until one of those runs changes."""

    run = models.ForeignKey("runs.Run", models.CASCADE, related_name="+", db_index=False)
    question = models.CharField(max_length=64)
    stamp = models.CharField(max_length=64)
    answer = OrderedJSONField()

    class Meta:
        verbose_name_plural = "analyses"
        constraints = [models.UniqueConstraint("run", "question", name="one_answer_a_question")]

    def __str__(self) -> str:
        return self.question


class Headline(models.Model):
    """What lists say of a run, kept so that they need not read its summary or compare it."""

    run = models.OneToOneField("runs.Run", models.CASCADE, related_name="+")
    base = models.ForeignKey("runs.Run", models.CASCADE, null=True, related_name="+")
    facts = OrderedJSONField()

    def __str__(self) -> str:
        return f"Of run {str(self.run_id)[:8]}"


class BaselineFile(models.Model):
    """What a comparison needs of the file that a run was gated on.

    The file itself may be gone or replaced by the time of a resume, or be on another machine.
    """

    run = models.OneToOneField("runs.Run", models.CASCADE, related_name="+")
    name = models.TextField()
    packed = models.BinaryField()

    def __str__(self) -> str:
        return self.name


class PinnedBaseline(ProjectOwned):
    """The run that a suite's later runs are held against."""

    suite = models.OneToOneField("suites.Suite", models.CASCADE, related_name="pinned_baseline")
    run = models.OneToOneField("runs.Run", models.CASCADE, related_name="pin")

    def __str__(self) -> str:
        return f"Baseline of {self.suite}"

    def described(self) -> dict[str, Any]:
        return {
            "suite": self.suite.name,
            "run": str(self.run_id),
            "score": self.run.score,
            "pinned_by": self.created_by,
            "pinned_at": self.updated_at.isoformat(),
        }


class Cause(models.Model):
    """Why some of a suite's cases fail, as a judge named it. Later runs are sorted by it too."""

    id = models.UUIDField(primary_key=True, default=uuid4, editable=False)
    suite = models.ForeignKey("suites.Suite", models.CASCADE, related_name="causes")
    name = models.CharField(max_length=60)
    description = models.TextField(blank=True)

    class Meta:
        ordering = ["name"]
        constraints = [models.UniqueConstraint("suite", "name", name="one_cause_a_name")]

    def __str__(self) -> str:
        return self.name


def find_cause(suite: Suite, name_or_id: str) -> Cause:
    causes = list(suite.causes.all())
    for cause in causes:
        if name_or_id.casefold() in (str(cause.pk), cause.name.casefold()):
            return cause
    hint = suggest(name_or_id, [each.name for each in causes])
    raise NotFound(f"Suite '{suite.name}' has no cause '{name_or_id}'.{hint}")


class Explanation(models.Model):
    """A judge's reading of one target's failures in a run."""

    run = models.ForeignKey("runs.Run", models.CASCADE, related_name="+", db_index=False)
    target = models.PositiveSmallIntegerField()
    judge = OrderedJSONField()
    cost = models.FloatField(null=True, default=0, help_text="In all. Null is unknown.")
    budget = models.FloatField(null=True)
    spent = models.FloatField(default=0, help_text="Since it was last started.")
    has_named = models.BooleanField(default=False)
    turn = models.PositiveIntegerField(default=0, help_text="Of the task that may work on it next.")
    worked_at = models.DateTimeField(null=True, help_text="Null once it has ended.")
    error = models.TextField(blank=True)

    class Meta:
        constraints = [models.UniqueConstraint("run", "target", name="one_explanation")]

    def __str__(self) -> str:
        return f"Of run {str(self.run_id)[:8]}"

    @property
    def is_active(self) -> bool:
        """One whose process has died can be started again."""
        return bool(self.worked_at and timezone.now() - self.worked_at < timedelta(minutes=10))


class CaseCause(models.Model):
    explanation = models.ForeignKey(
        Explanation, models.CASCADE, related_name="assigned", db_index=False
    )
    position = models.PositiveIntegerField()
    cause = models.ForeignKey(Cause, models.CASCADE, null=True, related_name="+")

    class Meta:
        constraints = [models.UniqueConstraint("explanation", "position", name="one_cause_a_case")]

    def __str__(self) -> str:
        return f"Case {self.position + 1}"
