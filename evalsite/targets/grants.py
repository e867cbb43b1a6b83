"""Which environment variables a project may send, and where to."""

from evalsite.accounts import audit
from evalsite.accounts.models import Project
from evalsite.targets import config
from evalsite.targets.addresses import is_within, normal_address
from evalsite.targets.models import VariableGrant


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
    return (
        f"The operator has not allowed {variable} to be sent to this address for this project. "
        "Store a key with the target instead, or ask for "
        f"{project.name}:{variable}={normal_address(url)} in EVALSITE_TARGET_VARIABLES."
    )
