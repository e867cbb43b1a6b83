"""Stores a whole suite from its document, or nothing at all."""

import copy
import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from django.db import transaction
from msgspec.structs import replace

from datasets.revisions import values_of
from datasets.services import select_cases
from evalsite.accounts import audit
from evalsite.accounts.models import Project
from evalsite.core.checks.metrics import check_case_inputs
from evalsite.core.documents.parsing import Parsed, in_short_form, merged, parse_suite
from evalsite.core.documents.source import (
    SuiteFile,
    include_prompts,
    read_source,
    reader_beside,
    reader_of,
)
from evalsite.core.documents.spelling import filter_as_written
from evalsite.core.spec import Definition, SuiteSpec
from evalsite.errors import Conflict, InvalidInput, Problem
from evalsite.errors import Path as DocumentPath
from evalsite.jsontext import storable, to_json
from metrics.lookup import pin_versions
from suites.models import Suite
from suites.renaming import with_references_kept
from suites.services.catalogue import (
    check_properties,
    discard,
    drop_orphaned_weights,
    lock,
    private_parts,
    save_as,
    weighing_new,
)
from suites.services.exporting import suite_document, written_metrics
from suites.services.freezing import check_suite, freeze, notices
from suites.services.linking import Linker

# A suite with only these is stored, and marked invalid: what it lacks may yet be supplied.
MENDABLE = (
    "REQUIRED",
    "ADDITIONAL",
    "UNKNOWN",
    "UNKNOWN_FIELD",
    "UNRESOLVED_REFERENCE",
    "REQUEST_BODY_VALIDATION_ERROR",
)


def load_suite_file(
    project: Project, path: Path | str, *, actor: str, overwrite: bool = False
) -> tuple[Suite, list[str]]:
    """For the local command line: the file may name dataset files, variables and commands.

    Creates or updates the suite of its name, and gives it with any warnings. Every mistake is
    reported with its line, and then nothing is stored.
    """
    path = Path(path)
    source = read_source(path)
    include_prompts(source, reader_beside(path.parent))
    return follow_source(project, source, actor=actor, overwrite=overwrite, folder=path.parent)


def follow_source(
    project: Project,
    source: SuiteFile,
    *,
    actor: str,
    overwrite: bool,
    folder: Path | None = None,
    dataset_file: Path | None = None,
) -> tuple[Suite, list[str]]:
    """Makes the suite of the file's name equal the file, unless that would undo someone's edit."""
    path = Path(source.file or "")
    parsed = _parse(source)
    with transaction.atomic():
        # Two runs of a new file may start at once; the second must find the first one's suite.
        Project.objects.select_for_update(no_key=True).get(pk=project.pk)
        suite = Suite.objects.filter(project=project, name=parsed.spec.name.strip()).first()
        if suite:
            lock(suite)
        before = suite and state_of(suite)
        suite = suite or Suite(project=project, created_by=actor)
        linker = Linker(suite, actor=actor, folder=folder, dataset_file=dataset_file)
        _apply(suite, source, parsed, linker, actor=actor, refuses=lambda problem: True)
        after = state_of(suite)
        if before not in (None, after, suite.file_state) and not overwrite:
            raise Conflict(
                f"The suite '{suite}' was {'edited' if suite.file_state else 'created'} in the "
                f"pages or through the API, and differs from {path}. Pass --overwrite to replace "
                f"it with the file, or see it with `evalsite suite export`."
            )
        suite.source_file, suite.file_state = storable(path.name), after
        Suite.objects.filter(pk=suite.pk).update(source_file=suite.source_file, file_state=after)
    return suite, linker.warnings + _notices(suite)


@contextmanager
def suite_on_trial(
    project: Project, path: Path, *, actor: str
) -> Iterator[tuple[Suite, list[str]]]:
    """The file's suite and its warnings. All that was stored is undone when the block ends."""
    with transaction.atomic():
        yield load_suite_file(project, path, actor=actor, overwrite=True)
        transaction.set_rollback(True)


def check_suite_file(project: Project, path: Path, *, actor: str) -> list[str]:
    """The warnings or the refusal that `load_suite_file` would give, with nothing stored."""
    with suite_on_trial(project, path, actor=actor) as (suite, warnings):
        assert suite.dataset, "a file without cases is refused"
        snapshot = freeze(suite)
        cases = select_cases(suite.dataset, snapshot.dataset_version, snapshot.filter)
        if problems := check_case_inputs(snapshot, values_of(cases.ids)):
            raise read_source(path).refusal(problems)
        return warnings


@transaction.atomic
def save_suite_document(
    project: Project,
    document: Any,
    *,
    actor: str,
    existing: Suite | None = None,
    partial: bool = False,
    spellings: dict[DocumentPath, str] | None = None,
) -> Suite:
    """Creates a suite, or replaces `existing` or, with `partial`, the sections that are given.

    It may name no local file or command. Unlike a file, it is an edit, so references follow what
    it renames.
    """
    source = SuiteFile(document, spellings=spellings or {})
    include_prompts(source, reader_of({}))
    if existing:
        lock(existing)
        if partial:
            source.document = merged(suite_document(existing), document)
    parsed = _parse(source)
    if existing and not parsed.problems:
        _keep_references(existing, parsed.spec, weigh=partial and "score" not in document)
    suite = existing or Suite(project=project, created_by=actor)
    _apply(
        suite, source, parsed, Linker(suite, actor=actor), actor=actor, refuses=_cannot_be_mended
    )
    return suite


@transaction.atomic
def save_source(
    project: Project,
    source: SuiteFile,
    *,
    actor: str,
    existing: Suite | None = None,
    dataset_file: Path | None = None,
) -> tuple[Suite, list[str]]:
    parsed = _parse(source)
    if existing:
        lock(existing)
    suite = existing or Suite(project=project, created_by=actor)
    linker = Linker(suite, actor=actor, dataset_file=dataset_file)
    _apply(suite, source, parsed, linker, actor=actor, refuses=_cannot_be_mended)
    return suite, linker.warnings + _notices(suite)


def _keep_references(suite: Suite, spec: SuiteSpec, *, weigh: bool) -> None:
    stored = copy.copy(suite)  # with its metrics as a document has them, to compare
    stored.spec = replace(suite.spec, metrics=written_metrics(suite, standalone=False))
    kept = with_references_kept(stored, _definition(spec))
    if weigh:
        kept.score = weighing_new(suite, kept.metrics, kept.score)
        drop_orphaned_weights(kept)
    spec.requests = spec.requests and kept.requests
    spec.metrics, spec.score = kept.metrics, kept.score


def _notices(suite: Suite) -> list[str]:
    return [each.message for each in notices(suite)]


def _cannot_be_mended(problem: Problem) -> bool:
    is_unknown_metric = problem.path[:1] == ("metrics",) and problem.path[2:] == ("type",)
    return problem.code not in MENDABLE or is_unknown_metric


def _parse(source: SuiteFile) -> Parsed:
    try:
        parsed = parse_suite(source)
    except InvalidInput as error:
        raise source.refusal(error.problems) from None
    if problems := check_properties(parsed.spec.name, parsed.spec.description):
        parsed.problems += problems
        parsed.spec.name, parsed.spec.description = "unnamed", ""
    return parsed


def _apply(
    suite: Suite,
    source: SuiteFile,
    parsed: Parsed,
    linker: Linker,
    *,
    actor: str,
    refuses: Callable[[Problem], bool],
) -> None:
    """Writes first and checks after, since only stored cases tell their fields."""
    spec, is_new = parsed.spec, suite._state.adding
    if is_new:
        _save_new(suite, parsed)
    before, owned = state_of(suite), private_parts(suite)
    linker.link(spec)
    pin_versions(suite.project, spec.metrics, suite.spec.metrics)
    spec.filter = filter_as_written(spec.filter, ("filter",), source.spellings, suite.fields)
    suite.spec = _definition(spec)
    parsed.problems += linker.problems
    parsed.sound -= {each.path[0] for each in linker.problems if each.path}
    if linker.problems:
        parsed.sound -= {"dataset", "target"}  # which would be said to be missing
    found = check_suite(suite)
    found = found if spec.requests else in_short_form(found)
    mistakes = parsed.problems + [p for p in found if refuses(p) and parsed.stands_alone(p)]
    if mistakes:
        raise source.refusal(mistakes)
    suite.name, suite.description = spec.name.strip(), spec.description
    if is_new or state_of(suite) != before:
        save_as(suite, spec.name, spec.description)
        audit.record(actor, "create" if is_new else "update", suite)
    discard(set(owned) - set(private_parts(suite)), actor=actor)


def _save_new(suite: Suite, parsed: Parsed) -> None:
    # With mistakes the name is only a stand-in, and its being taken is no news.
    name = str(suite.pk) if parsed.problems else parsed.spec.name
    save_as(suite, name, parsed.spec.description)


def _definition(spec: SuiteSpec) -> Definition:
    return Definition(
        requests=spec.chain,
        filter=spec.filter,
        metrics=spec.metrics,
        score=spec.score,
        run=spec.run,
    )


def state_of(suite: Suite) -> str:
    """A digest of everything that the suite's file decides."""
    judges = [target for _, target in sorted(suite.own_models.items())]
    targets = [
        target and (target.definition if target.private else str(target.pk))
        for target in (*suite.targets, suite.judge, suite.embeddings, *judges)
    ]
    dataset = suite.dataset and [
        str(suite.dataset.pk),
        suite.dataset.private and suite.dataset.version,
    ]
    agents = sorted(map(str, suite.agents.values_list("pk", flat=True)))
    state = [suite.name, suite.description, suite.definition, targets, dataset, agents]
    return hashlib.sha256(to_json(state).encode()).hexdigest()
