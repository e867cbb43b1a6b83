"""Creating projects."""

from evalsite.accounts.models import Project


def ensure_project(name: str, *, actor: str) -> Project:
    return Project.objects.get_or_create(name=name)[0]
