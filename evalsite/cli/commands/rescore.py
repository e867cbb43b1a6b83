from pathlib import Path
from typing import Any

import click

from evalsite.cli import playing
from evalsite.cli.common import FILLED, local_actor, open_project


@click.command("rescore")
@click.argument("reference", metavar="RUN")
@click.option(
    "--suite",
    "suite_reference",
    type=FILLED,
    metavar="FILE",
    help="A suite file, or a stored suite's name.  [default: the run's suite, as it is now]",
)
@playing.budget_option
@playing.overwrite_option
@playing.report_options
def command(
    reference: str,
    suite_reference: str | None,
    budget: float | None,
    overwrite: bool,
    project_name: str,
    **reports: Any,
) -> None:
    """Score a run's stored replies again, as a new run, with no call to the target."""
    with playing.quick_start():
        project = open_project(project_name)
        from runs.results.references import resolve_run
        from runs.services import RunOptions, rescore_run
        from runs.services.options import evaluators_of
        from suites.services import find_suite

    source, suite = resolve_run(project, reference), None
    if suite_reference and playing.names_a_file(suite_reference):
        suite = playing.load_suite(project, Path(suite_reference), overwrite=overwrite)
    elif suite_reference:
        suite = find_suite(project, suite_reference)
    options = RunOptions(budget=budget, evaluators=evaluators_of(source))
    run = rescore_run(source, suite, options, actor=local_actor(), local=True)
    playing.report([playing.play(run)], **reports)
