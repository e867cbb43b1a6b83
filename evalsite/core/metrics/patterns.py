"""Users' regular expressions. What isn't settled at once is left to a sandbox."""

import asyncio
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from evalsite.core.metrics.interface import NotScorable
from evalsite.core.sandbox import Sandbox, SandboxError

# Nearly every match takes microseconds, far less than the way to another process and back.
QUICK_MATCH_S = 0.001
QUICK_COMPILE_S = 0.02
MOST_KEPT = 256
SURELY_QUICK = 100  # characters

sandbox = Sandbox(Path(__file__).with_name("sandboxed") / "patterns.py", "pattern")
# What `check_pattern` gave, for an event loop to read without waiting.
_quick: dict[str, Any] = {}


@lru_cache(maxsize=MOST_KEPT)
def check_pattern(pattern: str) -> Any:
    """The compiled pattern, or None for one that is too large to compile here. This may block."""
    import regex

    if len(pattern) <= SURELY_QUICK and "{" not in pattern:  # only a count multiplies the work
        with suppress(Exception):  # the sandbox says what is wrong with it
            return regex.compile(pattern)
    try:
        seconds = sandbox.call("compile_seconds", pattern)
    except SandboxError as error:
        raise NotScorable(str(error), setting="pattern") from error
    return regex.compile(pattern) if seconds < QUICK_COMPILE_S else None


async def matches(pattern: str, text: str) -> bool:
    """Whether the pattern covers the whole text."""
    if pattern not in _quick:
        compiled = await asyncio.to_thread(check_pattern, pattern)
        if len(_quick) >= MOST_KEPT:
            _quick.clear()
        _quick[pattern] = compiled
    if compiled := _quick[pattern]:
        with suppress(TimeoutError):
            # Not `concurrent`: handing the interpreter to another thread costs more than the match.
            return compiled.fullmatch(text, timeout=QUICK_MATCH_S, concurrent=False) is not None
    try:
        return await sandbox.call_async("matches", pattern, text)
    except SandboxError as error:
        raise NotScorable(str(error)) from error
