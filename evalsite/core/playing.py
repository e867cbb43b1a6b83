"""Plays one trial: every request of the chain, in every turn of a case."""

import asyncio
from collections.abc import Callable
from typing import Any, Protocol

import msgspec

from evalsite.core.cases.values import CaseValue
from evalsite.core.protocols import protocol_for
from evalsite.core.protocols.conversation import continued
from evalsite.core.requests import CompiledRequest, compile_chain, with_spellings
from evalsite.core.snapshot import Snapshot
from evalsite.core.spec import BUILT_IN_COLUMNS
from evalsite.core.targets.calls import Call, CallError, Reply
from evalsite.core.targets.endpoint import Endpoint
from evalsite.core.targets.spec import TargetSpec
from evalsite.core.templating.columns import Column, column_bindings
from evalsite.core.templating.expressions import ExpressionError
from evalsite.core.templating.placeholders import RenderError
from evalsite.core.templating.templates import Values
from evalsite.core.templating.values import Attachment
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

    def __init__(self, snapshot: Snapshot, read_file: ReadFile, target: int = 0) -> None:
        """It sends the requests of that target's variant."""
        requests = snapshot.requests_of(target)
        self._snapshot = snapshot
        self._read_file = read_file
        self._requests = compile_chain(requests, [each.name for each in snapshot.fields])
        if problems := [problem for request in self._requests for problem in request.problems]:
            raise InvalidInput(*problems)
        self._columns = [
            [Column(name, spec) for name, spec in request.column_specs.items()]
            for request in requests
        ]
        defined = {column.name for columns in self._columns for column in columns}
        self._built_in = [name for name in BUILT_IN_COLUMNS if name not in defined]
        self._compares_models = len({each.spec.model for each in snapshot.targets} - {""}) > 1
        file_fields = {each.name for each in snapshot.fields if each.type == "file"}
        functions = [each.spec for each in snapshot.targets if each.spec.python]
        self._files = [
            file_fields & {*each.fields_in_placeholders}.union(*map(each.fields_read, functions))
            for each in self._requests
        ]

    async def play(self, case: CaseValue, client: Client) -> list[PlayedStep]:
        """The steps in order. After a failure nothing more is sent: the last step has the error."""
        spec = client.endpoint.spec
        steps: list[PlayedStep] = []
        columns: Values = {}
        for index, request in enumerate(self._requests):
            protocol = protocol_for(spec, request.spec.path)
            for turn, data in enumerate(turns_of(case, request, spec)):
                step = PlayedStep(request=index, turn=turn, protocol=protocol.name)
                previous = steps[-1] if turn and request.spec.history else None
                steps.append(step)
                try:
                    written = with_spellings(data, case) if case.spellings else data
                    if spec.signature and "name" in spec.signature.names:
                        written = {"name": case.name} | written
                    call = await self._build(index, written, columns, spec)
                    if self._compares_models:
                        _check_model(call, spec.model)
                    await _exchange(step, call, previous, client)
                except (CallError, RenderError, ExpressionError) as error:
                    _fail(step, columns, case, error)
                    return steps
                step.columns = columns = self._with_built_in(columns, step)
                for column in self._columns_to_read(step):
                    _keep(step, column, await column.read_async(column_bindings(step)))
        return steps

    async def _build(self, index: int, data: Values, columns: Values, target: TargetSpec) -> Call:
        request, readable = self._requests[index], data
        if columns and "reasoning" in self._built_in:
            columns = {"reasoning": ""} | columns
        if self._files[index]:
            readable = data | await asyncio.to_thread(self._attachments, self._files[index], data)
        values = request.values(readable, columns)
        return await request.build(values, readable if target.python else data, columns, target)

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

    def _with_built_in(self, earlier: Values, step: PlayedStep) -> Values:
        """Most replies have no reasoning, and their steps don't store the column."""
        answer = step.answer
        values = {"answer": answer.content, "tool_calls": step.tool_calls}
        columns = earlier | {name: values[name] for name in self._built_in if name in values}
        if "reasoning" in self._built_in:
            columns.pop("reasoning", None)
            if answer.reasoning:
                columns["reasoning"] = answer.reasoning
        return columns | step.reply_columns

    def _columns_to_read(self, step: PlayedStep) -> list[Column]:
        defined = self._columns[step.request] if step.request < len(self._columns) else []
        return [column for column in defined if column.name not in step.reply_columns]

    def reread(self, steps: list[PlayedStep]) -> list[PlayedStep]:
        """Stored steps, with this snapshot's columns. This may block."""
        again = [msgspec.structs.replace(step, warnings=[]) for step in steps]
        columns: Values = {}
        for step in again:
            if step.error is None:
                step.columns = columns = self._with_built_in(columns, step)
                for column in self._columns_to_read(step):
                    _keep(step, column, column.read(column_bindings(step)))
        return again


async def _exchange(
    step: PlayedStep, call: Call, previous: PlayedStep | None, client: Client
) -> None:
    """Sends the call after the conversation so far, and records both sides in the step."""
    spec = client.endpoint.spec
    protocol = protocol_for(spec, call.path)  # A variable in the path may have chosen another.
    step.protocol = protocol.name
    if call.messages is not None:
        if previous:
            call.messages = continued(previous.messages, previous.reply, call.messages)
        step.messages = call.messages
    elif previous:
        call.json = protocol.with_history(call.json, previous.transcript, spec)
    try:
        reply = await client.send(call)
        step.sent = reply.sent
    except CallError as error:
        step.sent = error.sent
        raise
    finally:
        if step.sent and not step.messages:
            step.messages = protocol.asked(step.sent)
    step.reply, step.reply_columns = reply.as_messages(), reply.columns
    step.status, step.body, step.attempts = reply.status, reply.body, reply.attempts
    step.refused, step.cut_off = reply.refused, reply.cut_off
    step.latency_ms, step.first_token_ms = reply.latency_ms, reply.first_token_ms
    step.input_tokens, step.output_tokens = reply.usage.input_tokens, reply.usage.output_tokens
    step.cost = reply.cost


def turns_of(case: CaseValue, request: CompiledRequest, target: TargetSpec) -> list[Values]:
    """A request that reads nothing that changes from turn to turn is sent once."""
    if case.turns:
        read = request.fields_read(target)
        if any(not read.isdisjoint(turn) for turn in case.turns):
            return case.turn_data()
    return [case.data]


def _check_model(call: Call, model: str) -> None:
    """A whole body that comes from the case can't be checked before the run."""
    asked = call.json.get("model") if isinstance(call.json, dict) else None
    if model and asked not in (None, model):
        raise RenderError(f"Its body names the model '{asked}', but the target's is '{model}'.")


def _keep(step: PlayedStep, column: Column, outcome: tuple[Any, str | None]) -> None:
    step.columns[column.name], warning = outcome
    if warning:
        step.warnings.append(warning)


def _fail(step: PlayedStep, columns: Values, case: CaseValue, error: Exception) -> None:
    # The built-in columns are the step's own, so an earlier step's would mislead.
    step.columns = {name: value for name, value in columns.items() if name not in BUILT_IN_COLUMNS}
    step.cost = 0.0
    if isinstance(error, CallError):
        step.status, step.body, step.attempts = error.status, error.body, error.attempts
        step.error = StepError(error.cause, error.message, error.fatal)
    else:
        message = f"The request for the case '{case.name}' can't be built: {error}"
        step.error = StepError("template", storable(message))
