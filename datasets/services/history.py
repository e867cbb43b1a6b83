"""What each version of a dataset changed, and going back to one."""

from collections.abc import Sequence
from dataclasses import dataclass

from django.db.models import Exists, F, OuterRef, Q, QuerySet

from datasets.changes import changing
from datasets.models import Case, Dataset, DatasetVersion
from datasets.revisions import ended_by_number, ids_of, in_batches, scan
from datasets.services.selection import fields_at
from evalsite.accounts import audit
from evalsite.core.cases.values import CaseValue
from evalsite.errors import NotFound


@dataclass(frozen=True)
class CaseChange:
    number: int
    before: CaseValue | None
    after: CaseValue | None

    @property
    def name(self) -> str:
        return next(case.name for case in (self.after, self.before) if case)

    @property
    def kind(self) -> str:
        return "removed" if self.after is None else "changed" if self.before else "added"


def find_version(dataset: Dataset, number: int) -> DatasetVersion:
    if number <= dataset.version and (found := dataset.versions.filter(number=number).first()):
        return found
    raise NotFound(f"The dataset '{dataset}' has no version {number}.")


def touched_cases(dataset: Dataset, version: int) -> QuerySet[Case]:
    """A revision for each case that the version added, changed or removed."""
    revisions = Case.objects.filter(dataset=dataset)
    successor = revisions.filter(number=OuterRef("number"), id__gt=OuterRef("id"))
    successor = successor.annotate(since=F("added_in") + 0).filter(since=version)
    arrived = Q(added_in=version) & ~Q(change=Case.Change.CARRIED)
    return revisions.filter(arrived | Q(~Exists(successor), removed_in=version)).order_by("id")


def changes_of(dataset: Dataset, version: int, touched: Sequence[Case]) -> list[CaseChange]:
    """Before and after, for a page of `touched_cases`."""
    numbers = [case.number for case in touched if case.added_in == version]
    earlier = {n: each.value() for n, each in ended_by_number(dataset, version, numbers).items()}
    return [
        CaseChange(case.number, earlier.get(case.number), case.value)
        if case.added_in == version
        else CaseChange(case.number, case.value, None)
        for case in touched
    ]


def case_history(dataset: Dataset, number: int, limit: int = 20) -> list[DatasetVersion]:
    """The latest versions that added or changed a case."""
    revisions = Case.objects.filter(dataset=dataset, number=number)
    versions = revisions.exclude(change=Case.Change.CARRIED).values("added_in")
    return list(dataset.versions.filter(number__in=versions).order_by("-number")[:limit])


def restore_version(dataset: Dataset, version: int, *, actor: str) -> Dataset:
    """Make a new version equal to an earlier one. Those between stay in the history."""
    find_version(dataset, version)
    with changing(dataset, f"Restored version {version}", actor=actor) as change:
        change.set_fields(fields_at(dataset, version))
        earlier = scan(dataset.cases_at(version).exclude(removed_in=None))
        change.remove(ids_of(dataset.cases_at().filter(added_in__gt=version)))
        for batch in in_batches(earlier, lambda revision: revision.size):
            ended = ended_by_number(dataset, dataset.version + 1, [each.number for each in batch])
            for revision in batch:
                change.bring_back(revision, ended.get(revision.number))
        audit.record(actor, "restore", dataset, version=version)
    return dataset
