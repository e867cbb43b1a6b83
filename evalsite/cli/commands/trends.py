import click

from evalsite.cli.common import json_option, open_project, print_json, project_option


@click.command("trends")
@click.argument("suite_name", metavar="SUITE")
@click.option(
    "--runs",
    "window",
    type=click.IntRange(1, 200),
    default=30,
    show_default=True,
    help="The latest so many.",
)
@click.option("--target", metavar="NAME", help="Whose cases to judge, in runs of several targets.")
@json_option
@project_option
def command(
    suite_name: str, window: int, target: str | None, as_json: bool, project_name: str
) -> None:
    """Show how SUITE's score has moved, its flakiest cases, and cases to check."""
    project = open_project(project_name)
    from runs.results.stability import stability
    from runs.results.suspects import suspects
    from runs.results.terminal_lists import print_trends
    from runs.results.trends import recent_runs, trends
    from suites.services import find_suite

    suite = find_suite(project, suite_name)
    runs = recent_runs(suite, window)
    figures = trends(suite, runs) | {"stability": stability(runs, target)}
    figures["suspects"] = suspects(runs).as_json()
    (print_json if as_json else print_trends)(figures)
