"""Imports a library on first use, once its telemetry and `.env` loading are off."""

import asyncio
import io
import os
import threading
import warnings
from contextlib import redirect_stdout
from importlib import import_module
from typing import Any

from evalsite.core.metrics.interface import NotScorable

QUIET_ENVIRONMENT = {
    "DEEPEVAL_TELEMETRY_OPT_OUT": "1",
    "DEEPEVAL_DISABLE_DOTENV": "1",
    "DEEPEVAL_DISABLE_LEGACY_KEYFILE": "1",
    "DEEPEVAL_UPDATE_WARNING_OPT_IN": "0",
    "DEEPEVAL_FILE_SYSTEM": "READ_ONLY",
    "ERROR_REPORTING": "0",
    "RAGAS_DO_NOT_TRACK": "true",  # `1` does not count
    "LANGSMITH_TRACING": "false",
    "LANGCHAIN_TRACING_V2": "false",
    "HF_HUB_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "PYTHON_DOTENV_DISABLED": "1",
}
# A user's own settings for these libraries would send data away, or change the scores.
FOREIGN_PREFIXES = ("DEEPEVAL_", "CONFIDENT_", "LANGSMITH_", "LANGCHAIN_", "RAGAS_")

# The libraries share dependencies, and importing those from two threads can deadlock.
_importing = threading.Lock()
_adapters: dict[str, Any] = {}


def silence_libraries() -> None:
    for name in [name for name in os.environ if name.startswith(FOREIGN_PREFIXES)]:
        if name not in QUIET_ENVIRONMENT:
            del os.environ[name]
    os.environ.update(QUIET_ENVIRONMENT)
    warnings.filterwarnings("ignore", module="ragas|deepeval|aidial_rag_eval|langchain|numpy")


async def adapter_for(library: str) -> Any:
    """In a thread: an import takes seconds, in which other evaluations go on."""
    return _adapters.get(library) or await asyncio.to_thread(_load, library)


def _load(library: str) -> Any:
    # DeepEval prints a warning about its read-only mode, which is what we asked for.
    with _importing, redirect_stdout(io.StringIO()):
        silence_libraries()
        try:
            _adapters[library] = import_module(
                f"evalsite.core.metrics.libraries.adapters.{library}"
            )
        except ImportError as error:
            raise NotScorable(f"{library} can't be imported: {error}") from error
    return _adapters[library]
