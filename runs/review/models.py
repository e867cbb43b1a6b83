from functools import cached_property

from django.db import models

from evalsite.accounts.models import ProjectOwned


class ReviewQueue(ProjectOwned):
    """A random sample of one target's answers in a run, to hold one output of a metric against."""

    run = models.ForeignKey("runs.Run", models.CASCADE, related_name="review_queues")
    target = models.PositiveSmallIntegerField(help_text="An index into the run's targets.")
    output = models.TextField(help_text="`metric::output`: what the labels are about.")
    instructions = models.TextField(blank=True, help_text="What reviewers should ask themselves.")
    size = models.PositiveIntegerField(help_text="How many answers were drawn.")
    seed = models.PositiveIntegerField(default=0)
    pass_mark = models.FloatField(help_text="The judge passes an answer with this score or more.")

    class Meta:
        ordering = ["-created_at"]
        constraints = [models.UniqueConstraint("run", "target", "output", name="one_review_queue")]

    def __str__(self) -> str:
        return f"{self.metric} in {self.run}"

    @property
    def short_id(self) -> str:
        return str(self.id)[:8]

    @property
    def metric(self) -> str:
        return self.output.rpartition("::")[0]

    @property
    def target_name(self) -> str:
        return self.run.frozen.targets[self.target].name

    @cached_property
    def is_of_pairs(self) -> bool:
        return any(each.is_pairwise for each in self.run.frozen.metrics if each.name == self.metric)

    @property
    def verdicts(self) -> tuple[str, ...]:
        return ("a", "b", "tie", "unsure") if self.is_of_pairs else ("pass", "fail", "unsure")

    @property
    def question(self) -> str:
        usual = "Which answer is better?" if self.is_of_pairs else "Is this a good answer?"
        return self.instructions or usual

    @property
    def labels(self) -> models.QuerySet["Label"]:
        """Of its answers, wherever they were given."""
        keys = self.items.values("subject")
        return Label.objects.filter(project=self.project_id, output=self.output, subject__in=keys)


class ReviewItem(models.Model):
    """An answer in a queue."""

    queue = models.ForeignKey(ReviewQueue, models.CASCADE, related_name="items", db_index=False)
    number = models.PositiveIntegerField(help_text="Its place in the queue, from 1.")
    rank = models.PositiveIntegerField(
        null=True, blank=True, help_text="Its place in the draw. None if a label file named it."
    )
    trial_number = models.PositiveIntegerField()
    case_name = models.TextField()
    answer_id = models.CharField(max_length=32, help_text="A hash of the question and the answer.")
    subject = models.CharField(
        max_length=32, help_text="A hash of all that a reviewer is shown and asked."
    )
    held_out = models.BooleanField(help_text="Kept from tuning, to test the judge's versions on.")

    class Meta:
        ordering = ["number"]
        constraints = [models.UniqueConstraint("queue", "number", name="one_item_a_place")]

    def __str__(self) -> str:
        return self.case_name


class Label(ProjectOwned):
    """One reviewer's verdict. It belongs to what was shown and asked, and so outlives any queue."""

    class Verdict(models.TextChoices):
        PASS = "pass"
        FAIL = "fail"
        UNSURE = "unsure"
        # Of a pair, in the order in which it was shown.
        A = "a", "A is better"
        B = "b", "B is better"
        TIE = "tie"

    class Source(models.TextChoices):
        HUMAN = "human"
        MODEL = "model", "Model-labelled"

    subject = models.CharField(max_length=32)
    queue = models.ForeignKey(
        ReviewQueue,
        models.SET_NULL,
        null=True,
        blank=True,
        related_name="+",
        help_text="Where it was given.",
    )
    answer_id = models.CharField(max_length=32)
    output = models.TextField()
    reviewer = models.CharField(max_length=255)
    verdict = models.CharField(max_length=8, choices=Verdict)
    comment = models.TextField(blank=True)
    source = models.CharField(max_length=8, choices=Source, default=Source.HUMAN)
    case_name = models.TextField()
    judge_version = models.CharField(
        max_length=64, blank=True, help_text="The metric's version when the label was first given."
    )

    class Meta:
        constraints = [
            models.UniqueConstraint(
                "project", "subject", "output", "reviewer", name="one_label_a_reviewer"
            )
        ]

    def __str__(self) -> str:
        return f"{self.case_name}: {self.verdict}, by {self.reviewer}"

    @property
    def value(self) -> float | None:
        """As a judge would score it. None if the reviewer was unsure."""
        own, other = ("a", "b") if is_shown_first(self.answer_id) else ("b", "a")
        return {"pass": 1.0, own: 1.0, "tie": 0.5, "fail": 0.0, other: 0.0}.get(self.verdict)


def is_shown_first(answer_id: str) -> bool:
    """In a pair. The id is a hash, so the place tells a reviewer nothing."""
    return int(answer_id, 16) % 2 == 0
