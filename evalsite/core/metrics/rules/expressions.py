"""Metrics that the suite or the case writes: an expression, and each case's own checks."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Annotated, Any

from msgspec.structs import replace

from evalsite.core.metrics.interface import (
    Metric,
    NotScorable,
    Output,
    Scores,
    about,
    about_long_text,
)
from evalsite.core.metrics.spec import Source
from evalsite.errors import InvalidInput
from evalsite.jsontext import as_text


class Expression(Metric, frozen=True):
    """A JSONata expression over the case and the reply, such as `response.cost < 0.01`."""

    id = "expression"
    title = "Expression"
    outputs = (Output("value", "What the expression gives: true, false or a number."),)
    needs_suite = True

    value: Annotated[str, about_long_text("It reads what a condition reads.")]

    def configured_outputs(self) -> Sequence[Output]:
        """A comparison passes or fails, so a case that fails it can't pass on average."""
        from evalsite.core.templating.expressions.syntax import find_reads, is_test

        with suppress(InvalidInput):  # which binding its inputs reports
            find_reads(self.value)
            return [replace(each, binary=is_test(self.value)) for each in self.outputs]
        return self.outputs

    def variables(self) -> dict[str, Source]:
        return {"value": Source(expression=self.value)}

    def score(self, *, variables: dict[str, Any]) -> Scores:
        value = variables.get("value")
        if not isinstance(value, int | float):
            given = "nothing" if value is None else f"{as_text([value])[1:-1]:.80}"
            raise NotScorable(
                f"The expression must give true, false or a number, but gave {given}."
            )
        return {"value": value}


class Checks(Metric, frozen=True):
    """Applies the checks that each case lists for itself. A case with none is skipped."""

    id = "checks"
    title = "Checks"
    outputs = (
        Output("passed", "1 if all of the case's checks pass.", binary=True),
        Output("share", "The share of them that pass.", bounded=False),
    )
    needs_suite = True

    def score(
        self,
        *,
        checks: Annotated[Any, about("A list, such as [{type: contains, expected: Lima}].")],
    ) -> Scores:
        raise NotImplementedError("Each check is a metric of its own, which the grader applies.")


METRICS = (Expression, Checks)
