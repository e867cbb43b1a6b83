"""Answers a model's calls of the suite's tools."""

import asyncio
from collections import Counter
from collections.abc import Collection, Mapping
from copy import deepcopy
from time import perf_counter
from typing import Any

from msgspec import UNSET

from evalsite.core.metrics.interface import NotScorable
from evalsite.core.metrics.schemas import properties_of, violations_async
from evalsite.core.spec import STATE, ToolSpec
from evalsite.core.targets.calls import Call, CallError, Tool
from evalsite.core.targets.client import TargetClient
from evalsite.core.templating.expressions import ExpressionError
from evalsite.core.templating.jsonata import JsonataTemplate
from evalsite.core.templating.placeholders import LEFT_OUT, RenderError
from evalsite.core.templating.templates import TemplateCompiler, Values
from evalsite.core.templating.values import as_json, convert
from evalsite.core.transcript import Message, ToolCall
from evalsite.errors import InvalidInput, suggest
from evalsite.jsontext import as_text, storable

MOST_CALLS_AT_ONCE = 100


class ToolFailed(Exception):
    """The model is told, and may go on."""

    def __init__(self, cause: str, message: str) -> None:
        super().__init__(message)
        self.cause = cause


class CompiledTool:
    """Check `problems` before a call."""

    def __init__(self, spec: ToolSpec, fields: Collection[str]) -> None:
        self.spec, self.offered = spec, spec.offered()
        self.arguments = list(properties_of(self.offered.input_schema))
        compiler = TemplateCompiler({*fields, *self.arguments, "args", STATE})
        self._result = None if spec.result is UNSET else compiler.value(spec.result, ("result",))
        self._failures = spec.fail and compiler.value(spec.fail.times, ("fail", "times"))
        self.jsonata = None
        try:
            if spec.jsonata is not None:
                self.jsonata = JsonataTemplate(spec.jsonata, compiler.known)
                compiler.placeholders += [(("jsonata",), p) for p in self.jsonata.placeholders]
        except InvalidInput as error:
            compiler.note(error, ("jsonata",))
        self.placeholders, self.problems = compiler.placeholders, compiler.problems
        self._fields = fields

    @property
    def fields_read(self) -> set[str]:
        read = {each.name for _, each in self.placeholders}
        for first, *rest in self.jsonata.expression.reads if self.jsonata else ():
            read.update(rest or self._fields if first == "$data" else [first[1:]])
        if self.spec.signature:
            read.update(set(self.spec.signature.names) - set(self.arguments))
        return read & set(self._fields)

    def fails(self, calls_before: int, data: Values) -> bool:
        """Whether it is scripted to, this time."""
        if not self._failures:
            return False
        times = self._failures(data)
        try:
            return times is None or (
                times is not LEFT_OUT and calls_before < convert(as_json(times), "integer")
            )
        except ValueError as error:
            raise RenderError(f"In `times`, {error}") from None

    async def result(self, args: Values, trial: "Tools") -> Any:
        # A bare name is the case's field before it is an argument, which the model chooses.
        values = args | trial.data | {"args": args, STATE: trial.state}
        if self._result:
            result = self._result(values)
            return None if result is LEFT_OUT else result
        if self.jsonata:
            bound = {"args": args, "data": as_json(trial.data), STATE: trial.state}
            return await self.jsonata.render(values, bound)
        return await self._call_function(args, trial)

    async def _call_function(self, args: Values, trial: "Tools") -> Any:
        from evalsite.core.functions import hosts
        from evalsite.core.functions.client import error_text

        signature = self.spec.signature
        assert signature
        own = {k: v for k, v in args.items() if k in self.arguments or signature.takes_all}
        given = {k: v for k, v in as_json(trial.data).items() if k not in self.arguments} | own
        given = {k: v for k, v in given.items() if k in signature.names or k in own}
        if STATE in signature.names and STATE not in self.arguments:
            given[STATE] = trial.state
        try:
            async with asyncio.timeout(trial.timeout):
                done = await hosts.call("tool", self.spec.python, signature, given)
        except TimeoutError:
            raise CallError("timeout", f"It did not return within {trial.timeout:g} s.") from None
        except hosts.Crashed as crash:
            raise CallError("crash", str(crash)) from None
        if error := done.get("error"):
            if error["type"] == "bad_reply":
                raise CallError("bad_reply", error_text(error))
            raise ToolFailed("failed", error_text({"message": error["message"]}))
        if STATE not in self.arguments:
            trial.state = done.get(STATE, trial.state)
        return done["value"]


class Toolbox:
    """A suite's tools, compiled once. A toolset's are listed when the first trial needs them."""

    def __init__(self, specs: list[ToolSpec], fields: Collection[str], timeout: float) -> None:
        self.timeout = timeout
        self.has_state = any(each.python for each in specs)
        self._compiled = [CompiledTool(each, fields) for each in specs]
        self._listing = asyncio.Lock()
        self._by_name: dict[str, tuple[Tool, CompiledTool]] = {}

    async def open(self, data: Values, toolsets: Mapping[str, TargetClient]) -> "Tools":
        if not self._by_name:
            async with self._listing:
                self._by_name = self._by_name or await self._list(toolsets)
        return Tools(self._by_name, toolsets, data, self.timeout)

    async def _list(
        self, toolsets: Mapping[str, TargetClient]
    ) -> dict[str, tuple[Tool, CompiledTool]]:
        found: dict[str, tuple[Tool, CompiledTool]] = {}
        for each in self._compiled:
            spec, tools = each.spec, [each.offered]
            if isinstance(spec.target, str):
                client = toolsets[spec.target]
                try:
                    tools = _chosen(await client.list_tools(), spec.only)
                except CallError as error:
                    raise error.of("tool", f"The toolset '{client.spec.display_name}'") from None
            for tool in tools:
                if tool.name in found:
                    message = f"Two tools are named '{tool.name}'. List a toolset's under `only`."
                    raise CallError("tool: invalid_request", message, fatal=True)
                found[tool.name] = tool, each
        return found


def _chosen(tools: list[Tool], only: list[str]) -> list[Tool]:
    names = [each.name for each in tools]
    for name in (each for each in only if each not in names):
        message = f"It has no tool '{name}'.{suggest(name, names)}"
        raise CallError("invalid_request", message, fatal=True)
    if not tools:
        raise CallError("invalid_request", "It has no tools.", fatal=True)
    return [each for each in tools if not only or each.name in only]


class Tools:
    """The tools in one trial, with its own state. `data` is the case in the present turn."""

    def __init__(
        self,
        by_name: Mapping[str, tuple[Tool, CompiledTool]],
        toolsets: Mapping[str, TargetClient],
        data: Values,
        timeout: float,
    ) -> None:
        self.offered = [tool for tool, _ in by_name.values()]
        self.data, self.timeout = data, timeout
        self.state = {} if data.get(STATE) is None else deepcopy(data[STATE])
        self._by_name, self._toolsets = by_name, toolsets
        self._calls: Counter[str] = Counter()

    async def answer(self, calls: list[ToolCall]) -> list[Message]:
        """One after the other, since each may depend on what the one before has changed."""
        results = []
        for place, call in enumerate(calls):
            began, result = perf_counter(), Message("tool", "", [], call["id"], call["name"])
            try:
                if place >= MOST_CALLS_AT_ONCE:
                    raise ToolFailed(
                        "too_many", f"Make at most {MOST_CALLS_AT_ONCE} calls at once."
                    )
                result.content = as_text(as_json(await self._result(call)))
            except ToolFailed as failure:
                result.content, result.error = f"Error: {failure}", failure.cause
            except CallError as error:
                raise error.of("tool", f"The tool '{call['name']}'") from None
            except (RenderError, ExpressionError) as error:
                raise CallError("template", str(error)).of(
                    "tool", f"The tool '{call['name']}'"
                ) from None
            result.content, result.latency_ms = (
                storable(result.content),
                (perf_counter() - began) * 1000,
            )
            results.append(result)
        return results

    async def _result(self, call: ToolCall) -> Any:
        name, args = str(call["name"]), call["args"]
        if name not in self._by_name:
            known = ", ".join(self._by_name)
            raise ToolFailed("unknown_tool", f"There is no tool '{name:.100}'. There are: {known}.")
        tool, compiled = self._by_name[name]
        await _check_arguments(tool, args)
        self._calls[name] += 1
        if (fail := compiled.spec.fail) and compiled.fails(self._calls[name] - 1, self.data):
            raise ToolFailed("scripted", fail.error)
        if isinstance(toolset := compiled.spec.target, str):
            return await _call_toolset(self._toolsets[toolset], name, args)
        return await compiled.result(args, self)


async def _check_arguments(tool: Tool, args: Any) -> None:
    if not isinstance(args, dict):
        raise ToolFailed("bad_arguments", "The arguments must be a JSON object.")
    try:
        found = await violations_async(tool.input_schema, args, limit=3)
    except NotScorable as error:
        raise CallError("invalid_request", f"Its `parameters` can't be used. {error}") from None
    if found:
        raise ToolFailed("bad_arguments", f"The arguments don't fit. {' '.join(found)}")


async def _call_toolset(client: TargetClient, name: str, args: Values) -> str:
    # The model wrote these, and must not get a secret by naming it.
    if "${{secrets." in as_text(args).replace(" ", ""):
        raise ToolFailed("bad_arguments", "The arguments can't refer to a secret.")
    try:
        reply = await client.send(Call(tool=name, arguments=args))
    except CallError as error:
        if error.cause == "bad_request":
            raise ToolFailed("bad_arguments", error.message) from None
        raise
    if reply.body.get("isError"):
        raise ToolFailed("failed", reply.text)
    return reply.text
