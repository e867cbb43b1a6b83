"""`evalsite monitor`: scoring live traffic."""

from pathlib import Path
from typing import Any

import click
import msgspec

from evalsite.cli.common import (
    json_option,
    local_actor,
    open_project,
    print_json,
    print_table,
    project_option,
)
from evalsite.core.wording import figure, span
from evalsite.errors import InvalidInput


@click.group("monitor")
def command() -> None:
    """Set up monitors, which the workers run, and read what they found."""


@command.command()
@click.argument("file", type=click.Path(True, dir_okay=False, path_type=Path))
@project_option
def save(file: Path, project_name: str) -> None:
    """Create the monitor that a YAML or JSON file describes, or change the one of its name."""
    project = open_project(project_name, create=True)
    from evalsite.core.documents.shape import convert_document
    from evalsite.core.documents.source import read_source
    from runs.live.models import Monitor
    from runs.live.monitors import MonitorFile, monitors_of, save_monitor

    source = read_source(file)
    try:
        values = msgspec.structs.asdict(convert_document(source.document, MonitorFile))
        stored = monitors_of(project).filter(name=values["name"].strip()).first()
        monitor = stored or Monitor(project=project)
        _, secret = save_monitor(monitor, **values, actor=local_actor(), local=True)
    except InvalidInput as error:
        raise source.refusal(error.problems) from None
    click.echo(f"Saved monitor '{monitor}'.")
    if secret:
        click.echo(f"Its webhook's messages are signed with {secret}, which is shown this once.")


@command.command("list")
@project_option
@json_option
def list_monitors(project_name: str, as_json: bool) -> None:
    """List the monitors, with their status."""
    project = open_project(project_name, create=project_name == "default")
    from runs.live.monitors import described, monitors_of

    found = monitors_of(project)
    if as_json:
        print_json(list(map(described, found)))
    else:
        rows = [(m.name, m.status, figure(m.score), f"{m.scored:,}", m.problem) for m in found]
        print_table([("NAME", "STATUS", "SCORE", "SCORED", ""), *rows])


@command.command()
@click.argument("name")
@click.option("--by", default="", metavar="KEY", help="Split the score by this metadata.")
@click.option("--compare", nargs=2, metavar="BASE CANDIDATE", help="Two values of that key.")
@project_option
@json_option
def show(
    name: str, by: str, compare: tuple[str, str] | None, project_name: str, as_json: bool
) -> None:
    """Show a monitor's score and its alarm. Exits 1 if quality has dropped, or is worse."""
    if compare and not by:
        raise click.UsageError("--compare needs --by.")
    monitor = _find(project_name, name)
    from runs.live import trends
    from runs.live.monitors import described
    from runs.live.watching import alarm_sentence

    groups = trends.trend(monitor, by).groups
    comparison = trends.compare_groups(monitor, by, *compare) if compare else None
    if as_json:
        print_json(
            described(monitor) | msgspec.to_builtins({"groups": groups, "comparison": comparison})
        )
    else:
        click.echo(
            f"{monitor}: {monitor.status}. {alarm_sentence(monitor)} {monitor.problem}".strip()
        )
        print_table(
            (g.value or "All", figure(g.score), span(g.interval), f"{g.conversations:,}")
            for g in groups
        )
        if comparison:
            click.echo(comparison.sentence)
    is_bad = comparison.verdict == "worse" if comparison else monitor.status == "dropped"
    click.get_current_context().exit(int(is_bad))


@command.command()
@click.argument("name")
@project_option
def reset(name: str, project_name: str) -> None:
    """End an alarm, and learn a new reference."""
    monitor = _find(project_name, name)
    from runs.live.monitors import start_reference

    start_reference(monitor, actor=local_actor())
    click.echo(f"'{monitor}' is learning a new reference.")


@command.command()
@click.argument("name")
@project_option
def delete(name: str, project_name: str) -> None:
    """Delete a monitor and its scores. The conversations stay."""
    monitor = _find(project_name, name)
    from runs.live.monitors import delete_monitor

    delete_monitor(monitor, actor=local_actor())
    click.echo(f"Deleted monitor '{monitor}'.")


def _find(project_name: str, name: str) -> Any:
    project = open_project(project_name)
    from runs.live.monitors import find_monitor

    return find_monitor(project, name)
