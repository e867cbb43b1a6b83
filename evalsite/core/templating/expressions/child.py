"""Evaluates JSONata. It runs in a sandbox's process, and imports nothing of ours."""

import json
import math
import sys
from functools import lru_cache
from typing import Any

from jsonata import JException, Jsonata, Utils

MAX_DEPTH = 500
MAX_SEQUENCE = 100_000
MAX_RESULT_BYTES = 10 * 2**20
MAX_RESULT_NESTING = 64
TOO_DEEP = f"The expression was stopped: it recurses more than {MAX_DEPTH} levels deep."

sys.setrecursionlimit(MAX_DEPTH * 12)


@lru_cache(maxsize=256)
def _compile(text: str) -> Jsonata:
    expression = Jsonata(text, sequence=MAX_SEQUENCE)
    expression.validate_input = False
    expression.output_convert_nulls = False
    return expression


def _as_json(value: Any, depth: int = 0) -> Any:
    if depth > MAX_RESULT_NESTING:
        raise ValueError(f"The result is nested more than {MAX_RESULT_NESTING} levels deep.")
    if isinstance(value, dict):
        return {key: _as_json(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list):
        return [_as_json(item, depth + 1) for item in value]
    if value is None or value is Utils.NULL_VALUE:
        return None
    if isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    raise ValueError("The result is not a JSON value.")


def _evaluate(text: str, data: Any, bindings: dict[str, Any]) -> Any:
    expression = _compile(text)
    # The library's `$now()` reads the clock of whichever expression was parsed last.
    Jsonata.CURRENT.jsonata = expression
    frame = expression.create_frame()
    frame.set_runtime_bounds(None, MAX_DEPTH)
    for name, value in bindings.items():
        frame.bind(name, value)
    value = _as_json(expression.evaluate(data, frame))
    if len(json.dumps(value)) > MAX_RESULT_BYTES:
        raise ValueError(f"The result is larger than {MAX_RESULT_BYTES // 2**20} MB.")
    return value


def _explain(error: Exception) -> str:
    code = error.error if isinstance(error, JException) else None
    if isinstance(error, RecursionError) or code == "D1011":
        return TOO_DEEP
    if isinstance(error, MemoryError | OverflowError):
        return "The expression was stopped: it builds a value that is too large."
    if code == "D2015":
        return f"The expression was stopped: it builds a list of over {MAX_SEQUENCE:,} items."
    return str(error)[:500] or type(error).__name__


def evaluate(text: str, data: Any, bindings: dict[str, Any]) -> Any:
    try:
        return _evaluate(text, data, bindings)
    except Exception as error:
        raise ValueError(_explain(error)) from None
