"""Whether a suite's variants hold, and where a finding about one belongs."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace

from msgspec import structs

from evalsite.core.protocols import get_protocol
from evalsite.core.spec import MAX_TARGETS, Definition, Variant
from evalsite.core.targets.checks import check_params
from evalsite.core.targets.credentials import check_for_credentials, references
from evalsite.core.targets.spec import TargetSpec
from evalsite.errors import Path, Problem, suggest, under
from evalsite.jsontext import is_one_line

MAX_NAME_LENGTH = 100
_A_RUN = re.compile("latest|pinned|[0-9a-f-]{4,36}")


def with_params(target: TargetSpec, variant: Variant | None) -> TargetSpec:
    if not (variant and variant.params):
        return target
    return structs.replace(target, params=target.params | variant.params)


def check_variants(variants: dict[str, Variant], targets: list[TargetSpec]) -> Iterator[Problem]:
    if (count := len(variants) * max(1, len(targets))) > MAX_TARGETS:
        message = f"Targets times variants may be at most {MAX_TARGETS}, not {count}."
        yield Problem(message, ("variants",))
    for name, variant in variants.items():
        yield from under(
            ("variants", name), [*_mistakes(name, variant), *_unheard(variant, targets)]
        )


def _mistakes(name: str, variant: Variant) -> Iterator[Problem]:
    is_short = 0 < len(name.strip()) == len(name) <= MAX_NAME_LENGTH
    if not (is_short and is_one_line(name)) or "/" in name:
        yield Problem(
            f"A variant's name is one line of up to {MAX_NAME_LENGTH} characters, without /."
        )
    for key in ("system", "prompt"):
        if variant.requests and getattr(variant, key) is not None:
            yield Problem(f"A variant has `requests` or `{key}`, not both.", (key,))
    params = {"params": variant.params}
    yield from check_for_credentials(params)
    for place, _ in references(params):
        yield Problem("A secret goes in the target's own `params`.", place.path)
    if "model" in variant.params:
        yield Problem("Another model is another target. Add it to `targets`.", ("params", "model"))


def _unheard(variant: Variant, targets: list[TargetSpec]) -> Iterator[Problem]:
    """Its column would be the same as another's, and seem to show that it makes no difference."""
    for target in targets:
        protocol, name = get_protocol(target.protocol), target.display_name
        if variant.params and (protocol.calls_tools or not protocol.has_bodies):
            yield Problem(f"'{name}' takes no params.", ("params",))
        elif protocol.is_chat:
            yield from check_params(variant.params)
        for key in ("system", "prompt") if target.signature else ():
            heard = target.signature and {key, "transcript"} & set(target.signature.names)
            if getattr(variant, key) and not heard:
                message = f"'{name}' would never see this. Give it a parameter `{key}`."
                yield Problem(message, (key,))


def in_variant(problem: Problem, name: str, variant: Variant | None) -> Problem:
    """A finding about a request, at the place where that part of it is written."""
    if variant and variant.tools is not None and problem.path[:1] == ("tools",):
        return replace(problem, path=("variants", name, *problem.path))
    if variant is None or problem.path[:1] != ("requests",):
        return problem
    path: Path = problem.path
    if variant.requests:
        return replace(problem, path=("variants", name, *path))
    if path[2:3] in (("system",), ("prompt",)) and getattr(variant, str(path[2])) is not None:
        return replace(problem, path=("variants", name, *path[2:]))
    if len(path) == 2:
        return replace(problem, path=("variants", name))
    return problem


def check_against(
    spec: Definition, targets: list[str], is_run: Callable[[str], bool]
) -> Iterator[Problem]:
    """`is_run` is asked only about what names no column. Starting a run finds the run itself."""
    columns = spec.column_names(targets)
    for index, metric in enumerate(spec.metrics):
        against = metric.config.get("against") if metric.type == "pairwise" else None
        if not isinstance(against, str) or against in columns or metric.provider:
            continue
        run = against.partition(":")[0]
        if not (_A_RUN.fullmatch(run) or is_run(run) or is_run(against)):
            hint = suggest(against, columns) or f" The suite has: {', '.join(columns)}."
            message = f"There is no target, variant or run '{against}'.{hint}"
            yield Problem(message, ("metrics", index, "config", "against"), "UNRESOLVED_REFERENCE")
