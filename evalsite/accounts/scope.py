"""Who is calling, and what they may reach. The pages and the API look everything up here."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any, TypeVar
from uuid import UUID

from django.contrib.auth.models import User
from django.core.exceptions import ImproperlyConfigured, ObjectDoesNotExist, ValidationError
from django.db.models import ForeignKey, Model, QuerySet
from django.urls import reverse

from evalsite.accounts.models import ApiKey, Membership, Project, Role
from evalsite.errors import Forbidden, InvalidInput, NotFound, Problem
from evalsite.jsontext import storable

M = TypeVar("M", bound=Model)


@dataclass
class Caller:
    """A signed-in person, a token's bearer or a key's holder."""

    user: User
    actor: str
    key: ApiKey | None = None
    # What the identity provider's roles give, by project name; `*` stands for every project.
    grants: dict[str, Role] = field(default_factory=dict)
    find_token: Callable[[], str | None] = field(default=lambda: None, repr=False)

    @property
    def oidc_token(self) -> str | None:
        """The caller's own unexpired access token, for a target that may be sent it."""
        return self.find_token()

    @property
    def is_operator(self) -> bool:
        return self.user.is_superuser and self.key is None

    @property
    def can_create_projects(self) -> bool:
        return self.key is None and (self.is_operator or Role.OWNER in self._roles.values())

    @property
    def projects(self) -> list[Project]:
        return list(self._roles)

    def require_project_creation(self) -> None:
        if not self.can_create_projects:
            raise Forbidden("Only operators and owners create projects, and not with an API key.")

    def role_in(self, project: Project) -> Role | None:
        return self._roles.get(project)

    def holds(self, role: Role, project: Project) -> bool:
        return project in self._roles and self._roles[project].covers(role)

    def scope(self, name_or_id: str | UUID) -> "Scope":
        """The caller in one project. Another team's project looks like one that doesn't exist."""
        for spelling in (lambda project: str(project.pk), lambda project: project.name):
            for project, role in self._roles.items():
                if spelling(project) == str(name_or_id):
                    return Scope(self, project, role)
        raise NotFound(f"There is no project '{storable(str(name_or_id))}' that you can see.")

    def only_scope(self) -> "Scope":
        if not self._roles:
            raise Forbidden("You aren't a member of any project.")
        if len(self._roles) > 1:
            names = ", ".join(project.name for project in self.projects)
            raise InvalidInput(Problem(f"Name one of your projects: {names}.", ("project",)))
        return self.scope(self.projects[0].pk)

    def scope_of(self, obj: Model) -> "Scope":
        *parents, last = project_path(type(obj)).split("__")
        for name in parents:
            obj = getattr(obj, name)
        return self.scope(obj.serializable_value(last))

    def all(self, source: type[M] | QuerySet[M]) -> QuerySet[M]:
        """The rows in any of the caller's projects."""
        return _within(source, self.projects)

    def get(self, source: type[M] | QuerySet[M], pk: Any) -> M:
        return _one(self.all(source), pk)

    @cached_property
    def _roles(self) -> dict[Project, Role]:
        grants = {"*": Role.OWNER} if self.user.is_superuser else self.grants
        memberships = dict(Membership.objects.filter(user=self.user).values_list("project", "role"))
        projects = Project.objects.order_by("name")
        if self.key:
            projects = projects.filter(pk=self.key.project_id)
        elif "*" not in grants:
            projects = projects.filter(pk__in=memberships) | projects.filter(name__in=grants)
        roles = {}
        for project in projects:
            given = (memberships.get(project.pk), grants.get(project.name), grants.get("*"))
            if held := [Role(each) for each in given if each]:
                role = max(held, key=lambda each: each.rank)
                limit = Role(self.key.role) if self.key else role
                roles[project] = limit if role.covers(limit) else role
        return roles


@dataclass(frozen=True)
class Scope:
    """A caller in one project."""

    caller: Caller
    project: Project
    role: Role

    @property
    def actor(self) -> str:
        return self.caller.actor

    @property
    def can_edit(self) -> bool:
        return self.role.covers(Role.EDITOR)

    @property
    def can_manage(self) -> bool:
        return self.role.covers(Role.OWNER)

    def require(self, role: Role) -> None:
        if not self.role.covers(role):
            raise Forbidden(
                f"This needs the {role} role in '{self.project}', and yours is {self.role}."
            )

    def all(self, source: type[M] | QuerySet[M]) -> QuerySet[M]:
        """The rows of a model, or of a queryset, that are in this project."""
        return _within(source, [self.project])

    def get(self, source: type[M] | QuerySet[M], pk: Any) -> M:
        """One row of this project, by an id that may come from anywhere."""
        return _one(self.all(source), pk)

    def url(self, name: str, *args: Any, **kwargs: Any) -> str:
        """The address of one of this project's pages."""
        if kwargs:
            return reverse(name, kwargs={"project": self.project.name, **kwargs})
        return reverse(name, args=[self.project.name, *args])


@cache
def project_path(model: type[Model]) -> str:
    """The lookup from a model to its project, by the shortest chain of required foreign keys."""
    if model is Project:
        return "id"
    chains: list[tuple[Any, tuple[str, ...]]] = [(model, ())]
    for holder, names in chains:
        for key in holder._meta.fields:
            if not isinstance(key, ForeignKey):
                continue
            if key.related_model is Project:
                return "__".join((*names, key.name))
            if not key.null:
                chains.append((key.related_model, (*names, key.name)))
    raise ImproperlyConfigured(f"{model.__name__} belongs to no project.")


def _within(source: type[M] | QuerySet[M], projects: list[Project]) -> QuerySet[M]:
    rows = source.all() if isinstance(source, QuerySet) else source._default_manager.all()
    return rows.filter(**{f"{project_path(rows.model)}__in": [each.pk for each in projects]})


def _one(rows: QuerySet[M], pk: Any) -> M:
    try:
        return rows.get(pk=pk)
    except (ObjectDoesNotExist, ValidationError, ValueError, TypeError):
        noun = rows.model._meta.verbose_name
        raise NotFound(f"There is no {noun} '{storable(str(pk))[:100]}'.") from None
