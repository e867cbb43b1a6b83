"""What is known of a Python function outside the process that has it."""

from typing import Any

from msgspec import Struct


class Parameter(Struct, omit_defaults=True):
    name: str
    schema: dict[str, Any] = {}  # from its annotation
    has_default: bool = False
    takes_none: bool = True


class Signature(Struct, omit_defaults=True, kw_only=True):
    """evalsite fills this in from the function. What a document says of it is never believed."""

    parameters: list[Parameter] = []
    takes_all: bool = False  # it has **kwargs
    description: str = ""
    digest: str = ""  # of its source, so that a comparison can tell that it has changed
    folder: str = ""  # where its file is looked for; none if only `evaluate` has the function
    uploaded: bool = False  # It ran on another machine, which sent its results.
    # A target that may return a `Reply`, whose columns are known only once it has.
    gives_columns: bool = False
    # Of a `Metric` class. A function's outputs are learned from what it returns.
    output_schema: dict[str, Any] | None = None
    judged: bool = False

    @property
    def names(self) -> list[str]:
        return [each.name for each in self.parameters]
