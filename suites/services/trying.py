"""Try Out: one case through the player and the grader that runs use, with nothing stored."""

from collections.abc import Callable
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from datasets.services import find_case, read_file
from evalsite.core.cases.values import CaseValue, Field, Values
from evalsite.core.checks.agents import as_played, fields_played
from evalsite.core.checks.fit import check_fit
from evalsite.core.checks.references import check_references, lookalikes
from evalsite.core.checks.syntax import check_syntax
from evalsite.core.checks.variants import check_variants
from evalsite.core.documents.shape import convert_document
from evalsite.core.grading import Graded
from evalsite.core.metric_inputs import fields_read_by
from evalsite.core.metrics.spec import FrozenMetric
from evalsite.core.playing import ReadFile
from evalsite.core.runner.runner import try_cases
from evalsite.core.spec import Definition, RequestSpec, RunSettings, Variant
from evalsite.core.targets.endpoint import Endpoint
from evalsite.core.transcript import PlayedStep
from evalsite.errors import InvalidInput, NotFound, Problem, suggest, under
from evalsite.jsontext import cleaned
from evalsite.targets.models import Target
from evalsite.targets.opening import check_in_reach
from evalsite.targets.services import find_target, open_endpoint
from suites.models import Suite
from suites.services.cases import needed_fields
from suites.services.freezing import (
    NO_TARGET,
    check_agent,
    check_metrics,
    frozen_metric,
    snapshot_of,
)
from suites.services.grading import open_grader

# Someone is waiting, and a thread of the server with them.
LONGEST_CALL_S = 120


class TryOut(Struct):
    case: str
    target: str
    steps: list[PlayedStep]
    scores: list[Graded]
    warnings: list[str]


def case_to_try(
    suite: Suite, name: str | None, data: Values | None = None, turns: list[Values] | None = None
) -> CaseValue:
    """The case of that name, else these values, else the suite's first case."""
    if name is None and (data is not None or turns):
        return CaseValue(0, "my own values", cleaned(data or {}), cleaned(turns) or None)
    if suite.dataset and name is not None:
        return find_case(suite.dataset, name).value
    if suite.dataset and (first := suite.dataset.cases_at().first()):
        return first.value
    raise InvalidInput("The suite has no case to try. Add one, or give the values as `data`.")


def fields_to_try(suite: Suite, requests: list[RequestSpec]) -> list[Field]:
    """Those that the requests read, and then those that the metrics do, such as a reference."""
    needed, names = needed_fields(suite, requests), [field.name for field in suite.fields]
    metrics, _ = _usable_metrics(suite, replace(suite.spec, requests=requests, variants={}), names)
    scored = {name for metric in metrics for name in fields_read_by(metric, names)}
    scored |= fields_played({"": suite.spec.tools}, suite.spec.user, names)
    needed = [each for each in needed if each in suite.fields or not suite.spec.user]
    return needed + [each for each in suite.fields if each.name in scored and each not in needed]


def target_to_try(suite: Suite, name: str | None) -> Target | None:
    """One of the suite's targets or of the project's, by its name or id."""
    if name is None:
        return None
    own = (target for target in suite.targets if name in (target.name, str(target.pk)))
    return next(own, None) or find_target(suite.project, name)


def variant_to_try(suite: Suite, name: Any) -> Variant | None:
    """By its name, or written out."""
    variants = suite.spec.variants
    if not isinstance(name, str | None):
        try:
            return convert_document(name, Variant)
        except InvalidInput as error:
            raise InvalidInput(*under(("variant",), error.problems)) from None
    if name is not None and name not in variants:
        raise NotFound(f"The suite has no variant '{name}'.{suggest(name, variants)}")
    return None if name is None else variants[name]


def prepare_try_out(
    suite: Suite,
    case: CaseValue,
    *,
    target: Target | None = None,
    requests: list[RequestSpec] | None = None,
    variant: Variant | None = None,
    with_metrics: bool = True,
    caller_token: str | None = None,
    open_endpoint: Callable[..., Endpoint] = open_endpoint,
    read_file: ReadFile = read_file,
) -> Callable[[], TryOut]:
    """Does all that needs the database, and gives the function that makes the calls.

    `requests` are unsaved ones to send in place of the suite's, and `variant` changes them. With
    neither, the suite's first variant does. The suite may be invalid.
    One that is not stored brings its own `open_endpoint` and `read_file`.
    """
    spec = suite.spec
    variant = variant or (None if requests else next(iter(spec.variants.values()), None))
    spec.requests = (variant or Variant()).chain(requests or spec.requests)
    spec.tools = variant.tools if variant and variant.tools is not None else spec.tools
    spec.variants = {"": Variant(params=variant.params)} if variant else {}
    spec.run = RunSettings(timeout=min(spec.run.timeout, LONGEST_CALL_S), retries=0)
    target = target or next(iter(suite.targets), None)
    if target is None:
        raise InvalidInput(NO_TARGET)
    names = [field.name for field in suite.fields]
    problems = list(check_variants({"this": variant}, [target.spec])) if variant else []
    problems = problems or check_syntax(spec.requests, names) or _wrong_kind(spec, target)
    if problems := problems or check_agent(suite, spec, [target.spec]):
        raise InvalidInput(*problems)
    metrics, warnings = _usable_metrics(suite, spec, names) if with_metrics else ([], [])
    unbound = check_references(*as_played(spec, target.spec, suite.fields)) if suite.dataset else []
    warnings += [each.message for each in unbound + lookalikes(spec, names)]
    snapshot = snapshot_of(suite, spec, [target], metrics)
    for tool in (each for each in snapshot.all_tools if each.python):
        check_in_reach(f"Tool '{tool.name}'", tool.signature)
    endpoints = [open_endpoint(each, caller_token=caller_token) for each in snapshot.called]
    grader = open_grader(snapshot, open_endpoint=open_endpoint, read_file=read_file)

    def send() -> TryOut:
        [[(steps, scores, _)]] = try_cases(snapshot, endpoints, read_file, grader, [case])
        return TryOut(case.name, snapshot.targets[0].name, steps, scores, warnings)

    return send


def _wrong_kind(spec: Definition, target: Target) -> list[Problem]:
    """A body that may not fit is still sent, since the target's own refusal says the most."""
    return [each for each in check_fit(spec.requests, target.spec, None) if "body" not in each.path]


def _usable_metrics(
    suite: Suite, spec: Definition, fields: list[str]
) -> tuple[list[FrozenMetric], list[str]]:
    problems = check_metrics(suite, spec, fields)
    faults = {each.path[1]: each.message for each in problems if each.path[0] == "metrics"}
    usable = [metric for index, metric in enumerate(spec.metrics) if index not in faults]
    warnings = [
        f"The metric '{metric.name}' was left out. {faults[index]}"
        for index, metric in enumerate(spec.metrics)
        if index in faults
    ]
    return [frozen_metric(suite, spec, metric) for metric in usable], warnings
