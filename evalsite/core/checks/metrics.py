"""Whether the metrics' names, conditions and weights hold, and the cases' inputs can be read."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

from msgspec import UNSET

from evalsite.core.cases.values import CaseValue
from evalsite.core.grading import check_reader
from evalsite.core.metric_inputs import checks_in
from evalsite.core.metrics.catalog import find_metric
from evalsite.core.metrics.inputs import AmbiguousInput, input_value
from evalsite.core.metrics.interface import NotScorable
from evalsite.core.metrics.spec import SEPARATOR, FrozenMetric, MetricSpec, Output
from evalsite.core.snapshot import Snapshot
from evalsite.core.spec import RequestSpec
from evalsite.core.templating.expressions import ExpressionError, compile_expression
from evalsite.errors import InvalidInput, Problem, suggest, under
from evalsite.jsontext import as_text

NAME, INDEX, TURN = ("request", "name"), ("request", "index"), ("turn", "index")


def check_steps_named(condition: str | None, requests: list[RequestSpec]) -> list[Problem]:
    """Such a condition would skip the metric on every step, or on none."""
    try:
        expression = compile_expression(condition or "")
    except InvalidInput:
        return []  # reported with the condition's syntax
    if expression.is_plain:
        return []
    messages = _mistakes(expression.text, tuple(request.name for request in requests))
    return [Problem(each, ("condition",), "UNRESOLVED_REFERENCE") for each in messages]


@lru_cache(maxsize=512)
def _mistakes(text: str, names: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(_find_mistakes(text, names)))


def _find_mistakes(text: str, names: tuple[str, ...]) -> Iterator[str]:
    from evalsite.core.templating.expressions.mentions import Mentions

    mentions = Mentions(text)
    for operand in mentions.operands:
        value = operand.value
        if operand.route == NAME and value not in names:
            hint = suggest(as_text(value), filter(None, names)) or _listed(names)
            yield f"No request is named '{as_text(value)}'.{hint}"
        elif operand.route == INDEX and not (_is_index(value) and value < len(names)):
            yield f"request.index is never {_shown(value)}.{_counted(names)}"
        elif operand.route == TURN and not _is_index(value):
            yield f"turn.index is never {_shown(value)}. It is a whole number from 0."
    for test in mentions.tests:
        is_about_requests = all(route[0] == "request" for route in test.routes)
        if is_about_requests and test.routes & {NAME, INDEX} and not _ever_holds(test.text, names):
            hint = _listed(names) if NAME in test.routes else _counted(names)
            yield f"{test.text.replace('`', '')} is true of no request.{hint}"


def _is_index(value: Any) -> bool:
    return type(value) in (int, float) and value >= 0 and value == int(value)


def _shown(value: Any) -> str:
    return f"the text '{value}'" if isinstance(value, str) else as_text(value)


def _listed(names: tuple[str, ...]) -> str:
    named = [f"'{name}'" for name in names if name]
    return f" The requests' names are {', '.join(named)}." if named else " No request has a name."


def _counted(names: tuple[str, ...]) -> str:
    if len(names) == 1:
        return " The suite has one request, whose index is 0."
    return f" It is a number from 0 to {len(names) - 1}."


def _ever_holds(test: str, names: tuple[str, ...]) -> bool:
    total = len(names)
    requests = [
        {"index": index, "total": total, "last": index == total - 1, "name": name}
        for index, name in enumerate(names)
    ]
    try:
        expression = compile_expression(f"$boolean({test})")
        return any(expression.evaluate({"request": each}) for each in requests)
    except (InvalidInput, ExpressionError):
        return True  # nothing is known, and the run will show the error


def check_case_inputs(snapshot: Snapshot, cases: Iterable[CaseValue]) -> list[Problem]:
    """The first case at fault, for its checks and for each input that takes a list from a field."""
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
    readers = {
        at: check_reader(snapshot, m) for at, m in enumerate(snapshot.metrics) if m.is_checks
    }
    problems = []
    for case in cases if unchecked or readers else ():
        for data in case.turn_data():
            for index, reader in list(readers.items()):
                try:
                    reader.read(*checks_in(case, data, snapshot.metrics[index]))
                except InvalidInput as error:
                    found = under(("checks",), error.problems)
                    problems += [
                        Problem(f"In the case '{case.name}', {each}", ("metrics", index), "TYPE")
                        for each in found
                    ]
                    del readers[index]
            for (index, name), field in list(unchecked.items()):
                metric = snapshot.metrics[index]
                fault = _fault(metric, name, data.get(field))
                if fault and _is_sure_to_apply(metric, data):
                    message = f"In the case '{case.name}': {fault}"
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


def repeated_names(metrics: list[MetricSpec]) -> Iterator[Problem]:
    seen = set()
    for index, metric in enumerate(metrics):
        if metric.name and metric.name in seen:
            message = f"Another metric is already named '{metric.name}'. Give each its own `name`."
            yield Problem(message, ("metrics", index, "name"))
        seen.add(metric.name)


def check_weights(
    weights: dict[str, float], by_metric: dict[str, list[Output]]
) -> Iterator[Problem]:
    path = ("score", "weights")
    if not weights:
        yield Problem("A weighted mean needs at least one weight.", path)
    outputs = {f"{name}{SEPARATOR}{o.name}": o for name, each in by_metric.items() for o in each}
    for key in weights:
        if key not in outputs and by_metric.get(key.partition(SEPARATOR)[0]) != []:
            hint = suggest(key, outputs) or f" The outputs are: {', '.join(outputs) or 'none'}."
            message = f"No metric has the output '{key}'.{hint}"
            yield Problem(message, (*path, key), "UNRESOLVED_REFERENCE")
        elif key in outputs and not outputs[key].bounded:
            yield Problem(f"'{key}' is not between 0 and 1, so it can't be weighed.", (*path, key))
