"""Finding, creating, copying and deleting whole datasets."""

from typing import Any
from uuid import UUID

from django.apps import apps
from django.db import IntegrityError, transaction
from django.db.models import ProtectedError, QuerySet, RestrictedError

from datasets.changes import changing, lock
from datasets.files import FileStore
from datasets.models import Dataset
from datasets.revisions import scan
from evalsite.accounts import audit
from evalsite.accounts.models import Project
from evalsite.core.cases.values import Field
from evalsite.errors import Conflict, InvalidInput, Problem
from evalsite.jsontext import storable
from evalsite.storage import find_named

MAX_NAME_LENGTH = 200


def public_datasets(project: Project) -> QuerySet[Dataset]:
    return Dataset.objects.filter(project=project, private=False, archived=False)


def find_dataset(project: Project, name_or_id: str | UUID) -> Dataset:
    """A public dataset by its name or id."""
    return find_named(public_datasets(project), name_or_id)


def create_dataset(
    project: Project,
    name: str,
    *,
    actor: str,
    description: str = "",
    fields: list[Field] | None = None,
    private: bool = False,
) -> Dataset:
    dataset = Dataset(project=project, private=private, created_by=actor)
    with transaction.atomic():
        _save_as(dataset, name, description)
        if fields:
            with changing(dataset, "Created the schema", actor=actor) as change:
                change.set_fields(fields)
        audit.record(actor, "create", dataset)
    return dataset


@transaction.atomic
def update_dataset(
    dataset: Dataset, *, actor: str, name: str | None = None, description: str | None = None
) -> Dataset:
    lock(dataset)
    _save_as(
        dataset,
        dataset.name if name is None else name,
        dataset.description if description is None else description,
    )
    audit.record(actor, "update", dataset)
    return dataset


@transaction.atomic
def publish_dataset(dataset: Dataset, name: str, *, actor: str, description: str = "") -> Dataset:
    """Share a suite's private cases with the project. They keep their history."""
    lock(dataset)
    dataset.private, dataset.source_digest = False, ""
    _save_as(dataset, name, description)
    audit.record(actor, "publish", dataset)
    return dataset


@transaction.atomic
def copy_dataset(
    dataset: Dataset,
    *,
    name: str,
    private: bool,
    actor: str,
    description: str | None = None,
    with_cases: bool = True,
) -> Dataset:
    """A new dataset with the present schema and, unless told otherwise, the present cases."""
    lock(dataset)
    description = dataset.description if description is None else description
    copy = create_dataset(
        dataset.project, name, actor=actor, description=description, private=private
    )
    with changing(copy, f"Copied version {dataset.version} of {dataset}", actor=actor) as change:
        change.set_fields(dataset.fields)
        if with_cases:
            FileStore(dataset.pk).copy_to(change.files)
            for revision in scan(dataset.cases_at()):
                revision.number = 0
                change.add(revision)
    return copy


@transaction.atomic
def delete_dataset(dataset: Dataset, *, actor: str) -> None:
    """A dataset that runs have pinned is archived: hidden, with its name freed, but readable."""
    lock(dataset)
    if not dataset.private and (suites := suites_using(dataset)):
        names = ", ".join(f"'{suite.name}'" for suite in suites[:5])
        raise Conflict(f"'{dataset}' is attached to the suite {names}. Detach it there first.")
    audit.record(actor, "delete", dataset)
    try:
        Dataset.objects.filter(pk=dataset.pk).delete()
    except (ProtectedError, RestrictedError):
        dataset.archived = True
        dataset.save(update_fields=["archived", "updated_at"])


def delete_public_dataset(dataset: Dataset, *, actor: str) -> None:
    """Deletion as people ask for it. A private dataset goes only with its suite."""
    if dataset.private:
        raise Conflict("These cases are private to a suite, and are deleted with it.")
    delete_dataset(dataset, actor=actor)


def suites_using(dataset: Dataset) -> list[Any]:
    """Suites are a layer above, so their model is looked up and not imported."""
    suites = apps.get_model("suites", "Suite")._default_manager
    return list(suites.filter(dataset=dataset).only("name").order_by("name"))


def checked_name(name: str) -> str:
    name = name.strip()
    if not name or len(name) > MAX_NAME_LENGTH or storable(name) != name:
        message = f"A dataset needs a name of 1 to {MAX_NAME_LENGTH} characters."
        raise InvalidInput(Problem(message, ("name",)))
    return name


def _save_as(dataset: Dataset, name: str, description: str) -> None:
    dataset.name, dataset.description = checked_name(name), storable(description)
    try:
        with transaction.atomic():
            dataset.save()
    except IntegrityError:
        raise Conflict(f"There is already a dataset named '{dataset.name}'.") from None
