"""Turns the arguments of `evaluate` into a suite's document and a run's options."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path
from typing import Any, TypeAlias, TypedDict

from evalsite.core.cases.values import NAME_COLUMN
from evalsite.core.metrics.interface import JudgedMetric, Metric
from evalsite.errors import InvalidInput, Problem, suggest
from evalsite.python.functions import name_of
from evalsite.python.values import jsonable

FilePath: TypeAlias = str | os.PathLike[str]
Section: TypeAlias = Mapping[str, Any]
Target: TypeAlias = Callable[..., Any] | Section | str
MetricLike: TypeAlias = Callable[..., Any] | Metric | Section | str


class SuiteKeys(TypedDict, total=False):
    """As in a suite file."""

    description: str
    target: Target
    targets: Mapping[str, Target] | Sequence[Target]
    judge: Section | str
    embeddings: Section | str
    agents: Sequence[str]
    cases: FilePath | Iterable[Any]
    dataset: FilePath
    encoding: str
    delimiter: str
    sheet: str
    header: Sequence[str]
    fields: Sequence[Section]
    filter: Section | Sequence[Section]
    system: str | Section
    prompt: str | Section
    columns: Section
    requests: Sequence[Section]
    variants: Mapping[str, Section]
    tools: Sequence[Callable[..., Any] | Section]
    max_steps: int
    user: Section
    metrics: Sequence[MetricLike]
    score: Section
    run: Section
    # Keys of `score` and `run`.
    threshold: float | None
    repeats: int | None
    concurrency: int | None
    timeout: float | None
    retries: int | None


class RunKeys(TypedDict, total=False):
    """As the options of `evalsite run`."""

    run_name: str
    baseline: Any  # `latest`, `pinned`, a run's id, a report, or an exported file
    margin: float | None
    until_decided: bool
    race: bool
    limit: int | None
    case: str | Sequence[str]
    only: str | Sequence[str]  # the command's --target
    budget: float | None
    cache: bool
    overwrite: bool
    resume: Any  # `latest`, a run's id or a report
    retry: Any
    rescore: Any
    junit: FilePath | None
    markdown: FilePath | None
    project: str | None
    server: str | None
    api_key: str | None
    wait: float
    target_url: str | None
    target_key_env: str | None
    target_secret_env: Sequence[str]
    allow_env: Sequence[str]
    allow_command: Sequence[str]


class Options(SuiteKeys, RunKeys, total=False):
    pass


SECTION_OF = {"threshold": "score"}
SECTION_OF |= dict.fromkeys(("repeats", "concurrency", "timeout", "retries"), "run")


class InvalidArgument(InvalidInput, ValueError):
    """`evaluate` can't use what it was given. No function has been called."""


@dataclass
class Job:
    """`document` is the suite or, with a `file`, the sections that replace the file's."""

    file: str | None = None
    document: dict[str, Any] = field(default_factory=dict)
    options: dict[str, Any] = field(default_factory=dict)
    functions: dict[str, Any] = field(default_factory=dict)
    # What the caller wrote for a place in the document.
    argument_at: dict[tuple[str | int, ...], str] = field(default_factory=dict)

    def named(self, problem: Problem) -> Problem:
        """With the argument's name in place of the document's key, where the caller gave it."""
        for length in range(len(problem.path), 0, -1):
            if name := self.argument_at.get(problem.path[:length]):
                rest = problem.path[length:]
                return replace(problem, path=(name, *rest), file=None, line=None)
        return problem


def read_job(suite: FilePath, given: Mapping[str, Any]) -> Job:
    for key in given.keys() - Options.__annotations__.keys():
        hint = suggest(key, Options.__annotations__)
        raise TypeError(f"evaluate() got an unexpected keyword argument '{key}'.{hint}")
    given = {key: value for key, value in given.items() if value is not None}
    job = Job()
    if isinstance(suite, os.PathLike) or str(suite).lower().endswith((".yaml", ".yml", ".json")):
        job.file = str(Path(suite).absolute())
    elif isinstance(suite, str):
        job.document["name"], job.argument_at["name",] = suite, "name"
    else:
        raise _invalid("name", "The first argument is the suite's name, or its file's Path.")
    # The keys that stand at the top come last, and so win over their sections.
    for key, value in sorted(given.items(), key=lambda item: item[0] in SECTION_OF):
        if key in RunKeys.__annotations__:
            job.options[key] = _option(key, value)
        else:
            _add(job, key, value)
    return job


def _option(key: str, value: Any) -> Any:
    if key in ("baseline", "resume", "retry", "rescore"):
        value = "latest" if value is True else getattr(value, "id", value)
        return str(value) if value is not False else None
    return _json(value, key)


def _add(job: Job, key: str, value: Any) -> None:
    place: tuple[str, ...] = (key,)
    if key in SECTION_OF:
        place = (SECTION_OF[key], key)
        if isinstance(section := job.document.setdefault(place[0], {}), dict):
            section[key] = _json(value, key)
    elif key in ("cases", "dataset") and isinstance(value, str | os.PathLike):
        place = ("dataset",)
        is_here = isinstance(value, os.PathLike) or os.path.isfile(value)  # noqa: PTH113
        job.document["dataset"] = str(Path(value).absolute()) if is_here else value
    elif key in ("cases", "dataset"):
        place = ("cases",)
        job.document["cases"] = _cases(value, key)
    elif key == "target":
        job.document[key] = _target(job, value, place, None)
    elif key == "targets":
        job.document[key] = _targets(job, value)
    elif key == "tools":
        job.document[key] = _tools(job, value, place)
    elif key == "variants" and isinstance(value, Mapping):
        job.document[key] = {name: _variant(job, name, each) for name, each in value.items()}
    elif key == "metrics":
        job.document[key] = _metrics(job, value)
    else:
        job.document[key] = _json(value, key)
    job.argument_at[place] = key


def _cases(cases: Any, key: str) -> list[Any]:
    if hasattr(cases, "to_dicts"):  # Polars
        cases = cases.to_dicts()
    elif hasattr(cases, "iterrows"):  # pandas
        cases = cases.to_dict("records")
    elif isinstance(cases, Mapping):
        hint = f" If it has splits, choose one of: {', '.join(map(str, cases))}."
        raise _invalid(key, f"Give a list of cases, not one mapping.{hint[:300]}")
    elif not isinstance(cases, Iterable):
        raise _invalid(key, "Give a file's path, a stored name, an iterable or a DataFrame.")
    listed = [_json(case, key, index) for index, case in enumerate(cases)]
    if not listed:
        raise _invalid(key, "There is no case. A generator can be gone through only once.")
    named = (each for each in listed if isinstance(each, dict) and NAME_COLUMN not in each)
    names = Counter(str(each["name"]) for each in named if each.get("name") is not None)
    if repeated := next((name for name, times in names.items() if times > 1), None):
        raise _invalid(
            key,
            f"Several cases have the `name` '{repeated}', which tells cases apart. If it is a "
            f"field, rename it, or give each case a `{NAME_COLUMN}`.",
        )
    return listed


def _targets(job: Job, targets: Any) -> list[Any]:
    if isinstance(targets, Mapping):
        named: list[tuple[str | None, Any]] = [(str(k), each) for k, each in targets.items()]
    else:
        named = [(None, each) for each in _listed(targets)]
    written = []
    for index, (name, target) in enumerate(named):
        if name is not None:
            job.argument_at["targets", index] = f"targets[{name!r}]"
        if isinstance(target, str) and name not in (None, target):
            raise _invalid("targets", f"The stored target '{target}' can't be named '{name}'.")
        written.append(_target(job, target, ("targets", index), name))
    return written


def _target(job: Job, target: Any, place: tuple[str | int, ...], name: str | None) -> Any:
    if isinstance(target, str):
        return target
    written = _as_mapping(target, place, "a function, a mapping or a stored target's name")
    if name is not None:
        written["name"] = name
    if not isinstance(function := written.get("python", ""), str):
        written.setdefault("name", name_of(function))
        reference = "<target>" if place == ("target",) else f"<targets.{written['name']}>"
        _keep_function(job, written, reference, place)
    return _json(written, *place)


def _variant(job: Job, name: str, variant: Any) -> Any:
    if isinstance(variant, Mapping) and variant.get("tools"):
        variant = {**variant, "tools": _tools(job, variant["tools"], ("variants", name, "tools"))}
    return _json(variant, "variants", name)


def _tools(job: Job, tools: Any, at: tuple[str, ...]) -> list[Any]:
    listed = []
    for index, tool in enumerate(_listed(tools)):
        written = _as_mapping(tool, (*at, index), "a function or a mapping")
        if not isinstance(function := written.get("python", ""), str):
            written.setdefault("name", name_of(function))
            _keep_function(job, written, f"<{_dotted(at)}.{written['name']}>", (*at, index))
        listed.append(_json(written, *at, index))
    return listed


def _metrics(job: Job, metrics: Any) -> list[Any]:
    listed: list[dict[str, Any]] = []
    for index, metric in enumerate(_listed(metrics)):
        place, kinds = ("metrics", index), "a type's id, a mapping, a function or a Metric"
        written: dict[str, Any]
        written = {"type": metric} if isinstance(metric, str) else _as_mapping(metric, place, kinds)
        if not isinstance(function := written.get("python", ""), str):
            if "name" not in written:
                written["name"] = _free_name(name_of(function), listed)
            if isinstance(function, JudgedMetric) and function.model:
                written["config"] = {"model": function.model}
            _keep_function(job, written, f"<metrics.{written['name']}>", place)
        listed.append(_json(written, *place))
    return listed


def _free_name(name: str, metrics: list[dict[str, Any]]) -> str:
    """Lambdas all have one name."""
    taken = {each.get("name") or each.get("type") for each in metrics}
    names = (name if number == 1 else f"{name}_{number}" for number in count(1))
    return next(each for each in names if each not in taken)


def _keep_function(
    job: Job, written: dict[str, Any], reference: str, place: tuple[str | int, ...]
) -> None:
    job.functions[reference], written["python"] = written["python"], reference
    job.argument_at[(*place, "python")] = job.argument_at.get(place) or _dotted(place)


def _as_mapping(given: Any, place: tuple[str | int, ...], kinds: str) -> dict[str, Any]:
    if isinstance(given, Mapping):
        return dict(given)
    if callable(given) or isinstance(given, Metric):
        return {"python": given}
    raise _invalid(_dotted(place), f"Give {kinds}, not a {type(given).__name__}.")


def _listed(given: Any) -> list[Any]:
    if isinstance(given, str | Mapping) or not isinstance(given, Iterable):
        return [given]
    return list(given)


def _json(value: Any, *place: str | int) -> Any:
    try:
        return jsonable(value)
    except TypeError as error:
        raise _invalid(_dotted(place), f"It can't be stored: {error}.") from None


def _dotted(place: tuple[str | int, ...]) -> str:
    return Problem("", place).dotted_path


def _invalid(argument: str, message: str) -> InvalidArgument:
    return InvalidArgument(Problem(message, (argument,)))
