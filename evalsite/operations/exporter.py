"""Serves Prometheus metrics on a port of their own, from a process of their own.

Web and worker processes count into files in one folder, and this process adds the files up.
"""

import logging
import os
import shutil
import signal
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from django.db import DatabaseError, connections
from prometheus_client import CollectorRegistry, Metric, multiprocess, start_http_server, values
from prometheus_client.core import GaugeMetricFamily as Gauge

from evalsite.operations import status
from runs.live.models import Monitor
from runs.live.monitors import ON_REQUEST

logger = logging.getLogger(__name__)

WATCH_PARENT_S = 0.1


def start_exporter(host: str, port: int) -> None:
    """Call it before the process starts threads or counts anything. Port 0 is none."""
    if not port:
        return
    parent = os.getpid()
    folder = os.environ["PROMETHEUS_MULTIPROC_DIR"] = tempfile.mkdtemp(prefix="evalsite-counts-")
    values.ValueClass = values.get_value_class()  # it chose on import, before the variable was set
    connections.close_all()
    if os.fork() == 0:
        try:
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                signal.signal(number, signal.SIG_IGN)  # it ends with its parent, and tidies up
            _serve(host, port, Path(folder))
            while os.getppid() == parent:
                time.sleep(WATCH_PARENT_S)
            shutil.rmtree(folder, ignore_errors=True)
        finally:
            os._exit(0)


def _serve(host: str, port: int, folder: Path) -> None:
    registry = CollectorRegistry()
    multiprocess.MultiProcessCollector(registry, folder)
    registry.register(_Backlog())
    try:
        start_http_server(port, host, registry)
    except OSError as error:
        logger.warning("No Prometheus metrics: %s:%s: %s.", host, port, error.strerror)


class _Backlog:
    """These are of the whole installation, so every process reports the same."""

    def collect(self) -> Iterator[Metric]:
        try:
            runs, trials = status.active_runs(), status.waiting_trials()
            workers, scores = status.live_workers(), list(_scores())
        except DatabaseError:
            yield Gauge("evalsite_database_up", "Whether the database answers.", 0)
            return
        finally:
            connections.close_all()  # each scrape has a thread of its own
        yield Gauge("evalsite_database_up", "Whether the database answers.", 1)
        yield Gauge("evalsite_workers", "Workers that are running.", workers)
        yield Gauge("evalsite_queue_depth", "Trials that workers have yet to finish.", trials)
        by_status = Gauge("evalsite_active_runs", "Runs that have not ended.", labels=["status"])
        for name, count in runs.items():
            by_status.add_metric([name], count)
        yield by_status
        yield from scores


def _scores() -> Iterator[Metric]:
    labels = ["project", "monitor"]
    score = Gauge("evalsite_monitor_score", "The mean of the latest 200 scores.", labels=labels)
    dropped = Gauge("evalsite_monitor_dropped", "1 while its alarm rings.", labels=labels)
    scored = Gauge("evalsite_monitor_scored", "Conversations that it has scored.", labels=labels)
    for monitor in Monitor.objects.exclude(name=ON_REQUEST).select_related("project"):
        names = [monitor.project.name, monitor.name]
        dropped.add_metric(names, monitor.status == "dropped")
        scored.add_metric(names, monitor.scored)
        if monitor.score is not None:
            score.add_metric(names, monitor.score)
    text = "The score of its latest completed run of all cases."
    suites = Gauge("evalsite_suite_score", text, labels=["project", "suite"])
    for project, suite, value in status.latest_scores():
        suites.add_metric([project, suite], value)
    yield from (score, dropped, scored, suites)
