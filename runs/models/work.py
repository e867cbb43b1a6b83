"""How processes share work and replies. Times are seconds on the database's clock."""

import uuid

from django.db import models

from evalsite.storage import OrderedJSONField


class Worker(models.Model):
    """An `evalsite worker` that is running."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    host = models.CharField(max_length=255)
    lanes = models.PositiveIntegerField()
    started_at = models.DateTimeField(auto_now_add=True)
    expires = models.FloatField()
    stuck = models.PositiveIntegerField(
        default=0, help_text="Its processes that are stuck, or were lately ended for that."
    )

    def __str__(self) -> str:
        return self.host


class Lease(models.Model):
    """One process's hold on a run. Unless it is renewed, its slices and shares go to others."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    run = models.ForeignKey("runs.Run", models.CASCADE, related_name="leases")
    worker_id = models.UUIDField(null=True, blank=True)
    pid = models.PositiveIntegerField()
    expires = models.FloatField()

    def __str__(self) -> str:
        return f"Process {self.pid}"


class Slice(models.Model):
    """Consecutive cases of a run: what a process claims. Together they are the run's plan."""

    class Stage(models.IntegerChoices):
        PLAY = 0
        SCORE = 1
        DONE = 2

    run = models.ForeignKey("runs.Run", models.CASCADE, related_name="slices", db_index=False)
    first = models.PositiveIntegerField(help_text="The position of its first case.")
    case_ids = OrderedJSONField()
    stage = models.PositiveSmallIntegerField(choices=Stage, default=Stage.PLAY)
    # No constraint, so that a run's slices are deleted in one statement.
    lease_id = models.UUIDField(null=True, blank=True, db_index=True)
    only = OrderedJSONField(
        null=True, blank=True, help_text="The numbers of the trials to do, if not all are wanted."
    )

    # To find a trial that kills the process that takes it.
    crashes = models.PositiveIntegerField(default=0)
    suspect = models.PositiveIntegerField(null=True, blank=True)
    strikes = models.PositiveIntegerField(default=0)

    class Meta:
        indexes = [models.Index(fields=["run", "stage", "first"])]

    def __str__(self) -> str:
        return f"Cases {self.first + 1} to {self.first + len(self.case_ids)}"


class Share(models.Model):
    """A lease's part of a limit on calls at once: a run's, a target's or a worker's."""

    lease = models.ForeignKey(Lease, models.CASCADE, related_name="shares")
    key = models.CharField(max_length=80, db_index=True)
    wanted = models.PositiveIntegerField()
    held = models.PositiveIntegerField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["lease", "key"], name="one_share_a_key")]

    def __str__(self) -> str:
        return f"{self.held} of {self.key}"


class Pace(models.Model):
    """When a target with a limit on requests per minute may next be called, by anyone."""

    key = models.CharField(max_length=80, primary_key=True)
    next_call = models.FloatField(default=0)

    def __str__(self) -> str:
        return self.key


class CachedReply(models.Model):
    """A target's reply, kept for runs that ask to reuse replies."""

    project = models.ForeignKey("accounts.Project", models.CASCADE, related_name="+")
    key = models.CharField(max_length=64, unique=True)
    reply = OrderedJSONField()
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        verbose_name_plural = "cached replies"

    def __str__(self) -> str:
        return self.key
