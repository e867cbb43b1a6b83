"""Scores a run's slow metrics: with a judge here, through our service, or at a provider."""

import asyncio
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import msgspec

from evalsite.core.metrics.catalog import find_metric, runs_in_service
from evalsite.core.metrics.interface import JudgedMetric, NotScorable, Scores
from evalsite.core.metrics.judging.judge import Judge, JudgeUsage
from evalsite.core.metrics.scoring import LocalScorer, failure, outcome_of
from evalsite.core.metrics.spec import FrozenMetric, Outcome
from evalsite.core.metrics.wire import (
    USAGE_KEY,
    EvaluateRequest,
    JudgeAccess,
    Model,
    ServiceDown,
    read_outputs,
)
from evalsite.core.runner.pacing import Pacers
from evalsite.core.spec import RunSettings
from evalsite.core.targets.calls import Call, CallError, Pacer
from evalsite.core.targets.client import TargetClient, open_client
from evalsite.core.targets.endpoint import Endpoint
from evalsite.core.targets.spec import FrozenTarget

if TYPE_CHECKING:
    from evalsite.core.metrics.service_client import ServiceClient

# After this many failures in a row to reach a judge, the next trials don't wait for it.
FAILURES_TO_GIVE_UP = 5
GIVE_UP_FOR_S = 10
HOPELESS_CAUSES = ("unreachable", "connection", "auth", "quota", "service")
# For the service to start, import a library, and wait its turn under a rate limit.
SERVICE_ALLOWANCE_S = 600
EMBEDDING_CALLS = 2
CHUNK_INPUTS = ("retrieval_context", "retrieved_contexts")


class _Cooldown:
    """Spares a large run the retries of every trial, while one metric's judge is down."""

    def __init__(self) -> None:
        self._failures = 0
        self._until = 0.0
        self._last = Outcome()

    def known_failure(self) -> Outcome | None:
        if time.monotonic() >= self._until:
            return None
        return Outcome(error=self._last.error, fatal=self._last.fatal, cause=self._last.cause)

    def note(self, outcome: Outcome, cause: str | None) -> None:
        hopeless = cause in HOPELESS_CAUSES and not outcome.values
        self._failures = self._failures + 1 if hopeless else 0
        gives_up = self._failures >= FAILURES_TO_GIVE_UP
        self._last, self._until = outcome, time.monotonic() + GIVE_UP_FOR_S if gives_up else 0


class RemoteScorer:
    """`endpoints` are those of the metrics' models and providers, by id. Use it in `async with`."""

    def __init__(
        self,
        metrics: list[FrozenMetric],
        endpoints: Mapping[str, Endpoint],
        settings: RunSettings,
        pacers: Pacers,
    ) -> None:
        self._options: dict[str, Any] = {"timeout": settings.timeout, "retries": settings.retries}
        self._concurrency = settings.concurrency
        models = [each for m in metrics for each in (m.embeddings, m.judge) if each]
        self._endpoints = endpoints
        self._local = {m.name: LocalScorer(m) for m in metrics if _is_local(m)}
        self._called_here = {_key(each): each for each in models}
        self._providers = {metric.provider.id for metric in metrics if metric.provider}
        self._cooldowns: dict[str, _Cooldown] = defaultdict(_Cooldown)
        self._pacers = {each.id: pacers.of(each) for each in models}
        self._clients: dict[str, TargetClient] = {}
        self._stack = AsyncExitStack()

    async def __aenter__(self) -> Self:
        self._booking = asyncio.Lock()
        # Embeddings on a judge's own server have its id and its key, and another model.
        endpoints = {id: self._endpoints[id] for id in self._providers} | {
            key: replace(self._endpoints[each.id], spec=each.spec)
            for key, each in self._called_here.items()
        }
        for key, endpoint in endpoints.items():
            connections = endpoint.spec.limits.concurrency or self._concurrency
            pacer = self._pacers.get(key.partition(" ")[0])
            client = open_client(endpoint, connections=connections, pacer=pacer, **self._options)
            self._clients[key] = await self._stack.enter_async_context(client)
        return self

    @cached_property
    def _service(self) -> "ServiceClient":
        from evalsite.core.metrics.service_client import ServiceClient  # httpx is slow to import

        service = ServiceClient()
        self._stack.push_async_callback(service.close)
        return service

    async def __aexit__(self, *_: object) -> None:
        await self._stack.aclose()

    async def score(self, metric: FrozenMetric, inputs: dict[str, Any]) -> Outcome | None:
        """The metric may also be a case's check."""
        cooldown, usage = self._cooldowns[metric.name], JudgeUsage()
        if known := cooldown.known_failure():
            return known
        if (outcome := await self._outcome(metric, inputs, usage)) is None:
            return Outcome(cost=usage.cost) if usage.calls else None
        if metric.judge:
            outcome.input_tokens, outcome.output_tokens = usage.input_tokens, usage.output_tokens
            outcome.cost, outcome.fatal = usage.cost, usage.failure == "quota"
        outcome.cause = usage.failure if outcome.error else None
        cooldown.note(outcome, usage.failure)
        return outcome

    async def _outcome(
        self, metric: FrozenMetric, inputs: dict[str, Any], usage: JudgeUsage
    ) -> Outcome | None:
        if metric.python:
            from evalsite.core.functions.scoring import score_with_function

            timeout = self._options["timeout"] + SERVICE_ALLOWANCE_S
            return await score_with_function(metric, inputs, timeout, self._judge(metric, usage))
        ask = self._ask_provider if metric.provider else self._ask_service
        if _is_local(metric):
            ask = self._ask_judge
        try:
            return outcome_of(await ask(metric, inputs, usage), metric.outputs)
        except Exception as error:
            return failure(error)

    def _judge(self, metric: FrozenMetric, usage: JudgeUsage) -> Judge:
        assert metric.judge
        judge = Judge(self._clients[_key(metric.judge)])
        judge.usage = usage
        return judge

    async def _ask_judge(
        self, metric: FrozenMetric, inputs: dict[str, Any], usage: JudgeUsage
    ) -> Scores:
        scorer = self._local.get(metric.name)
        if scorer is None or scorer.frozen is not metric:
            scorer = LocalScorer(metric)
        return await scorer.metric.score(self._judge(metric, usage), **scorer.typed(inputs))

    async def _ask_provider(
        self, metric: FrozenMetric, inputs: dict[str, Any], usage: JudgeUsage
    ) -> Scores:
        assert metric.provider
        body = {"metric_name": metric.type, "config": metric.config, "input": inputs}
        try:
            call = Call(method="POST", path="/evaluate", json=body)
            return read_outputs((await self._clients[metric.provider.id].send(call)).body)
        except CallError as error:
            usage.failure = error.cause
            cause = error.message.replace("The target", "It")
            raise NotScorable(f"The provider '{metric.provider.name}' failed: {cause}") from None

    async def _ask_service(
        self,
        metric: FrozenMetric,
        inputs: dict[str, Any],
        usage: JudgeUsage,
        *,
        may_renew: bool = True,
    ) -> Scores:
        try:
            access = await self._access(metric)
        except CallError as error:
            usage.failure = error.cause
            raise NotScorable(f"The judge failed: {error.message}") from None
        request = EvaluateRequest(metric.type, inputs, metric.config, access)
        calls = _expected_calls(metric, inputs)
        attempts = max(calls, 1) * (self._options["retries"] + 1)
        try:
            async with self._within_limits(metric, calls):
                timeout = attempts * self._options["timeout"] + SERVICE_ALLOWANCE_S
                scores = read_outputs(await self._service.evaluate(request, timeout))
        except ServiceDown:
            usage.failure = "service"
            raise
        if metric.judge:
            _take_usage(scores, usage)
            await self._settle(self._pacers[metric.judge.id], usage, calls)
            tokens = self._endpoints[metric.judge.id].tokens
            if usage.failure == "auth" and may_renew and tokens and access:
                tokens.refused(access.credential or "")
                paid, usage.failure = usage.cost or 0, None
                again = await self._ask_service(metric, inputs, usage, may_renew=False)
                usage.cost = None if usage.cost is None else usage.cost + paid
                return again
        return scores

    async def _access(self, metric: FrozenMetric) -> JudgeAccess | None:
        judge, embeddings = metric.judge, metric.embeddings
        if judge is None:
            return None
        return JudgeAccess(
            **msgspec.structs.asdict(await self._model(judge)),
            embeddings=await self._model(embeddings) if embeddings else None,
            **self._options,
        )

    async def _model(self, target: FrozenTarget) -> Model:
        endpoint = self._endpoints[target.id]
        try:
            opened = await replace(endpoint, spec=target.spec).with_token()
        except CallError as error:
            raise CallError(error.cause, endpoint.masker.masked_error(error.message)) from None
        return Model(opened.spec, opened.credential, opened.secrets, opened.public_only)

    @asynccontextmanager
    async def _within_limits(self, metric: FrozenMetric, calls: int) -> AsyncIterator[None]:
        """The service calls the judge, one call at a time. So an evaluation holds one of the
        judge's places throughout, and books its calls against the rate before it starts."""
        wanted = {metric.judge.id: calls} if metric.judge else {}
        if metric.embeddings:
            wanted.setdefault(metric.embeddings.id, EMBEDDING_CALLS)
        async with AsyncExitStack() as places:
            async with self._booking:
                for id, count in sorted(wanted.items()):
                    await _book(self._pacers[id], count - 1)
                    await self._pacers[id].before_attempt()
                    places.callback(self._pacers[id].after_attempt)
            yield

    @staticmethod
    async def _settle(pacer: Pacer, usage: JudgeUsage, booked: int) -> None:
        if usage.failure == "rate_limited":
            pacer.throttled(1)
        elif usage.failure is None:
            pacer.succeeded()
        await _book(pacer, usage.calls - booked)


async def _book(pacer: Pacer, calls: int) -> None:
    for _ in range(calls):
        await pacer.before_attempt()
        pacer.after_attempt()


def _key(model: FrozenTarget) -> str:
    return f"{model.id} {model.spec.model}"


def _is_local(metric: FrozenMetric) -> bool:
    kind = None if metric.provider or metric.python else find_metric(metric.type)
    return kind is not None and not runs_in_service(kind)


def _expected_calls(metric: FrozenMetric, inputs: dict[str, Any]) -> int:
    kind = find_metric(metric.type)
    if kind is None or not issubclass(kind, JudgedMetric) or metric.judge is None:
        return metric.judge_calls
    chunks = max(len(inputs.get(name) or ()) for name in CHUNK_INPUTS)
    embeds_too = metric.embeddings is not None and metric.embeddings.id == metric.judge.id
    return msgspec.convert(metric.config, kind).judge_calls(chunks) + EMBEDDING_CALLS * embeds_too


def _take_usage(scores: dict[str, Any], usage: JudgeUsage) -> None:
    for result in scores.values():
        for name, value in result.details.pop(USAGE_KEY, {}).items():
            if name in usage.__struct_fields__:
                setattr(usage, name, value)
