"""A suite file as one run's own copy, which leaves the stored suite of its name as it is."""

from contextlib import suppress
from pathlib import Path

from django.db import transaction
from django.db.models import QuerySet

from datasets.models import Dataset
from datasets.revisions import scan
from evalsite.accounts.models import Project
from evalsite.core.documents.parsing import parse_suite
from evalsite.core.documents.source import SuiteFile
from evalsite.core.spec import SuiteSpec
from evalsite.errors import EvalsiteError
from suites.models import Suite
from suites.services.freezing import pin
from suites.services.linking import Linker
from suites.services.saving import follow_source


@transaction.atomic
def copy_source(
    project: Project, source: SuiteFile, *, actor: str, dataset_file: Path | None = None
) -> tuple[Suite, list[str]]:
    """The stored suite as the file would make it, pinned. Only the file's cases are kept.

    The first file of a name creates the suite, so that its runs have a history to be in.
    """
    Project.objects.select_for_update(no_key=True).get(pk=project.pk)
    stored, cases = None, None
    with suppress(EvalsiteError):  # following the file reports its mistakes, with their lines
        spec = parse_suite(source).spec
        if stored := Suite.objects.filter(project=project, name=spec.name.strip()).first():
            cases = _keep_cases(stored, spec, dataset_file, actor)
    with transaction.atomic():
        if stored:
            Suite.objects.filter(pk=stored.pk).update(dataset=cases)
        suite, warnings = follow_source(
            project, source, actor=actor, overwrite=True, dataset_file=dataset_file
        )
        pin(suite)
        transaction.set_rollback(stored is not None)
    if stored and cases:
        suite.dataset = cases
        _past_cases(stored, archived=False, pk=cases.pk).update(archived=True)
    return suite, warnings


def _keep_cases(stored: Suite, spec: SuiteSpec, file: Path | None, actor: str) -> Dataset | None:
    """All copies share one hidden dataset, so each stores only the cases that differ."""
    with transaction.atomic():
        played = stored.runs.values("dataset")
        shared = _past_cases(stored, archived=True, pk__in=played).order_by("-updated_at").first()
        if shared:
            shared.archived = False
            shared.save(update_fields=["archived"])
        cases = Linker(stored, actor=actor, dataset_file=file).link_cases(spec, shared)
        if cases and cases.private and stored.dataset and _is_same(cases, stored.dataset):
            transaction.set_rollback(True)  # else comparisons would say that the cases changed
            return stored.dataset
        if cases is None or not cases.private:
            transaction.set_rollback(True)
        elif shared and shared != cases:
            Dataset.objects.filter(pk=shared.pk).update(archived=True)
    return cases


def _past_cases(stored: Suite, **narrowing: object) -> QuerySet[Dataset]:
    return Dataset.objects.filter(private=True, **narrowing).exclude(suites=stored)


def _is_same(one: Dataset, other: Dataset) -> bool:
    if not other.private or (one.schema, one.case_count) != (other.schema, other.case_count):
        return False
    pairs = zip(scan(one.cases_at()), scan(other.cases_at()), strict=False)
    return all(mine.has_content_of(theirs) for mine, theirs in pairs)
