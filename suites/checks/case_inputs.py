"""Whether the cases' lists and tool calls can be read, before any call is paid for."""

from collections.abc import Sequence
from typing import Any

from msgspec import UNSET

from datasets.revisions import by_id
from evalsite.core.metrics.catalog import find_metric
from evalsite.core.metrics.inputs import AmbiguousInput, input_value
from evalsite.core.metrics.interface import NotScorable
from evalsite.core.metrics.spec import FrozenMetric
from evalsite.core.snapshot import Snapshot
from evalsite.core.templating.expressions import ExpressionError, compile_expression
from evalsite.errors import Problem


def check_case_inputs(snapshot: Snapshot, case_ids: Sequence[int]) -> list[Problem]:
    """For each input that takes a list from a field, the first case that is at fault."""
    types = {field.name: field.type for field in snapshot.fields}
    unchecked = {
        (index, name): bound.source.data
        for index, metric in enumerate(snapshot.metrics)
        for name, bound in metric.inputs.items()
        if bound.source.data is not UNSET
        and (
            bound.kind == "list"
            or (bound.kind == "texts" and types.get(bound.source.data) != "array")
        )
    }
    problems = []
    for revision in by_id(case_ids) if unchecked else ():
        for data in revision.value().turn_data():
            for (index, name), field in list(unchecked.items()):
                metric = snapshot.metrics[index]
                fault = _fault(metric, name, data.get(field))
                if fault and _is_sure_to_apply(metric, data):
                    message = f"In the case '{revision.name}': {fault}"
                    problems.append(Problem(message, ("metrics", index, "inputs", name), "TYPE"))
                    del unchecked[index, name]
    return problems


def _fault(metric: FrozenMetric, name: str, value: Any) -> NotScorable | None:
    if value is None:
        return None
    bound = metric.inputs[name]
    try:
        value = input_value(metric.type, name, bound, value)
    except NotScorable as error:
        # A value of the wrong type is that one case's metric error.
        return error if isinstance(error, AmbiguousInput) else None
    try:
        if not metric.provider and (kind := find_metric(metric.type)):
            kind.check_input(name, value)
    except NotScorable as error:
        return error
    return None


def _is_sure_to_apply(metric: FrozenMetric, data: dict[str, Any]) -> bool:
    """A condition on the case's fields may be there to leave just this case out."""
    if not metric.condition:
        return True
    condition = compile_expression(metric.condition)
    roots = {path[0] for path in condition.reads}
    if roots != {"data"}:
        return "data" not in roots
    try:
        return condition.evaluate({"data": data}) is True
    except ExpressionError:
        return False
