"""Users' regular expressions, which are compiled and matched in a sandbox."""

from functools import lru_cache
from pathlib import Path

from evalsite.sandbox import Sandbox, SandboxError
from metrics.interface import NotScorable

sandbox = Sandbox(Path(__file__).with_name("sandboxed") / "patterns.py", "pattern")


@lru_cache(maxsize=256)
def check_pattern(pattern: str) -> None:
    try:
        sandbox.call("check", pattern)
    except SandboxError as error:
        raise NotScorable(str(error), setting="pattern") from error


async def matches(pattern: str, text: str) -> bool:
    """Whether the pattern covers the whole text."""
    try:
        return await sandbox.call_async("matches", pattern, text)
    except SandboxError as error:
        raise NotScorable(str(error)) from error
