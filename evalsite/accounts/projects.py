"""Creating, changing and deleting projects."""

from django.core.exceptions import ValidationError

from evalsite.accounts import audit
from evalsite.accounts.models import Project, validate_project_name
from evalsite.errors import InvalidInput, Problem

DEFAULT_PROJECT = "default"


def ensure_project(name: str, *, actor: str) -> Project:
    """The project of this name, created if it is missing."""
    _check_name(name)
    project, created = Project.objects.get_or_create(name=name)
    if created:
        audit.record(actor, "create", project)
    return project


def _check_name(name: str) -> None:
    try:
        validate_project_name(name)
    except ValidationError as error:
        raise InvalidInput(Problem(error.messages[0], ("name",))) from None
