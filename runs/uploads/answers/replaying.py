"""Plays a case against its imported answers in place of a target.

So a judge sees the conversation, and a response column reads the reply, as in any other run.
"""

from collections.abc import Callable
from typing import Any

from evalsite.core.cases.cells import guess
from evalsite.core.cases.values import CaseValue
from evalsite.core.playing import Player
from evalsite.core.protocols import get_protocol
from evalsite.core.protocols.reasoning import has_reasoning_mark
from evalsite.core.targets.calls import Call, CallError, Reply, Usage
from evalsite.core.targets.endpoint import Endpoint
from evalsite.core.targets.spec import TargetSpec
from evalsite.core.transcript import PlayedStep
from runs.uploads.answers.given import GIVEN, with_given_columns
from runs.uploads.answers.rows import Answer


def _assistant(content: Any) -> dict[str, Any]:
    return {"role": "assistant", "content": content}


def _json_or_text(text: str) -> Any:
    return guess(text) if text.startswith(("{", "[")) else text


_BODIES: dict[str, Callable[[str], Any]] = {
    "chat": lambda text: {"choices": [{"message": _assistant(text)}]},
    "messages": lambda text: _assistant([{"type": "text", "text": text}]),
    "responses": lambda text: {
        "output": [{"type": "message", **_assistant([{"type": "output_text", "text": text}])}]
    },
    "mcp": lambda text: {"content": [{"type": "text", "text": text}]},
    "http": _json_or_text,
}


class _Recording:
    """Stands where a target's client would."""

    def __init__(self, spec: TargetSpec, answers: list[Answer]) -> None:
        self.endpoint = Endpoint(spec)
        self._answers = iter(answers)

    async def send(self, call: Call) -> Reply:
        sent: dict[str, Any] = (
            {"tool": call.tool, "arguments": call.arguments}
            if call.tool
            else {"body": call.form or call.json}
        )
        answer = next(self._answers, None)
        if answer is None:
            raise CallError("no_answer", "No answer was imported.", sent=sent)
        if answer.error:
            raise CallError("imported_error", answer.error, sent=sent)
        figure = answer.figures.get
        protocol = self.endpoint.spec.protocol
        body = _BODIES[protocol](answer.text)
        read = get_protocol(protocol).read(body)
        return Reply(
            sent=sent | {GIVEN: answer.columns} if answer.columns else sent,
            body=body,
            # JSON keeps the spelling that it was imported with.
            text=read.text if has_reasoning_mark(answer.text) else answer.text,
            reasoning=read.reasoning,
            usage=Usage(figure("input_tokens"), figure("output_tokens")),
            cost=figure("cost"),
        )


async def replay(
    player: Player, case: CaseValue, spec: TargetSpec, answers: list[Answer]
) -> list[PlayedStep]:
    steps = await player.play(case, _Recording(spec, answers))
    for step, answer in zip(steps, answers, strict=False):
        step.latency_ms = answer.figures.get("latency_ms")
    return with_given_columns(steps)
