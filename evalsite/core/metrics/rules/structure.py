"""Checks of JSON."""

import json
from typing import Annotated, Any, Literal, NoReturn

from evalsite.core.metrics.interface import Metric, NotScorable, Output, Scores, Value, about
from evalsite.core.metrics.literals import read_literal, unfenced
from evalsite.core.metrics.schemas import schema_mistake, violations_async

AllowFence = Annotated[bool, about("Accept JSON inside one Markdown code block.")]
MAX_DIFF_LENGTH = 20_000


class DeepDiff(Metric, frozen=True):
    """Whether two JSON values are equal at every depth, with the differences as details. Types
    count: 7, 7.0 and "7" all differ. Text that spells an object or a list is read as that."""

    id = "deepdiff"
    title = "DeepDiff"
    outputs = (Output("match", "1 if there is no difference.", binary=True),)

    ignore_order: Annotated[bool, about("Ignore the order and the repeats in lists.")] = False
    significant_digits: (
        Annotated[int, about("Round numbers to this many decimals first.", ge=0, le=100)] | None
    ) = None
    number_format_notation: Annotated[
        Literal["f", "e"], about("Round fixed-point decimals (`f`) or the mantissa's (`e`).")
    ] = "f"
    math_epsilon: (
        Annotated[float, about("The largest difference between numbers that match.", ge=0)] | None
    ) = None

    def check(self) -> None:
        if self.ignore_order and self.math_epsilon is not None:
            raise NotScorable(
                "math_epsilon can't be combined with ignore_order.", setting="math_epsilon"
            )

    def score(
        self,
        *,
        actual: Annotated[Any, about("The value to check.")],
        ground_truth: Annotated[Any, about("The expected value.")],
    ) -> Scores:
        import deepdiff

        if isinstance(ground_truth, str) and ground_truth != actual:
            ground_truth = read_literal(ground_truth)
        if isinstance(actual, str) and isinstance(ground_truth, dict | list):
            try:
                actual = _parse(actual, allow_code_block=True)
            except ValueError as error:
                return {"match": Value(0, {"reason": f"Not JSON: {error}"})}
        diff = deepdiff.DeepDiff(
            ground_truth,
            actual,
            ignore_order=self.ignore_order,
            significant_digits=self.significant_digits,
            number_format_notation=self.number_format_notation,
            math_epsilon=self.math_epsilon,
            ignore_nan_inequality=True,
            # By default, keys that start with two underscores are not compared.
            ignore_private_variables=False,
            # Pairing unordered items only words the diff better, and takes quadratic time.
            max_passes=0,
        )
        if not diff:
            return {"match": 1}
        details = {"pretty": diff.pretty()[:MAX_DIFF_LENGTH]}
        if len(text := diff.to_json()) <= MAX_DIFF_LENGTH:
            details["diff"] = json.loads(text)
        return {"match": Value(0, details)}


class ValidJson(Metric, frozen=True):
    """Whether the actual text is valid JSON."""

    id = "valid_json"
    title = "Valid JSON"
    outputs = (Output("valid_json", "1 if the text parses.", binary=True),)

    allow_code_block: AllowFence = False

    def score(self, *, actual: Annotated[str, about("The text to check.")]) -> Scores:
        try:
            _parse(actual, self.allow_code_block)
        except ValueError as error:
            return {"valid_json": Value(0, {"reason": str(error)})}
        return {"valid_json": 1}


class JsonSchema(Metric, frozen=True):
    """Whether the actual value is JSON that fits a JSON Schema, its `format`s included."""

    id = "json_schema"
    title = "JSON Schema"
    outputs = (Output("json_schema", "1 if the value fits the schema.", binary=True),)

    schema: Annotated[dict[str, Any], about("Draft 2020-12, unless its `$schema` names another.")]
    allow_code_block: AllowFence = False

    def check(self) -> None:
        if mistake := schema_mistake(self.schema):
            raise NotScorable(f"The schema is not a JSON Schema: {mistake}.", setting="schema")

    async def score(self, *, actual: Annotated[Any, about("A value, or JSON as text.")]) -> Scores:
        try:
            value = _parse(actual, self.allow_code_block) if isinstance(actual, str) else actual
        except ValueError as error:
            return {"json_schema": Value(0, {"reason": f"Not JSON: {error}"})}
        found = await violations_async(self.schema, value, formats=True)
        return {"json_schema": Value(0, {"reason": "; ".join(found)}) if found else 1}


def _parse(text: str, allow_code_block: bool) -> Any:
    try:
        text = unfenced(text) if allow_code_block else text
        return json.loads(text, parse_constant=_refuse_constant)
    except RecursionError as error:
        raise NotScorable("The JSON is nested too deeply to be read.") from error


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON value")


METRICS = (DeepDiff, ValidJson, JsonSchema)
