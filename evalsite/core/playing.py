"""Plays one trial: every request of the chain, in every turn of a case."""

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol

from msgspec.structs import replace

from evalsite.core.cases.values import CaseValue
from evalsite.core.protocols import WireProtocol, protocol_for
from evalsite.core.protocols.conversation import ChatProtocol, continued
from evalsite.core.requests import CompiledRequest, compile_chain, with_spellings
from evalsite.core.snapshot import Snapshot
from evalsite.core.spec import BUILT_IN_COLUMNS, STATE, ColumnSpec
from evalsite.core.targets.calls import Call, CallError, Reply
from evalsite.core.targets.client import TargetClient
from evalsite.core.targets.endpoint import Endpoint
from evalsite.core.targets.spec import TargetSpec
from evalsite.core.templating.columns import Column, column_bindings
from evalsite.core.templating.expressions import ExpressionError
from evalsite.core.templating.placeholders import RenderError
from evalsite.core.templating.templates import Values
from evalsite.core.templating.values import Attachment
from evalsite.core.transcript import Message, PlayedStep, StepError, UserCalls
from evalsite.errors import EvalsiteError, InvalidInput
from evalsite.jsontext import as_text, storable

if TYPE_CHECKING:
    from evalsite.core.agents.tools import Tools
    from evalsite.core.agents.user import UserScript

OVER_BUDGET = "budget: spent"
ReadFile = Callable[[str, str], tuple[str, str, bytes]]


class Client(Protocol):
    @property
    def endpoint(self) -> Endpoint: ...

    async def send(self, call: Call) -> Reply: ...


# The clients of the toolsets and of the simulated user, by the suite's references to them.
Helpers = Mapping[str, TargetClient]
# Is told what each call has cost, and says whether the trial may make another.
Meter = Callable[[float], bool]


@dataclass(slots=True)
class _Trial:
    case: CaseValue
    client: Client
    helpers: Helpers
    meter: Meter | None
    steps: list[PlayedStep] = field(default_factory=list)
    columns: Values = field(default_factory=dict)
    tools: "Tools | None" = None
    ran_out_of_steps: bool = False

    def add(self, index: int, turn: int, request: CompiledRequest) -> PlayedStep:
        protocol = protocol_for(self.client.endpoint.spec, request.spec.path)
        self.steps.append(PlayedStep(request=index, turn=turn, protocol=protocol.name))
        return self.steps[-1]

    def spend(self, cost: float | None, *, goes_on: bool) -> None:
        if self.meter and not self.meter(cost or 0) and goes_on:
            raise CallError(OVER_BUDGET, "The budget ran out before this trial had ended.")

    def keep_conversation(self, text: str | None) -> None:
        """Gives the last step all that was said, which its request need not have carried."""
        *earlier, step = self.steps[-2:]
        said = step.messages
        if text and (not said or said[-1].is_request or said[-1].role != "user"):
            said = [Message("user", text)]
        step.messages = [*earlier[0].transcript, *said[-1:]] if earlier else said


class Player:
    """`read_file(dataset_id, reference)` is called in a thread, for file fields only."""

    def __init__(self, snapshot: Snapshot, read_file: ReadFile, target: int = 0) -> None:
        """It sends the requests of that target's variant."""
        requests = snapshot.requests_of(target)
        self._snapshot = snapshot
        self._read_file = read_file
        fields = [each.name for each in snapshot.fields]
        self._toolbox, self._user = None, None
        if tools := snapshot.tools_of(target):
            from evalsite.core.agents.tools import Toolbox  # most suites have neither

            self._toolbox = Toolbox(tools, fields, snapshot.run.timeout)
        if snapshot.user:
            from evalsite.core.agents.user import Dialogue, UserScript

            self._user = UserScript(snapshot.user, fields)
            self._dialogue = Dialogue(requests[0], snapshot.targets[target].spec, fields)
            fields = self._dialogue.fields
            (self._reply,) = compile_chain([self._dialogue.reply], fields)
        self._requests = compile_chain(requests, fields)
        if problems := [problem for request in self._requests for problem in request.problems]:
            raise InvalidInput(*problems)
        self._columns = [
            [Column(name, spec) for name, spec in request.column_specs.items()]
            for request in requests
        ]
        defined = {column.name for columns in self._columns for column in columns}
        paths = snapshot.targets[target].spec.reply
        if paths and paths.answer and "answer" not in defined:
            answer = Column("answer", ColumnSpec(expression=paths.answer))
            self._columns = [[answer, *columns] for columns in self._columns]
        self._built_in = [name for name in BUILT_IN_COLUMNS if name not in defined]
        self._compares_models = len({each.spec.model for each in snapshot.targets} - {""}) > 1
        file_fields = {each.name for each in snapshot.fields if each.type == "file"}
        functions = [each.spec for each in snapshot.targets if each.spec.python]
        self._files = [
            file_fields & {*each.fields_in_placeholders}.union(*map(each.fields_read, functions))
            for each in self._requests
        ]

    async def play(
        self,
        case: CaseValue,
        client: Client,
        helpers: Helpers | None = None,
        meter: Meter | None = None,
    ) -> list[PlayedStep]:
        """The steps in order. After a failure nothing more is sent: the last step has the error."""
        trial = _Trial(case, client, helpers or {}, meter)
        spec = client.endpoint.spec
        try:
            if self._user:
                await self._converse(trial, self._user)
            else:
                for index, request in enumerate(self._requests):
                    for turn, data in enumerate(turns_of(case, request, spec)):
                        await self._turn(trial, trial.add(index, turn, request), request, data)
        except (CallError, RenderError, ExpressionError) as error:
            _fail(trial.steps[-1], trial.columns, case, error)
        return trial.steps

    async def _converse(self, trial: "_Trial", script: "UserScript") -> None:
        """The suite's own turns, if it has a prompt, and then the simulated user's."""
        from evalsite.core.agents.user import GOAL, SimulatedUser

        case, spec, (opening,) = trial.case, trial.client.endpoint.spec, self._requests
        scripted = turns_of(case, opening, spec) if self._dialogue.opening else []
        step, last = trial.add(0, 0, opening), case.turn_data()[-1]
        model = trial.helpers[str(script.spec.target)]
        user = SimulatedUser(script, self._snapshot.user_prompt, with_spellings(last, case), model)
        step.user = UserCalls()
        while True:
            assert step.user
            if step.turn < len(scripted):
                request, text = opening, None
                data = {"conversation_id": user.id} | scripted[step.turn]
            elif text := await user.speak(step.user):
                request, data = self._reply, last | user.variables(text, self._dialogue.names)
            else:
                break
            await self._turn(trial, step, request, data, {GOAL: user.goal})
            trial.keep_conversation(text)
            asked = next((m.text for m in reversed(step.messages) if m.role == "user"), "")
            user.hears(text or asked, as_text(step.columns.get("answer") or ""))
            if trial.ran_out_of_steps:
                step.ended = "max_steps"
                return
            paid, step = step.user.cost, trial.add(0, step.turn + 1, request)
            step.user = UserCalls()
            trial.spend(paid, goes_on=not user.ended)
        unused, step = trial.steps.pop().user, trial.steps[-1]
        step.ended = user.ended
        if step.user and unused and unused.calls:
            step.user.add(unused.cost)

    async def _turn(
        self,
        trial: "_Trial",
        step: PlayedStep,
        request: CompiledRequest,
        data: Values,
        given: Values | None = None,
    ) -> None:
        """`given` are columns that no reply has."""
        case, spec = trial.case, trial.client.endpoint.spec
        previous = trial.steps[-2] if step.turn and request.spec.history else None
        written = with_spellings(data, case) if case.spellings else data
        if spec.signature and "name" in spec.signature.names:
            written = {"name": case.name} | written
        call = await self._build(request, step.request, written, trial.columns, spec)
        if self._compares_models:
            _check_model(call, spec.model)
        protocol = protocol_for(spec, call.path)  # A variable in the path may have chosen another.
        step.protocol = protocol.name
        if self._toolbox and isinstance(protocol, ChatProtocol):
            tools = trial.tools = trial.tools or await self._toolbox.open(data, trial.helpers)
            tools.data = written
            if protocol.items_in(call.json) is None:
                raise RenderError("With tools, its body must be a conversation.")
            call.json = protocol.with_tools(call.json, tools.offered, spec)
            _add_history(step, call, protocol, previous, spec)
            await _loop(trial, step, call, protocol, self._snapshot.max_steps)
            given = (given or {}) | ({STATE: tools.state} if self._toolbox.has_state else {})
        else:
            _add_history(step, call, protocol, previous, spec)
            _record(step, await _send(step, call, protocol, trial.client))
            trial.spend(step.cost, goes_on=False)
        if given:
            step.reply_columns = given | step.reply_columns
        step.columns = trial.columns = self._with_built_in(trial.columns, step)
        for column in self._columns_to_read(step):
            _keep(step, column, await column.read_async(column_bindings(step)))

    async def _build(
        self,
        request: CompiledRequest,
        index: int,
        data: Values,
        columns: Values,
        target: TargetSpec,
    ) -> Call:
        readable = data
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
        again = [replace(step, warnings=[]) for step in steps]
        columns: Values = {}
        for step in again:
            if step.error is None:
                step.columns = columns = self._with_built_in(columns, step)
                for column in self._columns_to_read(step):
                    _keep(step, column, column.read(column_bindings(step)))
        return again


def _add_history(
    step: PlayedStep,
    call: Call,
    protocol: WireProtocol,
    previous: PlayedStep | None,
    spec: TargetSpec,
) -> None:
    """Puts the conversation so far before the call's own messages."""
    if call.messages is not None:
        if previous:
            call.messages = continued(previous.messages, previous.reply, call.messages)
        step.messages = call.messages
    elif previous:
        call.json = protocol.with_history(call.json, previous.transcript, spec)


async def _send(step: PlayedStep, call: Call, protocol: WireProtocol, client: Client) -> Reply:
    """The step keeps its first request."""
    try:
        reply = await client.send(call)
        step.sent = step.sent or reply.sent
    except CallError as error:
        step.sent = step.sent or error.sent
        raise
    finally:
        if step.sent and not step.messages:
            step.messages = protocol.asked(step.sent)
    return reply


def _record(step: PlayedStep, reply: Reply) -> None:
    """A later reply in the same step adds to its figures."""
    usage = reply.usage
    figures = (reply.latency_ms, usage.input_tokens, usage.output_tokens, reply.cost)
    if step.reply:
        before = (step.latency_ms, step.input_tokens, step.output_tokens, step.cost)
        sums: Any = [
            None if None in pair else sum(pair) for pair in zip(before, figures, strict=True)
        ]
        figures = sums
    else:
        step.first_token_ms = reply.first_token_ms
    step.latency_ms, step.input_tokens, step.output_tokens, step.cost = figures
    step.reply, step.reply_columns = step.reply + reply.as_messages(), reply.columns
    step.status, step.body = reply.status, reply.body
    step.attempts = max(step.attempts, reply.attempts)
    step.refused, step.cut_off = reply.refused, reply.cut_off


async def _loop(
    trial: _Trial, step: PlayedStep, call: Call, protocol: ChatProtocol, max_steps: int
) -> None:
    """Answers the model's calls until it makes none."""
    assert trial.tools
    body = call.json
    for left in reversed(range(max_steps)):
        reply = await _send(step, replace(call, json=body), protocol, trial.client)
        _record(step, reply)
        said = step.reply[-1]
        said.latency_ms, said.cost = reply.latency_ms, reply.cost
        # The arguments of a call that was cut off may be any part of what was meant.
        is_whole = not (reply.cut_off or reply.refused)
        calls = protocol.waiting_calls(said.native or []) if is_whole else []
        trial.spend(reply.cost, goes_on=bool(calls and left))
        if not (calls and left):
            trial.ran_out_of_steps = bool(calls)
            step.cut_off |= trial.ran_out_of_steps
            return
        results = await trial.tools.answer(calls)
        items = protocol.with_results(said.native or [], results)
        body = protocol.with_items(body, items)
        # A later turn sends these items again, and the results' messages need none of their own.
        said.native = items
        step.reply += [replace(each, native=[]) for each in results]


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
    if not step.reply:  # else the calls before the failure were paid for
        step.cost = 0.0
    if isinstance(error, CallError):
        step.error = StepError(error.cause, storable(error.message), error.fatal)
        if step.error.is_the_targets:
            step.status, step.body, step.attempts = error.status, error.body, error.attempts
    else:
        message = f"The request for the case '{case.name}' can't be built: {error}"
        step.error = StepError("template", storable(message))
