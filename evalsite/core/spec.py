"""A suite as a document: the one schema of the file, the API and the pages."""

from collections.abc import Iterable
from typing import Annotated, Any, Literal

from msgspec import UNSET, Meta, Struct, field, to_builtins
from msgspec.structs import replace

from evalsite.core.cases.filters import Filter
from evalsite.core.cases.values import Field
from evalsite.core.functions.signature import Signature
from evalsite.core.metrics.spec import MetricSpec, Source
from evalsite.core.targets.calls import Tool
from evalsite.core.targets.spec import TargetSpec
from evalsite.errors import Path

MAX_REQUESTS = 11
MAX_COLUMNS = 50
MAX_TARGETS = 50  # each target with each variant
MAX_NAME_LENGTH = 200
MAX_TOOLS = 128
MAX_STEPS = 100
MAX_TURNS = 200
STATE = "state"  # the field, and the column that tools may have changed
# Datasets often have fields with these names. The bare name then means the field.
YIELDING_COLUMNS = ("reasoning",)
BUILT_IN_COLUMNS = ("answer", "tool_calls", *YIELDING_COLUMNS)
# The settings of a metric that name a target.
MODEL_SETTINGS = ("model", "embeddings_model")
MOST_REPEATS = 1000
METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS")
SHORT_FORM_KEYS = ("system", "prompt", "columns")
BODY_KINDS = ("prompt", "body", "jsonata", "form", "multipart", "tool")

ValueType = Literal["string", "integer", "number", "boolean", "object", "array"]
Share = Annotated[float, Meta(ge=0, le=1)]


class Document(Struct, forbid_unknown_fields=True, omit_defaults=True, kw_only=True):
    pass


class Settings(Struct, forbid_unknown_fields=True, omit_defaults=True, frozen=True):
    """Frozen, so that one instance can be every suite's default."""


class ScoreSettings(Settings, kw_only=True, frozen=True):
    threshold: Share | None = None
    weights: dict[str, Annotated[float, Meta(gt=0, le=1e9)]] | None = None
    on_error: Literal["exclude", "zero"] = "exclude"
    max_error_rate: Share = 0


class RunSettings(Settings, kw_only=True, frozen=True):
    repeats: Annotated[int, Meta(ge=1, le=MOST_REPEATS)] = 1
    concurrency: Annotated[int, Meta(ge=1, le=4096)] = 8
    timeout: Annotated[float, Meta(gt=0, le=86_400)] = 120
    retries: Annotated[int, Meta(ge=0, le=100)] = 3


class ColumnSpec(Document, kw_only=True):
    expression: str
    type: ValueType | None = None


class RequestSpec(Document, kw_only=True):
    """One request of the chain. With no body of any kind, it sends the case's `input`."""

    name: str = ""
    method: str | None = None
    path: str | None = None
    query: dict[str, Any] = {}
    headers: dict[str, Any] = {}
    system: str | None = None
    prompt: str | None = None
    body: Any = None
    jsonata: str | None = None
    form: dict[str, Any] | None = None
    multipart: dict[str, Any] | None = None
    tool: str | None = None
    arguments: Any = None
    history: bool = True
    bindings: dict[str, Source] = {}
    columns: dict[str, str | ColumnSpec] = {}

    @property
    def body_kinds(self) -> list[str]:
        return [kind for kind in BODY_KINDS if getattr(self, kind) is not None]

    @property
    def column_specs(self) -> dict[str, ColumnSpec]:
        return {
            name: ColumnSpec(expression=column) if isinstance(column, str) else column
            for name, column in self.columns.items()
        }


class ToolFailure(Document, kw_only=True):
    """The first `times` calls of a trial get this error. With no `times`, all do."""

    error: str = "The tool failed."
    times: Annotated[int, Meta(ge=0)] | str | None = None


class ToolSpec(Document, kw_only=True):
    """A tool and what answers it, or the tools of the toolset `target`."""

    name: str = ""
    description: str = ""
    parameters: dict[str, Any] | None = None
    result: Any = UNSET
    jsonata: str | None = None
    python: str = ""
    signature: Signature | None = None
    target: str | TargetSpec | None = None
    only: list[str] = []
    fail: ToolFailure | None = None

    def __post_init__(self) -> None:
        self.name = self.name or self.python.rpartition(":")[2].rpartition(".")[2].strip("<>")

    def offered(self) -> Tool:
        """As the model is told of it. A function describes what the suite leaves out."""
        signature = self.signature or Signature()
        taken = [each for each in signature.parameters if each.name != STATE]
        schema: dict[str, Any] = {"properties": {each.name: each.schema for each in taken}}
        if required := [each.name for each in taken if not each.has_default]:
            schema["required"] = required
        schema = schema if self.parameters is None else self.parameters
        return Tool(
            self.name, self.description or signature.description, {"type": "object", **schema}
        )


class UserSpec(Document, kw_only=True):
    """A model that plays the user."""

    target: str | TargetSpec
    goal: str
    persona: str = ""
    max_turns: Annotated[int, Meta(ge=1, le=MAX_TURNS)] = 10


Steps = Annotated[int, Meta(ge=1, le=MAX_STEPS)]


class Variant(Document, kw_only=True):
    """One way to ask. What it leaves out is the suite's own."""

    system: str | None = None
    prompt: str | None = None
    params: dict[str, Any] = {}
    requests: list[RequestSpec] = []
    tools: list[ToolSpec] | None = None

    def chain(self, own: list[RequestSpec]) -> list[RequestSpec]:
        """Its `prompt` and `system` are those of the last request. Its params win over a body's."""
        requests = [
            replace(each, body={k: v for k, v in each.body.items() if k not in self.params})
            if isinstance(each.body, dict)
            else each
            for each in self.requests or own
        ]
        if self.requests or (self.prompt is None and self.system is None):
            return requests
        *earlier, last = requests
        changes: dict[str, Any] = {} if self.system is None else {"system": self.system or None}
        if self.prompt is not None:
            changes |= dict.fromkeys((*BODY_KINDS, "arguments")) | {"prompt": self.prompt}
            changes["bindings"] = {k: v for k, v in last.bindings.items() if k in self.prompt}
        return [*earlier, replace(last, **changes)]


class SuiteSpec(Document, kw_only=True):
    name: str
    description: str = ""
    target: str | TargetSpec | None = None
    targets: list[str | TargetSpec] = []
    judge: str | TargetSpec | None = None
    embeddings: str | TargetSpec | None = None
    agents: list[str] = []
    dataset: str | None = None
    encoding: str | None = None
    delimiter: str | None = None
    sheet: str | None = None
    header: list[str] | None = None
    fields: list[Field] | None = None
    cases: list[dict[str, Any]] | None = None
    filter: Filter | None = None
    system: str | None = None
    prompt: str | None = None
    columns: dict[str, str | ColumnSpec] = {}
    requests: list[RequestSpec] = []
    variants: dict[str, Variant] = {}
    tools: list[ToolSpec] = []
    max_steps: Steps = 10
    user: UserSpec | None = None
    metrics: list[MetricSpec] = []
    score: ScoreSettings = ScoreSettings()
    run: RunSettings = RunSettings()

    @property
    def chain(self) -> list[RequestSpec]:
        """The requests to send, whether they were written in the short form or the long one."""
        short = RequestSpec(system=self.system, prompt=self.prompt, columns=self.columns)
        return self.requests or [short]

    @property
    def definition(self) -> "Definition":
        return Definition(
            requests=self.chain,
            variants=self.variants,
            tools=self.tools,
            max_steps=self.max_steps,
            user=self.user,
            filter=self.filter,
            metrics=self.metrics,
            score=self.score,
            run=self.run,
        )


class Definition(Document, kw_only=True):
    """The parts of a stored suite that refer to no other row."""

    requests: list[RequestSpec] = field(default_factory=lambda: [RequestSpec()])
    variants: dict[str, Variant] = {}
    tools: list[ToolSpec] = []
    max_steps: Steps = 10
    user: UserSpec | None = None
    filter: Filter | None = None
    metrics: list[MetricSpec] = []
    score: ScoreSettings = ScoreSettings()
    run: RunSettings = RunSettings()

    @property
    def chains(self) -> dict[str, list[RequestSpec]]:
        """The requests that a run sends, by variant. With no variants, the one key is empty."""
        chains = {name: each.chain(self.requests) for name, each in self.variants.items()}
        return chains or {"": self.requests}

    def tools_of(self, variant: str) -> list[ToolSpec]:
        own = self.variants[variant].tools if variant in self.variants else None
        return self.tools if own is None else own

    @property
    def all_tools(self) -> dict[Path, ToolSpec]:
        """The suite's and its variants', by their places."""
        lists: dict[Path, list[ToolSpec]] = {("tools",): self.tools}
        lists |= {("variants", k, "tools"): v.tools or [] for k, v in self.variants.items()}
        return {(*at, n): tool for at, tools in lists.items() for n, tool in enumerate(tools)}

    @property
    def helpers(self) -> dict[Path, ToolSpec | UserSpec]:
        """The parts that name a `target` which is not under test: toolsets, and the user."""
        parts: dict[Path, Any] = {**self.all_tools, ("user",): self.user}
        return {at: each for at, each in parts.items() if each and each.target}

    def column_names(self, targets: Iterable[str]) -> list[str]:
        """Each target with each variant, as results name them."""
        return [column_name(target, variant) for target in targets for variant in self.chains]


def column_name(target: str, variant: str) -> str:
    return f"{target}/{variant}" if variant else target


def column_origins(requests: list[RequestSpec]) -> dict[str, int]:
    """Each column's name, and the index of the first request whose steps have it."""
    defined = {name: index for index, request in enumerate(requests) for name in request.columns}
    return dict.fromkeys(BUILT_IN_COLUMNS, 0) | defined


def as_document(value: Struct) -> dict[str, Any]:
    """As JSON values, without the sections that hold only defaults."""
    sections = ("score", "run", "limits")
    return {key: item for key, item in to_builtins(value).items() if item or key not in sections}
