"""Calls models and other HTTP services."""

from contextlib import suppress
from dataclasses import replace
from time import perf_counter
from typing import Any

from msgspec import structs

from evalsite.core.protocols import WireProtocol, get_protocol, protocol_for
from evalsite.core.protocols.base import WRONG_SHAPE, Assembler
from evalsite.core.protocols.embeddings import EmbeddingsProtocol, embeddings_address, vectors_in
from evalsite.core.protocols.usage import MAX_TOKENS
from evalsite.core.targets.auth.signing import transport_to
from evalsite.core.targets.calls import Call, CallError, Embeddings, Reply, Usage
from evalsite.core.targets.client import TargetClient
from evalsite.core.targets.decoding import decode_body, read_whole, too_large
from evalsite.core.targets.endpoint import Endpoint
from evalsite.core.targets.failures import excerpt, http_failure
from evalsite.core.targets.headers import CREDENTIAL_HEADERS
from evalsite.core.targets.prices import pricer_for
from evalsite.core.targets.requests import RequestBuilder
from evalsite.core.targets.spec import TargetSpec
from evalsite.core.targets.transport import Request, Response
from evalsite.core.templating.expressions import Expression, ExpressionError, compile_expression
from evalsite.jsontext import cleaned

# Each token of a stream comes wrapped in some 200 bytes.
STREAM_ALLOWANCE = 4
TEXTS_PER_EMBEDDING_CALL = 64

_PLAIN = get_protocol("http")
_EMBEDDINGS = EmbeddingsProtocol()


class HttpClient(TargetClient):
    def __init__(self, endpoint: Endpoint, **options: Any) -> None:
        super().__init__(endpoint, **options)
        self._requests = RequestBuilder(endpoint)
        self._transport = transport_to(endpoint, self._connections)
        self._counts = _token_paths(self.spec)
        self._cost_of = pricer_for(self.spec)

    async def close(self) -> None:
        await self._transport.close()

    async def send(self, call: Call) -> Reply:
        if call.tool is not None:
            raise CallError("invalid_request", "Only an MCP target has tools to call.")
        protocol = protocol_for(self.spec, call.path)
        # On a path of the user's own, a model's server may answer with anything.
        strict = not call.path or call.path.endswith(protocol.default_path)
        request, sent = self._requests.build(call, protocol)
        try:
            reply = await self._with_retries(lambda: self._attempt(request, protocol, strict), sent)
        except CallError as error:
            if error.cause == "auth" and CREDENTIAL_HEADERS & {*map(str.lower, call.headers or ())}:
                error.fatal = False  # This case brought a credential of its own.
            raise
        reply.cut_off |= protocol.reached_limit(sent["body"], reply)
        return reply

    def record_of(self, call: Call) -> dict[str, Any]:
        return self._requests.build(call, protocol_for(self.spec, call.path))[1]

    async def embed(self, texts: list[str]) -> Embeddings:
        if not (protocol := get_protocol(self.spec.protocol)).has_typed_parts:
            message = f"A {protocol.label} target gives no embeddings. Name one under `embeddings`."
            raise CallError("invalid_request", message)
        vectors: list[list[float]] = []
        counts, costs = [], []
        for start in range(0, len(texts), TEXTS_PER_EMBEDDING_CALL):
            batch = texts[start : start + TEXTS_PER_EMBEDDING_CALL]
            reply = await self._embed_batch(batch)
            vectors += _vectors(reply, len(batch))
            counts.append(reply.usage.input_tokens)
            costs.append(reply.cost)
        usage = Usage() if None in counts else Usage(sum(filter(None, counts)), 0)
        return Embeddings(vectors, usage, None if None in costs else sum(filter(None, costs)))

    async def _embed_batch(self, texts: list[str]) -> Reply:
        call = Call(path="/embeddings", json={"input": texts})
        spec = structs.replace(self.spec, url=embeddings_address(self.spec))
        request, sent = RequestBuilder(replace(self.endpoint, spec=spec)).build(call, _EMBEDDINGS)
        return await self._with_retries(lambda: self._attempt(request, _EMBEDDINGS, True), sent)

    async def _attempt(self, request: Request, protocol: WireProtocol, strict: bool) -> Reply:
        response = await self._transport.send(request)
        self.reached, started = True, response.asked_at
        status, first_token_at = response.status, None
        try:
            if status < 300 and _is_stream(response, protocol):
                body, first_token_at = await self._assemble(response, protocol.assembler())
            else:
                body = decode_body(await read_whole(response, self._max_bytes), response.charset)
            ended = perf_counter()
            body = self.endpoint.masked(body)
            if status >= 300:
                raise http_failure(status, response.headers, body)
            reply = _reply_from(body, protocol, strict)
        except CallError as error:
            error.status = status
            raise
        finally:
            response.close()
        for key, path in self._counts.items():
            setattr(reply.usage, key, await _count(path, body))
        reply.status, reply.body, reply.cost = status, body, self._cost_of(reply.usage)
        reply.latency_ms = (ended - started) * 1000
        reply.first_token_ms = first_token_at and (first_token_at - started) * 1000
        return reply

    async def _assemble(self, stream: Response, assembler: Assembler) -> tuple[Any, float | None]:
        """The body that the events make, and the time at which the answer began."""
        parser, size, first_token_at = assembler.parser(), 0, None
        try:
            async for chunk in stream:
                size += len(chunk)
                if size > self._max_bytes * STREAM_ALLOWANCE:
                    raise too_large(self._max_bytes * STREAM_ALLOWANCE)
                if _feed(assembler, parser.feed(chunk)) and first_token_at is None:
                    first_token_at = perf_counter()
                if assembler.finished:
                    break
            _feed(assembler, parser.close())
            if not assembler.is_whole:
                raise CallError("connection", "The stream stopped before its end.", retryable=True)
            return cleaned(assembler.body()), first_token_at
        except WRONG_SHAPE:
            raise CallError("bad_reply", "The stream holds an event that can't be read.") from None


def _feed(assembler: Assembler, events: list[bytes]) -> bool:
    has_content = False
    for data in events:
        if not assembler.finished:
            has_content |= assembler.feed(data)
    return has_content


def _is_stream(response: Response, protocol: WireProtocol) -> bool:
    return response.headers.get("content-type", "").lower().startswith(protocol.stream_type)


def _token_paths(spec: TargetSpec) -> dict[str, Expression]:
    paths = {key: getattr(spec.reply, key, "") for key in ("input_tokens", "output_tokens")}
    return {key: compile_expression(path) for key, path in paths.items() if path}


async def _count(path: Expression, body: Any) -> int | None:
    with suppress(ExpressionError, TypeError, ValueError, OverflowError):
        count = float(await path.evaluate_async(body, {}))
        if count.is_integer() and 0 <= count <= MAX_TOKENS:
            return int(count)
    return None


def _reply_from(body: Any, protocol: WireProtocol, strict: bool) -> Reply:
    try:
        return protocol.read(body)
    except WRONG_SHAPE:
        if not strict:
            return _PLAIN.read(body)
        found = "It is empty." if body is None else f"It begins: {excerpt(body)}"
        message = f"The reply is not one of the {protocol.label} protocol. {found}"
        raise CallError("bad_reply", message, body=body) from None


def _vectors(reply: Reply, expected: int) -> list[list[float]]:
    vectors = vectors_in(reply.body)
    if len(vectors) != expected or not all(vectors):
        message = f"The reply does not hold {expected} embeddings of numbers."
        raise CallError("bad_reply", message, status=reply.status, attempts=reply.attempts)
    return vectors
