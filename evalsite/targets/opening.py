"""The guards on saving and on sending, and the endpoint that passes them."""

import json
import os
import uuid
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from django.conf import settings
from msgspec import structs

from evalsite.accounts.models import Project
from evalsite.core.functions.documents import LOCAL_ONLY
from evalsite.core.functions.signature import Signature
from evalsite.core.metrics.spec import FrozenMetric, MetricSpec
from evalsite.core.spec import ToolSpec
from evalsite.core.targets.addresses import (
    address_problem,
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
from evalsite.core.targets.endpoint import Endpoint, one_line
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
    credential: str | None = None,
    secrets: Secrets | None = None,
    local: bool = False,
) -> list[Problem]:
    """Why the target can't be saved. `local` is for the operator, at the local CLI."""
    problems = check_spec(spec) or [*check_for_credentials(spec.document())]
    problems = problems or [*_check_secrets(spec, existing, secrets or {}, local)]
    has_key = keeps_key(spec, existing) if credential is None else bool(credential.strip())
    problems = problems or check_credential(spec, credential) or _check_login(spec, has_key)
    if problems or local:
        return problems
    has_command = spec.command or spec.token_command
    if has_command and not (existing and spec.has_command_of(existing.spec)):
        message = "A command can be set only by a suite file that is run from the local CLI."
        return [Problem(message, ("command" if spec.command else "auth",))]
    is_new_code = spec.signature and spec.signature != (existing and existing.spec.signature)
    if is_new_code and spec.signature and not spec.signature.uploaded:
        return [Problem(LOCAL_ONLY, ("python",))]
    places = {spec.key_variable: "auth" if spec.auth else "api_key_env"}
    places |= dict.fromkeys(spec.secrets_env.values(), "secrets_env")
    return [
        Problem(grants.refusal(project, variable, address), (places.get(variable, "auth"),))
        for variable, address in grants_needed(spec, has_key=has_key)
        if not grants.may_send(project, variable, address)
    ]


def keeps_key(spec: TargetSpec, existing: Target | None) -> bool:
    return bool(existing and existing.has_credential and spec.sends_key_like(existing.spec))


def grants_needed(spec: TargetSpec, *, has_key: bool) -> list[tuple[str, str]]:
    """Each variable, or identity of this machine, with an address that it or its token goes to."""
    needed, auth = [(variable, spec.url) for variable in spec.variables], spec.auth
    if auth and auth.client_secret_env and auth.token_url:
        needed.append((auth.client_secret_env, auth.token_url))
    if auth and auth.identity and not (has_key or auth.client_secret_env):
        needed.append((auth.identity, spec.url))
    return needed


def _check_login(spec: TargetSpec, has_key: bool) -> list[Problem]:
    auth = spec.auth
    has_secret = has_key or bool(spec.key_variable)
    if auth and auth.type == "oauth2" and not has_secret:
        message = "Store the client's secret as the target's key, or name `client_secret_env`."
        return [Problem(message, ("auth",))]
    if auth and auth.type == "azure" and has_secret and not (auth.tenant_id and auth.client_id):
        return [Problem("A client's secret needs its `tenant_id` and `client_id`.", ("auth",))]
    return []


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


def is_public_only(
    project: Project, spec: TargetSpec, existing: Target | None, credential: str | None
) -> bool:
    """What `Target.public_only` becomes when an editor saves this."""
    if spec.auth and credential and grants.is_shared():
        return True  # They have chosen where its token comes from. A key file can name that too.
    if existing and is_same_origin(existing.url, spec.url):
        return existing.public_only
    return grants.is_public_only(project, spec.url)


def check_consent(url: str) -> list[Problem]:
    """For an address that is held to public and allowed hosts."""
    if grants.is_allowed(url) or not grants.leads_inside(url):
        return []
    return [Problem(consent_refusal(host_of(url)), ("url",), NEEDS_CONSENT)]


def check_consents(spec: TargetSpec) -> list[Problem]:
    token_url = spec.auth and not spec.auth.client_secret_env and spec.auth.token_url
    refused = check_consent(token_url) if token_url else []
    return check_consent(spec.url) or [replace(each, path=("auth",)) for each in refused]


def check_credential(spec: TargetSpec, credential: str | None) -> list[Problem]:
    if spec.auth and credential:
        credential = one_line(credential.strip())
    message = _value_problem(credential, has_variable=bool(spec.key_variable))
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
    if spec.command or spec.token_command:
        kept_in = target.folder if target and spec.has_command_of(target.spec) else ""
        if not kept_in and not (local and frozen.folder):
            raise _unusable(frozen, "its command has changed or was removed since the run began.")
        frozen = structs.replace(frozen, folder=frozen.folder or kept_in)
    if spec.command:
        variables = {name: _variable(frozen, name) for name in spec.env}
        return replace(endpoint, environment=variables, folder=frozen.folder)
    is_same_place = target is not None and is_same_address(target.url, spec.url)
    stored = target.secrets if target and is_same_place and target.encrypted_secrets else {}
    for _, name in _newly_exposed(spec, target) if stored else ():
        stored.pop(name, None)  # It was entered for the target as it is now.
    return _opened(frozen, target, None, stored, caller_token, granted=granted)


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
    *,
    granted: bool = False,
) -> Endpoint:
    """A `credential` of None stands for the target's own."""
    spec = frozen.spec
    public_only = frozen.public_only and not grants.is_allowed(spec.url)
    # A number is connected to without a look-up, and a proxy makes its own.
    if public_only and grants.leads_inside(spec.url):
        raise _unusable(frozen, consent_refusal(host_of(spec.url)))
    if not granted:
        _require(frozen, [(each, spec.url) for each in spec.secrets_env.values()])
    secrets = stored | {name: _variable(frozen, each) for name, each in spec.secrets_env.items()}
    for _, name in references(spec.document()):
        if name not in secrets:
            raise _unusable(frozen, f"its secret '{name}' is not stored for this address.")
    is_same_place = target is not None and is_same_address(target.url, spec.url)
    if credential is None and caller_token and target and target.forward_token and is_same_place:
        endpoint = Endpoint.from_spec(spec, None, secrets, public_only=public_only)
        return endpoint.as_caller(caller_token)
    if credential is None and target and target.has_credential and not spec.key_variable:
        if not keeps_key(spec, target):
            reason = "its address has changed since the run began. Start a new run."
            raise _unusable(frozen, reason)
        if (credential := decrypt(target.encrypted_credential)) is None:
            reason = "its key was stored under another encryption key. Enter it again."
            raise _unusable(frozen, reason)
    if not granted:
        _require(frozen, grants_needed(spec, has_key=bool(credential)))
    if spec.key_variable:
        credential = _variable(frozen, spec.key_variable)
    if problems := _check_login(spec, bool(credential)):
        raise _unusable(frozen, f"it has no usable secret. {problems[0].message}")
    return Endpoint.from_spec(
        spec,
        credential,
        secrets,
        public_only=public_only,
        folder=frozen.folder or None,
        may_use_machine=True,
        token_public_only=_token_is_public_only(frozen, target, credential),
    )


def _token_is_public_only(frozen: FrozenTarget, target: Target | None, secret: str | None) -> bool:
    """A variable goes only where the operator has allowed, which is consent enough."""
    is_editors = frozen.public_only or (target and target.public_only)  # It has today's key.
    if not (is_editors and (auth := frozen.spec.auth)) or auth.client_secret_env:
        return False
    address = os.environ.get("AZURE_AUTHORITY_HOST", "") if auth.type == "azure" else auth.token_url
    with suppress(ValueError, LookupError, TypeError, RecursionError):
        address = address or str(json.loads(secret or "")["token_uri"])
    if address_problem(address):
        return True
    if not grants.is_allowed(address) and grants.leads_inside(address):
        raise _unusable(frozen, consent_refusal(host_of(address)))
    return not grants.is_allowed(address)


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
    given: dict[str, Any] = {"credential": credential, "secrets": secrets}
    if problems := check_target(project, spec, existing=existing, **given):
        raise InvalidInput(*problems)
    public_only = is_public_only(project, spec, existing, credential)
    if public_only and (problems := check_consents(spec)):
        raise InvalidInput(*problems)
    target = existing if existing and spec.sends_key_like(existing.spec) else None
    target_id = str(target.pk if target else uuid.uuid4())
    frozen = FrozenTarget(target_id, spec.display_name, spec, str(project.pk), "", public_only)
    if spec.command:
        return open_endpoint(frozen)
    if spec.token_command and target:
        frozen.folder = target.folder
    stored = secrets_after(spec, existing, secrets or {})
    return _opened(frozen, target, None if spec.key_variable else credential, stored, caller_token)


def _require(frozen: FrozenTarget, needed: list[tuple[str, str]]) -> None:
    for variable, address in needed:
        project = Project.objects.get(pk=frozen.project_id)
        if not grants.may_send(project, variable, address):
            raise _unusable(frozen, grants.refusal(project, variable, address))


def _variable(frozen: FrozenTarget, name: str) -> str:
    if value := os.environ.get(name, "").strip():
        return value
    raise _unusable(frozen, f"the environment variable {name} is not set.")


def _unusable(frozen: FrozenTarget, reason: str) -> InvalidInput:
    return InvalidInput(f"Target '{frozen.name}': {reason}")
