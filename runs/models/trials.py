"""What a run stores: trials, their steps, and the steps' scores."""

from django.db import models
from django.db.models.deletion import Collector

from evalsite.storage import OrderedJSONField


def delete_in_database(
    collector: Collector, field: models.Field, trials: models.QuerySet, using: str
) -> None:
    """CASCADE as three statements: Django's own would first load a million trials."""
    collector.fast_deletes += [
        Score.objects.using(using).filter(trial__in=trials.values("id")),
        Step.objects.using(using).filter(trial__in=trials.values("id")),
        trials,
    ]


delete_in_database.lazy_sub_objs = True  # type: ignore[attr-defined]


class Trial(models.Model):
    """One case, answered once by one target. A trial with no row has not been played yet.

    The row holds all that grids and summaries need, so they never read a reply.
    """

    class Status(models.TextChoices):
        PLAYED = "played"  # the replies are stored and wait for their scores
        SCORED = "scored"
        TARGET_ERROR = "target_error"
        HARNESS_ERROR = "harness_error"  # a tool or the simulated user failed, not the target
        METRIC_ERROR = "metric_error"

    UNANSWERED = (Status.TARGET_ERROR, Status.HARNESS_ERROR)
    ERRORS = (*UNANSWERED, Status.METRIC_ERROR)

    run = models.ForeignKey("runs.Run", delete_in_database, related_name="trials", db_index=False)
    number = models.PositiveIntegerField(help_text="Orders by case, then target, then repeat.")
    position = models.PositiveIntegerField(help_text="The case's place in the run, from 0.")
    target = models.PositiveSmallIntegerField(help_text="An index into the snapshot's targets.")
    repeat = models.PositiveSmallIntegerField()

    case_id = models.BigIntegerField(help_text="The pinned revision of the case.")
    case_name = models.TextField()
    fingerprint = models.CharField(
        max_length=32, help_text="A hash of the case's fields that the suite reads."
    )

    status = models.CharField(max_length=16, choices=Status)
    outputs = OrderedJSONField(help_text="`metric::output` to its mean over the steps.")
    error_cause = models.TextField(blank=True, help_text="For a metric error, the metric's name.")
    error = models.TextField(blank=True)
    preview = models.TextField(blank=True, help_text="The start of the last answer.")
    refused = models.BooleanField(default=False)
    cut_off = models.BooleanField(default=False)

    # Sums over the steps. Null is unknown.
    latency_ms = models.FloatField(null=True, blank=True)
    input_tokens = models.BigIntegerField(null=True, blank=True)
    output_tokens = models.BigIntegerField(null=True, blank=True)
    cost = models.FloatField(null=True, blank=True)
    judge_cost = models.FloatField(null=True, blank=True, help_text="0 where nothing was judged.")
    user_cost = models.FloatField(null=True, blank=True, help_text="Of a simulated user.")
    activity = OrderedJSONField(
        null=True, blank=True, help_text="Of an agent: its turns and calls, and why it ended."
    )

    class Meta:
        constraints = [models.UniqueConstraint(fields=["run", "number"], name="trial_stored_once")]

    def __str__(self) -> str:
        return f"{self.case_name} (trial {self.number})"


class Step(models.Model):
    """One request in one turn of a trial, and its reply."""

    trial = models.ForeignKey(Trial, models.CASCADE, related_name="steps", db_index=False)
    index = models.PositiveSmallIntegerField()
    request = models.PositiveSmallIntegerField()
    turn = models.PositiveSmallIntegerField()

    # Null, so that a large table needs no rewriting: 1.0 did not record it.
    protocol = models.TextField(null=True, blank=True)  # noqa: DJ001
    unsent = OrderedJSONField(
        null=True, blank=True, help_text="The messages that neither `sent` nor `body` holds."
    )
    sent = OrderedJSONField(null=True, blank=True)
    status = models.PositiveSmallIntegerField(null=True, blank=True)
    body = OrderedJSONField(null=True, blank=True)
    has_marks = models.BooleanField(
        null=True, help_text="Those three have marks in place of what is stored elsewhere."
    )
    columns = OrderedJSONField()
    warnings = OrderedJSONField()
    refused = models.BooleanField(default=False)
    cut_off = models.BooleanField(default=False)
    error_cause = models.TextField(blank=True)
    error = models.TextField(blank=True)

    latency_ms = models.FloatField(null=True, blank=True)
    first_token_ms = models.FloatField(null=True, blank=True)
    attempts = models.PositiveSmallIntegerField(help_text="0 for a reply from the cache.")
    input_tokens = models.BigIntegerField(null=True, blank=True)
    output_tokens = models.BigIntegerField(null=True, blank=True)
    cost = models.FloatField(null=True, blank=True)

    class Meta:
        ordering = ["trial_id", "index"]
        constraints = [models.UniqueConstraint(fields=["trial", "index"], name="step_stored_once")]

    def __str__(self) -> str:
        return f"Request {self.request + 1}, turn {self.turn + 1}"


class Score(models.Model):
    """A metric's outputs, its error, or some of each, for one step. A skip has no row."""

    trial = models.ForeignKey(Trial, models.CASCADE, related_name="scores", db_index=False)
    step = models.PositiveSmallIntegerField(help_text="The step's index in the trial.")
    metric = models.TextField()

    outputs = OrderedJSONField(help_text="The metric's own output names, to their values.")
    error = models.TextField(blank=True)
    details = OrderedJSONField()
    input_tokens = models.BigIntegerField(null=True, blank=True)
    output_tokens = models.BigIntegerField(null=True, blank=True)
    cost = models.FloatField(null=True, blank=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["trial", "step", "metric"], name="score_stored_once")
        ]

    def __str__(self) -> str:
        return self.metric
