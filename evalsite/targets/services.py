"""Saving, finding, copying and deleting targets."""

import copy
import uuid
from itertools import chain, count
from pathlib import Path

import msgspec
from django.db import IntegrityError, transaction
from django.db.models import Model, ProtectedError, RestrictedError

from evalsite import dependents
from evalsite.accounts import audit
from evalsite.accounts.models import Project
from evalsite.core.targets.addresses import is_same_address
from evalsite.core.targets.spec import TargetSpec
from evalsite.errors import Conflict, InvalidInput, Problem
from evalsite.jsontext import cleaned
from evalsite.storage import find_named
from evalsite.targets import grants
from evalsite.targets.models import Target
from evalsite.targets.opening import (
    Secrets,
    check_consents,
    check_target,
    grants_needed,
    is_public_only,
    open_endpoint,
    secrets_after,
)
from evalsite.targets.secrets import encrypt

__all__ = [
    "check_target",
    "copy_inline_target",
    "delete_target",
    "draft_inline_target",
    "duplicate_target",
    "find_target",
    "open_endpoint",
    "refuse_private",
    "save_inline_target",
    "save_target",
]


def find_target(project: Project, name_or_id: str | uuid.UUID) -> Target:
    """A shared target by its name, or any of the project's by its id."""
    targets = Target.objects.filter(project=project)
    return find_named(targets.filter(private=False), name_or_id, by_id=targets)


def draft_inline_target(
    project: Project,
    spec: TargetSpec,
    *,
    existing: Target | None,
    actor: str,
    local: bool,
    folder: Path | None = None,
) -> Target:
    """What `save_inline_target` would give or refuse, with nothing written."""
    target = copy.copy(existing) or Target(project=project, private=True, created_by=actor)
    _change(target, spec, None, {}, local=local, folder=folder)
    return target


def save_inline_target(
    project: Project,
    spec: TargetSpec,
    *,
    existing: Target | None,
    actor: str,
    local: bool,
    folder: Path | None = None,
) -> Target:
    """Save a suite's own target. `folder` is the suite file's, in which a command starts."""
    target = existing or Target(project=project, private=True, created_by=actor)
    return _save(target, spec, None, {}, actor=actor, local=local, folder=folder)


def save_target(
    project: Project,
    spec: TargetSpec,
    *,
    existing: Target | None = None,
    credential: str | None = None,
    secrets: Secrets | None = None,
    actor: str,
    local: bool = False,
) -> Target:
    """Save a shared target. A `credential` of None keeps the stored one, and "" removes it."""
    target = existing or Target(project=project, created_by=actor)
    refuse_private(target)
    spec = msgspec.structs.replace(spec, name=spec.display_name.strip())
    try:
        return _save(target, spec, credential, secrets or {}, actor=actor, local=local, folder=None)
    except IntegrityError:
        message = f"This project already has a target named '{spec.name}'."
        raise InvalidInput(Problem(message, ("name",))) from None


def refuse_private(target: Target) -> None:
    if target.private:
        raise Conflict(f"'{target.name}' belongs to a suite. Change it there, or edit a copy.")


@transaction.atomic
def _save(
    target: Target,
    spec: TargetSpec,
    credential: str | None,
    secrets: Secrets,
    *,
    actor: str,
    local: bool,
    folder: Path | None,
) -> Target:
    is_new = target._state.adding
    if not is_new:
        # Else a key that was saved meanwhile, for another address, could outlive this change.
        target.refresh_from_db(from_queryset=Target.objects.select_for_update())
    before, old_name = _state(Target() if is_new else target), target.name
    _change(target, spec, credential, secrets, local=local, folder=folder)
    for variable, address in grants_needed(spec, has_key=target.has_credential) if local else ():
        grants.grant_variable(target.project, variable, address, actor=actor)
    after = _state(target)
    if changed := sorted(k for k in before | after if before.get(k) != after.get(k)):
        target.save()
        audit.record(actor, "create" if is_new else "update", target, changed=changed)
    if not is_new and not target.private and target.name != old_name:
        dependents.follow_rename(target, old_name, actor=actor)
    return target


def _change(
    target: Target,
    spec: TargetSpec,
    credential: str | None,
    secrets: Secrets,
    *,
    local: bool,
    folder: Path | None,
) -> None:
    """Checks the change, and makes it in memory."""
    existing = None if target._state.adding else target
    if problems := check_target(
        target.project, spec, existing=existing, credential=credential, secrets=secrets, local=local
    ):
        raise InvalidInput(*problems)
    public_only = not local and is_public_only(target.project, spec, existing, credential)
    # A suite's own target may be meant for another machine, which plays it and uploads the run.
    if public_only and not target.private and (problems := check_consents(spec)):
        raise InvalidInput(*problems)
    target.public_only = public_only
    # Unreadable ones stay as they are, since their encryption key may come back.
    stored = secrets_after(spec, existing, secrets)
    if stored != target.secrets or not is_same_address(target.url, spec.url):
        target.secrets = stored
    _apply(target, msgspec.convert(cleaned(spec), TargetSpec), credential)
    if not (spec.command or spec.token_command):
        target.folder = ""
    elif local:
        target.folder = str(Path(folder or target.folder).resolve())


def _apply(target: Target, spec: TargetSpec, credential: str | None) -> None:
    if not spec.sends_key_like(target.spec):
        target.encrypted_credential, target.forward_token = "", False
    if credential and credential.strip():
        target.encrypted_credential = encrypt(credential.strip())
    elif credential is not None or spec.key_variable:
        target.encrypted_credential = ""
    target.spec = spec


def _state(target: Target) -> dict[str, object]:
    kept = {"api_key": target.encrypted_credential, "secrets": target.encrypted_secrets}
    return {**target.definition, **kept, "folder": target.folder, "public_only": target.public_only}


def copy_inline_target(target: Target, *, actor: str) -> Target:
    """A private copy, for a duplicated suite."""
    return _copy(target, target.spec, private=True, actor=actor)


def duplicate_target(target: Target, *, actor: str) -> Target:
    """A shared copy under a free name."""
    shared = Target.objects.filter(project=target.project_id, private=False)
    taken = set(shared.values_list("name", flat=True))
    numbered = (f"{target.name[:190]} {number}" for number in count(2))
    name = next(each for each in chain([target.name], numbered) if each not in taken)
    return _copy(
        target, msgspec.structs.replace(target.spec, name=name), private=False, actor=actor
    )


@transaction.atomic
def _copy(source: Target, spec: TargetSpec, *, private: bool, actor: str) -> Target:
    """The key or command goes along, since the project and the address stay the same."""
    new = Target(project=source.project, private=private, created_by=actor, folder=source.folder)
    new.spec, new.encrypted_credential = spec, source.encrypted_credential
    new.encrypted_secrets, new.public_only = source.encrypted_secrets, source.public_only
    new.save()
    audit.record(actor, "create", new, copied_from=str(source.pk))
    return new


def other_users(target: Target) -> list[str]:
    """In words, what uses the target besides the suites that evaluate it."""
    return dependents.users_of(target, _rows_that_use(target))


def _rows_that_use(target: Target) -> list[Model]:
    return [*target.run_configs.all(), *target.evaluators.all()]


def delete_target(target: Target, *, actor: str) -> None:
    """Past runs keep their frozen copy. A target that something still uses is not deleted."""
    # An inline target follows its suite, even out of a run configuration.
    suites = [link.suite for link in target.suite_links.select_related("suite")]
    dependents.refuse_if_used(target, () if target.private else suites + _rows_that_use(target))
    try:
        with transaction.atomic():
            audit.record(actor, "delete", target)
            target.delete()
    except (ProtectedError, RestrictedError) as error:
        # A row that links a suite to its target stands for the suite.
        users = [getattr(row, "suite", row) for row in error.args[1]]
        names = (f"{each._meta.verbose_name} '{each}'" for each in users)
        raise dependents.still_used(f"'{target}'", names) from None
