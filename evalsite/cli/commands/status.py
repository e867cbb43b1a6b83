from typing import TYPE_CHECKING

import click

from evalsite.cli.common import json_option, open_project, print_json, print_table, project_option

if TYPE_CHECKING:
    from runs.overview import SuiteStanding


@click.command("status")
@json_option
@project_option
def command(as_json: bool, project_name: str) -> None:
    """Say what needs attention, and how each suite stands."""
    project = open_project(project_name)
    from runs.overview import overview

    found = overview(project)
    if as_json:
        print_json(found)
        return
    if found.attention:
        print_table((each.kind.upper(), each.name, each.sentence) for each in found.attention)
        click.echo()
    if found.suites:
        print_table(
            [("Suite", "Score", "95% interval", "Verdict", "Change"), *map(_row, found.suites)]
        )
    else:
        click.echo("No suites yet. `evalsite init` writes one to start from.")


def _row(suite: "SuiteStanding") -> tuple[str, ...]:
    from evalsite.core.wording import NO_VALUE, figure, points, span

    change = "baseline" if suite.is_baseline else NO_VALUE
    if found := suite.change:
        verdict = found.verdict.replace("undecided", "could not tell")
        change = f"{verdict}: {points(found.difference)} points against {found.against}"
    return suite.name, figure(suite.score), span(suite.interval), suite.verdict or NO_VALUE, change
