"""A sandbox's process: a line of JSON in, a line of JSON out.

It runs as a script, and calls the functions of the file that it is given. A library checks its own
limits only between steps, if at all; the kernel's limits hold for a whole evaluation.
"""

import json
import resource
import runpy
import signal
import sys
from contextlib import suppress

MEMORY_BYTES = 768 * 2**20


def serve(script: str, cpu_seconds: float) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to handle
    signal.signal(signal.SIGPROF, signal.SIG_DFL)  # which ends the process
    functions = runpy.run_path(script)
    with suppress(ValueError):  # macOS does not allow it
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
    for request in sys.stdin.buffer:
        try:
            name, *arguments = json.loads(request)
            # CPU time, so that a busy machine does not fail a quick evaluation.
            signal.setitimer(signal.ITIMER_PROF, cpu_seconds)
            reply = json.dumps({"value": functions[name](*arguments)})
        except MemoryError:
            reply = '{"stopped": "it needs too much memory"}'
        except RecursionError:
            reply = '{"stopped": "it is nested too deeply"}'
        except Exception as error:
            reply = json.dumps({"error": str(error)[:500] or type(error).__name__})
        signal.setitimer(signal.ITIMER_PROF, 0)
        sys.stdout.write(f"{reply}\n")
        sys.stdout.flush()


if __name__ == "__main__":
    serve(sys.argv[1], float(sys.argv[2]))
