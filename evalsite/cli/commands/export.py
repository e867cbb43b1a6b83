import sys
from pathlib import Path

import click

from evalsite.cli.common import open_run, output_option, project_option, write_output
from evalsite.startup import start


@click.command("export")
@click.argument("reference", metavar="RUN")
@click.option(
    "--format",
    "format_name",
    type=click.Choice(["jsonl", "csv", "xlsx", "junit", "html", "markdown"], case_sensitive=False),
    help="By default, what the extension of --output says, or else jsonl.",
)
@output_option
@click.option(
    "--column",
    "columns",
    multiple=True,
    metavar="NAME",
    help="For csv and xlsx: a column to write. Give it once for each.",
)
@click.option(
    "--cases",
    "kind",
    type=click.Choice(["failing", "flaky", "errored"]),
    help="For jsonl, csv and xlsx: only these cases.",
)
@click.option("--list-columns", is_flag=True, help="Print the names that --column takes.")
@project_option
def command(
    reference: str,
    format_name: str | None,
    output: Path | None,
    columns: tuple[str, ...],
    kind: str | None,
    list_columns: bool,
    project_name: str,
) -> None:
    """Write a run's results. RUN is an id or its start, `latest` or `pinned`.

    RUN:TARGET writes one target's.
    """
    suffix = output.suffix.lower() if output else ""
    start(server=format_name == "html" or suffix == ".html")  # the report is made of pages' parts
    reference, _, target = reference.partition(":")
    run = open_run(project_name, reference)
    from runs.results.exports import FORMATS, export_run
    from runs.results.exports.spreadsheets import available_columns
    from runs.results.listing import CaseListing, chosen_cases

    if list_columns:
        click.echo("\n".join(available_columns(run)))
        return
    by_extension = {f".{each.extension}": name for name, each in FORMATS.items()}
    format_name = format_name or by_extension.get(suffix, "jsonl")
    if output is None and format_name == "xlsx" and sys.stdout.isatty():
        raise click.UsageError("A workbook can't be shown in a terminal: add --output FILE.")
    only = chosen_cases(CaseListing(run, kind=kind or "all"), target)
    write_output(output, export_run(run, format_name, columns, only))
