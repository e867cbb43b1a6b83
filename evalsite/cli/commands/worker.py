import os

import click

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
def command(processes: int, lanes: int, grace: float) -> None:
    """Work on the runs that were started from the pages or the API."""
    start(server=True)
    from runs.workers.supervisor import Supervisor

    click.echo(f"Worker ready: {processes} process(es), {lanes} lanes.", err=True)
    Supervisor(processes=processes, lanes=lanes, grace_s=grace).run()
