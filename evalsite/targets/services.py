"""Saving, finding and deleting targets, and opening them for calls."""

import os
import uuid
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import msgspec
from django.db import IntegrityError, transaction
from django.db.models import ProtectedError, RestrictedError

from evalsite.accounts import audit
from evalsite.accounts.models import Project
from evalsite.errors import Conflict, InvalidInput, NotFound, Problem, suggest
from evalsite.jsontext import cleaned
from evalsite.targets import grants, secrets
from evalsite.targets.addresses import normal_address
from evalsite.targets.checks import check_spec
from evalsite.targets.endpoint import Endpoint
from evalsite.targets.models import Target
from evalsite.targets.spec import FrozenTarget, TargetSpec

LONGEST_CREDENTIAL = 8000


def find_target(project: Project, name_or_id: str | uuid.UUID) -> Target:
    """A shared target by its name, or any of the project's by its id."""
    targets = Target.objects.filter(project=project)
    shared = targets.filter(private=False)
    text = cleaned(str(name_or_id))
    if found := shared.filter(name=text).first():
        return found
    with suppress(ValueError, Target.DoesNotExist):
        return targets.get(pk=uuid.UUID(text))
    known = shared.values_list("name", flat=True)
    raise NotFound(f"There is no target '{text}'.{suggest(text, known)}")


def check_target(
    project: Project, spec: TargetSpec, *, existing: Target | None = None, local: bool = False
) -> list[Problem]:
    """Why the target can't be saved. `local` is for the operator, at the local CLI."""
    if (problems := check_spec(spec)) or local:
        return problems
    if spec.command and not (existing and _same_command(existing.spec, spec)):
        message = "A command can be set only by a suite file that is run from the local CLI."
        return [Problem(message, ("command",))]
    if spec.api_key_env and not grants.may_send(project, spec.api_key_env, spec.url):
        return [Problem(grants.refusal(project, spec.api_key_env, spec.url), ("api_key_env",))]
    return []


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
    return _save(target, spec, None, actor=actor, local=local, folder=folder)


def save_target(
    project: Project,
    spec: TargetSpec,
    *,
    existing: Target | None = None,
    credential: str | None = None,
    actor: str,
    local: bool = False,
) -> Target:
    """Save a shared target. A `credential` of None keeps the stored one, and "" removes it."""
    target = existing or Target(project=project, created_by=actor)
    spec = msgspec.structs.replace(spec, name=spec.display_name.strip())
    try:
        return _save(target, spec, credential, actor=actor, local=local, folder=None)
    except IntegrityError:
        message = f"This project already has a target named '{spec.name}'."
        raise InvalidInput(Problem(message, ("name",))) from None


@transaction.atomic
def _save(
    target: Target,
    spec: TargetSpec,
    credential: str | None,
    *,
    actor: str,
    local: bool,
    folder: Path | None,
) -> Target:
    is_new = target._state.adding
    if not is_new:
        # Else a key that was saved meanwhile, for another address, could outlive this change.
        target.refresh_from_db(from_queryset=Target.objects.select_for_update())
    problems = check_target(target.project, spec, existing=None if is_new else target, local=local)
    if problems := problems or check_credential(spec, credential):
        raise InvalidInput(*problems)
    if local and spec.api_key_env:
        grants.grant_variable(target.project, spec.api_key_env, spec.url, actor=actor)
    before = _state(target)
    _apply(target, msgspec.convert(cleaned(spec), TargetSpec), credential)
    if local:
        target.folder = str((folder or Path.cwd()).resolve()) if spec.command else ""
    after = _state(target)
    if changed := sorted(k for k in before | after if before.get(k) != after.get(k)):
        target.save()
        audit.record(actor, "create" if is_new else "update", target, changed=changed)
    return target


def check_credential(spec: TargetSpec, credential: str | None) -> list[Problem]:
    if not (credential := (credential or "").strip()):
        return []
    if spec.api_key_env:
        message = "Give either a key or the name of a variable that holds it, not both."
    elif not (credential.isascii() and credential.isprintable()):
        message = "A key may hold only ASCII characters, and no line break."
    elif len(credential) > LONGEST_CREDENTIAL:
        message = f"A key may have at most {LONGEST_CREDENTIAL:,} characters."
    else:
        return []
    return [Problem(message, ("credential",))]


def _apply(target: Target, spec: TargetSpec, credential: str | None) -> None:
    if normal_address(target.url) != normal_address(spec.url):
        target.encrypted_credential, target.forward_token = "", False
    if credential and credential.strip():
        target.encrypted_credential = secrets.encrypt(credential.strip())
    elif credential is not None or spec.api_key_env:
        target.encrypted_credential = ""
    target.spec = spec


def _state(target: Target) -> dict[str, object]:
    return {**target.definition, "credential": target.encrypted_credential, "folder": target.folder}


def _same_command(one: TargetSpec, other: TargetSpec) -> bool:
    return (one.command, one.env) == (other.command, other.env)


def copy_inline_target(target: Target, *, actor: str) -> Target:
    """A private copy for a duplicated suite, in the same project and with the same rights."""
    copy = Target.objects.get(pk=target.pk)
    copy.pk, copy._state.adding = uuid.uuid4(), True
    copy.private, copy.created_by = True, actor
    copy.save()
    return copy


def delete_target(target: Target, *, actor: str) -> None:
    """Past runs keep their frozen copy. A target that something still uses is not deleted."""
    try:
        with transaction.atomic():
            audit.record(actor, "delete", target)
            target.delete()
    except (ProtectedError, RestrictedError) as error:
        users = sorted({f"{each._meta.verbose_name} '{each}'" for each in error.args[1]})
        raise Conflict(f"'{target.name}' is still used by: {', '.join(users[:5])}.") from None


def open_endpoint(frozen: FrozenTarget, *, caller_token: str | None = None) -> Endpoint:
    """The frozen target with today's credential, once today's guards have passed it.

    `caller_token` is a signed-in user's own, for a call that they wait for. It replaces the
    credential only where the operator has allowed that for this target.
    """
    spec = frozen.spec
    endpoint = Endpoint.from_spec(spec)
    target = Target.objects.select_related("project").filter(pk=frozen.id).first()
    if spec.command:
        if target is None or not target.folder or not _same_command(target.spec, spec):
            raise _unusable(frozen, "its command has changed or was removed since the run began.")
        variables = {name: _variable(frozen, name) for name in spec.env}
        return replace(endpoint, environment=variables, folder=target.folder)
    is_same_place = target is not None and normal_address(target.url) == normal_address(spec.url)
    if caller_token and target and target.forward_token and is_same_place:
        return endpoint.as_caller(caller_token)
    if spec.api_key_env:
        project = target.project if target else Project.objects.get(pk=frozen.project_id)
        if not grants.may_send(project, spec.api_key_env, spec.url):
            raise _unusable(frozen, grants.refusal(project, spec.api_key_env, spec.url))
        return Endpoint.from_spec(spec, _variable(frozen, spec.api_key_env))
    if target is None or not target.has_credential:
        return endpoint
    if not is_same_place:
        raise _unusable(frozen, "its address has changed since the run began. Start a new run.")
    if (credential := secrets.decrypt(target.encrypted_credential)) is None:
        raise _unusable(frozen, "its key was stored under another encryption key. Enter it again.")
    return Endpoint.from_spec(spec, credential)


def _variable(frozen: FrozenTarget, name: str) -> str:
    if value := os.environ.get(name, "").strip():
        return value
    if len(name) > 24 and name != name.upper():
        name = "that `api_key_env` names"  # This looks like the key itself.
    raise _unusable(frozen, f"the environment variable {name} is not set.")


def _unusable(frozen: FrozenTarget, reason: str) -> InvalidInput:
    return InvalidInput(f"Target '{frozen.name}': {reason}")
