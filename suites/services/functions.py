"""A stored suite's Python functions: what is known of them, and whether they can be called here."""

from collections.abc import Iterator

from msgspec.structs import replace

from evalsite.core.functions.documents import function_key
from evalsite.core.functions.signature import Signature
from evalsite.core.metrics.spec import MetricSpec
from evalsite.core.snapshot import Snapshot
from evalsite.errors import InvalidInput
from evalsite.targets.opening import described_here
from suites.models import Suite


def stored_signatures(suite: Suite) -> dict[str, Signature]:
    """An edit may keep the functions that the suite has, and bring no other."""
    return dict(_signatures(suite))


def _signatures(suite: Suite) -> Iterator[tuple[str, Signature]]:
    for spec in (target.spec for target in suite.targets if target.private):
        if spec.signature:
            yield function_key("target", spec.python, {}), spec.signature
    for tool in suite.spec.all_tools.values():
        if tool.signature:
            yield function_key("tool", tool.python, {}), tool.signature
    for metric in suite.spec.metrics:
        if metric.signature:
            yield function_key("metric", metric.python, metric.config), metric.signature


def with_current_functions(suite: Suite, *, local: bool, plays: bool = True) -> Suite:
    """The pinned suite with its functions as they are now, since their files may have changed."""
    for target in suite.targets if plays else ():
        if (spec := target.spec).python:
            signature = described_here(f"Target '{target}'", "target", spec, local=local)
            target.spec = replace(spec, signature=signature)
    definition = suite.spec
    for tool in (each for each in definition.all_tools.values() if each.python and plays):
        tool.signature = described_here(f"Tool '{tool.name}'", "tool", tool, local=local)
        suite.spec = definition
    if any(metric.python for metric in definition.metrics):
        suite.spec = replace(definition, metrics=[_current(m, local) for m in definition.metrics])
    return suite


def _current(metric: MetricSpec, local: bool) -> MetricSpec:
    if not metric.python:
        return metric
    signature = described_here(f"Metric '{metric.name}'", "metric", metric, local=local)
    return replace(metric, signature=signature)


def check_functions(snapshot: Snapshot, *, local: bool, plays: bool) -> None:
    """Refuses to go on with a run whose functions are out of reach, or would score otherwise."""
    for target in snapshot.targets if plays else ():
        if target.spec.python:
            described_here(f"Target '{target.name}'", "target", target.spec, local=local)
    for tool in (each for each in snapshot.all_tools if each.python and plays):
        described_here(f"Tool '{tool.name}'", "tool", tool, local=local)
    for metric in snapshot.metrics:
        if metric.signature and not metric.signature.uploaded:
            who = f"Metric '{metric.name}'"
            if described_here(who, "metric", metric, local=local).digest != metric.signature.digest:
                raise InvalidInput(
                    f"{who}: its function has changed since the run began, and one run can't have "
                    "two rules. Rescore the run, or start a new one."
                )
