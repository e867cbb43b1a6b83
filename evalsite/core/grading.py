"""Applies a snapshot's metrics to the steps of a trial."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Mapping
from contextlib import AsyncExitStack
from functools import partial
from typing import TYPE_CHECKING, Any, Self

from msgspec import Struct
from msgspec.structs import replace

from evalsite.core.cases.values import CaseValue
from evalsite.core.metric_inputs import StepView, checks_in, first_request_for
from evalsite.core.metrics.interface import NotScorable
from evalsite.core.metrics.scoring import LocalScorer, failure
from evalsite.core.metrics.spec import (
    MAX_OUTPUTS,
    NO_OUTPUT_YET,
    Against,
    FrozenMetric,
    Outcome,
    Output,
)
from evalsite.core.playing import ReadFile
from evalsite.core.runner.pacing import Pacers
from evalsite.core.sandbox import MAX_CHILDREN
from evalsite.core.snapshot import Snapshot
from evalsite.core.targets.endpoint import Endpoint
from evalsite.core.targets.spec import FrozenTarget
from evalsite.core.templating.expressions import Expression, ExpressionError, compile_expression
from evalsite.core.templating.values import Attachment
from evalsite.core.transcript import PlayedStep
from evalsite.errors import EvalsiteError, InvalidInput
from evalsite.jsontext import as_text

if TYPE_CHECKING:
    from evalsite.core.metrics.checks import CheckReader

# Scores one step's inputs. It gives a failure as an outcome with an error, and does not raise.
Scorer = Callable[[FrozenMetric, dict[str, Any]], Awaitable[Outcome | None]]


class Graded(Struct):
    step: int  # an index into the trial's steps
    metric: str
    outcome: Outcome


# By pairwise metric, the steps of the trial that it compares with. One that has none is skipped.
Others = Mapping[str, list[PlayedStep]]


class _Plan:
    """A metric, compiled once."""

    def __init__(self, metric: FrozenMetric, scorer: Scorer) -> None:
        self.metric = metric
        self.scorer = scorer
        self.condition = compile_expression(metric.condition) if metric.condition else None
        sources = {name: each.source.expression for name, each in metric.inputs.items()}
        self.expressions = {name: compile_expression(it) for name, it in sources.items() if it}
        # More than a plain path is evaluated in another process, for every step.
        evaluated = (self.condition, *self.expressions.values())
        self.is_slow = metric.judged or any(each and not each.is_plain for each in evaluated)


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
        self._snapshot = snapshot
        self._read_file = read_file
        self._file_fields = {each.name for each in snapshot.fields if each.type == "file"}
        # Not the whole sandbox, so that one run's slow pattern holds up no other run.
        self._sandbox_turns = asyncio.Semaphore(MAX_CHILDREN // 2)
        self._stack = AsyncExitStack()
        self._remote = None
        metrics = [metric for metric in snapshot.metrics if not metric.is_uploaded]
        if remote := [metric for metric in metrics if metric.judged or metric.is_checks]:
            from evalsite.core.metrics.remote_scoring import RemoteScorer

            self._remote = RemoteScorer(remote, endpoints, snapshot.run, pacers or Pacers())
        self._checks = {m.name: check_reader(snapshot, m) for m in metrics if m.is_checks}
        plans = [self._plan(metric) for metric in metrics]
        self._instant = [plan for plan in plans if not plan.is_slow]
        self._slow = [plan for plan in plans if plan.is_slow]
        self.has_slow = bool(self._slow)
        self._first_requests = [
            {each.name: first_request_for(each, snapshot.requests_of(target)) for each in metrics}
            for target in snapshot.targets
        ]

    async def __aenter__(self) -> Self:
        if self._remote:
            await self._stack.enter_async_context(self._remote)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stack.aclose()

    async def grade(
        self,
        case: CaseValue,
        steps: list[PlayedStep],
        target: int = 0,
        only: Collection[str] | None = None,
        others: Others | None = None,
    ) -> list[Graded]:
        """`only` names the slow metrics to apply. The others cost nothing, and always are."""
        if not steps or steps[-1].error:
            return []
        requests, first = self._snapshot.requests_of(target), self._first_requests[target]
        views = [StepView(case, steps, index, requests) for index in range(len(steps))]
        graded = []
        for index, own in enumerate(views):
            for plan in self._instant:
                view = own.for_scope(plan.metric.scope)
                if view is None or own.step.request < first[plan.metric.name]:
                    continue
                if outcome := await self._grade(plan, view):
                    graded.append(Graded(index, plan.metric.name, outcome))
        if not self._slow:
            return graded
        jobs = [
            (index, plan, view)
            for index, own in enumerate(views)
            for plan in self._slow
            if own.step.request >= first[plan.metric.name]
            and (view := own.for_scope(plan.metric.scope))
            and (only is None or plan.metric.name in only)
        ]
        outcomes = await asyncio.gather(
            *(self._grade(plan, view, target, others or {}) for _, plan, view in jobs)
        )
        return graded + [
            Graded(index, plan.metric.name, outcome)
            for (index, plan, _), outcome in zip(jobs, outcomes, strict=True)
            if outcome
        ]

    def _plan(self, metric: FrozenMetric) -> _Plan:
        if metric.judged:
            assert self._remote
            return _Plan(metric, self._remote.score)
        if metric.python:
            from evalsite.core.functions.scoring import score_with_function

            return _Plan(metric, partial(score_with_function, timeout=self._snapshot.run.timeout))
        return _Plan(metric, self._rule_scorer(metric))

    async def _grade(
        self, plan: _Plan, view: StepView, target: int = 0, others: Others | None = None
    ) -> Outcome | None:
        metric = plan.metric
        try:
            if plan.condition and not _holds(await _evaluate(plan.condition, view, "condition")):
                return None
            if metric.is_checks:
                return await self._apply_checks(metric, view)
            if metric.is_pairwise:
                return await self._compare(plan, view, target, (others or {}).get(metric.name))
            inputs = await self._inputs(plan, view)
        except NotScorable as error:
            return failure(error)
        return await plan.scorer(metric, inputs)

    async def _inputs(self, plan: _Plan, view: StepView) -> dict[str, Any]:
        evaluated = {}
        for name, expression in plan.expressions.items():
            if (value := await _evaluate(expression, view, "expression")) is not None:
                evaluated[name] = value
        return view.inputs_for(plan.metric, await self._files(plan.metric, view), evaluated)

    async def _apply_checks(self, metric: FrozenMetric, view: StepView) -> Outcome | None:
        from evalsite.core.metrics.checks import combined

        try:
            checks = self._checks[metric.name].read(*checks_in(view.case, view.data, metric))
        except InvalidInput as error:
            raise NotScorable(f"The case's checks are wrong: {error}") from None
        views = [view.for_scope(check.scope or metric.scope) for check in checks]
        pairs = zip(checks, views, strict=True)
        outcomes = [
            await self._grade(self._plan(check), own) if own else None for check, own in pairs
        ]
        results = [(check, each) for check, each in zip(checks, outcomes, strict=True) if each]
        return combined(results) if results else None

    async def _compare(
        self, plan: _Plan, view: StepView, target: int, other: list[PlayedStep] | None
    ) -> Outcome | None:
        """Every challenger's judge is shown the same question: the one that the other was asked."""
        against = plan.metric.against
        if against == Against(target):
            return Outcome({"win": 0.5}, details={"reason": "The others are compared with this."})
        if against is None or other is None:
            return None
        if not other or other[-1].error:
            raise NotScorable(f"'{plan.metric.config['against']}' has no answer to compare with.")
        is_last = view.step.request == len(view.requests) - 1
        place = (other[-1].request if is_last else view.step.request, view.step.turn)
        index = next((at for at, s in enumerate(other) if (s.request, s.turn) == place), None)
        if (index := len(other) - 1 if view.is_whole else index) is None:
            return None
        requests = view.requests + view.requests[-1:] * (other[-1].request + 1 - len(view.requests))
        ours = await self._inputs(plan, view)
        theirs = await self._inputs(
            plan, StepView(view.case, other, index, requests, is_whole=view.is_whole)
        )
        answers = {"actual_output": ours["actual_output"], "other_output": theirs["actual_output"]}
        return await plan.scorer(plan.metric, theirs | answers)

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
                    file = await asyncio.to_thread(
                        self._read_file, self._snapshot.dataset_id, reference
                    )
                except (EvalsiteError, OSError) as error:
                    raise NotScorable(f"The file in '{field}' can't be read: {error}") from error
                files[name] = Attachment(*file)
        return files


async def _evaluate(expression: Expression, view: StepView, what: str) -> Any:
    try:
        return await expression.evaluate_async(view.condition_data())
    except ExpressionError as error:
        raise NotScorable(f"The {what} failed: {error}") from None


def check_reader(snapshot: Snapshot, metric: FrozenMetric) -> "CheckReader":
    from evalsite.core.metrics.checks import CheckReader  # most suites have no checks

    return CheckReader(metric, [each.name for each in snapshot.fields], snapshot.columns)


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
