"""Evaluate LLM models, agents and MCP tools, and learn whether a change is real."""

from pathlib import Path

__version__ = "1.0.0"

_PACKAGE_DIR = Path(__file__).resolve().parent
_PACKAGED_APPS = _PACKAGE_DIR / "_apps"

# Where `datasets`, `metrics`, `suites`, `runs` and `templates` are: a wheel keeps them private.
APPS_DIR = _PACKAGED_APPS if _PACKAGED_APPS.is_dir() else _PACKAGE_DIR.parent
