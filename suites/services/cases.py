"""Where a suite's cases come from: its own, or a dataset of the project."""

from collections.abc import Collection
from typing import Any

from django.db import transaction

from datasets.models import Dataset
from datasets.services import add_case, change_schema, copy_dataset, create_dataset, publish_dataset
from evalsite.accounts import audit
from evalsite.core.cases.values import Field
from evalsite.core.requests import compile_chain
from evalsite.core.spec import RequestSpec
from evalsite.core.targets.spec import TargetSpec
from evalsite.errors import Conflict, InvalidInput, Problem
from suites.models import Suite
from suites.services.catalogue import discard, lock


@transaction.atomic
def start_cases(suite: Suite, *, actor: str, with_case: bool = False) -> Dataset:
    """Gives a suite with no dataset its own. `with_case` adds an empty case, with a field for
    each variable that the requests need."""
    lock(suite)
    if suite.dataset:
        return suite.dataset
    fields = needed_fields(suite, suite.spec.requests) if with_case else None
    dataset = create_dataset(suite.project, suite.name, actor=actor, fields=fields, private=True)
    if with_case:
        add_case(dataset, {}, name="case-1", actor=actor)
    _link(suite, dataset, "start_cases", actor)
    return dataset


def needed_fields(suite: Suite, requests: list[RequestSpec]) -> list[Field]:
    """The fields that the requests read, with the dataset's types or else the placeholders'."""
    target = suite.targets[0].spec if suite.targets else TargetSpec()
    known = {field.name: field for field in suite.fields}
    needed: dict[str, Field] = {}
    for request in compile_chain(requests, known):
        hints: dict[str, Any] = {
            each.name: "any" if each.path else each.type for _, each in request.placeholders
        }
        for name in (*request.fields_in_placeholders, *sorted(request.fields_read(target))):
            needed.setdefault(name, known.get(name) or Field(name, hints.get(name) or "string"))
    return list(needed.values())


def add_fields(suite: Suite, names: Collection[str], *, actor: str) -> None:
    """Gives the private cases those of the requests' fields that they lack."""
    if suite.dataset and suite.dataset.private:
        needed = needed_fields(suite, suite.spec.requests)
        if added := [each for each in needed if each.name in names and each not in suite.fields]:
            change_schema(suite.dataset, [*suite.fields, *added], actor=actor)


@transaction.atomic
def attach_dataset(
    suite: Suite, dataset: Dataset, *, actor: str, save_as: str | None = None
) -> None:
    """The suite's private cases are removed, unless `save_as` names a dataset to keep them in."""
    lock(suite)
    if dataset.private or dataset.archived or dataset.project_id != suite.project_id:
        raise InvalidInput(Problem("Only a public dataset can be attached.", ("dataset",)))
    own = suite.dataset if suite.dataset and suite.dataset.private else None
    if own and save_as is not None:
        publish_dataset(own, save_as, actor=actor)
    _link(suite, dataset, "attach", actor)
    if own and save_as is None:
        discard([own], actor=actor)


@transaction.atomic
def detach_dataset(suite: Suite, *, keep_cases: bool, actor: str) -> None:
    """The suite gets a private copy of the schema and, if they are kept, of the cases."""
    lock(suite)
    if suite.dataset is None or suite.dataset.private:
        raise Conflict(f"No public dataset is attached to '{suite}'.")
    copy = copy_dataset(
        suite.dataset, name=suite.name, private=True, actor=actor, with_cases=keep_cases
    )
    _link(suite, copy, "detach", actor)


@transaction.atomic
def publish_cases(suite: Suite, name: str, *, actor: str, description: str = "") -> Dataset:
    """The private cases become a public dataset, to which the suite stays linked."""
    lock(suite)
    if suite.dataset is None or not suite.dataset.private:
        raise Conflict(f"'{suite}' has no private cases to publish.")
    dataset = publish_dataset(suite.dataset, name, actor=actor, description=description)
    _link(suite, dataset, "publish_cases", actor)
    return dataset


def _link(suite: Suite, dataset: Dataset, action: str, actor: str) -> None:
    suite.dataset = dataset
    suite.save(update_fields=["dataset", "updated_at"])
    audit.record(actor, action, suite, dataset=dataset.name)
