"""Each case's telling trial, with its steps and scores: the repeat that did worst."""

from collections.abc import Collection, Iterator
from itertools import groupby, islice
from operator import attrgetter
from typing import Any, NamedTuple

from msgspec import UNSET

from evalsite.core.metrics.inputs import is_reference
from evalsite.core.metrics.spec import FrozenMetric, Source
from evalsite.jsontext import as_text, storable
from runs.models import Run, Trial
from runs.records import PREVIEW_LENGTH
from runs.results.cases import case_results
from runs.results.rules import Rules
from runs.results.steps import StepRecord, records_of
from runs.results.trials import CaseResult, trials_at
from runs.results.turns import answer_of, worst_repeat

# Reading one takes as long as reading this many trials' results.
COST_OF_AN_ANSWER = 20
_TRIALS_AT_A_TIME = 500


class Answer(NamedTuple):
    case: CaseResult
    records: list[StepRecord]
    shown: StepRecord  # the first step that failed, or else the last

    @property
    def trial(self) -> Trial:
        return self.shown.trial

    @property
    def text(self) -> str:
        return storable(as_text(answer_of(self.shown.step)) or self.trial.error)

    @property
    def preview(self) -> str:
        return self.text[:PREVIEW_LENGTH]


def answers(
    run: Run, target: int, kind: str = "all", only: Collection[int] | None = None
) -> Iterator[Answer]:
    """In the run's order. `only` are positions."""
    rules, cases = Rules(run.frozen), case_results(run, target, kind)
    if only is not None:
        cases = islice((each for each in cases if each.position in only), len(only))
    while batch := list(islice(cases, max(1, _TRIALS_AT_A_TIME // run.repeats))):
        by_position = {case.position: case for case in batch}
        repeats = groupby(trials_at(run, target, by_position), attrgetter("position"))
        worst = [worst_repeat(each, rules) for _, each in repeats]
        stored = records_of(run, worst, payloads=False)
        for position, own in groupby(stored, attrgetter("trial.position")):
            records = list(own)
            failed = (each for each in records if rules.passes(rules.values(each.values)) is False)
            yield Answer(by_position[position], records, next(failed, records[-1]))


def actual_of(record: StepRecord, metric: FrozenMetric) -> Any:
    """None if an expression gives it."""
    found = metric.inputs.get("actual") or metric.inputs.get("actual_output")
    return _value(record, found.source) if found else None


def reference_of(record: StepRecord, metric: FrozenMetric) -> Any:
    """As the user wrote it. None if it has none, or an expression gives it."""
    sources = (each.source for name, each in metric.inputs.items() if is_reference(name))
    return next((_value(record, each) for each in sources), None)


def _value(record: StepRecord, source: Source) -> Any:
    if source.data is not UNSET:
        value = record.data.get(source.data)
        return record.case.spelling_of(source.data, value) or value
    if source.response is not UNSET:
        return record.step.columns.get(source.response)
    return None if source.constant is UNSET else source.written or source.constant
