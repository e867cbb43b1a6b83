"""What goes to a target and what comes back, in one shape for all protocols."""

from typing import Any, Protocol

from msgspec import Struct, field

from evalsite.core.transcript import Message, ToolCall

# A file's name, content type and bytes.
Attachment = tuple[str, str, bytes]


class Call(Struct, kw_only=True):
    """One request. None stands for the protocol's default.

    `path` is joined to the target's address, and values in it must be percent-encoded already.
    `files`, even if empty, makes the body multipart, with `form` as its text parts.
    """

    method: str | None = None
    path: str | None = None
    query: dict[str, Any] | None = None
    headers: dict[str, str] | None = None
    json: Any = None
    form: dict[str, Any] | None = None
    files: dict[str, Attachment] | None = None
    tool: str | None = None
    arguments: dict[str, Any] | None = None
    # Only where the protocol has no bodies: the conversation so far, and the case in this turn.
    messages: list[Message] | None = None
    data: dict[str, Any] | None = None


class Usage(Struct, omit_defaults=True):
    """What a call is billed by; None is unknown.

    Input includes the cached tokens, and output the reasoning.
    """

    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int | None = None
    reasoning_tokens: int | None = None
    cache_write_tokens: int | None = None
    cache_write_1h_tokens: int | None = None  # among the written ones
    audio_input_tokens: int | None = None
    audio_output_tokens: int | None = None
    web_searches: int | None = None
    file_searches: int | None = None
    model: str | None = None  # the one that answered, which an alias hides
    service_tier: str | None = None
    speed: str | None = None
    billed: float | None = None  # US dollars, where the provider says
    # Where the provider ran a model several times, the counts above are the sums of these.
    iterations: list["Usage"] = []


class Reply(Struct, kw_only=True):
    """An answer. A stream is assembled into the body that the unstreamed call would have had.

    `sent` is `{method, url, headers, body}`, or `{tool, arguments}`, without secrets.
    `text` never holds the model's reasoning.
    """

    sent: dict[str, Any] = {}
    status: int | None = None
    body: Any = None
    text: str = ""
    reasoning: str = ""
    tool_calls: list[ToolCall] = []
    native: list[Any] | None = None  # the answer as it goes back to the provider in a later turn
    messages: list[Message] = []  # what came before the answer, such as an agent's own tool calls
    columns: dict[str, Any] = {}
    refused: bool = False
    cut_off: bool = False
    usage: Usage = field(default_factory=Usage)
    cost: float | None = None
    latency_ms: float | None = 0.0  # None for a reply that was reused
    first_token_ms: float | None = None
    attempts: int = 1

    def as_messages(self) -> list[Message]:
        answer = Message(
            "assistant", self.text, self.tool_calls, reasoning=self.reasoning, native=self.native
        )
        return [*self.messages, answer]


class Embeddings(Struct):
    vectors: list[list[float]]
    usage: Usage
    cost: float | None


class Tool(Struct):
    """A tool that an MCP server or a suite offers."""

    name: str
    description: str
    input_schema: dict[str, Any]
    output_schema: dict[str, Any] | None = None


class CallError(Exception):
    """A call that gave no answer. `fatal` means that every other call would fail as well."""

    def __init__(
        self,
        cause: str,
        message: str,
        *,
        status: int | None = None,
        sent: dict[str, Any] | None = None,
        body: Any = None,
        attempts: int = 0,
        fatal: bool = False,
        retryable: bool = False,
        retry_after: float | None = None,
    ) -> None:
        super().__init__(message)
        self.cause = cause
        self.message = message
        self.status = status
        self.sent = sent
        self.body = body
        self.attempts = attempts
        self.fatal = fatal
        self.retryable = retryable
        self.retry_after = retry_after

    def of(self, kind: str, who: str) -> "CallError":
        """As the failure of a `tool` or of the `user`, which is none of the target's."""
        return CallError(f"{kind}: {self.cause}", f"{who}: {self.message}", fatal=self.fatal)


class SessionEnded(CallError):
    """The server has forgotten the session, so the call did not run."""


class ConnectionBroke(Exception):
    """No whole reply came."""


class NotConnected(ConnectionBroke):
    """Nothing was sent."""


class ConnectTimeout(NotConnected):
    pass


class Unreachable(NotConnected):
    """Trying again would not mend it."""


class Pacer(Protocol):
    """Holds a target's rate limits. The client tells it how each attempt went."""

    async def before_attempt(self) -> None: ...

    def after_attempt(self) -> None: ...

    def throttled(self, wait_s: float) -> None: ...

    def succeeded(self) -> None: ...
