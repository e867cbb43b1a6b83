"""The ways to name a run: an id or its start, `latest` or `pinned`, and `:TARGET` after any."""

from evalsite.accounts.models import Project
from evalsite.errors import InvalidInput, NotFound
from runs.models import Run
from suites.models import Suite

_HOW_TO_PIN = "Pin one with `evalsite baseline pin RUN`."


def split_reference(reference: str) -> tuple[str, str | None]:
    """A target's name may hold colons, as `llama3:8b` does. A run's never does."""
    run, _, target = reference.partition(":")
    return run, target or None


def resolve_run(project: Project, reference: str, *, suite: Suite | None = None) -> Run:
    """With `suite`, `latest` and `pinned` are that suite's."""
    from runs.services import find_run  # the services' engine stores its summaries through us

    if reference != "pinned":
        return find_run(project, reference, suite=suite)
    pinned = Run.objects.filter(project=project, pin__isnull=False)
    found = list((pinned.filter(suite=suite) if suite else pinned)[:2])
    if len(found) > 1:
        raise InvalidInput("Several suites have a pinned baseline: give the run's id instead.")
    if not found:
        owner = f"Suite '{suite.name}'" if suite else f"Project '{project.name}'"
        raise NotFound(f"{owner} has no pinned baseline. {_HOW_TO_PIN}")
    return found[0]
