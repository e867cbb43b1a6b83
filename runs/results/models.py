from typing import Any

from django.db import models

from evalsite.accounts.models import ProjectOwned
from evalsite.storage import OrderedJSONField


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
