"""Finding, changing, duplicating and deleting suites."""

import uuid
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import count
from typing import Any

import msgspec
from django.db import IntegrityError, transaction

from datasets.models import Dataset
from datasets.services import copy_dataset, delete_dataset
from evalsite.accounts import audit
from evalsite.accounts.models import Project
from evalsite.core.checks.metrics import repeated_names
from evalsite.core.checks.syntax import check_syntax
from evalsite.core.checks.variants import check_variants, in_variant
from evalsite.core.metrics.spec import SEPARATOR, MetricSpec
from evalsite.core.spec import MAX_NAME_LENGTH, Definition, RequestSpec, ScoreSettings
from evalsite.errors import Conflict, InvalidInput, NotFound, Problem
from evalsite.jsontext import cleaned, is_one_line, storable
from evalsite.storage import find_named
from evalsite.targets.models import Target
from evalsite.targets.services import copy_inline_target, delete_target
from metrics.lookup import pin_versions
from metrics.resolving import outputs_of
from suites.models import Suite, SuiteTarget
from suites.renaming import Renames, renamed, with_references_kept

MAX_DESCRIPTION_LENGTH = 10_000


def find_suite(project: Project, name_or_id: str | uuid.UUID) -> Suite:
    return find_named(Suite.objects.filter(project=project), name_or_id)


def lock(suite: Suite) -> None:
    """Reads the suite again, and keeps other writers out until the transaction ends."""
    suite.is_pinned = False
    try:
        suite.refresh_from_db(from_queryset=Suite.objects.select_for_update(no_key=True))
    except Suite.DoesNotExist:
        raise NotFound(f"The suite '{suite}' has been deleted.") from None


@transaction.atomic
def create_suite(
    project: Project,
    name: str,
    *,
    actor: str,
    description: str = "",
    target: Target | None = None,
    request: RequestSpec | None = None,
) -> Suite:
    """A suite with no cases and no metrics yet."""
    suite = Suite(project=project, created_by=actor)
    suite.spec = Definition(requests=[request or RequestSpec()])
    if problems := check_syntax(suite.spec.requests, ()):
        raise InvalidInput(*problems)
    save_as(suite, name, description)
    link_targets(suite, [target] if target else [])
    audit.record(actor, "create", suite)
    return suite


def check_properties(name: str, description: str) -> list[Problem]:
    problems = []
    if not name.strip() or len(name) > MAX_NAME_LENGTH or not is_one_line(name):
        message = f"A suite's name is one line of 1 to {MAX_NAME_LENGTH} characters."
        problems.append(Problem(message, ("name",)))
    if len(description) > MAX_DESCRIPTION_LENGTH:
        message = f"A description may have at most {MAX_DESCRIPTION_LENGTH:,} characters."
        problems.append(Problem(message, ("description",)))
    return problems


def save_as(suite: Suite, name: str, description: str) -> None:
    if problems := check_properties(name, description):
        raise InvalidInput(*problems)
    suite.name, suite.description = name.strip(), storable(description)
    try:
        with transaction.atomic():
            suite.save()
    except IntegrityError:
        raise Conflict(f"There is already a suite named '{suite.name}'.") from None


@transaction.atomic
def update_suite(
    suite: Suite,
    *,
    actor: str,
    name: str | None = None,
    description: str | None = None,
    **parts: Any,
) -> Suite:
    """Replaces some parts of its `Definition`.

    The suite may be left invalid. References follow what is renamed, and the weights of metrics
    that are gone go with them.
    """
    lock(suite)
    spec = msgspec.structs.replace(suite.spec, **parts)
    problems = list(repeated_names(spec.metrics)) if "metrics" in parts else []
    if "requests" in parts:
        problems += check_syntax(spec.requests, [field.name for field in suite.fields])
    if "variants" in parts:
        problems += check_variants(spec.variants, [each.spec for each in suite.targets])
        for key, variant in spec.variants.items():
            found = check_syntax(variant.chain(spec.requests), [each.name for each in suite.fields])
            problems += (in_variant(each, key, variant) for each in found)
    if problems:
        raise InvalidInput(*problems)
    spec, judges = with_references_kept(suite, spec), suite.own_models
    if "metrics" in parts:
        drop_orphaned_weights(spec)
        pin_versions(suite.project, spec.metrics, suite.spec.metrics)
    suite.spec = msgspec.convert(cleaned(spec), Definition)
    description = suite.description if description is None else description
    save_as(suite, suite.name if name is None else name, description)
    audit.record(actor, "update", suite, changed=list(parts) or ["properties"])
    discard(set(judges.values()) - set(private_parts(suite)) if judges else (), actor=actor)
    return suite


@transaction.atomic
def update_links(
    suite: Suite,
    *,
    agents: Iterable[Target],
    judge: Target | None,
    embeddings: Target | None,
    actor: str,
) -> None:
    lock(suite)
    owned = private_parts(suite)
    suite.judge, suite.embeddings = judge, embeddings
    suite.save()
    suite.agents.set(agents)
    discard(set(owned) - set(private_parts(suite)), actor=actor)


@transaction.atomic
def set_target(suite: Suite, target: Target, requests: list[RequestSpec], *, actor: str) -> None:
    lock(suite)
    owned = private_parts(suite)
    link_targets(suite, [target])
    update_suite(suite, actor=actor, requests=requests)
    discard(set(owned) - set(private_parts(suite)), actor=actor)


def weighing_new(suite: Suite, metrics: list[MetricSpec], score: ScoreSettings) -> ScoreSettings:
    """In a weighted mean, each output of a metric that is new to the suite gets the mean weight."""
    if not score.weights:
        return score
    weight = float(f"{sum(score.weights.values()) / len(score.weights):.3g}")
    weighed = {key.partition(SEPARATOR)[0] for key in score.weights}
    known = weighed | {metric.name for metric in suite.spec.metrics}
    added = {
        f"{metric.name}{SEPARATOR}{output.name}": weight
        for metric in metrics
        if metric.name not in known
        for output in outputs_of(suite.project, metric)
        if output.bounded
    }
    return msgspec.structs.replace(score, weights=score.weights | added)


def drop_orphaned_weights(spec: Definition) -> None:
    names = {metric.name for metric in spec.metrics}
    weights = (spec.score.weights or {}).items()
    kept = {key: weight for key, weight in weights if key.partition(SEPARATOR)[0] in names}
    spec.score = msgspec.structs.replace(spec.score, weights=kept or None)


def link_targets(suite: Suite, targets: Sequence[Target]) -> None:
    if (before := suite.targets) != list(targets):
        _hand_over_configs(suite, before, targets)
        suite.target_links.all().delete()
        SuiteTarget.objects.bulk_create(
            SuiteTarget(suite=suite, target=target, position=position)
            for position, target in enumerate(targets)
        )


def _hand_over_configs(suite: Suite, before: list[Target], after: Sequence[Target]) -> None:
    """A run configuration that has one of the suite's inline targets gets what replaces it."""
    gone = [each for each in before if each not in after]
    added = [each for each in after if each not in before]
    for index, target in enumerate(gone):
        for config in suite.run_configs.filter(targets=target) if target.private else ():
            config.targets.remove(target)
            config.targets.add(*([added[index]] if len(added) == len(gone) else added))
            if not config.targets.exists() and config.schedule:
                config.schedule_error = f"Its agent '{target}' has left the suite. Choose another."
                config.save(update_fields=["schedule_error", "updated_at"])


def private_parts(suite: Suite) -> list[Target | Dataset]:
    """What belongs to this suite alone, and goes when the suite no longer uses it."""
    parts = [
        *suite.targets,
        suite.judge,
        suite.embeddings,
        *suite.own_models.values(),
        suite.dataset,
    ]
    return [part for part in dict.fromkeys(parts) if part and part.private]


def discard(parts: Iterable[Target | Dataset], *, actor: str) -> None:
    for part in parts:
        if isinstance(part, Dataset):
            delete_dataset(part, actor=actor)
        else:
            with suppress(Conflict):  # another suite's metric names it by its id
                delete_target(part, actor=actor)


@transaction.atomic
def delete_suite(suite: Suite, *, actor: str) -> None:
    """Its runs and its private cases go with it. A public dataset stays."""
    lock(suite)
    played = Dataset.objects.filter(
        private=True, archived=True, pk__in=suite.runs.values("dataset")
    )
    parts = [*private_parts(suite), *played]
    audit.record(actor, "delete", suite)
    Suite.objects.filter(pk=suite.pk).delete()
    discard(parts, actor=actor)


def free_name(project: Project, name: str) -> str:
    """A name for a copy: `name (copy)`, then `name (copy 2)`."""
    taken = set(Suite.objects.filter(project=project).values_list("name", flat=True))
    endings = (" (copy)" if number == 1 else f" (copy {number})" for number in count(1))
    names = (name[: MAX_NAME_LENGTH - len(ending)] + ending for ending in endings)
    return next(each for each in names if each not in taken)


@transaction.atomic
def duplicate_suite(suite: Suite, *, actor: str, name: str | None = None) -> Suite:
    """Private cases and targets are copied, and shared ones are shared. Runs are not copied."""
    lock(suite)

    def own(target: Any) -> Any:
        return copy_inline_target(target, actor=actor) if target and target.private else target

    copy = Suite(project=suite.project, created_by=actor, definition=suite.definition)
    if judges := {key: str(own(target).pk) for key, target in suite.own_models.items()}:
        copy.spec = renamed(suite.spec, Renames(targets=judges), ())
    save_as(copy, name or free_name(suite.project, suite.name), suite.description)
    copy.judge, copy.embeddings, copy.dataset = (
        own(suite.judge),
        own(suite.embeddings),
        suite.dataset,
    )
    if suite.dataset and suite.dataset.private:
        copy.dataset = copy_dataset(suite.dataset, name=copy.name, private=True, actor=actor)
    copy.save()
    link_targets(copy, [own(target) for target in suite.targets])
    copy.agents.set(suite.agents.all())
    audit.record(actor, "create", copy, copied_from=suite.name)
    return copy
