"""The guards on saving and on sending, and the endpoint that passes them."""

import os
import uuid
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

from django.conf import settings

from evalsite.accounts.models import Project
from evalsite.core.functions.documents import LOCAL_ONLY
from evalsite.core.functions.signature import Signature
from evalsite.core.metrics.spec import FrozenMetric, MetricSpec
from evalsite.core.spec import ToolSpec
from evalsite.core.targets.addresses import (
    consent_refusal,
    host_of,
    is_same_address,
    is_same_origin,
)
from evalsite.core.targets.checks import NOT_A_SECRETS_NAME, check_spec
from evalsite.core.targets.credentials import (
    SECRET_NAME,
    ValueLocation,
    check_for_credentials,
    reference,
    references,
)
from evalsite.core.targets.endpoint import Endpoint
from evalsite.core.targets.spec import FrozenTarget, TargetSpec
from evalsite.errors import InvalidInput, Problem
from evalsite.targets import grants
from evalsite.targets.models import Target
from evalsite.targets.secrets import decrypt

LONGEST_CREDENTIAL = 8000
MAX_SECRETS = 20
NEEDS_CONSENT = "NEEDS_CONSENT"

# Secrets to store, by name. None removes one, and those that are left out stay.
Secrets = Mapping[str, str | None]


def check_target(
    project: Project,
    spec: TargetSpec,
    *,
    existing: Target | None = None,
    secrets: Secrets | None = None,
    local: bool = False,
) -> list[Problem]:
    """Why the target can't be saved. `local` is for the operator, at the local CLI."""
    problems = check_spec(spec) or [*check_for_credentials(spec.document())]
    problems = problems or [*_check_secrets(spec, existing, secrets or {}, local)]
    if problems or local:
        return problems
    if spec.command and not (existing and spec.has_command_of(existing.spec)):
        message = "A command can be set only by a suite file that is run from the local CLI."
        return [Problem(message, ("command",))]
    is_new_code = spec.signature and spec.signature != (existing and existing.spec.signature)
    if is_new_code and spec.signature and not spec.signature.uploaded:
        return [Problem(LOCAL_ONLY, ("python",))]
    return [
        Problem(
            grants.refusal(project, variable, spec.url),
            ("api_key_env" if variable == spec.api_key_env else "secrets_env",),
        )
        for variable in spec.variables
        if not grants.may_send(project, variable, spec.url)
    ]


def secrets_after(spec: TargetSpec, existing: Target | None, given: Secrets) -> dict[str, str]:
    """Those that saving would leave stored. None outlives a change of the address."""
    kept = existing.secrets if existing and is_same_address(existing.url, spec.url) else {}
    return {
        name: value.strip()
        for name, value in {**kept, **given}.items()
        if value and value.strip() and name not in spec.secrets_env
    }


def _check_secrets(
    spec: TargetSpec, existing: Target | None, given: Secrets, local: bool
) -> Iterator[Problem]:
    for name, value in given.items():
        if not SECRET_NAME.fullmatch(name):
            yield Problem(NOT_A_SECRETS_NAME, ("secrets",))
        elif message := _value_problem(value, has_variable=name in spec.secrets_env):
            yield Problem(message, ("secrets", name))
    stored = secrets_after(spec, existing, given)
    if len(stored) + len(spec.secrets_env) > MAX_SECRETS:
        yield Problem(f"A target may have at most {MAX_SECRETS} secrets.", ("secrets",))
    for name in dict.fromkeys(name for _, name in references(spec.document())):
        if name not in stored and name not in spec.secrets_env:
            yield Problem(
                f"{reference(name)} has no value for this address. Store one with the target, or "
                f"name its variable: `secrets_env: {{{name}: VARIABLE}}`.",
                ("secrets", name),
                "REQUIRED",
            )
    for place, name in () if local else _newly_exposed(spec, existing):
        if name in spec.secrets_env:
            message = "Only the server's own command line can put a variable's value here."
            yield Problem(f"A model could read {reference(name)}. {message}", place.path)
        elif name in stored and not given.get(name):
            message = f"{reference(name)} is now where a model could read it, so enter it again."
            yield Problem(message, ("secrets", name))


def _newly_exposed(spec: TargetSpec, before: Target | None) -> list[tuple[ValueLocation, str]]:
    """Else an editor could move a secret into a prompt, and have the model spell it out."""
    old = before.spec if before else TargetSpec()
    known = references(old.document())
    return [
        (place, name)
        for place, name in references(spec.document())
        if not place.takes_any_secret
        and ((place, name) not in known or spec.secrets_env.get(name) != old.secrets_env.get(name))
    ]


def is_public_only(project: Project, spec: TargetSpec, existing: Target | None) -> bool:
    """What `Target.public_only` becomes when an editor saves this."""
    if existing and is_same_origin(existing.url, spec.url):
        return existing.public_only
    return grants.is_public_only(project, spec.url)


def check_consent(url: str) -> list[Problem]:
    """For an address that is held to public and allowed hosts."""
    if grants.is_allowed(url) or not grants.leads_inside(url):
        return []
    return [Problem(consent_refusal(host_of(url)), ("url",), NEEDS_CONSENT)]


def check_credential(spec: TargetSpec, credential: str | None) -> list[Problem]:
    message = _value_problem(credential, has_variable=bool(spec.api_key_env))
    return [Problem(message, ("api_key",))] if message else []


def _value_problem(value: str | None, *, has_variable: bool) -> str | None:
    if not (value := (value or "").strip()):
        return None
    if has_variable:
        return "Give either a key or the name of a variable that holds it, not both."
    if not (value.isascii() and value.isprintable()):
        return "A key may hold only ASCII characters, and no line break."
    if len(value) > LONGEST_CREDENTIAL:
        return f"A key may have at most {LONGEST_CREDENTIAL:,} characters."
    return None


def open_endpoint(
    frozen: FrozenTarget,
    *,
    caller_token: str | None = None,
    local: bool = False,
    granted: bool = False,
) -> Endpoint:
    """The frozen target with today's credential, once today's guards have passed it.

    `caller_token` is a signed-in user's own, for a call that they wait for. It replaces the
    credential only where the operator has allowed that for this target. `local` is for the
    operator, who may start a command that the stored target no longer has. `granted` is for a
    target in the operator's own file, whose variables would be allowed if it were stored.
    """
    spec = frozen.spec
    endpoint = Endpoint.from_spec(spec)
    if spec.python:
        check_in_reach(f"Target '{frozen.name}'", spec.signature)
        return endpoint
    target = Target.objects.filter(pk=frozen.id).first()
    if spec.command:
        kept_in = target.folder if target and spec.has_command_of(target.spec) else ""
        if not kept_in and not (local and frozen.folder):
            raise _unusable(frozen, "its command has changed or was removed since the run began.")
        variables = {name: _variable(frozen, name) for name in spec.env}
        return replace(endpoint, environment=variables, folder=frozen.folder or kept_in)
    is_same_place = target is not None and is_same_address(target.url, spec.url)
    stored = target.secrets if target and is_same_place and target.encrypted_secrets else {}
    for _, name in _newly_exposed(spec, target) if stored else ():
        stored.pop(name, None)  # It was entered for the target as it is now.
    return _opened(frozen, target, None, stored, caller_token, _variable if granted else _granted)


def check_in_reach(who: str, signature: Signature | None, *, local: bool = True) -> None:
    """Work that is not `local` is for the workers."""
    if not (local and settings.RUNS_FUNCTIONS):
        raise InvalidInput(
            f"{who}: it is a Python function, and a server never runs one. Use `evalsite run` or "
            "`evalsite.evaluate` where its code is."
        )
    from evalsite.core.functions.hosts import out_of_reach

    if reason := out_of_reach(signature):
        raise InvalidInput(f"{who}: {reason}")


def described_here(
    who: str, role: str, spec: TargetSpec | MetricSpec | FrozenMetric | ToolSpec, *, local: bool
) -> Signature:
    """The signature that a target's, a metric's or a tool's function has now."""
    check_in_reach(who, spec.signature, local=local)
    from evalsite.core.functions.hosts import describe

    folder = spec.signature.folder if spec.signature else ""
    try:
        return describe(role, spec.python, getattr(spec, "config", {}), folder)
    except InvalidInput as error:
        raise InvalidInput(f"{who}: {error}") from None


def _opened(
    frozen: FrozenTarget,
    target: Target | None,
    credential: str | None,
    stored: dict[str, str],
    caller_token: str | None,
    read_variable: Callable[[FrozenTarget, str], str],
) -> Endpoint:
    """A `credential` of None stands for the target's own."""
    spec = frozen.spec
    public_only = frozen.public_only and not grants.is_allowed(spec.url)
    # A number is connected to without a look-up, and a proxy makes its own.
    if public_only and grants.leads_inside(spec.url):
        raise _unusable(frozen, consent_refusal(host_of(spec.url)))
    secrets = stored | {
        name: read_variable(frozen, each) for name, each in spec.secrets_env.items()
    }
    for _, name in references(spec.document()):
        if name not in secrets:
            raise _unusable(frozen, f"its secret '{name}' is not stored for this address.")
    is_same_place = target is not None and is_same_address(target.url, spec.url)
    if credential is None and caller_token and target and target.forward_token and is_same_place:
        endpoint = Endpoint.from_spec(spec, None, secrets, public_only=public_only)
        return endpoint.as_caller(caller_token)
    if spec.api_key_env:
        credential = read_variable(frozen, spec.api_key_env)
    elif credential is None and target and target.has_credential:
        if not is_same_place:
            reason = "its address has changed since the run began. Start a new run."
            raise _unusable(frozen, reason)
        if (credential := decrypt(target.encrypted_credential)) is None:
            reason = "its key was stored under another encryption key. Enter it again."
            raise _unusable(frozen, reason)
    return Endpoint.from_spec(spec, credential, secrets, public_only=public_only)


def open_draft(
    project: Project,
    spec: TargetSpec,
    *,
    existing: Target | None = None,
    credential: str | None = None,
    secrets: Secrets | None = None,
    caller_token: str | None = None,
) -> Endpoint:
    """The endpoint that saving this would give, for trying it first."""
    problems = check_target(project, spec, existing=existing, secrets=secrets)
    if problems := problems or check_credential(spec, credential):
        raise InvalidInput(*problems)
    public_only = is_public_only(project, spec, existing)
    if public_only and (problems := check_consent(spec.url)):
        raise InvalidInput(*problems)
    target = existing if existing and is_same_address(existing.url, spec.url) else None
    target_id = str(target.pk if target else uuid.uuid4())
    frozen = FrozenTarget(target_id, spec.display_name, spec, str(project.pk), "", public_only)
    if spec.command:
        return open_endpoint(frozen)
    stored = secrets_after(spec, existing, secrets or {})
    return _opened(
        frozen, target, None if spec.api_key_env else credential, stored, caller_token, _granted
    )


def _granted(frozen: FrozenTarget, variable: str) -> str:
    project = Project.objects.get(pk=frozen.project_id)
    if not grants.may_send(project, variable, frozen.spec.url):
        raise _unusable(frozen, grants.refusal(project, variable, frozen.spec.url))
    return _variable(frozen, variable)


def _variable(frozen: FrozenTarget, name: str) -> str:
    if value := os.environ.get(name, "").strip():
        return value
    raise _unusable(frozen, f"the environment variable {name} is not set.")


def _unusable(frozen: FrozenTarget, reason: str) -> InvalidInput:
    return InvalidInput(f"Target '{frozen.name}': {reason}")
