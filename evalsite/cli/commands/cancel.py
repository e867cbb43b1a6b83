import click

from evalsite.cli.common import local_actor, open_project, project_option


@click.command("cancel")
@click.argument("reference", metavar="RUN")
@project_option
def command(reference: str, project_name: str) -> None:
    """Stop a run, keeping what is finished."""
    project = open_project(project_name)
    from runs.services import cancel_run, find_run

    run = cancel_run(find_run(project, reference), actor=local_actor())
    click.echo(f"Run {run.short_id} is {run.status}.")
