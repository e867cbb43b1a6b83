from typing import Any

import click

from evalsite.cli import playing
from evalsite.cli.common import local_actor, open_run


@click.command("resume")
@click.argument("reference", metavar="RUN")
@playing.budget_option
@playing.report_options
def command(reference: str, budget: float | None, project_name: str, **reports: Any) -> None:
    """Finish what a run is missing, here and now."""
    with playing.quick_start():
        run = open_run(project_name, reference)
        from runs.services import resume_run

    run = resume_run(run, actor=local_actor(), budget=budget, local=True)
    playing.report([playing.play(run)], **reports)
