import click

from evalsite.cli.common import json_option, local_actor, open_project, print_json, project_option


@click.command("prune")
@click.option(
    "--older-than",
    "days",
    type=click.IntRange(0, 36_500),
    required=True,
    metavar="DAYS",
    help="Since the run ended.",
)
@click.option("--dry-run", is_flag=True, help="Only list what would be deleted.")
@project_option
@json_option
def command(days: int, dry_run: bool, project_name: str, as_json: bool) -> None:
    """Delete a project's old runs, but for baselines, reviewed runs and each suite's last."""
    project = open_project(project_name)
    from runs.services.retention import old_runs, prune

    if dry_run:
        ids = list(map(str, old_runs(days).filter(project=project).values_list("id", flat=True)))
    else:
        ids = prune(days, actor=local_actor(), project_id=project.id)
    if as_json:
        print_json({"runs": ids, "deleted": not dry_run})
    else:
        click.echo(
            "\n".join([*ids, f"{'Would delete' if dry_run else 'Deleted'} {len(ids):,} run(s)."])
        )
