"""The metrics of this installation: the built-in ones, and those that entry points add."""

import logging
import os
from functools import cache
from importlib import import_module
from importlib.util import find_spec

from evalsite.core.metrics.interface import JudgedMetric, Metric

ENTRY_POINT_GROUP = "evalsite.metrics"
# The `judges` extra, spelled out: evalsite is not on PyPI.
INSTALL_HINT = (
    "Install the judge libraries with: pip install 'deepeval>=4.3,<5' 'ragas>=0.4.3,<0.5' "
    "'aidial-rag-eval>=0.7,<0.8' 'langchain-community<0.4.2'"
)
# Each lists its classes as METRICS. A look-up stops at the first that has the id.
MODULES = (
    "evalsite.core.metrics.rules.text",
    "evalsite.core.metrics.rules.numbers",
    "evalsite.core.metrics.rules.choice",
    "evalsite.core.metrics.rules.expressions",
    "evalsite.core.metrics.judging.llm_judge",
    "evalsite.core.metrics.judging.pairwise",
    "evalsite.core.metrics.judging.similarity",
    "evalsite.core.metrics.rules.structure",
    "evalsite.core.metrics.rules.sets",
    "evalsite.core.metrics.rules.tool_calls",
    "evalsite.core.metrics.rules.trajectory",
    "evalsite.core.metrics.rules.retrieval",
    "evalsite.core.metrics.libraries.deepeval",
    "evalsite.core.metrics.libraries.ragas",
    "evalsite.core.metrics.libraries.aidial_rag_eval",
)

logger = logging.getLogger(__name__)
TOKEN_VARIABLE = "EVALSITE_METRICS_TOKEN"


def find_metric(id: str) -> type[Metric] | None:
    for module in MODULES:
        for metric in import_module(module).METRICS:
            if metric.id == id:
                return metric
    return _added().get(id)


def built_in_metrics() -> dict[str, type[Metric]]:
    return {metric.id: metric for module in MODULES for metric in import_module(module).METRICS}


def all_metrics() -> dict[str, type[Metric]]:
    built_in = built_in_metrics()
    return built_in | {id: metric for id, metric in _added().items() if id not in built_in}


def needs_judge(metric: type[Metric]) -> bool:
    return issubclass(metric, JudgedMetric)


def runs_in_service(metric: type[Metric]) -> bool:
    """Libraries and other people's code run apart, so that a crash never takes a worker."""
    return metric.library is not None or metric.__module__ not in MODULES


def is_installed(metric: type[Metric]) -> bool:
    return metric.library is None or find_spec(metric.library) is not None


def is_available(metric: type[Metric]) -> bool:
    """Whether a run can use it. The operator's own service has the libraries in our place."""
    return is_installed(metric) or service_url() is not None


def library_version(metric: type[Metric]) -> str | None:
    if metric.library is None or not is_installed(metric):
        return None
    from importlib.metadata import version

    return version(metric.library)


@cache
def _added() -> dict[str, type[Metric]]:
    from importlib.metadata import entry_points

    from evalsite.core.metrics.declarations import declare

    added = {}
    for entry in entry_points(group=ENTRY_POINT_GROUP):
        try:
            metric = entry.load()
            added[declare(metric).name] = metric
        except Exception:
            logger.exception("The metric of the entry point '%s' can't be loaded", entry.name)
    return added


def service_url() -> str | None:
    """Where the service runs. Without an address, each process starts its own."""
    return os.environ.get("EVALSITE_METRICS_URL", "").strip().rstrip("/") or None


def service_token() -> str | None:
    return os.environ.get(TOKEN_VARIABLE, "").strip() or None
