"""What the operator allows: variables to be sent, and private hosts to be called."""

import os
import socket
from contextlib import suppress

from django.conf import settings

from evalsite.accounts import audit
from evalsite.accounts.models import Project
from evalsite.core.targets import config
from evalsite.core.targets.addresses import (
    address_problem,
    as_ip,
    host_of,
    is_listed,
    is_private,
    is_same_origin,
    is_within,
    normal_address,
)
from evalsite.errors import InvalidInput, NotFound, Problem
from evalsite.targets.models import AllowedHost, Target, VariableGrant


def grant_variable(project: Project, variable: str, url: str, *, actor: str) -> None:
    """Only for the operator, such as someone who runs a suite file from the local CLI."""
    fields = {"project": project, "variable": variable, "address": normal_address(url)}
    if not VariableGrant.objects.filter(**fields).exists():
        grant = VariableGrant.objects.create(**fields, created_by=actor)
        audit.record(actor, "create", grant)


def may_send(project: Project, variable: str, url: str) -> bool:
    grants = VariableGrant.objects.filter(project=project, variable=variable)
    by_setting = [
        address
        for project_name, name, address in config.allowed_variables()
        if project_name in (project.name, "*") and name == variable
    ]
    addresses = [*by_setting, *grants.values_list("address", flat=True)]
    return any(is_within(url, address) for address in addresses)


def refusal(project: Project, variable: str, url: str) -> str:
    cloud, is_identity, _ = variable.partition("_identity")
    what = f"this server's own {cloud} identity" if is_identity else variable
    return (
        f"The operator has not allowed {what} to be sent to this address for this project. "
        "Store a key with the target instead, or ask for "
        f"{project.name}:{variable}={normal_address(url)} in EVALSITE_TARGET_VARIABLES."
    )


def is_shared() -> bool:
    """Whether others can reach this server. `serve` sets the variable from its option."""
    host = os.environ.get("EVALSITE_HOST", "localhost")
    ip = as_ip(host)
    return bool(settings.PUBLIC_URL) or not (ip.is_loopback if ip else host == "localhost")


def is_public_only(project: Project, url: str) -> bool:
    """Whether an address that an editor gives now is held to public and allowed hosts.

    It is not where the project has a target already that the operator gave, or that is older
    than the server's being shared.
    """
    if not url or not is_shared():
        return False
    trusted = Target.objects.filter(project=project, public_only=False).exclude(url="")
    return not any(is_same_origin(url, each) for each in trusted.values_list("url", flat=True))


def is_allowed(url: str) -> bool:
    host = host_of(url)
    return is_listed(host) or AllowedHost.objects.filter(host=host).exists()


def leads_inside(url: str) -> bool:
    """For an early refusal. Each connection is checked as well, since names can change."""
    host = host_of(url)
    addresses = [as_ip(host)]
    if addresses == [None]:
        with suppress(OSError):
            addresses = [as_ip(str(found[4][0])) for found in socket.getaddrinfo(host, None)]
    return all(ip is not None and is_private(ip) for ip in addresses)


def allow_host(address: str, *, actor: str) -> AllowedHost:
    """Only for the operator. `address` is a host, or any address on it."""
    allowed, is_new = AllowedHost.objects.get_or_create(
        host=checked_host(address), defaults={"created_by": actor}
    )
    if is_new:
        audit.record(actor, "create", allowed)
    return allowed


def withdraw_host(address: str, *, actor: str) -> None:
    if (allowed := AllowedHost.objects.filter(host=checked_host(address)).first()) is None:
        raise NotFound(f"{checked_host(address)} is not among the allowed hosts.")
    audit.record(actor, "delete", allowed)
    allowed.delete()


def checked_host(address: str) -> str:
    try:
        host = host_of(address.strip())
    except ValueError:
        host = ""
    problem = address_problem(f"http://[{host}]" if ":" in host else f"http://{host}")
    if not host or problem:
        message = problem if host else None
        raise InvalidInput(Problem(message or "Give a host, such as localhost.", ("host",)))
    return host
