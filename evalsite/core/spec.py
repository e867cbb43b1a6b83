"""A suite as a document: the one schema of the file, the API and the pages."""

from collections.abc import Iterable
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field, to_builtins
from msgspec.structs import replace

from evalsite.core.cases.filters import Filter
from evalsite.core.cases.values import Field
from evalsite.core.metrics.spec import MetricSpec, Source
from evalsite.core.targets.spec import TargetSpec

MAX_REQUESTS = 11
MAX_COLUMNS = 50
MAX_TARGETS = 50  # each target with each variant
MAX_NAME_LENGTH = 200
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


class Variant(Document, kw_only=True):
    """One way to ask. What it leaves out is the suite's own."""

    system: str | None = None
    prompt: str | None = None
    params: dict[str, Any] = {}
    requests: list[RequestSpec] = []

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
            filter=self.filter,
            metrics=self.metrics,
            score=self.score,
            run=self.run,
        )


class Definition(Document, kw_only=True):
    """The parts of a stored suite that refer to no other row."""

    requests: list[RequestSpec] = field(default_factory=lambda: [RequestSpec()])
    variants: dict[str, Variant] = {}
    filter: Filter | None = None
    metrics: list[MetricSpec] = []
    score: ScoreSettings = ScoreSettings()
    run: RunSettings = RunSettings()

    @property
    def chains(self) -> dict[str, list[RequestSpec]]:
        """The requests that a run sends, by variant. With no variants, the one key is empty."""
        chains = {name: each.chain(self.requests) for name, each in self.variants.items()}
        return chains or {"": self.requests}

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
