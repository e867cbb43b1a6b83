from typing import Any

import click

from evalsite.cli import playing
from evalsite.cli.common import local_actor, open_run


@click.command("retry")
@click.argument("reference", metavar="RUN")
@playing.budget_option
@playing.report_options
def command(reference: str, budget: float | None, project_name: str, **reports: Any) -> None:
    """Do again only what failed in a run: calls that got no answer, and metrics that gave none."""
    with playing.quick_start():
        run = open_run(project_name, reference)
        from runs.services import retry_run

    run = retry_run(run, actor=local_actor(), budget=budget, local=True)
    playing.report([playing.play(run)], **reports)
