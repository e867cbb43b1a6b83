"""A run's score for each value of a field of its cases."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from evalsite.errors import NotFound, suggest
from evalsite.jsontext import as_text
from runs.models import Run
from runs.results.analyses import remembered
from runs.results.cases import case_results, with_data
from runs.results.tally import moments_for, tidy, tidy_interval
from runs.results.trials import CaseResult

MOST_GROUPS = 50
_LONGEST_LABEL = 120


def breakdown(run: Run, target: int, field: str) -> dict[str, Any]:
    """The largest groups, lowest score first. A case counts once for each item of a list."""
    return remembered(
        [run], ["breakdown", target, field], dict, lambda: _work_out(run, target, field)
    )


def positions_with(run: Run, target: int, field: str, label: str) -> set[int]:
    return {case.position for case, labels in _labelled(run, target, field) if label in labels}


def _labelled(run: Run, target: int, field: str) -> Iterator[tuple[CaseResult, set[str]]]:
    names = [each.name for each in run.frozen.fields]
    if field not in names:
        raise NotFound(f"The run's cases have no field '{field}'.{suggest(field, names)}")
    for result, case in with_data(case_results(run, target)):
        values = [turn.get(field) for turn in case.turn_data()]
        items = (item for each in values for item in (each if isinstance(each, list) else [each]))
        labels = {as_text(item).strip()[:_LONGEST_LABEL] for item in items if item is not None}
        yield result, labels - {""} or {""}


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
