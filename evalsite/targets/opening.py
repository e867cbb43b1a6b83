"""The guards on saving and on sending, and the endpoint that passes them."""

import os
import uuid
from dataclasses import replace

from evalsite.accounts.models import Project
from evalsite.errors import InvalidInput, Problem
from evalsite.targets import grants, secrets
from evalsite.targets.addresses import is_same_address
from evalsite.targets.checks import check_spec
from evalsite.targets.endpoint import Endpoint
from evalsite.targets.models import Target
from evalsite.targets.spec import FrozenTarget, TargetSpec

LONGEST_CREDENTIAL = 8000


def check_target(
    project: Project, spec: TargetSpec, *, existing: Target | None = None, local: bool = False
) -> list[Problem]:
    """Why the target can't be saved. `local` is for the operator, at the local CLI."""
    if (problems := check_spec(spec)) or local:
        return problems
    if spec.command and not (existing and spec.has_command_of(existing.spec)):
        message = "A command can be set only by a suite file that is run from the local CLI."
        return [Problem(message, ("command",))]
    if spec.api_key_env and not grants.may_send(project, spec.api_key_env, spec.url):
        return [Problem(grants.refusal(project, spec.api_key_env, spec.url), ("api_key_env",))]
    return []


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
    return [Problem(message, ("api_key",))]


def open_endpoint(
    frozen: FrozenTarget, *, caller_token: str | None = None, local: bool = False
) -> Endpoint:
    """The frozen target with today's credential, once today's guards have passed it.

    `caller_token` is a signed-in user's own, for a call that they wait for. It replaces the
    credential only where the operator has allowed that for this target. `local` is for the
    operator, who may start a command that the stored target no longer has.
    """
    spec = frozen.spec
    endpoint = Endpoint.from_spec(spec)
    target = Target.objects.select_related("project").filter(pk=frozen.id).first()
    if spec.command:
        kept_in = target.folder if target and spec.has_command_of(target.spec) else ""
        if not kept_in and not (local and frozen.folder):
            raise _unusable(frozen, "its command has changed or was removed since the run began.")
        variables = {name: _variable(frozen, name) for name in spec.env}
        return replace(endpoint, environment=variables, folder=frozen.folder or kept_in)
    is_same_place = target is not None and is_same_address(target.url, spec.url)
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


def open_draft(
    project: Project,
    spec: TargetSpec,
    *,
    existing: Target | None = None,
    credential: str | None = None,
    caller_token: str | None = None,
) -> Endpoint:
    """The endpoint that saving this would give, for trying it first."""
    problems = check_target(project, spec, existing=existing) or check_credential(spec, credential)
    if problems:
        raise InvalidInput(*problems)
    if credential is not None and not (spec.api_key_env or spec.command):
        return Endpoint.from_spec(spec, credential)
    stays = existing is not None and is_same_address(existing.url, spec.url)
    target_id = existing.pk if existing and stays else uuid.uuid4()
    frozen = FrozenTarget(str(target_id), spec.display_name, spec, str(project.pk))
    return open_endpoint(frozen, caller_token=caller_token)


def _variable(frozen: FrozenTarget, name: str) -> str:
    if value := os.environ.get(name, "").strip():
        return value
    raise _unusable(frozen, f"the environment variable {name} is not set.")


def _unusable(frozen: FrozenTarget, reason: str) -> InvalidInput:
    return InvalidInput(f"Target '{frozen.name}': {reason}")
