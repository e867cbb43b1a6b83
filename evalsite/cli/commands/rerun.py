from typing import Any

import click

from evalsite.cli import configured, playing
from evalsite.cli.common import open_project


@click.command("rerun")
@click.argument("reference", metavar="RUN")
@configured.run_options
def command(
    reference: str,
    project_name: str,
    evaluator_names: tuple[str, ...],
    no_evaluators: bool,
    **given: Any,
) -> None:
    """Play a run's configuration again, on the present cases and with the run's evaluators."""
    with playing.quick_start():
        project = open_project(project_name)
        from runs.results.references import resolve_run
        from runs.services.options import rerun_options

    evaluators = configured.chosen_evaluators(project, evaluator_names, no_evaluators)
    configured.play(rerun_options(resolve_run(project, reference), evaluators), **given)
