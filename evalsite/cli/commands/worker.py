import os

import click

from evalsite.cli.common import prometheus_port_option
from evalsite.cli.playing import quick_start
from evalsite.startup import start


@click.command("worker")
@click.option(
    "--processes",
    type=click.IntRange(1, 64),
    default=lambda: min(4, os.cpu_count() or 1),
    envvar="EVALSITE_WORKER_PROCESSES",
    help="Processes that play runs.  [default: one a core, up to 4]",
)
@click.option(
    "--lanes",
    type=click.IntRange(min=1),
    default=1024,
    envvar="EVALSITE_WORKER_LANES",
    show_default=True,
    help="The most trials that this worker plays at once, over all runs.",
)
@click.option(
    "--grace",
    type=click.FloatRange(min=0),
    default=25,
    envvar="EVALSITE_WORKER_GRACE",
    show_default=True,
    metavar="SECONDS",
    help="How long calls under way may take once the worker is told to stop.",
)
@click.option(
    "--host",
    default="127.0.0.1",
    envvar="EVALSITE_HOST",
    show_default=True,
    help="The address on which Prometheus metrics are served.",
)
@prometheus_port_option
def command(processes: int, lanes: int, grace: float, host: str, prometheus_port: int) -> None:
    """Work on the runs that were started from the pages or the API."""
    with quick_start():
        start(server=True)
        from evalsite.operations.exporter import start_exporter
        from runs.services.retention import keep_retention_schedule
        from runs.workers.supervisor import Supervisor

    start_exporter(host, prometheus_port)
    keep_retention_schedule()
    Supervisor(processes=processes, lanes=lanes, grace_s=grace).run()
