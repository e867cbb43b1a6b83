import sys
from pathlib import Path

import click

from evalsite.cli.common import open_project, project_option
from evalsite.startup import start


@click.command("export")
@click.argument("reference", metavar="RUN")
@click.option(
    "--format",
    "format_name",
    type=click.Choice(["jsonl", "csv", "xlsx", "junit", "html", "markdown"], case_sensitive=False),
    help="By default, what the extension of --output says, or else jsonl.",
)
@click.option(
    "--output", type=click.Path(dir_okay=False, path_type=Path), help="Not standard output."
)
@click.option(
    "--column",
    "columns",
    multiple=True,
    metavar="NAME",
    help="For csv and xlsx: a column to write. Give it once for each.",
)
@click.option("--list-columns", is_flag=True, help="Print the names that --column takes.")
@project_option
def command(
    reference: str,
    format_name: str | None,
    output: Path | None,
    columns: tuple[str, ...],
    list_columns: bool,
    project_name: str,
) -> None:
    """Write a run's results. RUN is an id or its start, `latest` or `pinned`."""
    suffix = output.suffix.lower() if output else ""
    start(server=format_name == "html" or suffix == ".html")  # the report is made of pages' parts
    project = open_project(project_name)
    from runs.results.exports import FORMATS, export_run, write_file
    from runs.results.exports.spreadsheets import available_columns
    from runs.results.references import resolve_run

    run = resolve_run(project, reference)
    if list_columns:
        click.echo("\n".join(available_columns(run)))
        return
    by_extension = {f".{each.extension}": name for name, each in FORMATS.items()}
    format_name = format_name or by_extension.get(suffix, "jsonl")
    chunks = export_run(run, format_name, columns)
    if output:
        write_file(output, chunks)
    elif format_name == "xlsx" and sys.stdout.isatty():
        raise click.UsageError("A workbook can't be shown in a terminal: add --output FILE.")
    else:
        sys.stdout.buffer.writelines(chunks)
        sys.stdout.buffer.flush()
