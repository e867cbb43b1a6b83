"""The ways to name a run: an id or its start, a name, `latest` or `pinned`; then `:TARGET`."""

import re
from uuid import UUID

from django.db.models import QuerySet

from evalsite.accounts.models import Project
from evalsite.errors import InvalidInput, NotFound
from evalsite.jsontext import storable
from runs.models import Run
from suites.models import Suite

_ID_PREFIX = re.compile("[0-9a-f]{1,32}")
_HOW_TO_PIN = "Pin one with `evalsite baseline pin RUN`."


def split_reference(reference: str, project: Project) -> tuple[str, str | None]:
    """A target's name may hold colons, as `llama3:8b` does, and so may a run's."""
    ends = [at for at, each in enumerate(reference) if each == ":"]
    named = Run.objects.filter(project=project)
    for end in [len(reference), *reversed(ends)] if ends else ():
        if named.filter(name=storable(reference[:end])).exists():
            return reference[:end], reference[end + 1 :] or None
    run, _, target = reference.partition(":")
    return run, target or None


def resolve_run(
    project: Project, reference: str, *, suite: Suite | None = None, whole: bool = False
) -> Run:
    """With `suite`, `latest` and `pinned` are that suite's, and its runs come first for a name.

    Of several with a name it is the newest. With `whole`, that and `latest` pass over partial ones.
    """
    runs = Run.objects.filter(Run.LASTING, project=project)
    if reference not in ("latest", "pinned"):
        named = runs.filter(name=storable(reference))
        own = named.filter(suite=suite) if suite else named
        choices = [own.filter(Run.WHOLE)] if whole else []
        # A commit's hash is a common name, and looks like the start of an id.
        found = next(filter(None, (each.first() for each in (*choices, own, named))), None)
        return found or _by_id(project, runs, reference)
    runs = runs.filter(suite=suite) if suite else runs
    owner = f"Suite '{suite.name}'" if suite else f"Project '{project.name}'"
    if reference == "latest":
        if latest := (runs.filter(Run.WHOLE) if whole else runs).first():
            return latest
        raise NotFound(f"{owner} has {'only partial runs' if runs.exists() else 'no run yet'}.")
    pinned = list(runs.filter(pin__isnull=False)[:2])
    if len(pinned) > 1:
        raise InvalidInput("Several suites have a pinned baseline: give the run's id instead.")
    if not pinned:
        raise NotFound(f"{owner} has no pinned baseline. {_HOW_TO_PIN}")
    return pinned[0]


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
