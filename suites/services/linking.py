"""Finds or stores the targets and the cases that a suite's document names."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path as FilePath
from uuid import UUID

from datasets.models import Dataset
from datasets.reading import EXTENSIONS, is_file_name
from datasets.services import copy_dataset, find_dataset, follow_cases, follow_file
from evalsite.errors import EvalsiteError, InvalidInput, NotFound, Path, Problem, suggest
from evalsite.targets.models import Target
from evalsite.targets.services import find_target, save_inline_target
from evalsite.targets.spec import CHAT_PROTOCOLS, TargetSpec
from suites.checks.paths import under
from suites.models import Suite
from suites.services.catalogue import link_targets
from suites.services.freezing import repeated_targets
from suites.spec import SuiteSpec

MAX_TARGETS = 50
FILE_OPTIONS = ("encoding", "delimiter", "sheet")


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

    @contextmanager
    def _at(self, *path: str | int) -> Iterator[None]:
        try:
            yield
        except InvalidInput as error:
            self.problems += under(path, error.problems)
        except EvalsiteError as error:
            self.problems.append(Problem(str(error), path))

    def link(self, spec: SuiteSpec) -> None:
        suite = self._suite
        link_targets(suite, self._targets(spec))
        suite.judge = self._model(spec.judge, suite.judge, "judge")
        suite.embeddings = self._model(spec.embeddings, suite.embeddings, "embeddings")
        agents = [self._target(name, None, ("agents", at)) for at, name in enumerate(spec.agents)]
        suite.agents.set(filter(None, agents))
        existing, suite.dataset = suite.dataset, None
        with self._at("cases" if spec.dataset is None else "dataset"):
            suite.dataset = self.link_cases(spec, existing)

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
        self, written: str | TargetSpec | None, old: Target | None, key: str
    ) -> Target | None:
        if written is None:
            return None
        target = self._target(written, old if old and old.private else None, (key,))
        if target and target.protocol not in CHAT_PROTOCOLS:
            message = f"This must be a model, not an {target.get_protocol_display()} target."
            self.problems.append(Problem(message, (key,)))
        return target

    def _target(self, written: str | TargetSpec, own: Target | None, path: Path) -> Target | None:
        project = self._suite.project
        with self._at(*path):
            if isinstance(written, TargetSpec):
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
