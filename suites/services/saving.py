"""Drafts a suite from its document and checks it. Then all of it is stored, or nothing."""

import copy
import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, Self

from django.db import transaction

from datasets.files import FileStore
from datasets.revisions import ids_of, values_of
from evalsite.accounts import audit
from evalsite.accounts.models import Project
from evalsite.core.cases.filters import meeting
from evalsite.core.checks.metrics import check_case_inputs
from evalsite.core.documents.parsing import Parsed, in_short_form, merged, parse_suite
from evalsite.core.documents.source import (
    SuiteFile,
    include_addresses,
    include_prompts,
    read_source,
    reader_beside,
    reader_of,
)
from evalsite.core.functions.documents import among, describe_functions, found_in
from evalsite.core.spec import SuiteSpec
from evalsite.core.targets.endpoint import Endpoint
from evalsite.core.targets.spec import FrozenTarget
from evalsite.errors import Conflict, InvalidInput, Problem
from evalsite.errors import Path as DocumentPath
from evalsite.jsontext import storable, to_json
from evalsite.targets.services import open_endpoint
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
from suites.services.exporting import suite_document, written_definition
from suites.services.freezing import NO_TARGET, check_suite, freeze, notices
from suites.services.functions import stored_signatures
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


class SuiteDraft:
    """The suite that a document describes, in memory, for the length of a `with` block.

    `stored` is the suite that it would replace, or an unsaved one. Only the `store` methods write.
    """

    def __init__(
        self,
        stored: Suite,
        source: SuiteFile,
        parsed: Parsed,
        *,
        actor: str,
        folder: Path | None = None,
        dataset_file: Path | None = None,
    ) -> None:
        self._stored, self._source, self._parsed, self._actor = stored, source, parsed, actor
        self._linker = Linker(stored, actor=actor, folder=folder, dataset_file=dataset_file)
        self.suite = self._linker.link(parsed.spec, source.spellings)
        self.cases = self._linker.cases

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._linker.close()

    @property
    def warnings(self) -> list[str]:
        return self._linker.warnings + [each.message for each in notices(self.suite)]

    def check(
        self, *, rows: bool = False, allow_mendable: bool = False, plays: bool = True
    ) -> None:
        """Raises every mistake, with its line. Storing reads each row anyway, so those of a sound
        suite are read here only with `rows`. One that `plays` nothing needs no target."""
        self._plays = plays
        if rows or self._mistakes(allow_mendable):
            self._linker.check_rows()
            if mistakes := self._mistakes(allow_mendable):
                raise self._source.refusal(mistakes)

    def _mistakes(self, allow_mendable: bool) -> list[Problem]:
        parsed, unlinked = self._parsed, self._linker.problems
        sound = parsed.sound - {each.path[0] for each in unlinked if each.path}
        if unlinked:
            sound -= {"dataset", "target"}  # which would be said to be missing
        parsed = Parsed(parsed.spec, parsed.problems + unlinked, sound)
        found = [each for each in check_suite(self.suite) if self._plays or each != NO_TARGET]
        found = found if parsed.spec.requests else in_short_form(found)
        if allow_mendable:
            found = [each for each in found if _cannot_be_mended(each)]
        return parsed.problems + [each for each in found if parsed.stands_alone(each)]

    def store(self) -> Suite:
        """Call it in a transaction, after `check`."""
        suite, draft, is_new = self._stored, self.suite, self._stored._state.adding
        if is_new:
            save_as(suite, draft.name, draft.description)
        before, owned = state_of(suite), private_parts(suite)
        self._linker.store()
        self._refuse_bad_rows()
        suite.name, suite.description = draft.name, draft.description
        if is_new or state_of(suite) != before:
            save_as(suite, draft.name, draft.description)
            audit.record(self._actor, "create" if is_new else "update", suite)
        discard(set(owned) - set(private_parts(suite)), actor=self._actor)
        return suite

    def store_cases_apart(self) -> Suite:
        """The draft, ready for a run in the stored suite's history."""
        self._linker.store_cases_apart()
        self._refuse_bad_rows()
        return self.suite

    def _refuse_bad_rows(self) -> None:
        if self._linker.problems:
            raise self._source.refusal(self._linker.problems)

    def check_cases(self) -> None:
        """What a run finds out before its first call: whether the metrics can read their inputs."""
        snapshot, dataset = freeze(self.suite), self.suite.dataset
        assert dataset, "a suite without cases can't be frozen"
        if self.cases:
            valid = self.cases.valid
        else:
            valid = partial(values_of, ids_of(dataset.cases_at().valid()))
        cases = meeting(valid, snapshot.filter, snapshot.fields) if snapshot.filter else valid()
        if problems := check_case_inputs(snapshot, cases):
            raise self._source.refusal(problems)

    def open_endpoint(self, frozen: FrozenTarget, **options: Any) -> Endpoint:
        """For a draft of the operator's own file, whose targets storing it would allow."""
        is_inline = frozen.id in self._linker.inline_targets
        return open_endpoint(frozen, **options, local=is_inline, granted=is_inline)

    def read_file(self, dataset_id: str, reference: str) -> tuple[str, str, bytes]:
        return (self.cases.files if self.cases else FileStore(dataset_id)).read(reference)


@contextmanager
def checked_file(project: Project, path: Path, *, actor: str) -> Iterator[SuiteDraft]:
    """The suite that `load_suite_file` would store, or its refusal, with nothing written."""
    source = _read(path)
    parsed = _parse(source)
    stored = _namesake(project, parsed) or Suite(project=project, created_by=actor)
    with SuiteDraft(stored, source, parsed, actor=actor, folder=path.parent) as draft:
        draft.check(rows=True)
        yield draft


def check_suite_file(project: Project, path: Path, *, actor: str) -> list[str]:
    """The warnings or the refusal that running the file would give."""
    with checked_file(project, path, actor=actor) as draft:
        draft.check_cases()
        return draft.warnings


def load_suite_file(
    project: Project, path: Path | str, *, actor: str, overwrite: bool = False, plays: bool = True
) -> tuple[Suite, list[str]]:
    """For the local command line: the file may name dataset files, variables and commands.

    Creates or updates the suite of its name, and gives it with any warnings. Every mistake is
    reported with its line, and then nothing is stored.
    """
    path = Path(path)
    return follow_source(
        project, _read(path), actor=actor, overwrite=overwrite, folder=path.parent, plays=plays
    )


@transaction.atomic
def follow_source(
    project: Project,
    source: SuiteFile,
    *,
    actor: str,
    overwrite: bool,
    as_copy: bool = False,
    plays: bool = True,
    folder: Path | None = None,
    dataset_file: Path | None = None,
) -> tuple[Suite, list[str]]:
    """Makes the suite of the file's name equal the file, unless that would undo someone's edit.

    `as_copy` gives the file's suite for one run, and leaves the stored one as it is. The first
    file of a name still creates it, so that the runs have a history to be in.
    """
    path, parsed = Path(source.file or ""), _parse(source)
    # Two runs of a new file may start at once; the second must find the first one's suite.
    Project.objects.select_for_update(no_key=True).get(pk=project.pk)
    if stored := _namesake(project, parsed):
        lock(stored)
    before = stored and state_of(stored)
    suite = stored or Suite(project=project, created_by=actor)
    with SuiteDraft(
        suite, source, parsed, actor=actor, folder=folder, dataset_file=dataset_file
    ) as draft:
        draft.check(plays=plays)
        if as_copy and stored:
            return draft.store_cases_apart(), draft.warnings
        after = state_of(draft.store())
    if before not in (None, after, suite.file_state) and not overwrite:
        way = "--overwrite" if source.file else "overwrite=True"
        raise Conflict(
            f"The suite '{suite}' was {'edited' if suite.file_state else 'created'} in the "
            f"pages or through the API, and differs from {source.file or 'this call'}. "
            f"Pass {way} to replace it, or see it with `evalsite suite export`."
        )
    suite.source_file, suite.file_state = storable(path.name), after
    Suite.objects.filter(pk=suite.pk).update(source_file=suite.source_file, file_state=after)
    return suite, draft.warnings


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
    describe_functions(source, among(stored_signatures(existing) if existing else {}))
    parsed = _parse(source)
    if existing and not parsed.problems:
        _keep_references(existing, parsed.spec, weigh=partial and "score" not in document)
    suite = existing or Suite(project=project, created_by=actor)
    with SuiteDraft(suite, source, parsed, actor=actor) as draft:
        draft.check(allow_mendable=True)
        return draft.store()


@transaction.atomic
def save_source(
    project: Project,
    source: SuiteFile,
    *,
    actor: str,
    overwrite: bool,
    dataset_file: Path | None = None,
) -> tuple[Suite, list[str]]:
    """A new suite from an uploaded file or, with `overwrite`, the one of its name."""
    parsed = _parse(source)
    if existing := _namesake(project, parsed) if overwrite else None:
        lock(existing)
    suite = existing or Suite(project=project, created_by=actor)
    with SuiteDraft(suite, source, parsed, actor=actor, dataset_file=dataset_file) as draft:
        draft.check(allow_mendable=True)
        return draft.store(), draft.warnings


def _read(path: Path) -> SuiteFile:
    return read_beside(read_source(path), path.parent)


def read_beside(source: SuiteFile, folder: Path) -> SuiteFile:
    """Takes in the prompts, addresses and functions that a local document names."""
    include_prompts(source, reader_beside(folder))
    include_addresses(source, os.environ)
    describe_functions(source, found_in(folder))
    return source


def _namesake(project: Project, parsed: Parsed) -> Suite | None:
    return Suite.objects.filter(project=project, name=parsed.spec.name.strip()).first()


def _keep_references(suite: Suite, spec: SuiteSpec, *, weigh: bool) -> None:
    stored = copy.copy(suite)  # with its metrics as a document has them, to compare
    stored.spec = written_definition(suite, standalone=False)
    kept = with_references_kept(stored, spec.definition)
    if weigh:
        kept.score = weighing_new(suite, kept.metrics, kept.score)
        drop_orphaned_weights(kept)
    spec.requests = spec.requests and kept.requests
    spec.metrics, spec.score, spec.variants = kept.metrics, kept.score, kept.variants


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
