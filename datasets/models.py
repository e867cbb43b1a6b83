from typing import Any

import msgspec
from django.db import models, transaction
from django.db.models import Q
from django.db.models.signals import post_delete
from django.dispatch import receiver

from datasets.files import FileStore
from evalsite.accounts.models import ProjectOwned
from evalsite.core.cases import config
from evalsite.core.cases.values import CaseValue, Field
from evalsite.storage import OrderedJSONField


class Dataset(ProjectOwned):
    """A schema and its cases. Every change to either makes a new version."""

    name = models.CharField(max_length=200)
    description = models.TextField(blank=True)
    private = models.BooleanField(default=False, help_text="It belongs to one suite.")
    archived = models.BooleanField(default=False, help_text="Deleted, but kept for past runs.")
    version = models.PositiveIntegerField(default=0)
    schema = OrderedJSONField(default=list)
    case_count = models.PositiveIntegerField(default=0)
    last_case_number = models.PositiveBigIntegerField(default=0)
    source_digest = models.CharField(
        max_length=64, blank=True, help_text="Of the file or list that the cases now equal."
    )

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["project", "name"],
                condition=Q(private=False, archived=False),
                name="dataset_public_name_unique",
            )
        ]

    def __str__(self) -> str:
        return self.name

    @property
    def fields(self) -> list[Field]:
        return msgspec.convert(self.schema, list[Field])

    def cases_at(self, version: int | None = None) -> "CaseQuerySet":
        """The cases of a version, by default the present one, in order."""
        revisions = Case.objects.filter(dataset=self).order_by("position")
        if version is None:
            return revisions.filter(removed_in=None)
        still_there = Q(removed_in=None) | Q(removed_in__gt=version)
        return revisions.filter(still_there, added_in__lte=version)


@receiver(post_delete, sender=Dataset)
def _delete_files(instance: Dataset, **_: Any) -> None:
    """A signal, since a dataset also goes with its project."""
    transaction.on_commit(FileStore(instance.pk).delete_all, robust=True)


class DatasetVersion(models.Model):
    """One change to a dataset: who made it, what it did, and the schema that it left."""

    dataset = models.ForeignKey(Dataset, models.CASCADE, related_name="versions", db_index=False)
    number = models.PositiveIntegerField()
    summary = models.TextField()
    schema = OrderedJSONField()
    case_count = models.PositiveIntegerField()
    added = models.PositiveIntegerField()
    changed = models.PositiveIntegerField()
    removed = models.PositiveIntegerField()
    created_by = models.CharField(max_length=255, blank=True)
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["dataset", "number"], name="dataset_version_unique")
        ]

    def __str__(self) -> str:
        return f"{self.dataset}, version {self.number}"

    @property
    def fields(self) -> list[Field]:
        return msgspec.convert(self.schema, list[Field])


class CaseQuerySet(models.QuerySet["Case"]):
    def valid(self) -> "CaseQuerySet":
        return self.filter(suits_schema=True, turn_count__lte=config.max_turns())

    def invalid(self) -> "CaseQuerySet":
        # Said in this way, the database can use the index of doubtful cases.
        doubtful = self.filter(Q(suits_schema=False) | Q(turn_count__gt=1))
        return doubtful.filter(Q(suits_schema=False) | Q(turn_count__gt=config.max_turns()))


class Case(models.Model):
    """One revision of a case. It never changes: an edit ends it and adds another.

    It belongs to the versions from `added_in` up to, but not including, `removed_in`. So a run
    pins its cases by a version number, and nothing is copied.
    """

    class Change(models.TextChoices):
        ADDED = "added"
        CHANGED = "changed"
        CARRIED = "carried", "The same values, in another place or under another schema"

    dataset = models.ForeignKey(Dataset, models.CASCADE, related_name="+", db_index=False)
    number = models.PositiveBigIntegerField(help_text="The same in every revision of the case.")
    position = models.BigIntegerField()
    added_in = models.PositiveIntegerField()
    removed_in = models.PositiveIntegerField(null=True)
    change = models.CharField(max_length=7, choices=Change)
    suits_schema = models.BooleanField()
    turn_count = models.PositiveIntegerField()
    name = models.CharField(max_length=config.MAX_NAME_LENGTH)
    data = OrderedJSONField()
    turns = OrderedJSONField(null=True)
    spellings = OrderedJSONField(null=True, help_text="How values such as True were written.")

    objects = CaseQuerySet.as_manager()

    class Meta:
        indexes = [
            models.Index(fields=["dataset", "number"], name="case_revisions"),
            models.Index(fields=["dataset", "added_in"], name="case_added"),
            models.Index(
                fields=["dataset", "removed_in"],
                condition=Q(removed_in__isnull=False),
                name="case_removed",
            ),
            models.Index(
                fields=["dataset", "position"], condition=Q(removed_in=None), name="case_order"
            ),
            models.Index(
                fields=["dataset", "removed_in", "position"],
                condition=Q(suits_schema=False) | Q(turn_count__gt=1),
                name="case_doubtful",
            ),
        ]
        constraints = [
            models.UniqueConstraint(
                fields=["dataset", "name"], condition=Q(removed_in=None), name="case_name_unique"
            )
        ]

    def __str__(self) -> str:
        return self.name

    @property
    def value(self) -> CaseValue:
        return CaseValue(self.pk, self.name, self.data, self.turns, self.spellings)
