"""Where answers are labels: which was given for which, with each one's precision and recall."""

from collections import Counter
from typing import Annotated

from msgspec import Struct

from evalsite.core.metrics.spec import FrozenMetric
from evalsite.core.summary import about
from evalsite.jsontext import as_text
from runs.models import Run
from runs.results.analyses import remembered
from runs.results.answers import COST_OF_AN_ANSWER, actual_of, reference_of
from runs.results.steps import StepRecord, step_records
from runs.results.tally import tidy

MOST_LABELS = 20
_LONGEST_LABEL = 60
_METRICS = ("exact_match", "normalized_match", "choice")


class LabelRow(Struct):
    label: Annotated[str, about("The expected one.")]
    answered: Annotated[list[int], about("How often each label was given, in the rows' order.")]
    other: Annotated[int, about("Answers that are no label, or the right one in a wrong form.")]
    precision: float | None
    recall: float


class Confusion(Struct):
    metric: str
    rows: list[LabelRow]


def confusions(run: Run, target: int) -> list[Confusion]:
    """One for each metric that holds answers against 2 to 20 labels. Every repeat counts."""
    metrics = [each for each in run.frozen.metrics if each.type in _METRICS and not each.provider]
    if not metrics:
        return []
    return remembered(
        [run],
        ["confusions", target],
        list[Confusion],
        lambda: _work_out(run, target, metrics),
        cost=run.trials_total * COST_OF_AN_ANSWER,
    )


def _work_out(run: Run, target: int, metrics: list[FrozenMetric]) -> list[Confusion]:
    counts: dict[str, dict[str, Counter[str | None]]] = {each.name: {} for each in metrics}
    for record in step_records(run):
        for metric in metrics if record.trial.target == target else ():
            if metric.name in counts and (pair := _pair(record, metric)):
                rows = counts[metric.name]
                rows.setdefault(pair[0], Counter())[pair[1]] += 1
                if len(rows) > MOST_LABELS or len(pair[0]) > _LONGEST_LABEL:
                    del counts[metric.name]
        if not counts:
            break
    return [
        _matrix(name, rows)
        for name, rows in counts.items()
        if 2 <= len(rows) <= sum(each.total() for each in rows.values()) / run.repeats / 2
    ]


def _pair(record: StepRecord, metric: FrozenMetric) -> tuple[str, str | None] | None:
    """The expected label, and the answer, which is None if the metric passed it."""
    if not ((score := record.scores.get(metric.name)) and score.outputs):
        return None
    actual, expected = actual_of(record, metric), reference_of(record, metric)
    if metric.type == "choice":
        actual, expected = score.details.get("picked"), score.details.get("expected")
    if expected is None:
        return None
    given = "" if actual is None else _plain(as_text(actual))
    return as_text(expected), None if all(score.outputs.values()) else given


def _plain(text: str) -> str:
    return text.strip(" \n\t.!*`'\"").casefold()[: _LONGEST_LABEL + 1]


def _matrix(metric: str, counts: dict[str, Counter[str | None]]) -> Confusion:
    labels = sorted(counts, key=str.casefold)
    # Of labels that differ only in their form, the first takes the answers.
    firsts = {_plain(label): label for label in reversed(labels)}
    cells = [
        [
            counts[row][None] if row == column else counts[row][key] * (firsts[key] == column)
            for column, key in zip(labels, map(_plain, labels), strict=True)
        ]
        for row in labels
    ]
    rows = []
    for at, (label, own) in enumerate(zip(labels, cells, strict=True)):
        given, expected = sum(row[at] for row in cells), counts[label].total()
        precision = tidy(own[at] / given) if given else None
        rows.append(LabelRow(label, own, expected - sum(own), precision, tidy(own[at] / expected)))
    return Confusion(metric, rows)
