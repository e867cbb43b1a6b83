import click

from evalsite.cli.common import local_actor, open_run, project_option


@click.command("delete")
@click.argument("references", metavar="RUN...", nargs=-1, required=True)
@click.option("--yes", is_flag=True, help="Don't ask first.")
@project_option
def command(references: tuple[str, ...], yes: bool, project_name: str) -> None:
    """Delete runs with their replies and scores. One that is under way stops."""
    runs = {run.short_id: run for run in (open_run(project_name, each) for each in references)}
    from runs.services import delete_run

    if not yes:
        click.confirm(f"Delete run {', '.join(runs)}?", abort=True, err=True)
    for short_id, run in runs.items():
        delete_run(run, actor=local_actor())
        click.echo(f"Deleted run {short_id}.")
