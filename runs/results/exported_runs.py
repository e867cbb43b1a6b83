"""A run that was exported as JSON Lines, read back to be the base of a comparison."""

import zlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from statistics import median
from typing import Any, Literal, Self

import msgspec

from evalsite.core.metrics.spec import SEPARATOR
from evalsite.core.snapshot import EDITION
from evalsite.core.summary import TrialCounts
from evalsite.errors import InvalidInput, Problem
from evalsite.jsontext import storable
from runs.models import Run
from runs.results.compared import Figures, Side, fingerprint
from runs.results.rules import Rules
from runs.results.tally import known_sum
from runs.results.trials import (
    HARNESS_ERROR,
    METRIC_ERROR,
    SCORED,
    TARGET_ERROR,
    CaseFolder,
    CaseResult,
    TrialRow,
)


class _Line(msgspec.Struct, gc=False):
    case: str
    target: str
    repeat: int
    status: Literal["scored", "target_error", "harness_error", "metric_error", "pending"]
    data: dict[str, Any]
    scores: dict[str, float | None]
    turns: list[dict[str, Any]] | None = None
    latency_ms: float | None = None
    cost: float | None = None
    edition: int | None = None
    # What it takes to score a line of an earlier edition again. Other lines drop it.
    request: int = 0
    turn: int = 0
    columns: dict[str, Any] | None = None
    warnings: list[str] | None = None

    def __post_init__(self) -> None:
        # A line that lacks these was not written by evalsite, and its scores are taken as given.
        if self.edition == EDITION or self.warnings is None:
            self.columns = None
        self.warnings = None


@dataclass
class _Case:
    turns: list[dict[str, Any]]
    repeats: dict[int, list[_Line]] = field(default_factory=lambda: defaultdict(list))


class ExportedRun:
    def __init__(self, name: str, lines: list[_Line]) -> None:
        self.name, self._lines = name, lines
        self.targets: dict[str, dict[str, _Case]] = defaultdict(dict)
        for line in lines:
            case = self.targets[line.target].setdefault(line.case, _Case(line.turns or [line.data]))
            case.repeats[line.repeat].append(line)

    @classmethod
    def read(cls, path: Path) -> Self:
        if not (lines := list(_read_lines(path))):
            raise InvalidInput(Problem("The file holds no results.", file=str(path)))
        return cls(storable(path.name), lines)

    @classmethod
    def unpack(cls, name: str, packed: bytes) -> Self:
        return cls(name, msgspec.json.decode(zlib.decompress(packed), type=list[_Line]))

    def pack(self) -> bytes:
        """Its cases and values, without the replies."""
        return zlib.compress(msgspec.json.encode(self._lines), level=1)

    def sides(self, run: Run) -> list[Side]:
        """A file holds values, not rules, so it is scored by those of the run that it meets."""
        if any(line.columns is not None for line in self._lines):
            self._regrade(run)
        rules = Rules(run.frozen)
        return [_FileSide(self.name, *target, rules) for target in self.targets.items()]

    def _regrade(self, run: Run) -> None:
        from runs.results import editions  # it loads all that scoring needs

        trials = [
            (name, case, lines)
            for cases in self.targets.values()
            for name, case in cases.items()
            for lines in case.repeats.values()
            if lines[0].columns is not None and lines[0].status in (SCORED, METRIC_ERROR)
        ]
        old = [editions.exported_trial(name, case.turns, lines) for name, case, lines in trials]
        regraded = editions.regrade_exported(old, run, self.name)
        for (_, _, lines), grades in zip(trials, regraded, strict=True):
            for index, line in enumerate(lines):
                line.scores = {
                    f"{grade.metric}{SEPARATOR}{output}": value
                    for grade in grades
                    if grade.step == index
                    for output, value in grade.outcome.values.items()
                }
                if any(grade.outcome.error for grade in grades):
                    line.status = "metric_error"
        for line in self._lines:
            line.columns = None


def _read_lines(path: Path) -> Iterator[_Line]:
    decode = msgspec.json.Decoder(_Line).decode
    hint = "A baseline file is what `evalsite export RUN --format jsonl` writes."
    number = None
    try:
        with path.open(encoding="utf-8-sig", newline="\n") as file:
            for number, text in enumerate(file, start=1):  # noqa: B007 (the error names it)
                if text.strip():
                    yield decode(text)
    except OSError as error:
        raise InvalidInput(Problem(f"{error.strerror}.", file=str(path))) from error
    except UnicodeDecodeError as error:
        raise InvalidInput(Problem(f"This is not UTF-8 text. {hint}", file=str(path))) from error
    except (msgspec.DecodeError, RecursionError) as error:
        raise InvalidInput(Problem(f"{error}. {hint}", file=str(path), line=number)) from error


class _FileSide:
    def __init__(self, file_name: str, target: str, cases: dict[str, _Case], rules: Rules) -> None:
        self.run: Run | None = None
        self.edition: int | None = EDITION
        self.fields_read: set[str] | None = None
        self.target, self.label, self._cases = target, f"{target} in {file_name}", cases
        self._trials = [steps for case in cases.values() for steps in case.repeats.values()]
        self.rules = rules
        self.output_keys = {key for line in chain(*self._trials) for key in line.scores}
        self._check_ranges(file_name)
        self.fields = {name for case in cases.values() for turn in case.turns for name in turn}

    def _check_ranges(self, file_name: str) -> None:
        bounded = {key for key, output in self.rules.outputs.items() if output.bounded}
        for line in chain(*self._trials):
            for key in bounded & line.scores.keys():
                if not 0 <= (value := line.scores[key] or 0) <= 1:
                    message = f"Case '{line.case}' has {key} = {value:g}, which is not from 0 to 1."
                    raise InvalidInput(Problem(message, file=file_name))

    def figures(self) -> Figures:
        statuses: list[str] = [steps[0].status for steps in self._trials]
        answered = [steps for steps in self._trials if steps[0].status in (SCORED, METRIC_ERROR)]
        cost = known_sum(line.cost for steps in answered for line in steps)
        latencies = [known_sum(line.latency_ms for line in steps) for steps in answered]
        errors = statuses.count(TARGET_ERROR)
        trials = TrialCounts(
            total=len(statuses),
            scored=statuses.count(SCORED),
            target_errors=errors,
            harness_errors=statuses.count(HARNESS_ERROR),
            metric_errors=statuses.count(METRIC_ERROR),
            pending=len(statuses) - len(answered) - errors,
            skipped=0,
        )
        return Figures(
            trials,
            unapplied_metrics=[],
            cost=cost / len(answered) if answered and cost is not None else None,
            latency_ms=median(latencies) if latencies and None not in latencies else None,
        )

    def cases(self, fields: list[str] | None) -> Iterator[CaseResult]:
        folder = CaseFolder(self.rules)
        for position, (name, case) in enumerate(self._cases.items()):
            mark = fingerprint(case.turns, fields or [])
            yield from folder.fold(
                [
                    TrialRow(position, 0, name, mark, steps[0].status, _mean_outputs(steps))
                    for steps in case.repeats.values()
                ]
            )


def _mean_outputs(steps: list[_Line]) -> str:
    values = defaultdict(list)
    for step in steps:
        for key, value in step.scores.items():
            if value is not None:
                values[key].append(value)
    return msgspec.json.encode({key: sum(v) / len(v) for key, v in values.items()}).decode()
