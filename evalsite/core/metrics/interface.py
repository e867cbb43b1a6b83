"""What a metric is: its fields are its configuration, and the keywords of `score` its inputs."""

from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, ClassVar

from msgspec import Meta, Struct

from evalsite.core.metrics.spec import Output, Scope, Source

__all__ = ["JudgedMetric", "Metric", "NotScorable", "Output", "Scores", "Value", "about"]


class NotScorable(Exception):
    """Gives a metric error, which is counted apart and is never a zero."""

    def __init__(self, message: str, /, **details: Any) -> None:
        super().__init__(message)
        self.details = details


class Value(Struct):
    """An output's number, with what explains it."""

    value: float
    details: dict[str, Any] = {}


# By output name. Each output succeeds or fails alone.
Scores = Mapping[str, float | Value | NotScorable]


def about(description: str, **constraints: Any) -> Meta:
    """Describes a setting or an input, for the forms, the schemas and the reference."""
    return Meta(description=description, **constraints)


def about_long_text(description: str) -> Meta:
    return Meta(description=description, extra_json_schema={"format": "textarea"})


class Metric(Struct, frozen=True, forbid_unknown_fields=True):
    """Subclass this, and write `score(self, *, <inputs>) -> Scores`."""

    id: ClassVar[str]
    title: ClassVar[str]
    outputs: ClassVar[Sequence[Output]]
    score: ClassVar[Callable[..., Any]]
    # The module, of the `judges` extra, that does the work.
    library: ClassVar[str | None] = None
    # It reads more of a run than its inputs, so the metrics service can't offer it.
    needs_suite: ClassVar[bool] = False
    scope: ClassVar[Scope | None] = None  # unless the suite says otherwise

    def check(self) -> None:
        """Raise NotScorable if the configuration can't work. Its detail `setting` says where."""

    @classmethod
    def check_input(cls, name: str, value: Any) -> None:
        """Raise NotScorable if this value can never be scored, so that no call is paid for."""

    def configured_outputs(self) -> Sequence[Output]:
        return self.outputs

    def variables(self) -> dict[str, Source]:
        """What its settings read of a step. `score` gets the values as the keyword `variables`."""
        return {}

    def needed_inputs(self) -> Sequence[str]:
        """The optional inputs that this configuration can't do without."""
        return ()


class JudgedMetric(Metric, frozen=True, kw_only=True):
    """Subclass this, and write `async score(self, judge, *, <inputs>) -> Scores`."""

    only_embeds: ClassVar[bool] = False

    model: Annotated[str | None, about("The judge, by name. Default: the suite's judge.")] = None

    def judge_calls(self, chunks: int) -> int:
        """About how many calls one evaluation makes, with that many chunks of context."""
        return 1
