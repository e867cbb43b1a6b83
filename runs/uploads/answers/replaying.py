"""Plays a case against its imported answers in place of a target.

So a judge sees the conversation, and a response column reads the reply, as in any other run.
"""

from typing import Any

from evalsite.core.cases.values import CaseValue
from evalsite.core.playing import Player
from evalsite.core.protocols import get_protocol
from evalsite.core.protocols.reasoning import has_reasoning_mark
from evalsite.core.targets.calls import Call, CallError, Reply, Usage
from evalsite.core.targets.endpoint import Endpoint
from evalsite.core.targets.spec import TargetSpec
from evalsite.core.transcript import PlayedStep
from runs.uploads.answers.rows import Answer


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
        reply = Reply(
            sent=sent,
            text=answer.text,
            columns=answer.columns,
            usage=Usage(figure("input_tokens"), figure("output_tokens")),
            cost=figure("cost"),
            latency_ms=figure("latency_ms"),
        )
        if has_reasoning_mark(answer.text):  # Otherwise JSON keeps its spelling.
            protocol = get_protocol(self.endpoint.spec.protocol)
            read = protocol.read(protocol.body_saying(answer.text))
            reply.text, reply.reasoning = read.text, read.reasoning
        return reply


async def replay(
    player: Player, case: CaseValue, spec: TargetSpec, answers: list[Answer]
) -> list[PlayedStep]:
    steps = await player.play(case, _Recording(spec, answers))
    if steps[-1].error and len(steps) <= len(answers):
        steps[-1].latency_ms = answers[len(steps) - 1].figures.get("latency_ms")
    return steps
