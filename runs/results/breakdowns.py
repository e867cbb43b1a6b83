"""A run's score for each value of a field, of a response column or of a judge's label."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from evalsite.core.metrics.spec import SEPARATOR, FrozenMetric
from evalsite.errors import NotFound, suggest
from runs.models import Run
from runs.results.analyses import remembered
from runs.results.answers import COST_OF_AN_ANSWER, answers
from runs.results.cases import case_results, labels_of, with_data
from runs.results.steps import StepRecord
from runs.results.tally import moments_for, tidy, tidy_interval
from runs.results.trials import CaseResult

MOST_GROUPS = 50
# Before a column's name, where a field has the same.
RESPONSE = "response."


def ways_to_group(run: Run) -> dict[str, list[str]]:
    """By kind. A field that the suite does not read is likelier to be a topic, so it is first."""
    snapshot = run.frozen
    fields = sorted((each.name for each in snapshot.fields), key=snapshot.fields_read.__contains__)
    read = (each.source.response for metric in snapshot.metrics for each in metric.inputs.values())
    columns = dict.fromkeys([*snapshot.columns, *(name for name in read if isinstance(name, str))])
    return {
        "Fields": fields,
        "Response columns": [RESPONSE * (name in fields) + name for name in columns],
        "Judges' labels": [each.key(name) for each in snapshot.metrics for name in _labels(each)],
    }


def _labels(metric: FrozenMetric) -> list[str]:
    if metric.type != "llm_judge" or not (schema := metric.config.get("schema")):
        return []
    from evalsite.core.metrics.judging.llm_judge import labels_in

    return list(labels_in(schema))


def breakdown(run: Run, target: int, field: str) -> dict[str, Any]:
    """The largest groups, lowest score first. A case counts once for each item of a list."""
    question, cost = ["breakdown", target, field], _cost(run, field)
    return remembered([run], question, dict, lambda: _work_out(run, target, field), cost=cost)


def positions_with(run: Run, target: int, field: str, label: str) -> set[int]:
    def work_out() -> list[int]:
        return [case.position for case, labels in _labelled(run, target, field) if label in labels]

    question = ["positions", target, field, label]
    return set(remembered([run], question, list[int], work_out, cost=_cost(run, field)))


def _cost(run: Run, field: str) -> int:
    """Refuses a name that the run lacks."""
    if any(each.name == field for each in run.frozen.fields):
        return run.trials_total
    names = [name for each in ways_to_group(run).values() for name in each]
    if field not in names and field.removeprefix(RESPONSE) not in run.frozen.columns:
        raise NotFound(f"The run has no field, column or label '{field}'.{suggest(field, names)}")
    return run.cases_selected * COST_OF_AN_ANSWER


def _labelled(run: Run, target: int, field: str) -> Iterator[tuple[CaseResult, set[str]]]:
    if any(each.name == field for each in run.frozen.fields):
        for result, case in with_data(case_results(run, target)):
            yield result, labels_of(turn.get(field) for turn in case.turn_data())
        return
    for answer in answers(run, target):
        yield answer.case, labels_of(_answered(record, field) for record in answer.records)


def _answered(record: StepRecord, name: str) -> Any:
    metric, _, label = name.rpartition(SEPARATOR)
    if score := record.scores.get(metric):
        return (score.details.get("answer") or {}).get(label)
    return record.step.columns.get(name, record.step.columns.get(name.removeprefix(RESPONSE)))


def _work_out(run: Run, target: int, field: str) -> dict[str, Any]:
    sizes = Counter(label for _, labels in _labelled(run, target, field) for label in labels)
    largest = dict(sizes.most_common(MOST_GROUPS))
    moments = {
        label: moments_for(stopped_early=bool(run.early_stop or run.dropped)) for label in largest
    }
    failing: Counter[str] = Counter()
    for case, labels in _labelled(run, target, field):
        for label in labels & moments.keys():
            failing[label] += case.failing
            moments[label].add({case.score: 1})
    groups: list[dict[str, Any]] = [
        {
            "value": label,
            "cases": sizes[label],
            "failing": failing[label],
            "score": tidy(each.mean),
            "interval": tidy_interval(each.interval()),
        }
        for label, each in moments.items()
    ]
    groups.sort(key=lambda group: (group["score"] is None, group["score"] or 0, group["value"]))
    return {"field": field, "values": len(sizes), "groups": groups}


def topic_fields(run: Run, target: int, most_values: int = 20) -> list[str]:
    """The fields that sort the cases into a few groups."""
    seen: dict[str, set[str]] = {each.name: set() for each in run.frozen.fields}
    for _, case in with_data(case_results(run, target)):
        for name in list(seen):
            seen[name] |= labels_of(turn.get(name) for turn in case.turn_data())
            if len(seen[name]) > min(most_values, run.cases_selected // 2):
                del seen[name]
        if not seen:
            break
    return [name for name, values in seen.items() if len(values) > 1]
