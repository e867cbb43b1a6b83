"""Calls a Python function as a target."""

import os
from functools import cache
from typing import Any

from evalsite.core.functions import hosts
from evalsite.core.functions.channel import Message as Result
from evalsite.core.functions.signature import Signature
from evalsite.core.protocols import get_protocol
from evalsite.core.protocols.chat import Chat
from evalsite.core.targets.calls import Call, CallError, Reply, Usage
from evalsite.core.targets.client import TargetClient
from evalsite.core.targets.credentials import credential_in
from evalsite.core.targets.decoding import too_large
from evalsite.core.targets.endpoint import Endpoint
from evalsite.core.targets.masking import Masker
from evalsite.core.targets.prices import pricer_for
from evalsite.core.transcript import Message
from evalsite.jsontext import to_json


class FunctionClient(TargetClient):
    def __init__(self, endpoint: Endpoint, **options: Any) -> None:
        super().__init__(endpoint, **options)
        self._signature = self.spec.signature or Signature()
        self._protocol = get_protocol(self.spec.protocol)
        self._cost_of = pricer_for(self.spec)
        self.reached = True

    async def close(self) -> None:
        pass

    def record_of(self, call: Call) -> dict[str, Any]:
        return {"function": self.spec.python, "arguments": call.data or {}}

    async def send(self, call: Call) -> Reply:
        arguments, messages = call.data or {}, call.messages or []
        sent = self.record_of(call)
        if "transcript" in self._signature.names:
            arguments = {"transcript": [each.as_chat() for each in messages]} | arguments
        return await self._with_retries(lambda: self._attempt(arguments, messages), sent)

    async def _attempt(self, arguments: dict[str, Any], asked: list[Message]) -> Reply:
        earlier_turns = max(0, sum(each.role == "user" for each in asked) - 1)
        config = {"earlier_turns": earlier_turns} if earlier_turns else None
        try:
            result = await hosts.call(
                "target", self.spec.python, self._signature, arguments, config=config
            )
        except hosts.Crashed as crash:
            raise CallError("crash", str(crash)) from None
        if error := result.get("error"):
            raise _failure(error)
        if len(to_json(result)) > self._max_bytes:
            raise too_large(self._max_bytes)
        return self._reply(result)

    def _reply(self, result: Result) -> Reply:
        value, said = result["value"], _said(result.get("messages", []))
        # The last message is the answer itself, unless it is a tool's result.
        last = said.pop() if said and said[-1].role == "assistant" else Message("assistant")
        reply = self._protocol.read("null" if value is None else value)
        reply.body = None if isinstance(value, str) else value
        reply.messages, reply.tool_calls = said, last.tool_calls
        reply.reasoning = reply.reasoning or last.reasoning
        reply.columns = result.get("columns", {})
        reply.usage = Usage(result.get("input_tokens"), result.get("output_tokens"))
        reply.cost = result["cost"] if "cost" in result else self._cost_of(reply.usage)
        reply.latency_ms = result["seconds"] * 1000
        return reply

    def _timed_out(self) -> CallError:
        # A thread can't be stopped, so a second attempt would run beside the first.
        return CallError("timeout", f"The function did not return within {self._timeout:g} s.")


def _said(messages: list[dict[str, Any]]) -> list[Message]:
    """What the function did in this turn: its messages from the first that is not the user's."""
    said: list[Message] = []
    for item in messages:
        if item["role"] == "user":
            said.clear()
        elif said or item["role"] != "system":
            (message,) = Chat().read_item(item)
            message.reasoning = item.get("reasoning_content", "")
            said.append(message)
    return said


def _failure(error: dict[str, Any]) -> CallError:
    """An SDK's exception that carries a provider's status is treated as that status would be."""
    message, status = error_text(error), error.get("status") or 0
    if status == 401:
        return CallError("auth", message)
    if status == 429 or status >= 500:
        cause = "rate_limited" if status == 429 else "server_error"
        return CallError(cause, message, retryable=True)
    return CallError(error["type"], message)


def error_text(error: dict[str, Any]) -> str:
    """The exception first, since summaries show only the start; then its traceback."""
    text = "\n\n".join(filter(None, (error["message"], error.get("traceback"))))
    return _masker().masked_error(text)


@cache
def _masker() -> Masker:
    """We don't know which keys a function uses, so all that look like one are hidden."""
    return Masker(value for name, value in os.environ.items() if credential_in(name, value))
