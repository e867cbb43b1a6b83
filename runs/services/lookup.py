"""Finds the run that a user names."""

import re
from uuid import UUID

from evalsite.accounts.models import Project
from evalsite.errors import InvalidInput, NotFound
from runs.models import Run
from suites.models import Suite

_ID_PREFIX = re.compile("[0-9a-f]{1,32}")


def find_run(project: Project, reference: str, *, suite: Suite | None = None) -> Run:
    """By its id, a unique prefix of that, or `latest`, which `suite` narrows."""
    runs = Run.objects.filter(project=project)
    if reference == "latest":
        if latest := (runs.filter(suite=suite) if suite else runs).first():
            return latest
        owner = f"Suite '{suite.name}'" if suite else f"Project '{project.name}'"
        raise NotFound(f"{owner} has no run yet.")
    digits = reference.strip().lower().replace("-", "")
    found = []
    if _ID_PREFIX.fullmatch(digits):
        found = list(runs.filter(id__range=[UUID(digits.ljust(32, pad)) for pad in "0f"])[:2])
    if len(found) > 1:
        raise InvalidInput(f"More than one run's id begins with '{reference}': give more of it.")
    if not found:
        raise NotFound(f"Project '{project.name}' has no run '{reference}'. See `evalsite runs`.")
    return found[0]
