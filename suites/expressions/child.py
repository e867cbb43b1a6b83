"""The process that evaluates JSONata: a line of JSON in, a line of JSON out.

It runs as a script and imports nothing of ours. The library checks its own limits only between
steps, so one regular expression or `$pad` can outlast them; the kernel's limits hold regardless.
"""

import json
import math
import resource
import signal
import sys
from contextlib import suppress
from functools import lru_cache
from typing import Any

from jsonata import JException, Jsonata, Utils

CPU_SECONDS = 1
MEMORY_BYTES = 768 * 2**20
MAX_DEPTH = 500
MAX_SEQUENCE = 100_000
MAX_RESULT_BYTES = 10 * 2**20
MAX_RESULT_NESTING = 64
TOO_DEEP = f"The expression was stopped: it recurses more than {MAX_DEPTH} levels deep."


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


def _evaluate(text: str, data: Any, bindings: dict[str, Any]) -> str:
    expression = _compile(text)
    # The library's `$now()` reads the clock of whichever expression was parsed last.
    Jsonata.CURRENT.jsonata = expression
    frame = expression.create_frame()
    frame.set_runtime_bounds(None, MAX_DEPTH)
    for name, value in bindings.items():
        frame.bind(name, value)
    line = json.dumps({"value": _as_json(expression.evaluate(data, frame))})
    if len(line) > MAX_RESULT_BYTES:
        raise ValueError(f"The result is larger than {MAX_RESULT_BYTES // 2**20} MB.")
    return line


def _explain(error: Exception) -> str:
    code = error.error if isinstance(error, JException) else None
    if isinstance(error, RecursionError) or code == "D1011":
        return TOO_DEEP
    if isinstance(error, MemoryError | OverflowError):
        return "The expression was stopped: it builds a value that is too large."
    if code == "D2015":
        return f"The expression was stopped: it builds a list of over {MAX_SEQUENCE:,} items."
    return str(error)[:500] or type(error).__name__


def serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to handle
    signal.signal(signal.SIGPROF, signal.SIG_DFL)  # which ends the process
    sys.setrecursionlimit(MAX_DEPTH * 12)
    with suppress(ValueError):  # macOS does not allow it
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
    for request in sys.stdin.buffer:
        try:
            arguments = json.loads(request)
            # CPU time, so that a busy machine does not fail a quick expression.
            signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
            reply = _evaluate(*arguments)
        except Exception as error:
            reply = json.dumps({"error": _explain(error)})
        signal.setitimer(signal.ITIMER_PROF, 0)
        print(reply, flush=True)


if __name__ == "__main__":
    serve()
