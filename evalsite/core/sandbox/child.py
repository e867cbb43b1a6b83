"""A sandbox's process: a line of JSON requests in, parted by tabs, and a line of replies out.

It runs as a script, and calls the functions of the file that it is given. A library checks its own
limits only between steps, if at all; the kernel's limits hold for a whole evaluation.
"""

import json
import resource
import runpy
import signal
import sys
from contextlib import suppress
from typing import Any

MEMORY_BYTES = 768 * 2**20


def serve(script: str, cpu_seconds: float) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to handle
    signal.signal(signal.SIGPROF, signal.SIG_DFL)  # which ends the process
    functions = runpy.run_path(script)
    with suppress(ValueError):  # macOS does not allow it
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
    for line in sys.stdin.buffer:
        replies = [answer(functions, request, cpu_seconds) for request in line.split(b"\t")]
        signal.setitimer(signal.ITIMER_PROF, 0)
        sys.stdout.write(f"[{','.join(replies)}]\n")
        sys.stdout.flush()


def answer(functions: dict[str, Any], request: bytes, cpu_seconds: float) -> str:
    # CPU time, so that a busy machine does not fail a quick evaluation.
    signal.setitimer(signal.ITIMER_PROF, cpu_seconds)
    try:
        name, *arguments = json.loads(request)
        return json.dumps({"value": functions[name](*arguments)})
    except MemoryError:
        return '{"stopped": "it needs too much memory"}'
    except RecursionError:
        return '{"stopped": "it is nested too deeply"}'
    except Exception as error:
        return json.dumps({"error": str(error)[:500] or type(error).__name__})


if __name__ == "__main__":
    serve(sys.argv[1], float(sys.argv[2]))
