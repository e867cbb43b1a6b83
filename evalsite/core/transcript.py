"""What happened in a trial, in one shape for all protocols."""

from collections.abc import Sequence
from typing import Any, Literal, NotRequired, TypedDict

from msgspec import Struct

from evalsite.jsontext import as_text

SYSTEM_ROLES = ("system", "developer")
RESULT_ROLES = ("tool", "function")
# Why a conversation with a simulated user ended. One that took place elsewhere is `recorded`.
Ending = Literal["done", "gave_up", "max_turns", "max_steps", "recorded"]
# These begin the cause of a failure that is not the target's, as in `user: timeout`.
HARNESS = ("user:", "tool:", "budget:")


class ToolCall(TypedDict):
    """An item of the column `tool_calls`. Arguments that are not JSON are in `raw_args`."""

    id: Any
    name: Any
    args: Any
    raw_args: NotRequired[str]


class Message(Struct, omit_defaults=True):
    """`content` is text, or a list of parts as Chat Completions has them."""

    role: str
    content: Any = ""
    tool_calls: list[ToolCall] = []
    tool_call_id: Any = None  # the call that this is the result of
    name: Any = None
    reasoning: str = ""
    is_request: bool = False  # It is the JSON of a whole request, which was no conversation.
    # The provider's own items, which go back to it in later turns with their signatures. Only the
    # protocol reads them. With None it writes the fields above.
    native: list[Any] | None = None
    # In a tool loop: what this one call took and, of a result, why it is an error.
    latency_ms: float | None = None
    cost: float | None = None
    error: str = ""

    @property
    def text(self) -> str:
        return content_text(self.content)

    def as_chat(self) -> dict[str, Any]:
        """In the shape of Chat Completions, which users' metrics and expressions get."""
        message = {"role": self.role, "content": self.content}
        calls = [
            {"id": call["id"], "type": "function", "function": _function(call)}
            for call in self.tool_calls
        ]
        others = {"tool_calls": calls, "tool_call_id": self.tool_call_id, "name": self.name}
        return message | {key: value for key, value in others.items() if value}


class StepError(Struct):
    cause: str
    message: str
    fatal: bool = False  # no other trial can succeed either: a wrong key, a spent quota

    @property
    def is_the_targets(self) -> bool:
        return not self.cause.startswith(HARNESS)


class UserCalls(Struct):
    """What the simulated user took, to write a turn's message and to end after the last."""

    calls: int = 0
    cost: float | None = 0.0

    def add(self, cost: float | None) -> None:
        self.calls += 1
        self.cost = None if self.cost is None or cost is None else self.cost + cost


class PlayedStep(Struct, kw_only=True):
    """One request in one turn. A request that reads no per-turn field is sent once, as turn 0."""

    request: int = 0
    turn: int = 0
    protocol: str = ""
    messages: list[Message] = []  # all that the target was given, earlier turns included
    reply: list[Message] = []  # all that it said, with its tools' results
    # What went over the wire, for people to inspect and for response columns. Of a tool loop, the
    # first request and the last reply: each later request adds the messages of `reply`.
    sent: dict[str, Any] | None = None
    status: int | None = None
    body: Any = None
    columns: dict[str, Any] = {}  # the latest value of each, those of earlier requests included
    reply_columns: dict[str, Any] = {}  # those that came with the reply, and need no expression
    warnings: list[str] = []
    refused: bool = False
    cut_off: bool = False
    latency_ms: float | None = None
    first_token_ms: float | None = None
    attempts: int = 0
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None
    error: StepError | None = None
    user: UserCalls | None = None
    ended: Ending | None = None  # in the last step

    @property
    def transcript(self) -> list[Message]:
        """The conversation so far."""
        return [*self.messages, *self.reply]

    @property
    def answer(self) -> Message:
        said = (each for each in reversed(self.reply) if each.role == "assistant")
        return next(said, None) or Message("assistant")

    @property
    def around_answer(self) -> tuple[list[Message], list[Message]]:
        """The calls and results that led to the answer, and whatever followed it."""
        places = (at for at, each in enumerate(self.reply) if each.role == "assistant")
        if self.error or (at := max(places, default=None)) is None:
            return self.reply, []
        results = any(each.role in RESULT_ROLES for each in self.reply[at:])
        return (self.reply, []) if results else (self.reply[:at], self.reply[at + 1 :])

    @property
    def tool_calls(self) -> list[ToolCall]:
        return [call for message in self.reply for call in message.tool_calls]


def whole_transcript(steps: Sequence[PlayedStep]) -> list[Message]:
    """Each message once, whether or not the requests carried the history."""
    earlier: list[Message] = []
    own: list[Message] = []  # of the present request
    for step in steps:
        if not (step.turn and any(each.role == "assistant" for each in step.messages)):
            earlier += own
        own = step.transcript
    return earlier + own


def content_text(content: Any) -> str:
    """A message's content as text, whether it is text or a list of parts."""
    if isinstance(content, list):
        return "\n".join(content_text(part) for part in content)
    if isinstance(content, dict):
        # A case's own messages may be written as Anthropic has them.
        if content.get("type") == "tool_result":
            return content_text(content.get("content"))
        if content.get("type") == "tool_use":
            return as_text({"name": content.get("name"), "args": content.get("input")})
        text = content.get("text")
        return text if isinstance(text, str) else f"[{content.get('type', 'attachment')}]"
    return "" if content is None else as_text(content)


def _function(call: ToolCall) -> dict[str, Any]:
    return {"name": call["name"], "arguments": call.get("raw_args") or as_text(call["args"])}
