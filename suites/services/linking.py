"""Finds the targets and the cases that a suite's document names, and drafts those that it holds."""

import copy
import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path as FilePath
from uuid import UUID

from msgspec import to_builtins

from datasets.importing.paths import Paths
from datasets.models import Dataset
from datasets.reading import EXTENSIONS, is_file_name
from datasets.services import (
    ImportReport,
    SuiteCases,
    copy_dataset,
    find_dataset,
)
from evalsite.core.documents.shape import convert_document
from evalsite.core.documents.spelling import filter_as_written
from evalsite.core.metrics.spec import MetricSpec, Source
from evalsite.core.protocols import CHAT_PROTOCOLS
from evalsite.core.requests import compile_chain
from evalsite.core.spec import MAX_TARGETS, MODEL_SETTINGS, SuiteSpec, as_document
from evalsite.core.targets.spec import TargetSpec
from evalsite.errors import EvalsiteError, InvalidInput, NotFound, Path, Problem, suggest, under
from evalsite.jsontext import to_json
from evalsite.targets.models import Target
from evalsite.targets.services import draft_inline_target, find_target, save_inline_target
from metrics.lookup import pin_versions
from suites.models import Suite
from suites.services.catalogue import link_targets
from suites.services.exporting import (
    cases_that_fit,
    shared_models,
    stored_evaluator,
    written_metrics,
    written_target,
)
from suites.services.freezing import repeated_targets

FILE_OPTIONS = ("encoding", "delimiter", "sheet", "header")


class Linker:
    """Links what it can, and gathers the rest as problems. Only the `store` methods write.

    `folder` is that of a file on the local command line. Without it, a document may name no file
    and no command. `dataset_file` was uploaded with the document, for its `dataset`.
    """

    def __init__(
        self,
        suite: Suite,
        *,
        actor: str,
        folder: FilePath | None = None,
        dataset_file: FilePath | None = None,
    ) -> None:
        self.problems: list[Problem] = []
        self.warnings: list[str] = []
        self.cases: SuiteCases | None = None  # if the document lists them or names their file
        self.inline_targets: dict[str, Target] = {}  # unsaved, by id
        self._suite = suite
        self._actor = actor
        self._folder = folder
        self._dataset_file = dataset_file
        self._shared: list[Target] = []
        self._file_name: str | None = None
        self._open_files = ExitStack()

    def close(self) -> None:
        self._open_files.close()

    @contextmanager
    def _at(self, *path: str | int) -> Iterator[None]:
        try:
            yield
        except InvalidInput as error:
            self.problems += under(path, error.problems)
        except EvalsiteError as error:
            self.problems.append(Problem(str(error), path))

    def link(self, spec: SuiteSpec, spellings: dict[Path, str]) -> Suite:
        """The suite as the document would make it: a pinned copy, which is never saved."""
        suite, stored = self._suite, self._suite.spec.metrics
        named = (target for each in stored for target in shared_models(suite, each).values())
        helpers = (suite.helper(each.target) for each in suite.spec.helpers.values())
        used = (*suite.targets, suite.judge, suite.embeddings, *named, *helpers)
        self._shared = [target for target in used if target and not target.private]
        self._keep_evaluators(spec, stored)
        self._link_metrics(spec)
        self._link_helpers(spec)
        pin_versions(suite.project, spec.metrics, stored)
        draft = self._draft = copy.copy(suite)
        draft.name, draft.description = spec.name.strip(), spec.description
        draft.pinned_targets = self._targets(spec)
        draft.judge = self._model(spec.judge, suite.judge, "judge")
        draft.embeddings = self._model(spec.embeddings, suite.embeddings, "embeddings")
        self._agents = [self._agent(name, at) for at, name in enumerate(spec.agents)]
        draft.dataset, self._cases_key = None, "cases" if spec.dataset is None else "dataset"
        with self._at(self._cases_key):
            draft.dataset = self._dataset(spec)
        spec.filter = filter_as_written(spec.filter, ("filter",), spellings, draft.fields)
        draft.spec = spec.definition
        draft.pinned_models, draft.is_pinned = draft.own_models | self.inline_targets, True
        return draft

    def check_rows(self) -> None:
        """Linking reads only the cases' fields. With a bad row, the draft is left without cases."""
        if self.cases and self._draft.dataset:
            dataset, self._draft.dataset = self._draft.dataset, None
            with self._at(self._cases_key):
                self._note(self.cases.preview())
                self._draft.dataset = dataset

    def store(self) -> None:
        """Stores what was drafted, and links the suite to it. A bad row is among the problems."""
        suite, draft, folder = self._suite, self._draft, self._folder
        for target in self.inline_targets.values():
            save_inline_target(
                suite.project,
                target.spec,
                existing=target,
                actor=self._actor,
                local=folder is not None,
                folder=folder,
            )
        link_targets(suite, draft.targets)
        suite.agents.set(filter(None, self._agents))
        suite.judge, suite.embeddings = draft.judge, draft.embeddings
        suite.definition, suite.dataset = draft.definition, self._store_cases()

    def store_cases_apart(self) -> None:
        """For a run of the draft, which leaves the stored suite and its cases as they are.

        All such runs share one hidden dataset, so each stores only the cases that differ.
        """
        suite, cases = self._suite, self.cases
        with self._at(self._cases_key):
            if cases and cases.are_stored():  # else comparisons would say that the cases changed
                self._draft.dataset = suite.dataset
                return
        if cases and not self.problems:
            played = Dataset.objects.filter(pk__in=suite.runs.values("dataset"))
            hidden = played.filter(private=True, archived=True).exclude(suites=suite)
            cases.dataset = hidden.order_by("-updated_at").first() or self._new_dataset()
        if not self.problems and (dataset := self._store_cases()):
            self._draft.dataset = dataset
            if dataset.private and dataset != suite.dataset:
                dataset.archived = True
                dataset.save(update_fields=["archived"])

    def _store_cases(self) -> Dataset | None:
        dataset = self._draft.dataset
        with self._at(self._cases_key):
            if self.cases:
                self._note(self.cases.store(actor=self._actor))
                return self.cases.dataset
            if dataset and dataset.private and dataset != self._suite.dataset:
                return copy_dataset(dataset, name=self._draft.name, private=True, actor=self._actor)
        return dataset

    def _note(self, report: ImportReport) -> None:
        self.warnings += report.warnings(self._file_name)

    def _say_detached(self, kind: str, shared: object) -> None:
        self.warnings.append(
            f"The suite no longer uses the shared {kind} '{shared}', but its own, as written here."
        )

    def _keep_evaluators(self, spec: SuiteSpec, stored: list[MetricSpec]) -> None:
        """A metric that a download wrote out in full goes back to what it stands for."""
        if not any(metric.evaluator for metric in stored):
            return
        forms = (written_metrics(self._suite, standalone=each) for each in (False, True))
        for old, short, full in zip(stored, *forms, strict=True):
            for metric in spec.metrics:
                if (metric.name, metric.type, metric.evaluator) != (old.name, old.type, None):
                    continue
                if old.evaluator and metric.config == full.config:
                    metric.evaluator, metric.config = old.evaluator, short.config
                elif evaluator := stored_evaluator(self._suite, old):
                    self._say_detached("evaluator", evaluator)

    def _link_metrics(self, spec: SuiteSpec) -> None:
        """A judge that is written inside a metric is a target, and its id stands for it there."""
        helpers = [each.target for each in self._suite.spec.helpers.values()]
        own = {each.name: each for id, each in self._suite.own_models.items() if id not in helpers}
        linked: dict[str, str] = {}
        for index, metric in enumerate(spec.metrics):
            for key in MODEL_SETTINGS if metric.provider is None else ():
                if not isinstance(written := metric.config.get(key), dict):
                    continue
                path, text = ("metrics", index, "config", key), to_json(written)
                if text not in linked:
                    with self._at(*path):
                        model = convert_document(written, TargetSpec)
                        if target := self._model(model, own.pop(model.display_name, None), *path):
                            linked[text] = str(target.pk) if target.private else target.name
                metric.config = metric.config | {key: linked.get(text)}

    def _link_helpers(self, spec: SuiteSpec) -> None:
        """Likewise a toolset or a user's model that is written out."""
        stored, own = self._suite.spec.helpers, self._suite.own_models
        for place, part in spec.definition.helpers.items():
            if isinstance(written := part.target, TargetSpec):
                old = own.pop(str(stored[place].target), None) if place in stored else None
                target = self._target(written, old, (*place, "target"))
                part.target = written.display_name
                if target:
                    part.target = str(target.pk) if target.private else target.name

    def _agent(self, name: str, index: int) -> Target | None:
        """Agents only file the suite, so one that this installation lacks holds up nothing."""
        try:
            find_target(self._suite.project, name)
        except NotFound as error:
            self.warnings.append(f"The agent '{name}' is not linked. {error}")
            return None
        return self._target(name, None, ("agents", index))

    def _targets(self, spec: SuiteSpec) -> list[Target]:
        written: dict[Path, str | TargetSpec] = {
            ("targets", index): each for index, each in enumerate(spec.targets)
        }
        if spec.target is not None:
            written = {("target",): spec.target}
        if len(written) > MAX_TARGETS:
            self.problems.append(Problem(f"At most {MAX_TARGETS} targets.", ("targets",)))
            return []
        own = {target.name: target for target in self._suite.targets if target.private}
        found = [
            self._target(
                each, None if isinstance(each, str) else own.pop(each.display_name, None), at
            )
            for at, each in written.items()
        ]
        targets = [target for target in found if target]
        if len(targets) == len(found):
            self.problems += repeated_targets(targets)
        return targets

    def _model(
        self, written: str | TargetSpec | None, old: Target | None, *path: str | int
    ) -> Target | None:
        if written is None:
            return None
        target = self._target(written, old if old and old.private else None, path)
        if target and target.protocol not in CHAT_PROTOCOLS:
            message = f"This must be a model, not an {target.get_protocol_display()} target."
            self.problems.append(Problem(message, path))
        return target

    def _target(self, written: str | TargetSpec, own: Target | None, path: Path) -> Target | None:
        project = self._suite.project
        with self._at(*path):
            if isinstance(written, TargetSpec):
                for shared in self._shared:  # as a download wrote it out
                    if own is None and written_target(shared) == as_document(written):
                        return shared
                if own is None and written.display_name in (each.name for each in self._shared):
                    self._say_detached("target", written.display_name)
                local, folder = self._folder is not None, self._folder
                target = draft_inline_target(
                    project, written, existing=own, actor=self._actor, local=local, folder=folder
                )
                self.inline_targets[str(target.pk)] = target
                return target
            if "://" in written:
                raise InvalidInput("This names a stored target. An address goes under `url`.")
            if (target := find_target(project, written)).private:
                raise InvalidInput("That target is private to a suite. Write it out in full.")
            return target
        return None

    def _dataset(self, spec: SuiteSpec) -> Dataset | None:
        existing = self._suite.dataset
        file = self._file(spec.dataset) if spec.dataset else None
        self._check_options(spec, has_file=file is not None)
        # A public dataset is other suites' too, so it never follows one suite's file.
        is_own = existing and existing.private and not existing.archived
        own = existing if existing and is_own else self._new_dataset()
        if file:
            options = {key: getattr(spec, key) for key in FILE_OPTIONS}
            self._file_name = str(file) if self._folder else file.name
            cases = SuiteCases.of_file(own, file, self._paths(spec, file.parent), **options)
            self.cases = self._open_files.enter_context(cases)
        elif spec.dataset is not None:
            dataset = self._stored(spec.dataset)
        elif spec.cases is None and spec.fields is None:
            return None
        elif existing and _lists_cases_of(spec, existing):
            return existing
        else:
            self.cases = SuiteCases.listed(own, spec.cases or [], spec.fields, self._paths(spec))
        if self.cases:
            dataset = copy.copy(own)
            dataset.schema = to_builtins(self.cases.fields)
        if existing and not existing.private and dataset.private:
            self._say_detached("dataset", existing)
        return dataset

    def _paths(self, spec: SuiteSpec, beside: FilePath | None = None) -> Paths:
        declared = {each.name: each.type for each in spec.fields or ()}
        sent: dict[str, bool] = {}
        for chain in spec.definition.chains.values():
            for request in compile_chain(chain, declared):
                for _, each in request.placeholders:
                    source = request.spec.bindings.get(each.name, Source(data=each.name))
                    if source.data and each.type in (None, "file") and not each.path:
                        sent[source.data] = sent.get(source.data) or each.type == "file"
        sent = {name: is_file for name, is_file in sent.items() if name not in declared}
        sent |= {name: True for name, kind in declared.items() if kind == "file"}
        return Paths(sent, [beside or self._folder, self._folder] if self._folder else [])

    def _new_dataset(self) -> Dataset:
        project, name = self._suite.project, self._draft.name
        return Dataset(project=project, name=name, private=True, created_by=self._actor)

    def _check_options(self, spec: SuiteSpec, *, has_file: bool) -> None:
        for key in FILE_OPTIONS:
            if getattr(spec, key) is not None and not has_file:
                self.problems.append(Problem(f"`{key}` is for a `dataset` file.", (key,)))
        if spec.fields is not None and spec.dataset is not None:
            self.problems.append(Problem("`fields` is for inline `cases`.", ("fields",)))

    def _file(self, name: str) -> FilePath | None:
        if self._folder is None or not is_file_name(name):
            return self._dataset_file
        file = self._folder / name
        with suppress(OSError):
            if file.is_file():
                return file
        beside = [each.name for each in file.parent.glob("*") if is_file_name(each.name)]
        raise NotFound(f"There is no file {file}.{suggest(file.name, beside)}")

    def _stored(self, name: str) -> Dataset:
        """Another suite's private dataset, named by its id, is copied when this one is stored."""
        project = self._suite.project
        with suppress(ValueError, Dataset.DoesNotExist):
            return Dataset.objects.get(project=project, pk=UUID(name), private=True, archived=False)
        try:
            return find_dataset(project, name)
        except NotFound as error:
            if is_file_name(name):
                raise InvalidInput(
                    "Only the local command line reads a dataset from a file. Name a stored "
                    "dataset, list the `cases`, or upload the file along with the suite."
                ) from None
            if self._folder and "." in name:
                raise NotFound(f"{error} A file's name ends in {', '.join(EXTENSIONS)}.") from None
            raise


def _lists_cases_of(spec: SuiteSpec, dataset: Dataset) -> bool:
    """Whether these are the dataset's cases, as a download wrote them out."""
    if spec.fields != dataset.fields or len(spec.cases or ()) != dataset.case_count:
        return False
    listed, stored = (
        json.dumps(each, sort_keys=True) for each in (spec.cases or [], cases_that_fit(dataset))
    )
    return listed == stored
