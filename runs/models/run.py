"""A run, and a configuration that starts runs."""

from datetime import timedelta
from functools import cached_property

import msgspec
from django.db import models
from django.utils import timezone

from evalsite.accounts.models import ProjectOwned
from evalsite.core.snapshot import Snapshot
from evalsite.jsontext import storable
from evalsite.storage import OrderedJSONField

# Small enough that workers end together, large enough that claiming is cheap.
# Retrying works a stored run's slices out from these, so a change needs a migration.
SLICES_A_RUN = 300
FEWEST_TRIALS_A_SLICE = 8
MOST_TRIALS_A_SLICE = 100
MONITOR = "(monitor)"  # as an actor. No user can have this name.


class Run(ProjectOwned):
    """One execution of a suite, frozen as the suite stood when it was started."""

    class Status(models.TextChoices):
        PENDING = "pending"
        RUNNING = "running"
        COMPLETED = "completed"
        FAILED = "failed"
        CANCELLING = "cancelling"
        CANCELLED = "cancelled"

    class Origin(models.TextChoices):
        """Where the replies come from."""

        PLAYED = "played"
        RESCORED = "rescored"
        IMPORTED = "imported"

    class StopReason(models.TextChoices):
        """Why a run ends before its last trial."""

        CANCELLED = "cancelled"
        INTERRUPTED = "interrupted"
        BUDGET = "budget"
        DECIDED = "decided"
        TARGET = "target"
        FAULT = "fault"

    ACTIVE = (Status.PENDING, Status.RUNNING, Status.CANCELLING)
    # Of an active run: the workers have it, and not a command or whoever brings its replies.
    FOR_WORKERS = models.Q(local=False, is_receiving=False)
    # Not a monitor's sample, which is deleted as soon as its scores are taken.
    LASTING = ~models.Q(created_by=MONITOR)
    WHOLE = models.Q(partial=False, dropped__isnull=True, early_stop__isnull=True)
    # It tells how its suite stands: it was asked for every case, and ended by itself.
    TELLING = (
        models.Q(partial=False, finished_at__isnull=False)
        & ~models.Q(status__in=ACTIVE)
        & ~models.Q(stop_reason=StopReason.CANCELLED)
    )

    suite = models.ForeignKey("suites.Suite", models.CASCADE, related_name="runs")
    # Keeps the pinned cases from being deleted.
    dataset = models.ForeignKey("datasets.Dataset", models.RESTRICT, related_name="+")
    config = models.ForeignKey(
        "runs.RunConfig", models.SET_NULL, null=True, blank=True, related_name="runs"
    )
    source = models.ForeignKey(
        "self",
        models.SET_NULL,
        null=True,
        blank=True,
        related_name="+",
        help_text="The run that this one reruns or rescores.",
    )
    name = models.CharField(max_length=255)
    origin = models.CharField(max_length=16, choices=Origin, default=Origin.PLAYED)
    snapshot = OrderedJSONField()
    evaluator_ids = models.JSONField(
        default=list, blank=True, help_text="Evaluators added to the suite's own metrics."
    )

    repeats = models.PositiveIntegerField(default=1)
    budget = models.FloatField(null=True, blank=True, help_text="US dollars.")
    use_cache = models.BooleanField(default=False)
    baseline = models.ForeignKey("self", models.SET_NULL, null=True, blank=True, related_name="+")
    has_baseline = models.BooleanField(
        default=False, help_text="A run or a file. It stays true if that run is deleted."
    )
    baseline_target = models.TextField(blank=True, help_text="Picks one of the baseline's targets.")
    margin = models.FloatField(null=True, blank=True)
    until_decided = models.BooleanField(default=False)
    partial = models.BooleanField(default=False, help_text="Only some cases were asked for.")
    race = models.BooleanField(default=False)
    dropped = models.JSONField(
        null=True, blank=True, help_text="By target: after how many cases, and by which other."
    )
    early_stop = models.JSONField(
        null=True, blank=True, help_text="The sequential test's result, if it ended the run."
    )

    status = models.CharField(max_length=16, choices=Status, default=Status.PENDING, db_index=True)
    local = models.BooleanField(
        default=False, help_text="Played by a command in its own process, not by workers."
    )
    is_receiving = models.BooleanField(
        default=False, help_text="Its replies are still being uploaded, imported or copied."
    )
    stop_reason = models.CharField(max_length=16, choices=StopReason, blank=True)
    stop_message = models.TextField(blank=True)
    standing_stop = models.JSONField(
        null=True,
        blank=True,
        help_text="The reason and message that it ends with again, as only a part was asked for.",
    )
    started_at = models.DateTimeField(null=True, blank=True)
    going_since = models.DateTimeField(null=True, blank=True, help_text="The last start or resume.")
    trials_before = models.PositiveIntegerField(default=0, help_text="Finished by then.")
    finished_at = models.DateTimeField(null=True, blank=True)
    worked_until = models.DateTimeField(null=True, blank=True, help_text="Its last sign of work.")
    stood_still = models.DurationField(
        default=timedelta, help_text="The time since its start in which nobody worked on it."
    )

    cases_selected = models.PositiveIntegerField(default=0)
    cases_invalid = models.PositiveIntegerField(default=0)
    cases_filtered = models.PositiveIntegerField(default=0)
    trials_total = models.PositiveIntegerField(default=0)

    # Progress, kept by each commit.
    trials_played = models.PositiveIntegerField(default=0)
    trials_finished = models.PositiveIntegerField(default=0, help_text="Scored, or an error.")
    trials_errored = models.PositiveIntegerField(default=0)
    spent = models.FloatField(default=0, help_text="Known costs so far, retried trials included.")

    # The result, stored whenever the run stops.
    summary = OrderedJSONField(null=True, blank=True)
    score = models.FloatField(null=True, blank=True)
    verdict = models.CharField(max_length=16, blank=True)
    cost = models.FloatField(null=True, blank=True)

    class Meta:
        ordering = ["-created_at"]
        indexes = [
            models.Index(fields=["project", "-created_at"]),
            models.Index(fields=["suite", "-created_at"]),
        ]

    def __str__(self) -> str:
        return self.name

    @cached_property
    def frozen(self) -> Snapshot:
        return msgspec.convert(self.snapshot, Snapshot)

    @property
    def short_id(self) -> str:
        return str(self.id)[:8]

    @property
    def is_active(self) -> bool:
        return self.status in self.ACTIVE

    @property
    def is_for_workers(self) -> bool:
        return not (self.local or self.is_receiving)

    @property
    def is_partial(self) -> bool:
        return self.partial or bool(self.dropped or self.early_stop)

    def stopped_early(self, target: str) -> bool:
        """Whether a test chose the moment, which may have been a lucky one."""
        return bool(self.early_stop) or target in (self.dropped or ())

    @property
    def duration(self) -> timedelta | None:
        """Without the time that it stood stopped."""
        if self.started_at is None:
            return None
        waits_since = self.worked_until if self.status == self.Status.PENDING else None
        end = self.finished_at or waits_since or timezone.now()
        return max(timedelta(), end - self.started_at - self.stood_still)

    @property
    def trials_to_go(self) -> int:
        left_out = self.standing_stop["left_out"] if self.standing_stop else 0
        return max(0, self.trials_total - self.trials_finished - left_out)

    @property
    def trials_per_case(self) -> int:
        return len(self.frozen.targets) * self.repeats

    @property
    def cases_per_slice(self) -> int:
        trials = max(FEWEST_TRIALS_A_SLICE, self.trials_total // SLICES_A_RUN)
        return max(1, min(MOST_TRIALS_A_SLICE, trials) // self.trials_per_case)

    def request_stop(self, reason: StopReason, message: str, **fields: object) -> None:
        """Tell every process on the run to stop. The first reason given stands."""
        Run.objects.filter(id=self.id, status__in=Run.ACTIVE, stop_reason="").update(
            stop_reason=reason, stop_message=storable(message), **fields
        )

    def trial_number(self, position: int, target: int, repeat: int) -> int:
        return position * self.trials_per_case + target * self.repeats + repeat

    def trial_place(self, number: int) -> tuple[int, int, int]:
        """Its case's position, its target and its repeat."""
        position, rest = divmod(number, self.trials_per_case)
        return position, *divmod(rest, self.repeats)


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
