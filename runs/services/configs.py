"""Saves, finds and deletes run configurations."""

import math
from collections.abc import Sequence
from typing import Any

from django.db import IntegrityError, transaction

from evalsite.accounts import audit
from evalsite.accounts.models import Project
from evalsite.core.spec import MAX_NAME_LENGTH, MOST_REPEATS
from evalsite.errors import Conflict, InvalidInput, Problem
from evalsite.jsontext import storable
from evalsite.storage import find_named
from evalsite.targets.models import Target
from evalsite.targets.services import find_target
from runs.models import RunConfig
from runs.services.creating import freeze_for
from runs.services.options import options_of
from runs.services.schedules import checked_schedule, keep_schedule
from suites.models import Suite
from suites.services import check_suite
from suites.services.freezing import repeated_targets


@transaction.atomic
def save_config(config: RunConfig, *, actor: str, **values: Any) -> RunConfig:
    """Create a `RunConfig(suite=…)`, or change the fields given of a stored one."""
    is_new = config._state.adding
    links = {name: values.pop(name) for name in ("targets", "evaluators") if name in values}
    if is_new or "targets" in links:
        _check_agents(config.suite, links.get("targets", ()))
    if is_new:
        config.project, config.created_by = config.suite.project, actor
    if "schedule" in values:
        values["schedule"] = checked_schedule(values["schedule"])
    for name, value in values.items():
        setattr(config, name, value)
    config.name, config.schedule_error = _checked_name(config.name), ""
    _check_numbers(config)
    try:
        config.save()
    except IntegrityError:
        raise Conflict(f"The suite already has a run configuration named '{config}'.") from None
    for name, chosen in links.items():
        getattr(config, name).set(chosen)
    # A suite may be configured before it is finished, and is then checked when it is run.
    if not check_suite(config.suite):
        freeze_for(config.suite, options_of(config))
    keep_schedule(config.pk, config.schedule)
    audit.record(actor, "create" if is_new else "update", config)
    return config


@transaction.atomic
def stop_schedule(config: RunConfig, *, actor: str) -> None:
    """Unlike saving, this works on a configuration that can no longer be run."""
    config.schedule = config.schedule_error = ""
    config.save()
    keep_schedule(config.pk, "")
    audit.record(actor, "update", config)


@transaction.atomic
def delete_config(config: RunConfig, *, actor: str) -> None:
    """Its runs are kept, and can no longer be rerun."""
    audit.record(actor, "delete", config)
    keep_schedule(config.pk, "")
    config.delete()


def find_config(project: Project, name_or_id: str, *, suite: Suite | None = None) -> RunConfig:
    configs = RunConfig.objects.filter(project=project)
    configs = configs.filter(suite=suite) if suite else configs
    found = find_named(configs, name_or_id)
    if found.name == name_or_id and configs.filter(name=found.name).count() > 1:
        raise InvalidInput(f"Several suites have a run configuration '{name_or_id}': name one.")
    return found


def find_agent(suite: Suite, name_or_id: str) -> Target:
    """One of the suite's own targets, or a shared one of the project."""
    own = (target for target in suite.targets if name_or_id in (target.name, str(target.pk)))
    target = next(own, None) or find_target(suite.project, name_or_id)
    _check_agents(suite, [target])
    return target


def _checked_name(name: str) -> str:
    if not 0 < len(name := storable(name).strip()) <= MAX_NAME_LENGTH:
        raise InvalidInput(Problem(f"A name has 1 to {MAX_NAME_LENGTH} characters.", ("name",)))
    return name


def _check_numbers(config: RunConfig) -> None:
    if config.repeats is not None and not 1 <= config.repeats <= MOST_REPEATS:
        message = f"A case is run from 1 to {MOST_REPEATS:,} times."
        raise InvalidInput(Problem(message, ("repeats",)))
    if config.budget is not None and not 0 < config.budget < math.inf:
        raise InvalidInput(Problem("A budget is a number of US dollars above 0.", ("budget",)))


def _check_agents(suite: Suite, targets: Sequence[Target]) -> None:
    if not targets:
        raise InvalidInput(Problem("Choose at least one agent.", ("targets",)))
    for target in targets:
        if target.private and target not in suite.targets:
            message = (
                f"'{target}' is written inline in another suite, and only that one can use it."
            )
            raise InvalidInput(Problem(message, ("targets",)))
    if problems := repeated_targets(list(targets)):
        raise InvalidInput(*problems)
