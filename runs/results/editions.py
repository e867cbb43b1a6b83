"""Holds runs that were scored under different editions of the rules to today's.

Otherwise a metric that was corrected would show as a change in the model. Rule-based metrics score
the stored replies again, in memory. A judge's verdict stands if the judge would be given the same
today; if not, the runs can't be compared until the old one is rescored.
"""

import asyncio
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, islice
from operator import attrgetter
from typing import Any

from msgspec import UNSET, to_builtins
from msgspec.structs import replace

from datasets.services import load_cases, read_file
from evalsite.core.cases.values import CaseValue, Values
from evalsite.core.grading import Graded, Grader
from evalsite.core.metric_inputs import StepView
from evalsite.core.metrics.interface import NotScorable
from evalsite.core.metrics.spec import SEPARATOR, FrozenMetric, Outcome
from evalsite.core.playing import Player
from evalsite.core.protocols.reasoning import split_reasoning
from evalsite.core.snapshot import EDITION, Snapshot
from evalsite.core.spec import column_origins
from evalsite.core.transcript import PlayedStep
from evalsite.errors import Conflict, InvalidInput, Problem
from evalsite.jsontext import to_json
from runs.models import Run, Trial
from runs.records import fingerprint, stored_grade, stored_steps, trial_scores
from runs.results.cases import with_data
from runs.results.compared import RunSide, Side, refingerprinted
from runs.results.rules import Rules
from runs.results.steps import records_of
from runs.results.trials import METRIC_ERROR, SCORED, CaseFolder, CaseResult, TrialRow, stretches
from suites.services.grading import open_grader

_TRIALS_AT_A_TIME = 100
_LAST_ALONE = "request.last"
_ATTACHMENT = re.compile(r'"type":"(?:input_)?(?:image|file|document|audio)')
_PYTHON_LIST = re.compile(r"\s*(?:array\()?[\[(]\s*'")


class NeedsRescoring(Conflict):
    """A judge's stored verdict rests on the old rules."""

    def __init__(self, metric: str) -> None:
        super().__init__(
            f"an earlier version scored it, and today '{metric}' would be judged differently"
        )


@dataclass
class OldTrial:
    case: CaseValue
    steps: list[PlayedStep]
    grades: list[Graded]


class Regrader:
    """Scores the trials of `old` as today's rules would. `today` is the run that it meets."""

    def __init__(self, old: Snapshot, today: Snapshot) -> None:
        self._old = {metric.name: metric for metric in old.metrics}
        self.snapshot = replace(old, metrics=[_as_today(m, old, today) for m in old.metrics])
        self._rule_based = replace(old, metrics=[m for m in self.snapshot.metrics if not m.judged])

    def grades(self, trials: list[OldTrial], today: list[OldTrial]) -> list[list[Graded]]:
        """`today` has the same trials, with their cases and replies as they are read today."""
        judged = [self._judged(*pair) for pair in zip(trials, today, strict=True)]
        graded = asyncio.run(self._grade(open_grader(self._rule_based), today))
        return [kept + new for kept, new in zip(judged, graded, strict=True)]

    async def _grade(self, grader: Grader, trials: list[OldTrial]) -> list[list[Graded]]:
        async with grader:
            return [await grader.grade(each.case, each.steps) for each in trials]

    def _judged(self, old: OldTrial, today: OldTrial) -> list[Graded]:
        kept = []
        for metric in (each for each in self.snapshot.metrics if each.judged):
            grades = [grade for grade in old.grades if grade.metric == metric.name]
            if metric.condition != self._old[metric.name].condition:
                last = len(self.snapshot.requests) - 1
                grades = [grade for grade in grades if old.steps[grade.step].request == last]
            if not all(self._stands(metric, grade, old, today) for grade in grades):
                raise NeedsRescoring(metric.name)
            kept += grades
        return kept

    def _stands(self, metric: FrozenMetric, grade: Graded, old: OldTrial, today: OldTrial) -> bool:
        if grade.outcome.error:
            return metric.type != "ragas.answer_relevancy"  # a negative cosine is now 0
        then, now = (
            StepView(each.case, each.steps, grade.step, self.snapshot.requests)
            for each in (old, today)
        )
        if _ATTACHMENT.search(to_json(then.step.messages)) or _reads_a_python_list(metric, then):
            return False
        # A file has no requests, so what is read from them can't be compared.
        inputs = {
            name: each
            for name, each in metric.inputs.items()
            if then.step.messages or each.source.response not in ("prompt", "conversation")
        }
        try:
            known = replace(metric, inputs=inputs)
            return then.inputs_for(known) == now.inputs_for(known)
        except NotScorable:
            return False


def _as_today(metric: FrozenMetric, old: Snapshot, today: Snapshot) -> FrozenMetric:
    """Today's metric of that name, if it can read the old run. Only its condition, for a judge."""
    same = (each for each in today.metrics if (each.name, each.type) == (metric.name, metric.type))
    if (new := next(same, None)) is None:
        return metric
    if metric.judged or new.judged:
        is_last_alone = metric.condition is None and new.condition == _LAST_ALONE
        return replace(metric, condition=new.condition) if is_last_alone else metric
    fields, columns = [each.name for each in old.fields], column_origins(old.requests)
    can_read = _within(new.bound_fields, fields) and _within(
        new.bound_columns, [*columns, *metric.bound_columns]
    )
    keys = ([output.name for output in each.outputs] for each in (metric, new))
    is_alike = next(keys) == next(keys) and len(old.requests) == len(today.requests)
    return new if can_read and is_alike else metric


def _within(names: list[str], known: Collection[str]) -> bool:
    return all(name in known for name in names)


def _reads_a_python_list(metric: FrozenMetric, view: StepView) -> bool:
    """The first edition took such a list for one text."""
    for source in (
        each.source for each in metric.inputs.values() if each.kind in ("texts", "list")
    ):
        value: Any = source.constant
        if source.data is not UNSET:
            value = view.data.get(source.data)
        elif source.response is not UNSET:
            value = view.step.columns.get(source.response)
        if isinstance(value, str) and _PYTHON_LIST.match(value):
            return True
    return False


def case_ids_of(run: Run) -> dict[str, int]:
    slices = run.slices.values_list("case_ids", flat=True)
    return {case.name: case.id for ids in list(slices) for case in load_cases(ids)}


def spelled_as(cases: list[CaseValue], ids: dict[str, int]) -> list[CaseValue]:
    """The first edition kept 19.90 as 19.9. `ids` are the same cases in a later run, by name."""
    later = {case.name: case for case in load_cases([ids[c.name] for c in cases if c.name in ids])}
    return [
        replace(case, spellings=case.spellings or later.get(case.name, case).spellings)
        for case in cases
    ]


class RegradedSide(RunSide):
    def __init__(self, side: RunSide, other: Side) -> None:
        super().__init__(side.run, side.index)
        self._other = other.run
        self._regrader = Regrader(side.run.frozen, (other.run or side.run).frozen)
        self.rules = Rules(self._regrader.snapshot)
        self.snapshot = self.snapshot | {"metrics": to_builtins(self._regrader.snapshot.metrics)}
        self.edition = EDITION

    def cases(self, fields: list[str] | None) -> Iterator[CaseResult]:
        folder = CaseFolder(self.rules)
        results = (
            case
            for by_target in stretches(self.run)
            for case in folder.fold(self._regraded(by_target[self.index]))
        )
        return self._respelt(results) if fields is None else refingerprinted(results, fields)

    def _respelt(self, results: Iterator[CaseResult]) -> Iterator[CaseResult]:
        """A case that has only got its spelling back is the same case."""
        found = with_data(results)
        while batch := list(islice(found, _TRIALS_AT_A_TIME)):
            cases = spelled_as([case for _, case in batch], self._later_cases)
            for (result, _), case in zip(batch, cases, strict=True):
                result.fingerprint = fingerprint(case, self.run.frozen.fields_read)
                yield result

    @cached_property
    def _later_cases(self) -> dict[str, int]:
        return case_ids_of(self._other) if self._other else {}

    def _regraded(self, rows: list[TrialRow]) -> list[TrialRow]:
        if not rows:
            return rows
        first = self.run.trial_number(rows[0].position, 0, 0)
        after = self.run.trial_number(rows[-1].position + 1, 0, 0)
        stored = self.run.trials.filter(target=self.index, number__range=(first, after - 1))
        trials = list(stored.order_by("number"))
        scored = [trial for trial in trials if trial.status in (SCORED, METRIC_ERROR)]
        changes: dict[int, dict[str, Any]] = {}
        for start in range(0, len(scored), _TRIALS_AT_A_TIME):
            batch = scored[start : start + _TRIALS_AT_A_TIME]
            for trial, grades in zip(batch, self._grades(batch), strict=True):
                scoring = trial_scores(grades)
                changes[trial.id] = {"status": scoring.status, "outputs": scoring.outputs}
        return [
            row._replace(**changes.get(trial.id, {}))
            for row, trial in zip(rows, trials, strict=False)
        ]

    def _grades(self, trials: list[Trial]) -> list[list[Graded]]:
        try:
            old = list(self._stored(trials))
            frozen = self.run.frozen
            players = [Player(frozen, read_file, each) for each in range(len(frozen.targets))]
            cases = spelled_as([each.case for each in old], self._later_cases)
            today = [
                OldTrial(case, players[trial.target].reread(t.steps), [])
                for case, t, trial in zip(cases, old, trials, strict=True)
            ]
            return self._regrader.grades(old, today)
        except NeedsRescoring as why:
            run = self.run.short_id
            raise Conflict(
                f"The runs can't be compared until run {run} is rescored: {why}. "
                f"Use `evalsite rescore {run}`, and compare with the new run."
            ) from None

    def _stored(self, trials: list[Trial]) -> Iterator[OldTrial]:
        for _, own in groupby(records_of(self.run, trials, payloads=True), attrgetter("trial.id")):
            records = list(own)
            grades = [stored_grade(score) for each in records for score in each.scores.values()]
            steps = stored_steps((each.step for each in records), self.run.frozen, self.index)
            yield OldTrial(records[0].case, steps, grades)


def exported_trial(name: str, turns: list[Values], lines: list[Any]) -> OldTrial:
    """From the lines of a baseline file."""
    steps, grades = [], []
    for index, line in enumerate(lines):
        facts = {key: getattr(line, key) for key in ("request", "turn", "columns", "latency_ms")}
        steps.append(PlayedStep(**facts))
        for key, value in line.scores.items():
            metric, _, output = key.partition(SEPARATOR)
            grades.append(Graded(index, metric, Outcome(values={output: value})))
    case = CaseValue(0, name, turns[0], turns if len(turns) > 1 else None)
    return OldTrial(case, steps, grades)


def regrade_exported(old: list[OldTrial], run: Run, file: str) -> list[list[Graded]]:
    """A file has no snapshot, so it is taken to have had the metrics of the run that it meets."""
    names = {grade.metric for trial in old for grade in trial.grades}
    # The run's conditions may leave out what was judged then: the earlier requests of a chain.
    metrics = [
        replace(each, condition=None) if each.condition == _LAST_ALONE else each
        for each in run.frozen.metrics
        if each.name in names
    ]
    cases = spelled_as([trial.case for trial in old], case_ids_of(run))
    today = [
        OldTrial(case, list(map(_without_reasoning, trial.steps)), [])
        for case, trial in zip(cases, old, strict=True)
    ]
    try:
        return Regrader(replace(run.frozen, metrics=metrics), run.frozen).grades(old, today)
    except NeedsRescoring as why:
        message = f"This can't be a baseline: {why}. Rescore its run, and export that."
        raise InvalidInput(Problem(message, file=file)) from None


def _without_reasoning(step: PlayedStep) -> PlayedStep:
    if not isinstance(answer := step.columns.get("answer"), str):
        return step
    return replace(step, columns=step.columns | {"answer": split_reasoning(answer).answer})


def regraded(side: Side, other: Side) -> Side:
    if isinstance(side, RunSide) and side.edition != EDITION:
        return RegradedSide(side, other)
    return side
