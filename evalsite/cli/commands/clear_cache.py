import click

from evalsite.cli.common import local_actor, open_project, project_option


@click.command("clear-cache")
@click.option(
    "--older-than",
    "days",
    type=click.IntRange(0, 36_500),
    default=0,
    metavar="DAYS",
    help="Keep the replies that are newer.",
)
@project_option
def command(days: int, project_name: str) -> None:
    """Forget the replies that runs with --cache would reuse."""
    project = open_project(project_name)
    from runs.services.retention import clear_cache

    removed = clear_cache(project, older_than_days=days, actor=local_actor())
    click.echo(f"Removed {removed:,} cached {'reply' if removed == 1 else 'replies'}.")
