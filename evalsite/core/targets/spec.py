"""A target as it is written in a suite file, sent to the API and frozen into a run."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, to_builtins

from evalsite.core.functions.signature import Signature

ChatProtocolName = Literal["chat", "responses", "messages"]
ProtocolName = Literal[ChatProtocolName, "mcp", "http", "python"]
Kind = Literal["model", "application", "agent", "toolset"]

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


class TargetSpec(_Document, kw_only=True):
    """Never holds a secret: `api_key_env`, `secrets_env` and `env` name variables."""

    name: Annotated[str, Meta(max_length=200)] = ""
    description: Annotated[str, Meta(max_length=2000)] = ""
    kind: Kind | None = None
    version: Annotated[str, Meta(max_length=100)] = ""
    protocol: ProtocolName = "chat"
    other_protocols: list[ChatProtocolName] = []
    url: Annotated[str, Meta(max_length=2000)] = ""
    model: Annotated[str, Meta(max_length=200)] = ""
    api_key_env: Annotated[str, Meta(max_length=200)] | None = None
    api_key_header: Annotated[str, Meta(max_length=100)] | None = None
    secrets_env: dict[str, str] = {}  # the variable behind each `${{secrets.NAME}}`
    headers: dict[str, str] = {}
    params: dict[str, Any] = {}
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
        return list(filter(None, [self.api_key_env, *self.secrets_env.values()]))

    def has_command_of(self, other: "TargetSpec") -> bool:
        return (self.command, self.env) == (other.command, other.env)

    def document(self) -> dict[str, Any]:
        """The mapping that a suite file would hold."""
        return {key: value for key, value in to_builtins(self).items() if value != {}}


class FrozenTarget(Struct):
    """A target as it stood when a run was created."""

    id: str
    name: str
    spec: TargetSpec
    project_id: str = ""
    folder: str = ""  # where its command starts
    public_only: bool = False  # A private address needs an operator's consent.
    variant: str = ""  # Its `name` and its `params` then include the variant's.
