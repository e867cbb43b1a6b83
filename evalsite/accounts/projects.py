"""Creating, changing and deleting projects."""

from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.db import IntegrityError, transaction
from django.db.models import Model, ProtectedError

from evalsite.accounts import audit
from evalsite.accounts.members import ensure_member, withdraw_invitation
from evalsite.accounts.models import Membership, Project, Role, validate_project_name
from evalsite.errors import Conflict, InvalidInput, Problem

DEFAULT_PROJECT = "default"


def ensure_project(name: str, *, actor: str) -> Project:
    """The project of this name, created if it is missing."""
    _check_name(name)
    project, created = Project.objects.get_or_create(name=name)
    if created:
        audit.record(actor, "create", project)
    return project


@transaction.atomic
def create_project(name: str, description: str, *, owner: User, actor: str) -> Project:
    _check_name(name)
    project = Project(name=name, description=description)
    _save(project)
    audit.record(actor, "create", project)
    ensure_member(project, owner, Role.OWNER, actor=actor)
    return project


def update_project(project: Project, name: str, description: str, *, actor: str) -> None:
    details = {}
    if name != project.name:
        _keep_default(project, "renamed")
        _check_name(name)
        details["old_name"] = project.name
    project.name, project.description = name, description
    _save(project)
    audit.record(actor, "update", project, **details)


@transaction.atomic
def delete_project(project: Project, *, actor: str) -> None:
    """Delete it with all that it holds. Its audit log stays, for operators."""
    _keep_default(project, "deleted")
    audit.record(actor, "delete", project)
    for member in Membership.objects.filter(project=project).select_related("user"):
        withdraw_invitation(member.user)
    _delete_with_dependants(project)


def _delete_with_dependants(obj: Model) -> None:
    """A run protects its dataset, say, but both are in the project and both must go."""
    try:
        obj.delete()
    except ProtectedError as error:
        for dependant in error.protected_objects:
            _delete_with_dependants(dependant)
        obj.delete()


def _save(project: Project) -> None:
    try:
        with transaction.atomic():
            project.save()
    except IntegrityError:
        raise _taken(project.name) from None


def _keep_default(project: Project, changed: str) -> None:
    if project.name == DEFAULT_PROJECT:
        raise Conflict(f"The project '{DEFAULT_PROJECT}' can't be {changed}: commands rely on it.")


def _taken(name: str) -> InvalidInput:
    return InvalidInput(Problem(f"The name '{name}' is taken.", ("name",)))


def _check_name(name: str) -> None:
    try:
        validate_project_name(name)
    except ValidationError as error:
        raise InvalidInput(Problem(error.messages[0], ("name",))) from None
