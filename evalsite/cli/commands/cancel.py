import click

from evalsite.cli.common import local_actor, open_run, project_option


@click.command("cancel")
@click.argument("reference", metavar="RUN")
@project_option
def command(reference: str, project_name: str) -> None:
    """Stop a run, keeping what is finished."""
    run = open_run(project_name, reference)
    from runs.services import cancel_run

    run = cancel_run(run, actor=local_actor())
    click.echo(f"Run {run.short_id} is {run.status}.")
