"""The ways to name a run: an id or its start, `latest` or `pinned`, and `:TARGET` after any."""

import re
from uuid import UUID

from django.db.models import QuerySet

from evalsite.accounts.models import Project
from evalsite.errors import InvalidInput, NotFound
from runs.models import Run
from suites.models import Suite

_ID_PREFIX = re.compile("[0-9a-f]{1,32}")
_HOW_TO_PIN = "Pin one with `evalsite baseline pin RUN`."


def split_reference(reference: str) -> tuple[str, str | None]:
    """A target's name may hold colons, as `llama3:8b` does. A run's never does."""
    run, _, target = reference.partition(":")
    return run, target or None


def resolve_run(project: Project, reference: str, *, suite: Suite | None = None) -> Run:
    """With `suite`, `latest` and `pinned` are that suite's."""
    runs = Run.objects.filter(project=project)
    if reference not in ("latest", "pinned"):
        return _by_id(project, runs, reference)
    runs = runs.filter(suite=suite) if suite else runs
    owner = f"Suite '{suite.name}'" if suite else f"Project '{project.name}'"
    if reference == "latest":
        if latest := runs.first():
            return latest
        raise NotFound(f"{owner} has no run yet.")
    found = list(runs.filter(pin__isnull=False)[:2])
    if len(found) > 1:
        raise InvalidInput("Several suites have a pinned baseline: give the run's id instead.")
    if not found:
        raise NotFound(f"{owner} has no pinned baseline. {_HOW_TO_PIN}")
    return found[0]


def _by_id(project: Project, runs: QuerySet[Run], reference: str) -> Run:
    digits = reference.strip().lower().replace("-", "")
    found = []
    if _ID_PREFIX.fullmatch(digits):
        found = list(runs.filter(id__range=[UUID(digits.ljust(32, pad)) for pad in "0f"])[:2])
    if len(found) > 1:
        raise InvalidInput(f"More than one run's id begins with '{reference}': give more of it.")
    if not found:
        raise NotFound(f"Project '{project.name}' has no run '{reference}'. See `evalsite runs`.")
    return found[0]
