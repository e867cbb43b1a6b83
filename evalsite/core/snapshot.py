"""A suite as it stood when a run began."""

from msgspec import Struct

from evalsite.core.cases.filters import Filter
from evalsite.core.cases.values import Field
from evalsite.core.metrics.spec import FrozenMetric
from evalsite.core.spec import (
    STATE,
    RequestSpec,
    RunSettings,
    ScoreSettings,
    ToolSpec,
    UserSpec,
    column_origins,
)
from evalsite.core.targets.spec import FrozenTarget

# Of the rules that read and score a reply. Raise it when the same reply would score differently,
# and teach `runs/results/editions.py` which judges' verdicts no longer stand.
EDITION = 2


class Snapshot(Struct, kw_only=True):
    name: str
    requests: list[RequestSpec]
    targets: list[FrozenTarget]
    dataset_id: str
    dataset_version: int
    fields: list[Field] = []
    fields_read: list[str] = []  # by the requests and the metrics
    request_fields: list[str] = []  # by the requests alone
    filter: Filter | None = None
    metrics: list[FrozenMetric] = []
    score: ScoreSettings = ScoreSettings()
    run: RunSettings = RunSettings()
    edition: int = EDITION
    variants: dict[str, list[RequestSpec]] = {}  # `requests` are then the first one's
    tools: dict[str, list[ToolSpec]] = {}  # by variant, which is "" in a suite with none
    max_steps: int = 10
    user: UserSpec | None = None
    user_prompt: str = ""
    helpers: dict[str, FrozenTarget] = {}  # toolsets and the user's model, by their references

    @property
    def called(self) -> list[FrozenTarget]:
        """All that playing calls: the targets, and then the helpers."""
        return [*self.targets, *self.helpers.values()]

    @property
    def all_tools(self) -> list[ToolSpec]:
        return [tool for tools in self.tools.values() for tool in tools]

    def tools_of(self, target: FrozenTarget | int) -> list[ToolSpec]:
        variant = (self.targets[target] if isinstance(target, int) else target).variant
        return self.tools.get(variant, [])

    def requests_of(self, target: FrozenTarget | int) -> list[RequestSpec]:
        variant = (self.targets[target] if isinstance(target, int) else target).variant
        return self.variants.get(variant, self.requests)

    @property
    def columns(self) -> list[str]:
        """The response columns, of all variants."""
        chains = self.variants.values() or [self.requests]
        names = [name for chain in chains for name in column_origins(chain)]
        return list(dict.fromkeys(names + [STATE] * any(each.python for each in self.all_tools)))
