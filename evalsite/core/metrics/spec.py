"""A metric as a suite writes it, as a run freezes it, and what it gives for one step."""

from typing import Annotated, Any, Literal

from msgspec import UNSET, Meta, Struct, UnsetType

from evalsite.core.functions.signature import Signature
from evalsite.core.targets.spec import FrozenTarget
from evalsite.jsontext import is_one_line

MAX_NAME_LENGTH = 255
MAX_CONDITION_LENGTH = 2000
MAX_OUTPUTS = 50  # of a function
# Joins a metric's name to an output's, as in `correct::exact_match`.
SEPARATOR = "::"
# Begins the name of an input that a metric's own settings ask for, such as a prompt's field.
VARIABLE = "$"

Scope = Literal["turn", "conversation"]
InputKind = Literal["text", "number", "boolean", "texts", "list", "object", "any"]


class Source(Struct, forbid_unknown_fields=True, omit_defaults=True, kw_only=True, frozen=True):
    """Where an input comes from: a case field, a response column, a constant or an expression."""

    data: str | UnsetType = UNSET
    response: str | UnsetType = UNSET
    constant: Any = UNSET
    expression: str | UnsetType = UNSET
    # The constant as it was written, such as `3.10`, for where text is needed.
    written: Any = UNSET

    def __post_init__(self) -> None:
        given = (self.data, self.response, self.constant, self.expression)
        if sum(each is not UNSET for each in given) != 1:
            raise ValueError(
                "An input takes exactly one of `data`, `response`, `constant` and `expression`"
            )


class OutputSpec(Struct, forbid_unknown_fields=True, omit_defaults=True, kw_only=True):
    """What the provider protocol can't say about an output."""

    lower_is_better: bool | None = None
    bounded: bool | None = None


class MetricSpec(Struct, forbid_unknown_fields=True, omit_defaults=True, kw_only=True):
    """An entry of a suite's `metrics`."""

    name: str = ""
    type: str = ""
    evaluator: str | None = None
    provider: str | None = None
    version: int | None = None
    python: str = ""
    signature: Signature | None = None
    scope: Scope | None = None
    condition: str | None = None
    threshold: Annotated[float, Meta(ge=0, le=1)] | None = None
    config: dict[str, Any] = {}
    inputs: dict[str, Source] = {}
    outputs: dict[str, OutputSpec] = {}

    def __post_init__(self) -> None:
        self.type = self.type or ("llm_judge" if self.evaluator else "")
        self.name = self.name or self.evaluator or self.type or self.python.rpartition(":")[2]


class Output(Struct, frozen=True, omit_defaults=True):
    """A number that a metric gives. Only a bounded one, from 0 to 1, enters a score."""

    name: str
    description: str = ""
    lower_is_better: bool = False
    bounded: bool = True
    binary: bool = False

    @property
    def span(self) -> str:
        """Its range and direction, in words."""
        span = "0 or 1" if self.binary else "0 to 1" if self.bounded else "number, not in scores"
        return f"{span}, lower is better" if self.lower_is_better else span


def is_output_name(name: object) -> bool:
    return (
        isinstance(name, str)
        and 0 < len(name) <= 100
        and is_one_line(name)
        and SEPARATOR not in name
    )


# What a function has in place of its outputs, until it has returned some.
NO_OUTPUT_YET = Output("score", "What the function returns.")


class Input(Struct, frozen=True, omit_defaults=True):
    """A bound input, and the shape that the metric wants its value in."""

    source: Source
    kind: InputKind = "any"
    required: bool = True


class FrozenProvider(Struct, frozen=True):
    id: str
    name: str
    version: int


class Against(Struct, frozen=True, omit_defaults=True):
    """Whose answers a pairwise metric compares with: a target of this run, or of another."""

    target: int
    run: str = ""


class FrozenMetric(Struct, kw_only=True, omit_defaults=True):
    """All that is needed to score later, whatever becomes of an evaluator or a declaration."""

    name: str
    type: str
    outputs: list[Output]
    # Calls a model or a service.
    judged: bool = False
    # A hash of all that decides its scores.
    version: str = ""
    # With none, only a simulated or a recorded conversation is scored as a whole.
    scope: Scope | None = None
    condition: str | None = None
    threshold: float | None = None
    config: dict[str, Any] = {}
    inputs: dict[str, Input] = {}
    judge: FrozenTarget | None = None
    embeddings: FrozenTarget | None = None
    provider: FrozenProvider | None = None
    evaluator: str | None = None
    # About how many calls to its judge one evaluation makes.
    judge_calls: int = 0
    against: Against | None = None
    python: str = ""
    signature: Signature | None = None

    @property
    def is_checks(self) -> bool:
        return self.type == "checks" and self.provider is None

    @property
    def is_pairwise(self) -> bool:
        return self.type == "pairwise" and self.provider is None

    @property
    def learns_outputs(self) -> bool:
        return self.signature is not None and self.signature.output_schema is None

    @property
    def is_uploaded(self) -> bool:
        """Its scores came with the replies, from the machine that has its function."""
        return self.signature is not None and self.signature.uploaded

    def key(self, output: str) -> str:
        return f"{self.name}{SEPARATOR}{output}"

    @property
    def bound_fields(self) -> list[str]:
        sources = (each.source for each in self.inputs.values())
        return [source.data for source in sources if source.data is not UNSET]

    @property
    def bound_columns(self) -> list[str]:
        sources = (each.source for each in self.inputs.values())
        return [source.response for source in sources if source.response is not UNSET]


class Outcome(Struct, omit_defaults=True):
    """A metric's result for one step. With an error, `values` keeps the outputs that did work."""

    values: dict[str, float] = {}
    error: str | None = None
    # A judge's explanation is under `reason`.
    details: dict[str, Any] = {}
    input_tokens: int | None = None
    output_tokens: int | None = None
    # In USD: 0 if no judge was paid, None if its price is unknown.
    cost: float | None = 0.0
    # The judge's quota is spent, so no later evaluation can succeed.
    fatal: bool = False
    # Why a call to the judge, the service or the provider failed, such as `auth`.
    cause: str | None = None
    # Of a function's outputs, those that it gave as a bool.
    binary: list[str] = []
