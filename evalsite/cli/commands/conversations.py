"""`evalsite conversations`: live traffic that has been stored."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from evalsite.cli.common import (
    json_option,
    local_actor,
    open_project,
    print_json,
    print_table,
    project_option,
)
from evalsite.core.wording import count, one_line


@click.group("conversations")
def command() -> None:
    """Import, find, score and delete recorded conversations."""


def choosing(function: Callable[..., None]) -> Callable[..., None]:
    for option in (
        project_option,
        click.option("--score-below", type=float, help="Those with a score below this."),
        click.option("--alarm", metavar="MONITOR", help="Those behind this monitor's alarm."),
        click.option("--search", help="Those with these words."),
        click.option("--metadata", multiple=True, metavar="KEY=VALUE", help="Those with this."),
        click.argument("ids", nargs=-1),
    ):
        function = option(function)
    return function


def _opened(choice: dict[str, Any], *, may_be_all: bool = False) -> Any:
    """The project. It leaves in `choice` what the services take."""
    project = open_project(name := choice.pop("project_name"), create=name == "default")
    from runs.live.monitors import find_monitor

    if not (may_be_all or any(choice.values())):
        raise click.UsageError(
            "Say which: give ids, --metadata, --search, --alarm or --score-below."
        )
    choice["alarm"] = choice["alarm"] and find_monitor(project, choice["alarm"])
    return project


@command.command("import")
@click.argument(
    "files", nargs=-1, required=True, type=click.Path(True, dir_okay=False, path_type=Path)
)
@project_option
@json_option
def import_files(files: tuple[Path, ...], project_name: str, as_json: bool) -> None:
    """Store conversations in JSON or JSON Lines, or OTLP exports in JSON or protobuf (.pb)."""
    project = open_project(project_name, create=True)
    from runs.live.files import import_file

    reports = []
    for path in files:
        with path.open("rb") as file:
            reports.append(
                {"file": str(path), **(done := import_file(project, file, str(path)))._asdict()}
            )
        if not as_json:
            click.echo(f"{path}: {done}")
    if as_json:
        print_json(reports)


@command.command("list")
@choosing
@click.option("--limit", type=click.IntRange(1), default=20, show_default=True, help="How many.")
@json_option
def list_conversations(limit: int, as_json: bool, **choice: Any) -> None:
    """List the latest. With --json, each has its messages and its scores."""
    project = _opened(choice, may_be_all=True)
    from runs.live.conversations import chosen, described

    found = chosen(project, **choice).prefetch_related("ratings__monitor")[:limit]
    if as_json:
        print_json([described(each) for each in found])
        return
    rows = [
        (one_line(c.conversation_id, 40), str(c.turns), one_line(c.problem or c.preview, 80))
        for c in found
    ]
    print_table([("ID", "TURNS", "BEGINS"), *rows])


@command.command()
@choosing
@click.option("--monitor", "name", required=True, help="Its metrics and its judge are used.")
@click.option("--review", is_flag=True, help="Then send them to a review queue.")
@click.option("--budget", type=float, metavar="USD", help="The most to spend.")
@json_option
def score(name: str, review: bool, budget: float | None, as_json: bool, **choice: Any) -> None:
    """Score some now, in a run."""
    project = _opened(choice)
    from evalsite.cli import playing
    from runs.live.batches import close_batches, score_now
    from runs.live.conversations import chosen
    from runs.live.monitors import find_monitor
    from runs.results.summaries import summary_of

    monitor, rows = find_monitor(project, name), chosen(project, **choice)
    run = score_now(monitor, rows, review=review, budget=budget, actor=local_actor(), local=True)
    summary = summary_of(run := playing.play(run))
    close_batches(monitor)
    if not as_json:
        playing.print_readable(run, summary)
    playing.conclude([summary], as_json=as_json)


@command.command("add-to-dataset")
@choosing
@click.option("--dataset", "name", required=True, help="It is created if need be.")
@click.option("--as-reference", is_flag=True, help="Keep each last answer as `expected_output`.")
def add_to_dataset(name: str, as_reference: bool, **choice: Any) -> None:
    """Make a test case of each."""
    project = _opened(choice)
    from runs.live import conversations

    rows = conversations.chosen(project, **choice)
    dataset, added = conversations.add_to_dataset(
        project, rows, name, as_reference=as_reference, actor=local_actor()
    )
    click.echo(f"Added {count(added, 'case')} to '{dataset}'.")


@command.command()
@choosing
def delete(**choice: Any) -> None:
    """Delete some, such as all of one user's."""
    project = _opened(choice)
    from runs.live.conversations import delete_chosen

    deleted = delete_chosen(project, **choice, actor=local_actor())
    click.echo(f"Deleted {count(deleted, 'conversation')}.")


@command.command()
@click.option("--keep-days", type=int, help="How long they are kept. 0 is for ever.")
@click.option("--mask", "masks", multiple=True, metavar="PATTERN", help="Replaces all the masks.")
@click.option("--no-masks", is_flag=True, help="Mask nothing.")
@project_option
def settings(
    keep_days: int | None, masks: tuple[str, ...], no_masks: bool, project_name: str
) -> None:
    """Show or change how long they are kept, and what is masked before they are stored."""
    project = open_project(project_name, create=True)
    from runs.live.inbox import change_inbox, inbox_of

    if keep_days is not None or masks or no_masks:
        given = masks if masks or no_masks else None
        change_inbox(project, keep_days=keep_days, masks=given, actor=local_actor())
    inbox = inbox_of(project)
    print_json({"keep_days": inbox.keep_days, "masks": inbox.masks})
