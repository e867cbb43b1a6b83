"""Plays one trial: every request of the chain, in every turn of a case."""

import asyncio
from collections.abc import Callable
from typing import Any, Protocol

import msgspec

from evalsite.core.cases.values import CaseValue
from evalsite.core.protocols import get_protocol, protocol_for
from evalsite.core.protocols.base import WRONG_SHAPE
from evalsite.core.protocols.reasoning import split_reasoning
from evalsite.core.requests import CompiledRequest, compile_chain, with_spellings
from evalsite.core.snapshot import Snapshot
from evalsite.core.spec import BUILT_IN_COLUMNS
from evalsite.core.targets.calls import Call, CallError, Reply
from evalsite.core.targets.endpoint import Endpoint
from evalsite.core.targets.spec import CHAT_PROTOCOLS
from evalsite.core.templating.attachments import Attachment
from evalsite.core.templating.columns import Column, column_bindings
from evalsite.core.templating.expressions import ExpressionError
from evalsite.core.templating.placeholders import RenderError
from evalsite.core.templating.templates import Values
from evalsite.core.transcript import PlayedStep, StepError
from evalsite.errors import EvalsiteError, InvalidInput
from evalsite.jsontext import storable

ReadFile = Callable[[str, str], tuple[str, str, bytes]]


class Client(Protocol):
    @property
    def endpoint(self) -> Endpoint: ...

    async def send(self, call: Call) -> Reply: ...


class Player:
    """`read_file(dataset_id, reference)` is called in a thread, for file fields only."""

    def __init__(self, snapshot: Snapshot, read_file: ReadFile) -> None:
        self._snapshot = snapshot
        self._read_file = read_file
        self._requests = compile_chain(snapshot.requests, [each.name for each in snapshot.fields])
        if problems := [problem for request in self._requests for problem in request.problems]:
            raise InvalidInput(*problems)
        self._columns = [
            [Column(name, spec) for name, spec in request.column_specs.items()]
            for request in snapshot.requests
        ]
        defined = {column.name for columns in self._columns for column in columns}
        self._built_in = [name for name in BUILT_IN_COLUMNS if name not in defined]
        self._compares_models = len({each.spec.model for each in snapshot.targets} - {""}) > 1
        file_fields = {each.name for each in snapshot.fields if each.type == "file"}
        self._files = [file_fields & set(each.fields_in_placeholders) for each in self._requests]

    async def play(self, case: CaseValue, client: Client) -> list[PlayedStep]:
        """The steps in order. After a failure nothing more is sent: the last step has the error."""
        steps: list[PlayedStep] = []
        columns: Values = {}
        for index, request in enumerate(self._requests):
            protocol = protocol_for(client.endpoint.spec, request.spec.path)
            reply = None
            for turn, data in enumerate(turns_of(case, request, protocol.name)):
                try:
                    written = with_spellings(data, case) if case.spellings else data
                    call = await self._build(index, written, columns, protocol.name)
                    if self._compares_models:
                        _check_model(call, client.endpoint.spec.model)
                    if reply and request.spec.history:
                        call.json = protocol.with_history(call.json, reply.sent.get("body"), reply)
                    reply = await client.send(call)
                except (CallError, RenderError, ExpressionError) as error:
                    return [*steps, _failed_step(index, turn, columns, case, error)]
                step = _step(index, turn, reply)
                step.columns = columns = self._with_built_in(columns, reply)
                for column in self._columns[index]:
                    _keep(step, column, await column.read_async(_bindings(step, reply)))
                steps.append(step)
        return steps

    async def _build(self, index: int, data: Values, columns: Values, protocol: str) -> Call:
        request, readable = self._requests[index], data
        if columns and "reasoning" in self._built_in:
            columns = {"reasoning": ""} | columns
        if self._files[index]:
            readable = data | await asyncio.to_thread(self._attachments, self._files[index], data)
        return await request.build(request.values(readable, columns), data, columns, protocol)

    def _attachments(self, names: set[str], data: Values) -> Values:
        attachments = {}
        for name in names:
            try:
                if reference := data.get(name):
                    file = self._read_file(self._snapshot.dataset_id, reference)
                    attachments[name] = Attachment(*file)
            except (EvalsiteError, OSError) as error:
                raise RenderError(f"The file in '{name}' can't be read: {error}") from error
        return attachments

    def _with_built_in(self, earlier: Values, reply: Reply) -> Values:
        """Most replies have no reasoning, and their steps don't store the column."""
        values = {"answer": reply.text, "tool_calls": reply.tool_calls}
        columns = earlier | {name: values[name] for name in self._built_in if name in values}
        if "reasoning" in self._built_in:
            columns.pop("reasoning", None)
            if reply.reasoning:
                columns["reasoning"] = reply.reasoning
        return columns

    def reread(self, steps: list[PlayedStep], protocol: str) -> list[PlayedStep]:
        """Stored steps, with this snapshot's columns taken from their bodies. This may block."""
        again = [msgspec.structs.replace(step, warnings=[]) for step in steps]
        columns: Values = {}
        for step in again:
            if step.error is None:
                reply = reply_of_step(step, protocol)
                step.columns = columns = self._with_built_in(columns, reply)
                for column in (
                    self._columns[step.request] if step.request < len(self._columns) else ()
                ):
                    _keep(step, column, column.read(_bindings(step, reply)))
        return again


def reply_of_step(step: PlayedStep, protocol: str) -> Reply:
    """The text and the tool calls of a step's body. `protocol` is the target's default."""
    if protocol in CHAT_PROTOCOLS:  # the request's path may have chosen another
        path = (step.sent or {}).get("url", "").partition("?")[0]
        chosen = (name for name in CHAT_PROTOCOLS if path.endswith(get_protocol(name).default_path))
        protocol = next(chosen, protocol)
    try:
        return get_protocol(protocol).read(step.body)
    except (CallError, *WRONG_SHAPE):
        stored = step.columns
        reply = Reply(text=stored.get("answer") or "", tool_calls=stored.get("tool_calls") or [])
        if isinstance(reply.text, str):
            reply.text, written = split_reasoning(reply.text)
            reply.reasoning = stored.get("reasoning") or written
        return reply


def turns_of(case: CaseValue, request: CompiledRequest, protocol: str) -> list[Values]:
    """A request that reads nothing that changes from turn to turn is sent once."""
    if case.turns:
        read = request.fields_read(protocol)
        if any(not read.isdisjoint(turn) for turn in case.turns):
            return case.turn_data()
    return [case.data]


def _check_model(call: Call, model: str) -> None:
    """A whole body that comes from the case can't be checked before the run."""
    asked = call.json.get("model") if isinstance(call.json, dict) else None
    if model and asked not in (None, model):
        raise RenderError(f"Its body names the model '{asked}', but the target's is '{model}'.")


def _bindings(step: PlayedStep, reply: Reply) -> Values:
    return column_bindings(step.sent, step.body, reply)


def _keep(step: PlayedStep, column: Column, outcome: tuple[Any, str | None]) -> None:
    step.columns[column.name], warning = outcome
    if warning:
        step.warnings.append(warning)


def _step(index: int, turn: int, reply: Reply) -> PlayedStep:
    return PlayedStep(
        request=index,
        turn=turn,
        sent=reply.sent,
        status=reply.status,
        body=reply.body,
        refused=reply.refused,
        cut_off=reply.cut_off,
        latency_ms=reply.latency_ms,
        first_token_ms=reply.first_token_ms,
        attempts=reply.attempts,
        input_tokens=reply.usage.input_tokens,
        output_tokens=reply.usage.output_tokens,
        cost=reply.cost,
    )


def _failed_step(
    index: int, turn: int, columns: Values, case: CaseValue, error: Exception
) -> PlayedStep:
    # The built-in columns are the step's own, so an earlier step's would mislead.
    earlier = {name: value for name, value in columns.items() if name not in BUILT_IN_COLUMNS}
    step = PlayedStep(request=index, turn=turn, columns=earlier, cost=0.0)
    if isinstance(error, CallError):
        step.sent, step.status, step.body = error.sent, error.status, error.body
        step.attempts = error.attempts
        step.error = StepError(error.cause, error.message, error.fatal)
    else:
        message = f"The request for the case '{case.name}' can't be built: {error}"
        step.error = StepError("template", storable(message))
    return step
