"""Applies a snapshot's metrics to the steps of a trial."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Mapping
from contextlib import AsyncExitStack
from functools import partial
from typing import Any, Self

from msgspec import Struct
from msgspec.structs import replace

from evalsite.core.cases.values import CaseValue
from evalsite.core.metric_inputs import StepView
from evalsite.core.metrics.interface import NotScorable
from evalsite.core.metrics.scoring import LocalScorer, failure
from evalsite.core.metrics.spec import MAX_OUTPUTS, NO_OUTPUT_YET, FrozenMetric, Outcome, Output
from evalsite.core.playing import ReadFile
from evalsite.core.runner.pacing import Pacers
from evalsite.core.sandbox import MAX_CHILDREN
from evalsite.core.snapshot import Snapshot
from evalsite.core.spec import column_origins
from evalsite.core.targets.endpoint import Endpoint
from evalsite.core.targets.spec import FrozenTarget
from evalsite.core.templating.expressions import ExpressionError, compile_expression
from evalsite.core.templating.values import Attachment
from evalsite.core.transcript import PlayedStep
from evalsite.errors import EvalsiteError
from evalsite.jsontext import as_text

# Scores one step's inputs. It gives a failure as an outcome with an error, and does not raise.
Scorer = Callable[[FrozenMetric, dict[str, Any]], Awaitable[Outcome | None]]


class Graded(Struct):
    step: int  # an index into the trial's steps
    metric: str
    outcome: Outcome


class _Plan:
    """A metric, compiled once."""

    def __init__(self, metric: FrozenMetric, origins: dict[str, int], scorer: Scorer) -> None:
        self.metric = metric
        self.scorer = scorer
        self.condition = compile_expression(metric.condition) if metric.condition else None
        self.first_request = max((origins.get(name, 0) for name in metric.bound_columns), default=0)
        # More than a plain path is evaluated in another process, for every step.
        self.is_slow = metric.judged or (self.condition is not None and not self.condition.is_plain)


class Grader:
    """Use it in `async with`. A skipped metric gives nothing, nor does a trial with a target error.

    `endpoints` are those of the metrics' models and providers, by id.
    """

    def __init__(
        self,
        snapshot: Snapshot,
        read_file: ReadFile,
        endpoints: Mapping[str, Endpoint],
        *,
        pacers: Pacers | None = None,
    ) -> None:
        self._requests = snapshot.requests
        self._dataset_id = snapshot.dataset_id
        self._read_file = read_file
        self._file_fields = {each.name for each in snapshot.fields if each.type == "file"}
        # Not the whole sandbox, so that one run's slow pattern holds up no other run.
        self._sandbox_turns = asyncio.Semaphore(MAX_CHILDREN // 2)
        self._stack = AsyncExitStack()
        self._remote = None
        metrics = [metric for metric in snapshot.metrics if not metric.is_uploaded]
        scorers: dict[str, Scorer] = {}
        if any(metric.python for metric in metrics):
            from evalsite.core.functions.scoring import score_with_function

            score = partial(score_with_function, timeout=snapshot.run.timeout)
            scorers = {metric.name: score for metric in metrics if metric.python}
        if judged := [metric for metric in metrics if metric.judged]:
            from evalsite.core.metrics.remote_scoring import RemoteScorer

            self._remote = RemoteScorer(judged, endpoints, snapshot.run, pacers or Pacers())
            scorers |= {metric.name: self._remote.score for metric in judged}
        origins = column_origins(snapshot.requests)
        plans = [
            _Plan(metric, origins, scorers.get(metric.name) or self._rule_scorer(metric))
            for metric in metrics
        ]
        self._instant = [plan for plan in plans if not plan.is_slow]
        self._slow = [plan for plan in plans if plan.is_slow]
        self.has_slow = bool(self._slow)

    async def __aenter__(self) -> Self:
        if self._remote:
            await self._stack.enter_async_context(self._remote)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stack.aclose()

    async def grade(
        self, case: CaseValue, steps: list[PlayedStep], only: Collection[str] | None = None
    ) -> list[Graded]:
        """`only` names the slow metrics to apply. The others cost nothing, and always are."""
        graded = await self._grade_instant(case, steps)
        return graded + await self._grade_slow(case, steps, only) if self._slow else graded

    async def _grade_instant(self, case: CaseValue, steps: list[PlayedStep]) -> list[Graded]:
        graded = []
        for index, view in enumerate(self._views(case, steps)):
            for plan in self._instant:
                if view.step.request < plan.first_request:
                    continue
                if outcome := await self._grade(plan, view):
                    graded.append(Graded(index, plan.metric.name, outcome))
        return graded

    async def _grade_slow(
        self, case: CaseValue, steps: list[PlayedStep], only: Collection[str] | None
    ) -> list[Graded]:
        jobs = [
            (index, plan, view)
            for index, view in enumerate(self._views(case, steps))
            for plan in self._slow
            if view.step.request >= plan.first_request
            and (only is None or plan.metric.name in only)
        ]
        outcomes = await asyncio.gather(*(self._grade(plan, view) for _, plan, view in jobs))
        return [
            Graded(index, plan.metric.name, outcome)
            for (index, plan, _), outcome in zip(jobs, outcomes, strict=True)
            if outcome
        ]

    def _views(self, case: CaseValue, steps: list[PlayedStep]) -> list[StepView]:
        if not steps or steps[-1].error:
            return []
        return [StepView(case, steps, index, self._requests) for index in range(len(steps))]

    async def _grade(self, plan: _Plan, view: StepView) -> Outcome | None:
        try:
            condition = plan.condition
            if condition and not _holds(await condition.evaluate_async(view.condition_data())):
                return None
            inputs = view.inputs_for(plan.metric, await self._files(plan.metric, view))
        except (NotScorable, ExpressionError) as error:
            return _failure(error)
        return await plan.scorer(plan.metric, inputs)

    def _rule_scorer(self, metric: FrozenMetric) -> Scorer:
        scorer = LocalScorer(metric)

        async def score(_: FrozenMetric, inputs: dict[str, Any]) -> Outcome:
            if not scorer.is_async:
                return scorer.score(inputs)
            async with self._sandbox_turns:
                return await scorer.score_async(inputs)

        return score

    async def _files(self, metric: FrozenMetric, view: StepView) -> dict[str, Attachment]:
        """A judge is shown the content of a file field, not its name."""
        files = {}
        for name, bound in metric.inputs.items() if metric.judge else ():
            field = bound.source.data
            if field in self._file_fields and (reference := view.data.get(field)):
                try:
                    file = await asyncio.to_thread(self._read_file, self._dataset_id, reference)
                except (EvalsiteError, OSError) as error:
                    raise NotScorable(f"The file in '{field}' can't be read: {error}") from error
                files[name] = Attachment(*file)
        return files


def learn_outputs(snapshot: Snapshot, grades: list[Graded]) -> bool:
    """Adds to the snapshot's functions the outputs that they gave. True if that has changed it.

    An output is pass or fail for as long as every value has been a bool.
    """
    has_changed = False
    for metric in (each for each in snapshot.metrics if each.learns_outputs):
        outputs = {each.name: each for each in metric.outputs}
        for outcome in (grade.outcome for grade in grades if grade.metric == metric.name):
            if outcome.values and NO_OUTPUT_YET in outputs.values():
                outputs.clear()
            for name in outcome.values:
                if name not in outputs:
                    outputs[name] = Output(name, binary=name in outcome.binary)
                elif outputs[name].binary and name not in outcome.binary:
                    outputs[name] = replace(outputs[name], binary=False)
        if (learned := list(outputs.values())[:MAX_OUTPUTS]) != metric.outputs:
            metric.outputs, has_changed = learned, True
    return has_changed


def judges_of(snapshot: Snapshot) -> list[FrozenTarget]:
    """Every model that the metrics call, each once."""
    models = (each for metric in snapshot.metrics for each in (metric.judge, metric.embeddings))
    return list({(each.id, each.spec.model): each for each in models if each}.values())


def _holds(result: Any) -> bool:
    """No match, as for a field that this case leaves empty, is not true either."""
    if result is not None and not isinstance(result, bool):
        raise NotScorable(f"The condition must be true or false, but is {as_text(result):.80}")
    return result is True


def _failure(error: Exception) -> Outcome:
    if isinstance(error, ExpressionError):
        error = NotScorable(f"The condition failed: {error}")
    return failure(error)
