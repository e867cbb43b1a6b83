"""Scores with a Python function."""

import asyncio
from typing import TYPE_CHECKING, Any

from evalsite.core.functions import hosts
from evalsite.core.functions.channel import Message
from evalsite.core.functions.client import error_text
from evalsite.core.metrics.interface import NotScorable, Value
from evalsite.core.metrics.scoring import failure, outcome_of
from evalsite.core.metrics.spec import MAX_OUTPUTS, FrozenMetric, Outcome, Output

if TYPE_CHECKING:
    from evalsite.core.metrics.judging.judge import Judge


async def score_with_function(
    metric: FrozenMetric, inputs: dict[str, Any], timeout: float, judge: "Judge | None" = None
) -> Outcome | None:
    """None if the function skips this step."""
    assert metric.signature
    plain = {name: str(each) if isinstance(each, str) else each for name, each in inputs.items()}

    async def ask_judge(request: Message) -> Message:
        try:
            method = getattr(judge, "embed" if request["method"] == "embed" else "ask_json")
            return {"value": await method(**request["arguments"])}
        except Exception as error:
            return {"error": {"message": str(error)}}

    try:
        async with asyncio.timeout(timeout):
            result = await hosts.call(
                "metric",
                metric.python,
                metric.signature,
                plain,
                config=metric.config,
                serve=ask_judge if judge else None,
            )
    except TimeoutError:
        return failure(NotScorable(f"The function did not return within {timeout:g} s."))
    except hosts.Crashed as crash:
        return failure(NotScorable(str(crash)))
    if error := result.get("error"):
        return failure(NotScorable(error_text(error), **error.get("details", {})))
    return _outcome(metric, result["outputs"]) if result["outputs"] else None


def _outcome(metric: FrozenMetric, given: dict[str, Message]) -> Outcome:
    scores = {
        name: NotScorable(each["error"], **each["details"])
        if "error" in each
        else Value(each["value"], each["details"])
        for name, each in given.items()
    }
    if not metric.learns_outputs:
        return outcome_of(scores, metric.outputs)
    known = {each.name: each for each in metric.outputs}
    if len(known.keys() | given.keys()) > MAX_OUTPUTS:
        return failure(NotScorable(f"A metric may have {MAX_OUTPUTS} outputs in all."))
    outcome = outcome_of(scores, [known.get(name) or Output(name) for name in given])
    outcome.binary = [name for name, each in given.items() if isinstance(each.get("value"), bool)]
    return outcome
