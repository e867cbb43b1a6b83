"""A run's failing cases in groups: by what the stored replies show, and by a judge's causes."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import Annotated, Any

from msgspec import Struct

from evalsite.core.metrics.interface import NotScorable
from evalsite.core.metrics.spec import FrozenMetric
from evalsite.core.summary import Document, Id, about
from evalsite.jsontext import as_text
from runs.models import Run, Score, Trial
from runs.results.analyses import remembered
from runs.results.answers import COST_OF_AN_ANSWER, Answer, actual_of, answers, reference_of
from runs.results.models import CaseCause, Explanation
from runs.results.rules import Rules
from runs.results.steps import StepRecord
from runs.results.tally import own_summary

EXAMPLES = 3
MOST_GROUPS = 30
# A case is in the first of these that fits it, or else under each thing that it failed.
_PLAIN = {
    "error": "The call failed",
    "refused": "Refused",
    "cut_off": "Cut off",
    "empty": "Empty answer",
    "not_json": "Not JSON",
    "form": "Right but for its form",
}
_NAMED = {
    "tool": "Did not call {}",
    "check": "Failed the check {}",
    "metric": "Failed the metric {}",
}
_UNFITTED = "cause:none"
_WHOLE_TEXT_METRICS = ("exact_match", "normalized_match")
_LEAD_IN = re.compile(r"\A\W*(?:the |my )?(?:final |correct )?answer(?: is|\W*:)", re.IGNORECASE)


class Example(Struct):
    position: int
    name: str
    preview: str


class FailureGroup(Struct, kw_only=True):
    key: Annotated[str, about("For `failure=`, which filters the run's cases.")]
    title: str
    cases: int
    examples: list[Example]
    before: Annotated[
        int | None, about("In the base, if one was asked for and has such groups.")
    ] = None
    cause: Annotated[Id | None, about("If a judge named it.")] = None
    description: str = ""


class Explained(Struct):
    judge: str
    cases: Annotated[int, about("The failing cases that the judge has read.")]
    cost: float | None
    is_active: bool
    error: str | None


class Failures(Document):
    failing: int
    groups: Annotated[list[FailureGroup], about("Known with no model. The largest first.")]
    causes: Annotated[list[FailureGroup], about("A model's opinion, which enters no score.")]
    explained: Explained | None


def failures(run: Run, target: int, base: tuple[Run, int] | None = None) -> Failures:
    """With a `base`, each group also has its size there."""
    failing = own_summary(run).targets[target].cases.failing
    groups = [
        _group(run, target, key, _title(key), positions)
        for key, positions in _largest(known_groups(run, target))
    ]
    explanation = Explanation.objects.filter(run=run, target=target).first()
    causes, explained = [], None
    if explanation:
        assigned = _assigned(explanation)
        named = {f"cause:{each.pk}": each for each in run.suite.causes.all()}
        for key, positions in _largest(assigned):
            cause = named.get(key)
            group = _group(run, target, key, cause.name if cause else "No cause fits", positions)
            if cause:
                group.cause, group.description = str(cause.pk), cause.description
            causes.append(group)
        causes.sort(key=lambda each: each.cause is None)
        explained = Explained(
            explanation.judge["name"],
            sum(map(len, assigned.values())),
            explanation.cost,
            explanation.is_active,
            explanation.error or None,
        )
    found = Failures(failing, groups, causes, explained)
    if base:
        _add_sizes_before(found, failures(*base))
    return found


def _add_sizes_before(found: Failures, base: Failures) -> None:
    """A half-read run would look better than it is, so causes are counted only once all are."""
    lists = [(found.groups, base.groups)]
    if all(
        not f.failing or (f.explained and f.explained.cases >= f.failing) for f in (found, base)
    ):
        lists.append((found.causes, base.causes))
    for now, before in lists:
        earlier = {each.key: each for each in before}
        # A cause that was named later may hide among the base's cases that none fitted.
        absent = None if _UNFITTED in earlier else 0
        for group in now:
            group.before = earlier.pop(group.key).cases if group.key in earlier else absent
        for gone in earlier.values():
            gone.before, gone.cases, gone.examples = gone.cases, 0, []
            now.append(gone)
        now.sort(key=lambda each: -abs(each.cases - (each.before or 0)))


def positions_in(run: Run, target: int, key: str) -> set[int]:
    if not key.startswith("cause:"):
        return set(known_groups(run, target).get(key, ()))
    explanation = Explanation.objects.filter(run=run, target=target).first()
    return set(_assigned(explanation).get(key, ())) if explanation else set()


def title_of(run: Run, key: str) -> str:
    if not key.startswith("cause:"):
        return _title(key)
    names = {f"cause:{each.pk}": each.name for each in run.suite.causes.all()}
    return names.get(key, "No cause fits")


def _title(key: str) -> str:
    kind, _, name = key.partition(":")
    return _PLAIN.get(key) or _NAMED.get(kind, "{}").format(name or key)


def _largest(groups: dict[str, list[int]]) -> list[tuple[str, list[int]]]:
    return sorted(groups.items(), key=lambda each: -len(each[1]))[:MOST_GROUPS]


def _assigned(explanation: Explanation) -> dict[str, list[int]]:
    groups = defaultdict(list)
    rows = CaseCause.objects.filter(explanation=explanation).order_by("position")
    for position, cause_id in rows.values_list("position", "cause"):
        groups[f"cause:{cause_id}" if cause_id else _UNFITTED].append(position)
    return groups


def _group(run: Run, target: int, key: str, title: str, positions: list[int]) -> FailureGroup:
    examples = [
        Example(each.case.position, each.case.name, each.preview)
        for each in answers(run, target, "failing", only=set(positions[:EXAMPLES]))
    ]
    return FailureGroup(key=key, title=title, cases=len(positions), examples=examples)


def known_groups(run: Run, target: int) -> dict[str, list[int]]:
    def work_out() -> dict[str, list[int]]:
        groups, sorter = defaultdict(list), _Sorter(run)
        for answer in answers(run, target, "failing"):
            for key in sorter.keys_of(answer):
                groups[key].append(answer.case.position)
        return dict(groups)

    cost = own_summary(run).targets[target].cases.failing * COST_OF_AN_ANSWER
    return remembered([run], ["failures", target], dict, work_out, cost=cost)


class _Sorter:
    def __init__(self, run: Run) -> None:
        self._rules = Rules(run.frozen)
        self._metrics = {each.name: each for each in run.frozen.metrics}

    def keys_of(self, answer: Answer) -> list[str]:
        if answer.trial.status in Trial.UNANSWERED:
            return ["error"]
        failed = [
            (record, self._metrics[name], score)
            for record in answer.records
            for name, score in record.scores.items()
            if self._has_failed(name, score)
        ]
        steps = [record.step for record, _, _ in failed]
        plain = {
            "refused": lambda: any(each.refused for each in steps),
            "cut_off": lambda: any(each.cut_off for each in steps),
            "empty": lambda: any(_is_empty(record, metric) for record, metric, _ in failed),
            "not_json": lambda: any(_is_not_json(score) for _, _, score in failed),
            "form": lambda: failed and all(_is_form(record, each) for record, each, _ in failed),
        }
        if key := next((key for key, fits in plain.items() if fits()), None):
            return [key]
        return list(dict.fromkeys(key for each in failed for key in _named(answer, *each)))

    def _has_failed(self, name: str, score: Score) -> bool:
        rules, metric = self._rules, self._metrics[name]
        counted = {rules.keys[column] for column in rules.counted.get(name, ())}
        return any(
            key in counted and rules.output_result(key, value) == "failed"
            for key, value in ((metric.key(output), x) for output, x in score.outputs.items())
        )


def _is_empty(record: StepRecord, metric: FrozenMetric) -> bool:
    read = (each.source.response for each in metric.inputs.values())
    values = map(record.step.columns.get, ("answer", "tool_calls", *filter(None, read)))
    return all(each in (None, []) or not as_text(each).strip() for each in values)


def _is_not_json(score: Score) -> bool:
    return any(
        each.get("valid_json") == 0 or str(each.get("reason")).startswith("Not JSON")
        for each in (score.outputs, score.details, *_checks(score))
    )


def _checks(score: Score) -> list[dict[str, Any]]:
    """A function's details may hold anything under that name."""
    lines = score.details.get("checks")
    return [e for e in lines if isinstance(e, dict) and "check" in e] if type(lines) is list else []


def _is_form(record: StepRecord, metric: FrozenMetric) -> bool:
    from evalsite.core.metrics.rules.text import NormalizedMatch

    actual, expected = actual_of(record, metric), reference_of(record, metric)
    if metric.type not in _WHOLE_TEXT_METRICS or actual is None or expected is None:
        return False
    said, wanted = _LEAD_IN.sub("", as_text(actual)), as_text(expected)
    if len(said) > 2 * len(wanted) + 100:
        return False
    found: Any = NormalizedMatch().score(actual=said, ground_truth=wanted)
    return bool(found["normalized_match"])


def _named(answer: Answer, record: StepRecord, metric: FrozenMetric, score: Score) -> list[str]:
    checks = [f"check:{each['check']}" for each in _checks(score) if not each.get("passed")]
    tools = [f"tool:{name}" for name in _missed_tools(answer, record, metric)]
    return checks or tools or [f"metric:{metric.name}"]


def _missed_tools(answer: Answer, record: StepRecord, metric: FrozenMetric) -> Iterator[str]:
    from evalsite.core.metrics.rules.call_shapes import read_calls

    if "tools_called" not in metric.inputs or metric.judged:
        return
    is_of_all = metric.type == "trajectory" or metric.scope == "conversation"
    with suppress(NotScorable):
        made = (
            r.step.columns.get("tool_calls") for r in (answer.records if is_of_all else [record])
        )
        called = {call.name for each in made for call in read_calls(each or [], is_reference=False)}
        expected = read_calls(reference_of(record, metric) or [], is_reference=True)
        yield from (call.name for call in expected if call.name not in called)
