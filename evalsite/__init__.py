"""Evaluate LLM models, agents and MCP tools, and learn whether a change is real."""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from evalsite.core.metrics.interface import JudgedMetric, Metric, NotScorable, Output, Value
    from evalsite.errors import EvalsiteError
    from evalsite.python.arguments import InvalidArgument
    from evalsite.python.evaluating import evaluate, evaluate_async
    from evalsite.python.report import Report
    from evalsite.python.values import Reply

__all__ = [
    "EvalsiteError",
    "InvalidArgument",
    "JudgedMetric",
    "Metric",
    "NotScorable",
    "Output",
    "Reply",
    "Report",
    "Value",
    "evaluate",
    "evaluate_async",
]
__version__ = "2.0.0"

_PACKAGE_DIR = Path(__file__).resolve().parent
_PACKAGED_APPS = _PACKAGE_DIR / "_apps"

# Where `datasets`, `metrics`, `suites`, `runs` and `templates` are: a wheel keeps them private.
APPS_DIR = _PACKAGED_APPS if _PACKAGED_APPS.is_dir() else _PACKAGE_DIR.parent

_MODULES = {
    "EvalsiteError": "errors",
    "InvalidArgument": "python.arguments",
    "Reply": "python.values",
    "Report": "python.report",
    "evaluate": "python.evaluating",
    "evaluate_async": "python.evaluating",
}


def __getattr__(name: str) -> object:
    """The public names load on first use, since every command imports this package."""
    if name not in __all__:
        raise AttributeError(f"module 'evalsite' has no attribute {name!r}")
    return getattr(import_module(f"evalsite.{_MODULES.get(name, 'core.metrics.interface')}"), name)
