"""Finds or stores the targets and the cases that a suite's document names."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path as FilePath
from uuid import UUID

from datasets.models import Dataset
from datasets.reading import EXTENSIONS, is_file_name
from datasets.services import copy_dataset, find_dataset, follow_cases, follow_file
from evalsite.core.documents.shape import convert_document
from evalsite.core.metrics.spec import MetricSpec
from evalsite.core.spec import MODEL_SETTINGS, SuiteSpec, as_document
from evalsite.core.targets.spec import CHAT_PROTOCOLS, TargetSpec
from evalsite.errors import EvalsiteError, InvalidInput, NotFound, Path, Problem, suggest, under
from evalsite.jsontext import to_json
from evalsite.targets.models import Target
from evalsite.targets.services import find_target, save_inline_target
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

MAX_TARGETS = 50
FILE_OPTIONS = ("encoding", "delimiter", "sheet", "header")


class Linker:
    """Links what it can, and gathers the rest as problems.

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
        self._suite = suite
        self._actor = actor
        self._folder = folder
        self._dataset_file = dataset_file
        self._shared: list[Target] = []

    @contextmanager
    def _at(self, *path: str | int) -> Iterator[None]:
        try:
            yield
        except InvalidInput as error:
            self.problems += under(path, error.problems)
        except EvalsiteError as error:
            self.problems.append(Problem(str(error), path))

    def link(self, spec: SuiteSpec) -> None:
        """Call it while the suite has its old definition. It readies `spec.metrics` for storing."""
        suite, stored = self._suite, self._suite.spec.metrics
        named = (target for each in stored for target in shared_models(suite, each).values())
        used = (*suite.targets, suite.judge, suite.embeddings, *named)
        self._shared = [target for target in used if target and not target.private]
        self._keep_evaluators(spec, stored)
        self._link_metrics(spec)
        link_targets(suite, self._targets(spec))
        suite.judge = self._model(spec.judge, suite.judge, "judge")
        suite.embeddings = self._model(spec.embeddings, suite.embeddings, "embeddings")
        agents = [self._agent(name, at) for at, name in enumerate(spec.agents)]
        suite.agents.set(filter(None, agents))
        existing, suite.dataset = suite.dataset, None
        with self._at("cases" if spec.dataset is None else "dataset"):
            suite.dataset = self.link_cases(spec, existing)
        if existing and not existing.private and suite.dataset and suite.dataset.private:
            self._say_detached("dataset", existing)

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
        """A judge that is written inside a metric is stored, and its id stands for it there."""
        own = {target.name: target for target in self._suite.own_models.values()}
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
                return save_inline_target(
                    project, written, existing=own, actor=self._actor, local=local, folder=folder
                )
            if "://" in written:
                raise InvalidInput("This names a stored target. An address goes under `url`.")
            if (target := find_target(project, written)).private:
                raise InvalidInput("That target is private to a suite. Write it out in full.")
            return target
        return None

    def link_cases(self, spec: SuiteSpec, existing: Dataset | None) -> Dataset | None:
        project, name, actor = self._suite.project, self._suite.name, self._actor
        file = self._file(spec.dataset) if spec.dataset else None
        self._check_options(spec, has_file=file is not None)
        if file:
            options = {key: getattr(spec, key) for key in FILE_OPTIONS}
            dataset, report = follow_file(
                project, file, existing=existing, name=name, actor=actor, **options
            )
            self.warnings += report.warnings(str(file) if self._folder else file.name)
            return dataset
        if spec.dataset is not None:
            return self._stored(spec.dataset, existing)
        if spec.cases is None and spec.fields is None:
            return None
        if existing and _lists_cases_of(spec, existing):
            return existing
        dataset, report = follow_cases(
            project, spec.cases or [], existing=existing, name=name, actor=actor, fields=spec.fields
        )
        self.warnings += report.warnings()
        return dataset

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

    def _stored(self, name: str, existing: Dataset | None) -> Dataset:
        project = self._suite.project
        with suppress(ValueError, Dataset.DoesNotExist):
            own = Dataset.objects.get(project=project, pk=UUID(name), private=True, archived=False)
            if own == existing:
                return own
            return copy_dataset(own, name=self._suite.name, private=True, actor=self._actor)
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
