"""`evalsite dataset`: import, export and look after the project's public datasets."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import msgspec

from evalsite.cli.common import (
    json_option,
    local_actor,
    open_project,
    output_option,
    print_json,
    project_option,
    tell,
    write_output,
)
from evalsite.errors import InvalidInput
from evalsite.jsontext import is_one_line

if TYPE_CHECKING:
    from datasets.models import Dataset
    from datasets.services import ImportReport

FORMATS = ("jsonl", "csv", "xlsx", "zip")
LISTED_AFTER_IMPORT = 10


@click.group("dataset")
def command() -> None:
    """Import, export and look after datasets."""


@command.command("import")
@click.argument("file", type=click.Path(path_type=Path))
@click.option(
    "--name", help="The dataset, which is created if need be.  [default: the file's name]"
)
@click.option(
    "--mode",
    type=click.Choice(["append", "update", "replace"], case_sensitive=False),
    default="append",
    show_default=True,
    help="Add the cases; also change those of the same name; or make the dataset equal the file.",
)
@click.option("--encoding", help="Such as cp1252 or utf-16.  [default: utf-8]")
@click.option("--delimiter", help="One character, or `tab`.  [default: found from the file]")
@click.option("--sheet", help="The sheet of a workbook.  [default: the first with a table]")
@click.option("--columns", metavar="A,B", help="Names for a table that has no header.")
@click.option("--preview", is_flag=True, help="Show what would happen, and store nothing.")
@project_option
@json_option
def import_(
    file: Path,
    name: str | None,
    mode: str,
    preview: bool,
    project_name: str,
    as_json: bool,
    **options: Any,
) -> None:
    """Import cases from a CSV, TSV, XLSX, JSON, JSON Lines, Parquet, ZIP or gzip file."""
    project = open_project(project_name, create=not preview)
    from datasets.reading import ReadOptions, stem_of
    from datasets.services import import_into

    dataset, report = import_into(
        project,
        stem_of(file.name) if name is None else name,
        file,
        actor=local_actor(),
        mode=mode,
        options=ReadOptions(**options),
        preview=preview,
    )
    tell("Warning", report.warnings(str(file)))
    if as_json:
        identity = {"id": None if dataset._state.adding else dataset.pk, "name": dataset.name}
        print_json({**identity, "preview": preview, **report.document()})
    else:
        _print_report(dataset, report, preview)


def _print_report(dataset: "Dataset", report: "ImportReport", preview: bool) -> None:
    heading = "Preview for" if preview else "Imported into"
    ending = "nothing was stored" if preview else f"version {dataset.version}"
    click.echo(f"{heading} {click.style(dataset.name, bold=True)} ({ending}): {report.in_words()}.")
    width = max((len(field.name) for field in report.fields), default=0)
    for field in report.fields:
        marks = {"required": field.required, "per turn": field.per_turn}
        traits = ", ".join([field.type, *(mark for mark, is_set in marks.items() if is_set)])
        click.echo(f"  {field.name:<{width}}  {traits}")
    if report.removed_fields:
        click.echo(f"Fields removed: {', '.join(report.removed_fields)}")
    listed = report.changes if preview else report.changes[:LISTED_AFTER_IMPORT]
    for case in listed:
        if case.kind == "removed":
            click.echo(f"Removed {_one_line(case.name)}")
            continue
        click.echo(f"Changed {_one_line(case.name)} (line {case.line})")
        for each in case.differences:
            before, after = (_one_line(text or "(nothing)") for text in (each.before, each.after))
            click.echo(f"  {_one_line(each.field)}: {before} -> {after}")
    if more := report.changed + report.removed - len(listed):
        click.echo(f"And {more:,} more.")


def _one_line(text: str) -> str:
    return text if is_one_line(text) else repr(text)


@command.command("export")
@click.argument("name")
@click.option(
    "--format",
    "format_",
    type=click.Choice(FORMATS, case_sensitive=False),
    help="[default: by the output's extension, else jsonl]",
)
@output_option
@click.option("--version", type=click.IntRange(min=1), help="An earlier version.")
@project_option
def export(
    name: str, format_: str | None, output: Path | None, version: int | None, project_name: str
) -> None:
    """Write a dataset to standard output or a file."""
    dataset = _find(project_name, name)
    from datasets.services import export_dataset

    extension = output.suffix.lower()[1:] if output else ""
    format_ = format_ or (extension if extension in FORMATS else "jsonl")
    if output is None and format_ in ("xlsx", "zip") and sys.stdout.isatty():
        raise InvalidInput(f"A terminal can't show {format_}. Name a file with --output.")
    result = export_dataset(dataset, format_, version=version)
    tell("Warning", result.warnings)
    write_output(output, result.chunks)


@command.command("list")
@project_option
@json_option
def list_(project_name: str, as_json: bool) -> None:
    """List the public datasets."""
    project = open_project(project_name)
    from datasets.services import public_datasets

    datasets = list(public_datasets(project).order_by("name"))
    if as_json:
        print_json([_described(each) for each in datasets])
        return
    width = max((len(each.name) for each in datasets), default=0)
    for each in datasets:
        click.echo(f"{each.name:<{width}}  {each.case_count:>9,} cases  version {each.version}")
    if not datasets:
        click.echo("There are no datasets yet. Add one with `evalsite dataset import FILE`.")


@command.command("history")
@click.argument("name")
@project_option
@json_option
def history(name: str, project_name: str, as_json: bool) -> None:
    """List a dataset's versions, newest first."""
    versions = _find(project_name, name).versions.order_by("-number")
    if as_json:
        keys = ("number", "summary", "added", "changed", "removed", "case_count", "created_by")
        print_json(list(versions.values(*keys, "created_at")))
        return
    for each in versions:
        counts = f"+{each.added:,} ~{each.changed:,} -{each.removed:,}"
        when = f"{each.created_at.astimezone():%Y-%m-%d %H:%M}"
        click.echo(f"{each.number:>4}  {when}  {each.created_by}  {each.summary}  ({counts})")


@command.command("restore")
@click.argument("name")
@click.argument("version", type=click.IntRange(min=1))
@project_option
@json_option
def restore(name: str, version: int, project_name: str, as_json: bool) -> None:
    """Make a new version that equals an earlier one."""
    dataset = _find(project_name, name)
    from datasets.services import restore_version

    restore_version(dataset, version, actor=local_actor())
    if as_json:
        print_json(_described(dataset))
    else:
        click.echo(f"{dataset.name} is as it was in version {version} (now {dataset.version}).")


@command.command("delete")
@click.argument("name")
@click.confirmation_option(prompt="Delete the dataset and its history?")
@project_option
def delete(name: str, project_name: str) -> None:
    """Delete a dataset. Past runs keep the cases that they used."""
    dataset = _find(project_name, name)
    from datasets.services import delete_dataset

    delete_dataset(dataset, actor=local_actor())
    click.echo(f"Deleted {dataset.name}.")


def _find(project_name: str, name: str) -> "Dataset":
    project = open_project(project_name)
    from datasets.services import find_dataset

    return find_dataset(project, name)


def _described(dataset: "Dataset") -> dict[str, Any]:
    keys = ("id", "name", "description", "version", "case_count")
    fields = [msgspec.structs.asdict(field) for field in dataset.fields]
    return {**{key: getattr(dataset, key) for key in keys}, "fields": fields}
