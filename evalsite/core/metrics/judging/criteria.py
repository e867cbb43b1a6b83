"""Pass criteria: conditions on the fields of a judge's answer, in groups that nest."""

import operator
from typing import Any

from evalsite.core.metrics.interface import NotScorable
from evalsite.core.metrics.schemas import Schema, kind_of, properties_of
from evalsite.errors import suggest

MAX_DEPTH = 5
GROUPS = {"and": all, "or": any}
COMPARISONS = {
    "=": operator.eq,
    "!=": operator.ne,
    ">": operator.gt,
    ">=": operator.ge,
    "<": operator.lt,
    "<=": operator.le,
}
_VALUE_TYPES = {"number": (int, float), "boolean": (bool,), "text": (str,)}

Criteria = dict[str, Any]


def check_criteria(criteria: Any, schema: Schema, depth: int = 1) -> None:
    if not isinstance(criteria, dict):
        raise NotScorable("A pass criterion must be an object.")
    if criteria.keys() == {"field", "operator", "value"}:
        _check_condition(criteria, properties_of(schema))
        return
    if criteria.keys() != {"operator", "conditions"} or str(criteria["operator"]) not in GROUPS:
        raise NotScorable(
            "A pass criterion has `field`, `operator` and `value`, or else the `operator` "
            "`and` or `or` with `conditions`."
        )
    if depth > MAX_DEPTH:
        raise NotScorable(f"Groups of pass criteria nest at most {MAX_DEPTH} deep.")
    if not isinstance(criteria["conditions"], list) or not criteria["conditions"]:
        raise NotScorable("A group of pass criteria needs a list of at least one condition.")
    for each in criteria["conditions"]:
        check_criteria(each, schema, depth + 1)


def _check_condition(condition: Criteria, fields: dict[str, Schema]) -> None:
    name, comparison, value = str(condition["field"]), condition["operator"], condition["value"]
    if name not in fields:
        raise NotScorable(f"The answer's schema has no field '{name}'.{suggest(name, fields)}")
    kind = kind_of(fields[name])
    if kind not in _VALUE_TYPES:
        raise NotScorable(f"Pass criteria read numbers, booleans and texts; '{name}' is none.")
    allowed = list(COMPARISONS) if kind == "number" else ["=", "!="]
    if comparison not in allowed:
        raise NotScorable(f"'{name}' takes the operators {' '.join(allowed)}, not {comparison}.")
    if type(value) not in _VALUE_TYPES[kind]:
        raise NotScorable(f"'{name}' is a {kind}, so it can't be compared with {value!r}.")
    if (choices := fields[name].get("enum")) and kind == "text" and value not in choices:
        raise NotScorable(f"'{name}' is never '{value}'.{suggest(value, map(str, choices))}")


def passes(criteria: Criteria, answer: dict[str, Any]) -> bool:
    if "conditions" in criteria:
        # A list, so that a missing field is an error whatever comes before it.
        results = [passes(each, answer) for each in criteria["conditions"]]
        return GROUPS[criteria["operator"]](results)
    if (value := answer.get(criteria["field"])) is None:
        raise NotScorable(f"The judge's answer lacks '{criteria['field']}'.")
    return COMPARISONS[criteria["operator"]](value, criteria["value"])


def describe_criteria(criteria: Criteria, *, nested: bool = False) -> str:
    if "conditions" not in criteria:
        value = criteria["value"]
        shown = str(value).lower() if isinstance(value, bool) else value
        return f"{criteria['field']} {criteria['operator']} {shown}"
    parts = [describe_criteria(each, nested=True) for each in criteria["conditions"]]
    text = f" {criteria['operator']} ".join(parts)
    return f"({text})" if nested and len(parts) > 1 else text
