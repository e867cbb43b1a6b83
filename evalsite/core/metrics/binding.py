"""Binds a metric's inputs to fields, columns, constants and expressions, and checks them."""

from collections.abc import Collection, Iterator
from contextlib import suppress

from msgspec import UNSET

from evalsite.core.functions.signature import Parameter, Signature
from evalsite.core.metrics.declarations import Declaration, build
from evalsite.core.metrics.inputs import (
    STEP_COLUMNS,
    input_value,
    is_reference,
    obvious_source,
    parameter_source,
)
from evalsite.core.metrics.interface import Metric, NotScorable
from evalsite.core.metrics.schemas import kind_of, properties_of, required_of
from evalsite.core.metrics.spec import MAX_CONDITION_LENGTH, VARIABLE, Input, MetricSpec, Source
from evalsite.core.templating.expressions import Expression, compile_expression
from evalsite.core.templating.placeholders import root_of
from evalsite.errors import InvalidInput, Path, Problem, suggest

TURN_FIELDS = ("index", "total", "last")
REQUEST_FIELDS = ("index", "total", "last", "name")


def bind_inputs(
    declaration: Declaration,
    metric: type[Metric] | None,
    spec: MetricSpec,
    fields: Collection[str],
    columns: Collection[str],
) -> dict[str, Input]:
    """The inputs as the suite binds them, and the obvious sources for those that it leaves out."""
    if spec.signature:
        return _bind_parameters(spec, spec.signature, fields, columns)
    declared = properties_of(declaration.input_schema)
    required = needed_inputs(declaration, metric, spec)
    problems = [
        Problem(
            f"{spec.type} has no input '{name}'.{suggest(name, declared)}",
            ("inputs", name),
            "ADDITIONAL",
        )
        for name in spec.inputs
        if name not in declared
    ]
    inputs = {}
    for name, each in declared.items():
        source = spec.inputs.get(name) or obvious_source(name, fields, columns)
        if metric and (metric.id, name) == ("trajectory", "expected") and name not in spec.inputs:
            # A field of that name usually holds the expected answer.
            calls = obvious_source("reference_tool_calls", fields, columns)
            source = calls or (source if name in required else None)
        if not source and name in required and is_reference(name) and "target" in fields:
            source = Source(data="target")  # as benchmarks call it
        if source:
            inputs[name] = Input(source, kind_of(each), name in required)
            problems += _source_problems(name, inputs[name], fields, columns)
            problems += _constant_problems(declaration, metric, name, inputs[name])
        elif name in required:
            problems.append(unbound_input(name))
    if declaration.name == "checks" and metric and "checks" in inputs:
        source = inputs["checks"].source
        if source.data is UNSET and source.constant is UNSET:
            problems.append(Problem("Checks come from a field.", ("inputs", "checks"), "TYPE"))
    for name, source in _variables(metric, spec).items():
        if source.expression is not UNSET:
            problems += check_expression(source.expression, fields, columns, ("config", name))
        elif field := root_of(name, fields):
            name, source = field, Source(data=field)
        else:
            message = f"The cases have no field '{name}'.{suggest(name, fields)}"
            problems.append(Problem(message, ("config", "prompt"), "UNRESOLVED_REFERENCE"))
        inputs[VARIABLE + name] = Input(source, required=False)
    if problems:
        raise InvalidInput(*problems)
    return inputs


def _variables(metric: type[Metric] | None, spec: MetricSpec) -> dict[str, Source]:
    with suppress(InvalidInput):  # which the check of its configuration reports
        return build(metric, spec.config).variables() if metric else {}
    return {}


def _bind_parameters(
    spec: MetricSpec, signature: Signature, fields: Collection[str], columns: Collection[str]
) -> dict[str, Input]:
    parameters = {each.name: each for each in signature.parameters}
    for name in ("actual", *fields, *spec.inputs) if signature.takes_all else ():
        parameters.setdefault(name, Parameter(name, has_default=True))
    inputs, problems = {}, []
    for name in spec.inputs.keys() - parameters.keys():
        message = f"The function has no parameter '{name}'.{suggest(name, parameters)}"
        problems.append(Problem(message, ("inputs", name), "ADDITIONAL"))
    for name, each in parameters.items():
        if source := spec.inputs.get(name) or parameter_source(name, fields, columns):
            # A field that a case leaves empty is None. A column that no reply has is a mistake.
            is_optional = each.has_default or (each.takes_none and source.data is not UNSET)
            inputs[name] = Input(source, kind_of(each.schema), not is_optional)
            problems += _source_problems(name, inputs[name], fields, columns)
        elif not each.has_default:
            known = ["actual", "transcript", *fields, *columns]
            hint = suggest(name, known) or f" The cases have: {', '.join(fields) or 'none'}."
            message = f"'{spec.name}' has the parameter '{name}', which is no field or column."
            problems.append(Problem(message + hint, ("inputs", name), "REQUIRED"))
    is_read = any(each.source.data is UNSET for each in inputs.values())
    if "answer" in inputs and "answer" not in spec.inputs and not is_read:
        message = (
            f"In '{spec.name}', 'answer' would be the cases' field. Call the parameter `actual` "
            "for the target's answer."
        )
        problems.append(Problem(message, ("inputs", "answer")))
    if problems:
        raise InvalidInput(*problems)
    return inputs


def needed_inputs(
    declaration: Declaration, metric: type[Metric] | None, spec: MetricSpec
) -> set[str]:
    """Those that the schema requires, and those that this configuration does."""
    needed = set(required_of(declaration.input_schema))
    with suppress(InvalidInput):
        if metric:
            needed.update(build(metric, spec.config).needed_inputs())
    return needed


def unbound_input(name: str) -> Problem:
    message = f"The input '{name}' needs a field, a response column or a constant."
    return Problem(message, ("inputs", name), "REQUIRED")


def _source_problems(
    name: str, bound: Input, fields: Collection[str], columns: Collection[str]
) -> Iterator[Problem]:
    source, known_columns = bound.source, [*columns, *STEP_COLUMNS]
    if source.data is not UNSET and source.data not in fields:
        message = f"The cases have no field '{source.data}'.{suggest(source.data, fields)}"
        yield Problem(message, ("inputs", name, "data"), "UNRESOLVED_REFERENCE")
    if source.response is not UNSET and source.response not in known_columns:
        hint = suggest(source.response, known_columns)
        message = f"There is no response column '{source.response}'.{hint}"
        yield Problem(message, ("inputs", name, "response"), "UNRESOLVED_REFERENCE")
    if source.expression is not UNSET:
        yield from check_expression(
            source.expression, fields, columns, ("inputs", name, "expression")
        )
    if source.constant is None and bound.required and bound.kind != "any":
        yield Problem(f"The input '{name}' can't be null.", ("inputs", name, "constant"), "TYPE")


def _constant_problems(
    declaration: Declaration, metric: type[Metric] | None, name: str, bound: Input
) -> Iterator[Problem]:
    if (constant := bound.source.constant) in (UNSET, None):
        return
    try:
        value = input_value(declaration.name, name, bound, constant)
        if metric:
            metric.check_input(name, value)
    except NotScorable as error:
        yield Problem(str(error), ("inputs", name, "constant"), "TYPE")


def check_condition(
    text: str | None, *, fields: Collection[str], columns: Collection[str]
) -> list[Problem]:
    return check_expression((text and text.strip()) or None, fields, columns, ("condition",))


def check_expression(
    text: str | None, fields: Collection[str], columns: Collection[str], place: Path
) -> list[Problem]:
    """A misspelt name would give nothing on every step, so it is a mistake."""
    if text is None:
        return []
    if len(text) > MAX_CONDITION_LENGTH:
        message = f"It may have at most {MAX_CONDITION_LENGTH:,} characters."
        return [Problem(message, place, "FORMAT")]
    try:
        expression = compile_expression(text)
    except InvalidInput as error:
        return [Problem(each.message, place, "FORMAT") for each in error.problems]
    known = {
        "data": fields,
        "response": [*columns, *STEP_COLUMNS],
        "turn": TURN_FIELDS,
        "request": REQUEST_FIELDS,
    }
    messages = (_unknown_name(expression, path, known) for path in sorted(expression.reads))
    return [Problem(each, place, "UNRESOLVED_REFERENCE") for each in messages if each]


def _unknown_name(
    expression: Expression, path: tuple[str, ...], known: dict[str, Collection[str]]
) -> str | None:
    root, *rest = path
    if root not in known:
        hint = suggest(root, known)
        return f"It reads data, response, turn and request, not '{root}'.{hint}"
    if not rest or rest[0] in known[root] or f"$exists({root}.{rest[0]})" in expression.text:
        return None
    return f"There is no {root}.{rest[0]}.{suggest(rest[0], known[root])}"
