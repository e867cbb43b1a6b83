"""A target as it is written in a suite file, sent to the API and frozen into a run."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, to_builtins

from evalsite.core.functions.signature import Signature
from evalsite.core.targets.addresses import is_same_address

ChatProtocolName = Literal["chat", "responses", "messages", "gemini", "bedrock"]
ProtocolName = Literal[ChatProtocolName, "mcp", "http", "python"]
Kind = Literal["model", "application", "agent", "toolset"]
AuthType = Literal["oauth2", "azure", "google", "aws", "command"]

Short = Annotated[str, Meta(max_length=200)]
Expression = Annotated[str, Meta(max_length=2000)]
Dollars = Annotated[float, Meta(ge=0, le=1_000_000)]


class _Document(Struct, forbid_unknown_fields=True, omit_defaults=True, kw_only=True):
    pass


class Price(_Document, kw_only=True):
    """US dollars per million tokens. Cached input costs the same as input unless it is given."""

    input: Dollars
    output: Dollars
    cached_input: Dollars | None = None


class Limits(Struct, forbid_unknown_fields=True, omit_defaults=True, kw_only=True, frozen=True):
    """What the target can bear, over all runs and workers."""

    concurrency: Annotated[int, Meta(ge=1, le=100_000)] | None = None
    requests_per_minute: Annotated[int, Meta(ge=1, le=100_000_000)] | None = None


class Auth(Struct, forbid_unknown_fields=True, omit_defaults=True, kw_only=True, frozen=True):
    """How to get a token. Its secret is the target's key; a cloud needs none on its own machine."""

    type: AuthType
    token_url: Annotated[str, Meta(max_length=2000)] = ""
    tenant_id: Short = ""
    client_id: Short = ""
    client_secret_env: Short = ""
    scope: Annotated[str, Meta(max_length=2000)] = ""
    audience: Annotated[str, Meta(max_length=2000)] = ""
    region: Short = ""
    service: Short = ""
    command: tuple[str, ...] = ()

    @property
    def identity(self) -> str | None:
        """The name under which an operator grants the machine's own, as if it were a variable."""
        return f"{self.type}_identity" if self.type in ("azure", "google", "aws") else None


class ReplyPaths(_Document, kw_only=True):
    """Where an HTTP service's reply keeps these, in JSONata."""

    answer: Expression = ""
    input_tokens: Expression = ""
    output_tokens: Expression = ""


class TargetSpec(_Document, kw_only=True):
    """Never holds a secret: `api_key_env`, `secrets_env` and `env` name variables."""

    name: Annotated[str, Meta(max_length=200)] = ""
    description: Annotated[str, Meta(max_length=2000)] = ""
    kind: Kind | None = None
    version: Annotated[str, Meta(max_length=100)] = ""
    protocol: ProtocolName = "chat"
    other_protocols: list[ChatProtocolName] = []
    url: Annotated[str, Meta(max_length=2000)] = ""
    url_env: Short = ""  # Whoever reads the suite file puts its value in `url`.
    model: Annotated[str, Meta(max_length=200)] = ""
    api_key_env: Annotated[str, Meta(max_length=200)] | None = None
    api_key_header: Annotated[str, Meta(max_length=100)] | None = None
    auth: Auth | None = None
    secrets_env: dict[str, str] = {}  # the variable behind each `${{secrets.NAME}}`
    headers: dict[str, str] = {}
    params: dict[str, Any] = {}
    reply: ReplyPaths | None = None
    price: Price | None = None
    limits: Limits = Limits()
    command: list[str] = []
    env: list[str] = []
    python: Annotated[str, Meta(max_length=1000)] = ""
    signature: Signature | None = None

    def __post_init__(self) -> None:
        if self.python and self.protocol == "chat":
            self.protocol = "python"

    @property
    def display_name(self) -> str:
        """The name, else the model, else the host, the function or the command."""
        host = self.url.partition("://")[2].partition("/")[0].partition("?")[0]
        function = self.python.rpartition(":")[2]
        return (self.name or self.model or host or function or " ".join(self.command))[:200]

    @property
    def protocols(self) -> list[str]:
        """Every protocol that the target speaks, its default first."""
        return list(dict.fromkeys([self.protocol, *self.other_protocols]))

    @property
    def variables(self) -> list[str]:
        """The environment variables that are sent to its address."""
        return list(filter(None, [self.key_variable, *self.secrets_env.values()]))

    @property
    def key_variable(self) -> str | None:
        return (self.auth.client_secret_env or None) if self.auth else self.api_key_env

    @property
    def token_command(self) -> tuple[str, ...]:
        return self.auth.command if self.auth else ()

    def sends_key_like(self, other: "TargetSpec") -> bool:
        """Whether a key that was given for one goes nowhere new with the other."""
        first, second = (
            each.auth and (each.auth.type, each.auth.token_url, each.auth.tenant_id)
            for each in (self, other)
        )
        return first == second and is_same_address(self.url, other.url)

    def has_command_of(self, other: "TargetSpec") -> bool:
        if self.token_command:
            return self.token_command == other.token_command and self.sends_key_like(other)
        return (self.command, self.env) == (other.command, other.env)

    def document(self) -> dict[str, Any]:
        """The mapping that a suite file would hold."""
        document = {key: value for key, value in to_builtins(self).items() if value != {}}
        if self.token_command:
            document["auth"]["command"] = list(self.token_command)
        return document


class FrozenTarget(Struct):
    """A target as it stood when a run was created."""

    id: str
    name: str
    spec: TargetSpec
    project_id: str = ""
    folder: str = ""  # where its command starts
    public_only: bool = False  # A private address needs an operator's consent.
    variant: str = ""  # Its `name` and its `params` then include the variant's.
