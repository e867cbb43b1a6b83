"""Conversations as they come in, and what monitors have made of them."""

from datetime import datetime
from typing import Any

import msgspec
from django.db import models
from django.utils import timezone

from evalsite.accounts.models import Project, ProjectOwned
from evalsite.core.statistics.drops import Watch
from evalsite.core.transcript import Message
from evalsite.storage import OrderedJSONField


class Inbox(models.Model):
    """A project's rules for conversations. Whoever adds or deletes some locks this row."""

    project = models.OneToOneField(Project, models.CASCADE, related_name="+")
    keep_days = models.PositiveIntegerField(default=30, help_text="0 keeps them for ever.")
    masks = OrderedJSONField(default=list, blank=True, help_text="Regular expressions.")
    count = models.PositiveBigIntegerField(default=0, editable=False)

    class Meta:
        verbose_name = verbose_name_plural = "conversation settings"

    def __str__(self) -> str:
        return f"Conversations of {self.project}"


class Conversation(models.Model):
    """A transcript that was recorded elsewhere. Its id follows from its project and its own id."""

    id = models.UUIDField(primary_key=True, editable=False)
    project = models.ForeignKey(Project, models.CASCADE, related_name="+", db_index=False)
    conversation_id = models.CharField(max_length=255)
    digest = models.CharField(max_length=32, editable=False)
    lot = models.FloatField(editable=False, help_text="A sample of x takes those below x.")
    started_at = models.DateTimeField()
    received_at = models.DateTimeField(help_text="When it last changed.")
    turns = models.PositiveIntegerField()
    model_calls = models.PositiveIntegerField()
    tool_calls = models.PositiveIntegerField()
    input_tokens = models.BigIntegerField(null=True, blank=True)
    output_tokens = models.BigIntegerField(null=True, blank=True)
    problem = models.TextField(blank=True, help_text="Why it can't be scored.")
    preview = models.TextField(blank=True, help_text="The start of the user's first message.")
    metadata = OrderedJSONField()
    tags = models.TextField(editable=False, help_text="The metadata as lines of KEY=VALUE.")
    transcript = OrderedJSONField()

    class Meta:
        indexes = [models.Index(fields=["project", "received_at", "id"], name="conversation_order")]

    def __str__(self) -> str:
        return self.conversation_id

    @property
    def messages(self) -> list[Message]:
        return msgspec.convert(self.transcript, list[Message])


class TracePart(models.Model):
    """What is kept of a span or a log record, so that a late one can join the others."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="+", db_index=False)
    trace_id = models.CharField(max_length=64)
    key = models.CharField(max_length=64)
    received = models.FloatField(help_text="Seconds since 1970.")
    # Null until it has been joined, and all zeros while its trace has no call to a model.
    conversation = models.UUIDField(null=True, blank=True)
    data = models.TextField()

    class Meta:
        constraints = [models.UniqueConstraint("project", "trace_id", "key", name="part_kept_once")]
        indexes = [models.Index(fields=["conversation", "project"], name="parts_of_conversation")]

    def __str__(self) -> str:
        return self.key


class Monitor(ProjectOwned):
    """Scores a sample of the incoming conversations, and says when their quality has dropped."""

    name = models.CharField(max_length=150)
    # It has no target and no cases, and is in no list. It holds the metrics, judge and filter.
    suite = models.OneToOneField("suites.Suite", models.CASCADE, related_name="monitor")
    sample = models.FloatField(default=1.0, help_text="The share that is scored. 0 pauses it.")
    daily_budget = models.FloatField(null=True, blank=True, help_text="US dollars.")
    settle_seconds = models.PositiveIntegerField(default=300)

    cursor = models.DateTimeField(help_text="All that came before this has been looked at.")
    look_at = models.DateTimeField(default=timezone.now, help_text="Workers leave it until then.")
    problem = models.TextField(blank=True, help_text="Why it is not scoring.")
    day = models.DateField(null=True, blank=True)
    spent = models.FloatField(default=0, help_text="On that day.")
    scored = models.PositiveBigIntegerField(default=0)

    # Scores are comparable only within one edition of the metrics, the judge and the filter.
    edition = models.PositiveIntegerField(default=1)
    rules = models.CharField(max_length=32, blank=True)
    watch_state = OrderedJSONField(default=dict)
    recent = OrderedJSONField(default=list, help_text="The latest scores.")
    wide_keys = OrderedJSONField(default=list, help_text="Metadata with too many values to chart.")
    # Where the present run of low scores began, and when it became an alarm.
    low_from = models.PositiveBigIntegerField(default=0)
    low_since = models.DateTimeField(null=True, blank=True)
    rang_at = models.DateTimeField(null=True, blank=True)

    class Meta:
        ordering = ["name"]
        constraints = [models.UniqueConstraint("project", "name", name="one_monitor_per_name")]

    def __str__(self) -> str:
        return self.name

    @property
    def watch(self) -> Watch:
        return msgspec.convert(self.watch_state, Watch)

    @property
    def status(self) -> str:
        return self.watch.status

    @property
    def score(self) -> float | None:
        return sum(self.recent) / len(self.recent) if self.recent else None

    @property
    def spent_today(self) -> float:
        return self.spent if self.day == timezone.localdate() else 0.0

    @property
    def alarm(self) -> dict[str, Any] | None:
        if not (watch := self.watch).has_dropped:
            return None
        return {
            "began_at": self.low_since,
            "rang_at": self.rang_at,
            "reference": watch.reference.mean,
            "score": watch.recent_total / watch.recent_count,
            "conversations": watch.recent_count,
        }


class Batch(models.Model):
    """A run that scores conversations, until its scores have been taken."""

    class Purpose(models.TextChoices):
        SAMPLE = "sample"  # the run is then deleted
        SCORE = "score"
        REVIEW = "review"

    run = models.OneToOneField("runs.Run", models.CASCADE, related_name="+")
    monitor = models.ForeignKey(Monitor, models.CASCADE, related_name="batches")
    purpose = models.CharField(max_length=8, choices=Purpose)
    edition = models.PositiveIntegerField()

    class Meta:
        verbose_name_plural = "batches"

    def __str__(self) -> str:
        return f"Batch of {self.monitor}"


class Rating(models.Model):
    """A conversation's score by a monitor's metrics. It waits while it has no score or error."""

    monitor = models.ForeignKey(Monitor, models.CASCADE, related_name="ratings", db_index=False)
    conversation = models.ForeignKey(Conversation, models.CASCADE, related_name="ratings")
    sampled = models.BooleanField(help_text="False if someone chose it, so that it is no sample.")
    run = models.ForeignKey("runs.Run", models.SET_NULL, null=True, blank=True, related_name="+")
    position = models.PositiveIntegerField(default=0)
    number = models.PositiveBigIntegerField(null=True, help_text="Its place among those scored.")
    turns = models.PositiveIntegerField(default=0, help_text="That it had when it was scored.")
    score = models.FloatField(null=True, blank=True)
    outputs = OrderedJSONField(default=dict)
    reasons = OrderedJSONField(default=dict, help_text="By metric.")
    error = models.TextField(blank=True)
    tries = models.PositiveSmallIntegerField(default=0)
    retry_at = models.DateTimeField(null=True, blank=True)

    class Meta:
        indexes = [
            models.Index(fields=["monitor", "number"], name="rating_order"),
            models.Index(
                fields=["monitor", "retry_at"],
                condition=models.Q(retry_at__isnull=False),
                name="rating_to_retry",
            ),
        ]

    def __str__(self) -> str:
        return f"Rating {self.pk}"


class Tally(models.Model):
    """The sums of an hour's scores: of all, or of those with one metadata value."""

    monitor = models.ForeignKey(Monitor, models.CASCADE, related_name="tallies", db_index=False)
    edition = models.PositiveIntegerField()
    key = models.CharField(max_length=200, blank=True)
    hour = models.DateTimeField()
    value = models.CharField(max_length=200, blank=True)
    count = models.PositiveIntegerField(default=0)
    total = models.FloatField(default=0)
    squares = models.FloatField(default=0)

    class Meta:
        verbose_name_plural = "tallies"
        constraints = [
            models.UniqueConstraint("monitor", "key", "hour", "edition", "value", name="one_tally")
        ]

    def __str__(self) -> str:
        return f"{self.hour} {self.key} {self.value}"


class Webhook(models.Model):
    """Where a monitor's alarms, or the bad news of a schedule's runs, are sent."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="+")
    monitor = models.OneToOneField(Monitor, models.CASCADE, null=True, related_name="webhook")
    config = models.OneToOneField(
        "runs.RunConfig", models.CASCADE, null=True, related_name="webhook"
    )
    # Slack's address is itself a credential.
    encrypted_url = models.TextField(editable=False)
    encrypted_secret = models.TextField(editable=False)
    origin = models.CharField(max_length=300)
    public_only = models.BooleanField(editable=False)
    told_until: "models.DateTimeField[datetime, datetime]" = models.DateTimeField(
        default=timezone.now, help_text="The schedule's runs that had ended by then are dealt with."
    )
    error = models.TextField(blank=True, help_text="Of the last attempt, if it failed.")

    named_by = "origin"

    def __str__(self) -> str:
        return self.origin


class Delivery(models.Model):
    """A message that has yet to reach its webhook."""

    webhook = models.ForeignKey(Webhook, models.CASCADE, related_name="deliveries")
    message_id = models.CharField(max_length=40)
    body = models.TextField()
    tries = models.PositiveSmallIntegerField(default=0)
    due_at = models.DateTimeField(default=timezone.now)

    class Meta:
        verbose_name_plural = "deliveries"

    def __str__(self) -> str:
        return self.message_id
