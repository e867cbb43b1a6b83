"""Runs `evalsite` in forks of a process that has imported the libraries, and nothing of ours.

Most of a command's time goes on those imports. A fork still reads the settings, starts Django and
imports our modules for itself, so it fails where a fresh process would.
"""

import atexit
import gc
import json
import os
import runpy
import signal
import subprocess
import sys
import tempfile
import threading
import traceback
from contextlib import suppress
from functools import cached_property
from importlib import import_module
from pathlib import Path

LIBRARIES = """
    aiohttp asyncio click cryptography.fernet csv django.contrib.admin django.contrib.auth.hashers
    django.core.management django.db.backends.postgresql.base django.db.backends.sqlite3.base
    django.db.migrations django.db.models django.urls django.views.generic environ filelock
    fractions httpx jwt msgspec regex requests rich.console rich.progress rich.table statistics
    uvloop yaml zipfile
"""
# Python and those libraries read these as they load, which is too early for a fork.
READ_AT_START = ("PYTHON", "LANG", "LC_", "TZ", "SSL_", "AIOHTTP_")


class WarmParent:
    """Runs one command at a time. It starts on first use, and ends with this process."""

    def __init__(self):
        self._env = dict(os.environ)
        self._busy = threading.Lock()

    @cached_property
    def _process(self):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        process = subprocess.Popen([sys.executable, "-P", __file__], env=self._env, **pipes)
        atexit.register(process.communicate)
        return process

    def can_run(self, env):
        return not self._busy.locked() and _read_at_start(env) == _read_at_start(self._env)

    def run(self, arguments, cwd, env):
        with self._busy, tempfile.TemporaryDirectory() as folder:
            stdout, stderr = Path(folder, "stdout"), Path(folder, "stderr")
            job = {"arguments": arguments, "cwd": cwd, "env": env, "outputs": [stdout, stderr]}
            self._process.stdin.write(json.dumps(job, default=str).encode() + b"\n")
            self._process.stdin.flush()
            pid = int(self._process.stdout.readline())
            try:
                code = int(self._process.stdout.readline())
            finally:
                with suppress(ProcessLookupError):  # what it left running
                    os.killpg(pid, signal.SIGKILL)
            return subprocess.CompletedProcess(
                arguments, code, stdout.read_text(), stderr.read_text()
            )


warm_parent = WarmParent()


def _read_at_start(env):
    return {name: value for name, value in env.items() if name.startswith(READ_AT_START)}


def _serve():
    gc.disable()
    for name in LIBRARIES.split():
        import_module(name)
    gc.freeze()  # or each fork's collector would copy every page
    gc.enable()
    while line := sys.stdin.buffer.readline():
        if not (pid := os.fork()):
            _be_the_command(**json.loads(line))
        print(pid, flush=True)
        print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), flush=True)


def _be_the_command(arguments, cwd, env, outputs):
    code = 1
    try:
        os.setsid()
        for number, path in enumerate([os.devnull, *outputs]):
            os.dup2(os.open(path, os.O_RDWR | os.O_CREAT), number)
        os.chdir(cwd)
        os.environ.clear()
        os.environ.update(env)
        sys.path.insert(0, cwd)  # as `python -m` does
        sys.argv[1:] = arguments
        runpy.run_module("evalsite", run_name="__main__", alter_sys=True)
    except SystemExit as ending:
        code = ending.code or 0
    except BaseException:
        traceback.print_exc()
    finally:
        # All that Python does as it exits, but for freeing every object, which is slow.
        threading._shutdown()
        atexit._run_exitfuncs()
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(code)


if __name__ == "__main__":
    _serve()
