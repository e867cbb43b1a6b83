"""OpenTelemetry spans for trials and their calls. Imported only where tracing is on."""

import asyncio
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import msgspec

from evalsite import __version__
from evalsite.core.targets.calls import Call, CallError, Reply
from evalsite.core.targets.client import TargetClient
from evalsite.errors import InvalidInput
from runs.models import Run
from runs.records import TrialKey

try:
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor
    from opentelemetry.trace import SpanKind, StatusCode, Tracer
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator
except ImportError:
    raise InvalidInput("EVALSITE_TRACING is on, which needs the `tracing` extra.") from None

_propagator = TraceContextTextMapPropagator()


class Tracing:
    """Spans hold names, numbers and causes, and never a prompt or an answer."""

    def __init__(self, run: Run) -> None:
        self._run = run
        name = os.environ.get("OTEL_SERVICE_NAME", "evalsite")
        self._provider = TracerProvider(resource=Resource.create({"service.name": name}))
        self._provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
        self._tracer = self._provider.get_tracer("evalsite", __version__)

    async def aclose(self) -> None:
        await asyncio.to_thread(self._provider.shutdown)

    def traced(self, client: TargetClient) -> "_TracedClient":
        return _TracedClient(client, self._tracer)

    @contextmanager
    def trial(self, key: TrialKey) -> Iterator[None]:
        attributes: dict[str, str | int] = {
            "eval.run.id": str(self._run.id),
            "eval.suite.name": self._run.frozen.name,
            "eval.target.name": self._run.frozen.targets[key.target].name,
            "eval.repeat": key.repeat,
            "testcase.id": str(key.case_id),
            "testcase.name": key.case_name,
        }
        with self._tracer.start_as_current_span("trial", attributes=attributes):
            yield


class _TracedClient:
    def __init__(self, client: TargetClient, tracer: Tracer) -> None:
        self.endpoint = client.endpoint
        self.record_of = client.record_of
        self._client = client
        self._tracer = tracer

    async def send(self, call: Call) -> Reply:
        with self._tracer.start_as_current_span(
            "call", kind=SpanKind.CLIENT, record_exception=False, set_status_on_exception=False
        ) as span:
            headers = dict(call.headers or {})
            _propagator.inject(headers)
            try:
                reply = await self._client.send(msgspec.structs.replace(call, headers=headers))
            except CallError as error:
                span.set_status(StatusCode.ERROR, error.cause)
                span.set_attributes({"error.type": error.cause, "eval.attempts": error.attempts})
                raise
            facts: dict[str, Any] = {
                "gen_ai.request.model": self.endpoint.spec.model,
                "gen_ai.usage.input_tokens": reply.usage.input_tokens,
                "gen_ai.usage.output_tokens": reply.usage.output_tokens,
                "http.response.status_code": reply.status,
                "eval.attempts": reply.attempts,
            }
            span.set_attributes({key: value for key, value in facts.items() if value is not None})
            return reply
