import click

from evalsite.cli.common import (
    json_option,
    local_actor,
    open_project,
    open_run,
    print_json,
    project_option,
)


@click.group("baseline")
def command() -> None:
    """Pin the run that `--baseline pinned` and the pages hold a suite's runs against."""


@command.command()
@click.argument("reference", metavar="RUN")
@project_option
def pin(reference: str, project_name: str) -> None:
    """Make RUN its suite's baseline. RUN is an id or its start, or `latest`."""
    run = open_run(project_name, reference)
    from runs.results.baselines import pin_baseline

    pin_baseline(run, actor=local_actor())
    click.echo(f"Run {run.short_id} is now the baseline of '{run.suite.name}'.")


@command.command()
@click.argument("suite_name", metavar="SUITE")
@project_option
def unpin(suite_name: str, project_name: str) -> None:
    """Leave SUITE with no baseline."""
    project = open_project(project_name)
    from runs.results.baselines import unpin_baseline
    from suites.services import find_suite

    suite = find_suite(project, suite_name)
    unpin_baseline(suite, actor=local_actor())
    click.echo(f"'{suite.name}' has no baseline now.")


@command.command("list")
@json_option
@project_option
def list_baselines(as_json: bool, project_name: str) -> None:
    """Show each suite's baseline."""
    project = open_project(project_name)
    from evalsite.core.wording import figure, one_line
    from runs.results.models import PinnedBaseline

    pins = PinnedBaseline.objects.filter(project=project).select_related("run", "suite")
    pins = pins.order_by("suite__name")
    if as_json:
        print_json([each.described() for each in pins])
        return
    for each in pins:
        run = f"run {each.run.short_id}, score {figure(each.run.score)}"
        pinned = f"pinned by {one_line(each.created_by)} on {each.updated_at:%Y-%m-%d}"
        click.echo(f"{one_line(each.suite.name)}: {run}, {pinned}")
    if not pins:
        click.echo("No suite has a baseline. Pin one with `evalsite baseline pin RUN`.")
